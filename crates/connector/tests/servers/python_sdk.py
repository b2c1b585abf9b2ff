"""A server on the official Python SDK. Over HTTP it prints its port first."""

import os
import socket
import sys
from typing import Annotated

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel, Field

server = MCPServer("python-sdk", log_level="ERROR")
state = {"cancelled": 0}


class Name(BaseModel):
    name: str


def ask_name() -> Elicit[Name]:
    return Elicit("Who is there?", Name)


@server.tool(structured_output=False)
def echo(text: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Text"})]) -> str:
    return text


@server.tool(structured_output=False)
def revision(ctx: Context) -> str:
    return str(ctx.protocol_version)


@server.tool(structured_output=False)
def pid() -> str:
    return str(os.getpid())


@server.tool(structured_output=False)
def greet(who: Annotated[Name, Resolve(ask_name)]) -> str:
    return f"hello {who.name}"


@server.tool(structured_output=False)
async def linger(ctx: Context) -> str:
    try:
        await ctx.report_progress(1, 2, "waiting")
        await anyio.sleep(60)
    except anyio.get_cancelled_exc_class():
        state["cancelled"] += 1
        raise
    return "late"


@server.tool(structured_output=False)
def cancelled() -> str:
    return str(state["cancelled"])


@server.tool(structured_output=False)
async def touch(ctx: Context) -> str:
    await ctx.notify_resource_updated("note://other")
    await ctx.notify_resource_updated("note://one")
    await ctx.notify_tools_changed()
    return "touched"


@server.resource("note://one")
def note() -> str:
    return "a note"


if sys.argv[1] == "stdio":
    server.run()
else:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="error")
    uvicorn.Server(config).run([listener])
