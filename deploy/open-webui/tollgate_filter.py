"""
title: Tollgate files
description: Sends a chat's attachments to its computer, and links to the files that it makes.
license: Apache-2.0
"""

# Open WebUI takes a filter as one file, so this shares no code with the tool.

import asyncio
import hashlib
import re
from typing import Any
from urllib.parse import quote

import httpx
from open_webui.models.chats import Chats  # type: ignore[import-not-found]
from open_webui.models.files import Files  # type: ignore[import-not-found]
from open_webui.storage.provider import Storage  # type: ignore[import-not-found]
from pydantic import BaseModel, Field

Json = dict[str, Any]

TIMEOUT = httpx.Timeout(120, connect=10)
MAX_LINKS = 20
# In a request's metadata: when each output had last changed, before the model's turn.
BEFORE = "tollgate_outputs"


class Filter:
    class Valves(BaseModel):
        url: str = Field(
            default="http://127.0.0.1:8081", description="The address of Tollgate's MCP port"
        )
        key: str = Field(
            default="",
            description="The same key as the tool's",
            json_schema_extra={"input": {"type": "password"}},
        )
        tool_id: str = Field(
            default="tollgate", description="Act only when this tool is on. Empty: in every chat"
        )

    def __init__(self) -> None:
        self.valves = self.Valves()

    async def inlet(self, body: Json, __user__: Json, __metadata__: Json) -> Json:
        if self.valves.tool_id and self.valves.tool_id not in (body.get("tool_ids") or []):
            return body
        client, chat = await self.connect(__user__, __metadata__)
        async with client:
            await send_attachments(client, chat, attachments(body, __metadata__), __user__["id"])
            prompt = checked(await client.get("/system-prompt", params={"chat_id": chat})).text
            outputs = checked(await client.get(f"/api/outputs/{quote(chat)}")).json()
        __metadata__[BEFORE] = {file["path"]: file["modified"] for file in outputs["files"]}
        messages = body["messages"]
        if messages and messages[0]["role"] == "system" and isinstance(messages[0]["content"], str):
            messages[0]["content"] += f"\n\n{prompt}"
        else:
            messages.insert(0, {"role": "system", "content": prompt})
        return body

    async def outlet(self, body: Json, __user__: Json, __metadata__: Json) -> Json:
        if (before := __metadata__.get(BEFORE)) is None:
            return body
        client, chat = await self.connect(__user__, __metadata__)
        async with client:
            outputs = checked(await client.get(f"/api/outputs/{quote(chat)}")).json()
        made = [file for file in outputs["files"] if before.get(file["path"]) != file["modified"]]
        if not made:
            return body
        links = [f"- [{plain(file['path'])}]({file['url']})" for file in made[:MAX_LINKS]]
        links.append(f"\n[View all]({outputs['preview_url']}) · [Zip]({outputs['archive_url']})")
        text = "\n\n" + "\n".join(links)
        message = body["messages"][-1]
        message["content"] = (message.get("content") or "") + text
        if message.get("output"):
            content = [{"type": "output_text", "text": text}]
            message["output"].append({"type": "message", "role": "assistant", "content": content})
        return body

    async def connect(self, user: Json, metadata: Json) -> tuple[httpx.AsyncClient, str]:
        # A chat's id comes from the browser. Unless it is the user's own, it is made theirs.
        chat = metadata.get("chat_id") or "default"
        if not await Chats.is_chat_owner(chat, user["id"]):
            chat = quote(f"{user['id']}-{chat}", safe="")
        key = self.valves.key.strip()
        headers = {"Authorization": f"Bearer {key}", "X-User-Email": user["email"]}
        url = self.valves.url.rstrip("/").removesuffix("/mcp")
        client = httpx.AsyncClient(
            base_url=url, headers=httpx.Headers(headers, "utf-8"), timeout=TIMEOUT
        )
        return client, chat


def attachments(body: Json, metadata: Json) -> list[str]:
    """The ids of the chat's files. A picture is listed only with its own message."""
    items = (body.get("files") or []) + ((metadata.get("user_message") or {}).get("files") or [])
    return list(dict.fromkeys(item["id"] for item in items if item.get("id")))


async def send_attachments(client: httpx.AsyncClient, chat: str, ids: list[str], user: str) -> None:
    folder = f"/api/uploads/{quote(chat)}"
    there = checked(await client.get(f"{folder}/manifest")).json() if ids else {}
    for file_id in ids:
        # Only the id is taken from the request, and only the user's own file is found by it.
        record = await Files.get_file_by_id_and_user_id(file_id, user)
        if record is None or not record.path:
            continue
        name = re.sub(r"[/\\\x00-\x1f\x7f-\x9f]|^\.*$", "_", record.filename)
        path = await asyncio.to_thread(Storage.get_file, record.path)
        with await asyncio.to_thread(open, path, "rb") as file:
            md5 = (await asyncio.to_thread(hashlib.file_digest, file, "md5")).hexdigest()
            # A second attachment of the same name goes beside the first.
            if there.get(name, md5) != md5:
                name = f"{file_id[:8]}-{name}"
            if there.get(name) != md5:
                file.seek(0)
                checked(await client.post(f"{folder}/{quote(name)}", files={"file": file}))
                there[name] = md5


def checked(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    is_problem = response.headers.get("content-type") == "application/problem+json"
    raise RuntimeError(f"Tollgate: {response.json()['detail'] if is_problem else response}")


def plain(text: str) -> str:
    """A file's name as Markdown that is only text."""
    return re.sub(r"([\\`*_\[\]<>&!$~])", r"\\\1", text)
