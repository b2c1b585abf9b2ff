"""
title: Tollgate
description: A Linux computer for each chat: commands, files and a sub-agent.
license: Apache-2.0
"""

# Open WebUI takes a tool as one file, so this shares no code with the filter.

import json
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

import httpx
from open_webui.models.chats import Chats  # type: ignore[import-not-found]
from pydantic import BaseModel, Field

Json = dict[str, Any]
Emitter = Callable[[Json], Awaitable[None]]

# Tollgate begins a reply within its request timeout, and then sends a heartbeat every 15 s.
TIMEOUT = httpx.Timeout(300, connect=10)
MAX_STATUS_CHARACTERS = 120


class Tools:
    class Valves(BaseModel):
        url: str = Field(
            default="http://127.0.0.1:8081", description="The address of Tollgate's MCP port"
        )
        key: str = Field(
            default="",
            description="From `tollgate connect open-webui`",
            json_schema_extra={"input": {"type": "password"}},
        )
        mcp_servers: str = Field(
            default="", description="Connectors for the sub-agent, as github,jira"
        )

    def __init__(self) -> None:
        self.valves = self.Valves()

    async def bash_tool(
        self,
        command: str,
        description: str = "",
        __user__: Json | None = None,
        __metadata__: Json | None = None,
        __event_emitter__: Emitter | None = None,
    ) -> str:
        """Run a command in a fresh bash, and get its output.

        :param command: The command.
        :param description: Why, in a few words for the user.
        """
        call = Call(self.valves, __user__, __metadata__, __event_emitter__)
        return await call.run("bash_tool", description, command=command)

    async def view(
        self,
        path: str,
        view_range: list[int] | None = None,
        description: str = "",
        __user__: Json | None = None,
        __metadata__: Json | None = None,
        __event_emitter__: Emitter | None = None,
    ) -> str:
        """Show a file with line numbers, a folder's contents, or a picture.

        :param path: An absolute path.
        :param view_range: The first and last line; -1 is the end.
        :param description: Why, in a few words for the user.
        """
        call = Call(self.valves, __user__, __metadata__, __event_emitter__)
        return await call.run("view", description, path=path, view_range=view_range)

    async def create_file(
        self,
        path: str,
        file_text: str,
        description: str = "",
        __user__: Json | None = None,
        __metadata__: Json | None = None,
        __event_emitter__: Emitter | None = None,
    ) -> str:
        """Create or replace a text file.

        :param path: An absolute path.
        :param file_text: All of its content.
        :param description: Why, in a few words for the user.
        """
        call = Call(self.valves, __user__, __metadata__, __event_emitter__)
        return await call.run("create_file", description, path=path, file_text=file_text)

    async def str_replace(
        self,
        path: str,
        old_str: str,
        new_str: str = "",
        description: str = "",
        __user__: Json | None = None,
        __metadata__: Json | None = None,
        __event_emitter__: Emitter | None = None,
    ) -> str:
        """Replace text that occurs exactly once in a file.

        :param path: An absolute path.
        :param old_str: The text to find.
        :param new_str: What takes its place.
        :param description: Why, in a few words for the user.
        """
        call = Call(self.valves, __user__, __metadata__, __event_emitter__)
        return await call.run(
            "str_replace", description, path=path, old_str=old_str, new_str=new_str
        )

    async def sub_agent(
        self,
        task: str,
        resume_session_id: str | None = None,
        description: str = "",
        __user__: Json | None = None,
        __metadata__: Json | None = None,
        __event_emitter__: Emitter | None = None,
    ) -> str:
        """Hand a long task to an agent that works on the same computer.

        :param task: All that it needs to know: it cannot see this conversation.
        :param resume_session_id: From an earlier result, to go on with that work.
        :param description: Why, in a few words for the user.
        """
        call = Call(self.valves, __user__, __metadata__, __event_emitter__)
        return await call.run(
            "sub_agent", description, task=task, resume_session_id=resume_session_id
        )


class Call:
    """One `tools/call`, with its progress shown as the message's status."""

    def __init__(
        self, valves: Tools.Valves, user: Json | None, metadata: Json | None, emit: Emitter | None
    ) -> None:
        self.valves, self.user, self.metadata, self.emit = valves, user or {}, metadata or {}, emit

    async def run(self, tool: str, description: str, **arguments: object) -> str:
        await self.show(description or tool, done=False)
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            return await self.send({"name": tool, "arguments": given})
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            return f"Error: Tollgate cannot be reached, and nothing was run: {error}"
        except httpx.HTTPError as error:
            return f"Error: no answer came, and the tool may have run: {error!r}"
        finally:
            await self.show(description or tool, done=True)

    async def send(self, params: Json) -> str:
        # A chat's id comes from the browser. Unless it is the user's own, it is made theirs.
        chat = self.metadata.get("chat_id") or "default"
        if not await Chats.is_chat_owner(chat, self.user["id"]):
            chat = quote(f"{self.user['id']}-{chat}", safe="")
        headers = {
            "Authorization": f"Bearer {self.valves.key.strip()}",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": "2025-11-25",
            "X-Chat-Id": chat,
            "X-User-Email": self.user["email"],
            "X-MCP-Servers": self.valves.mcp_servers,
        }
        params["_meta"] = {"progressToken": 1}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        url = self.valves.url.rstrip("/").removesuffix("/mcp") + "/mcp"
        async with (
            httpx.AsyncClient(timeout=TIMEOUT) as client,
            client.stream(
                "POST", url, json=request, headers=httpx.Headers(headers, "utf-8")
            ) as reply,
        ):
            if "text/event-stream" not in reply.headers.get("content-type", ""):
                body = (await reply.aread()).decode(errors="replace")
                is_answer = reply.status_code == 200
                return outcome(json.loads(body)) if is_answer else f"Error: {body[:1000]}"
            # Not `aiter_lines`, which also ends a line at characters that JSON may hold.
            pending = b""
            async for chunk in reply.aiter_bytes():
                *lines, pending = (pending + chunk).split(b"\n")
                for message in (json.loads(line[5:]) for line in lines if line[:6] == b"data: "):
                    if "method" not in message:
                        return outcome(message)
                    if progress := (message["params"].get("message") or "").strip():
                        await self.show(progress.splitlines()[-1], done=False)
        raise httpx.ReadError("the stream ended early")

    async def show(self, text: str, *, done: bool) -> None:
        if self.emit:
            status = {"description": text[:MAX_STATUS_CHARACTERS], "done": done}
            await self.emit({"type": "status", "data": status})


def outcome(response: Json) -> str:
    if error := response.get("error"):
        is_unsure = (error.get("data") or {}).get("ambiguous_commit")
        return f"Error: {error['message']}" + (" The tool may have run." if is_unsure else "")
    blocks = response["result"]["content"]
    for block in blocks:
        # Open WebUI shows the model a result of this form as a picture.
        if block["type"] == "image":
            return f"data:{block['mimeType']};base64,{block['data']}"
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")
