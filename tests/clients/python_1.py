"""Drives a node with the official Python client, version 1. Arguments: the URL and a key."""

import asyncio
import json
import sys

import httpx
from mcp import ClientSession, McpError
from mcp.client.streamable_http import streamable_http_client


async def main(url, key):
    seen = {"progress": []}

    async def on_progress(progress, total, message):
        seen["progress"].append(message)

    async with (
        httpx.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=60) as http,
        streamable_http_client(url, http_client=http) as (reader, writer, _),
        ClientSession(reader, writer) as client,
    ):
        seen["revision"] = (await client.initialize()).protocolVersion
        seen["first_tool"] = (await client.list_tools()).tools[0].name
        arguments = {"command": "echo Hello from sandbox"}
        result = await client.call_tool("bash_tool", arguments, progress_callback=on_progress)
        seen["text"] = result.content[0].text
        seen["cost"] = result.meta["dev.tollgate/call"]["cost"]
        try:
            await client.call_tool("nothing", {})
        except McpError as error:
            seen["code"] = error.error.code
    print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:3]))
