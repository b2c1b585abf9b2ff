"""Drives real Open WebUI, with our tool and filter, against a real node and a scripted model.

Run it with scripts/test-open-webui.
"""

import json
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

DEPLOY = Path(__file__).parents[2] / "deploy/open-webui"
COMMAND = "cat /mnt/user-data/uploads/* | tr a-z A-Z | tee '/mnt/user-data/outputs/loud [1].txt'"
asked = []


class Model(BaseHTTPRequestHandler):
    """Calls `bash_tool` once, and then repeats what it answered."""

    def do_GET(self):
        self.answer("application/json", json.dumps({"data": [{"id": "scripted"}]}))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        # Open WebUI also asks for search queries and titles.
        if not request.get("stream"):
            message = {"role": "assistant", "content": "{}"}
            return self.answer("application/json", json.dumps({"choices": [{"message": message}]}))
        asked.append(request)
        last = request["messages"][-1]
        call = {"name": "bash_tool", "arguments": json.dumps({"command": COMMAND})}
        if last["role"] == "tool":
            delta, reason = {"content": f"It said {last['content']}"}, "stop"
        else:
            calls = [{"index": 0, "id": "call_1", "type": "function", "function": call}]
            delta, reason = {"tool_calls": calls}, "tool_calls"
        choices = [{"index": 0, "delta": delta}, {"index": 0, "delta": {}, "finish_reason": reason}]
        events = [json.dumps({"choices": [choice]}) for choice in choices] + ["[DONE]"]
        self.answer("text/event-stream", "".join(f"data: {event}\n\n" for event in events))

    def answer(self, kind, text):
        self.send_response(200)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(what, check):
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        try:
            if found := check():
                return found
        except httpx.TransportError:
            pass
        time.sleep(0.5)
    raise TimeoutError(what)


def start(stack, folder, command, env):
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), **env}
    with open(folder / "log", "ab") as log:
        process = subprocess.Popen(command, env=env, cwd=folder, stdout=log, stderr=log)
    stack.callback(process.wait)
    stack.callback(process.terminate)


def start_all(stack, folder, binary):
    model = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Model))
    threading.Thread(target=model.serve_forever, daemon=True).start()
    key, node, port = secrets.token_hex(24), f"127.0.0.1:{free_port()}", str(free_port())
    serve = [binary, "serve", "--listen", node, "--admin-listen", "127.0.0.1:0"]
    start(stack, folder, [*serve, "--data-dir", folder / "node"], {"MCP_API_KEY": key})
    settings = {
        "DATA_DIR": str(folder),
        "OFFLINE_MODE": "true",
        "ANONYMIZED_TELEMETRY": "false",
        "ENABLE_OLLAMA_API": "false",
        "BYPASS_MODEL_ACCESS_CONTROL": "true",
        "BYPASS_EMBEDDING_AND_RETRIEVAL": "true",
        "RAG_EMBEDDING_ENGINE": "openai",
        "OPENAI_API_BASE_URL": f"http://127.0.0.1:{model.server_port}",
    }
    program = Path(sys.executable).with_name("open-webui")
    start(stack, folder, [program, "serve", "--host", "127.0.0.1", "--port", port], settings)
    eventually("the node", lambda: httpx.get(f"http://{node}/ready").is_success)
    eventually("Open WebUI", lambda: httpx.get(f"http://127.0.0.1:{port}/health").is_success)
    return f"http://127.0.0.1:{port}", {"url": f"http://{node}", "key": key}


class User:
    def __init__(self, address, token):
        headers = {"authorization": f"Bearer {token}"}
        self.client = httpx.Client(base_url=f"{address}/api", headers=headers, timeout=120)

    def post(self, path, body=None, **more):
        response = self.client.post(path, json=body, **more)
        assert response.is_success, (path, response.text)
        return response.json()

    def attach(self, name, content):
        made = self.post("/v1/files/?process=false", files={"file": (name, content)})
        return {"type": "file", "id": made["id"], "name": name}

    def say(self, files, **more):
        """Starts a chat as the browser does."""
        reply = str(uuid.uuid4())
        message = {"id": str(uuid.uuid4()), "role": "user", "content": "Shout", "parentId": None}
        request = {
            "model": "scripted",
            "stream": True,
            "messages": [{"role": "user", "content": "Shout"}],
            "user_message": {**message, "childrenIds": [reply]},
            "id": reply,
            "session_id": "session",
            "parent_id": None,
            "tool_ids": ["tollgate"],
            "files": files,
            **more,
        }
        return self.post("/chat/completions", request).get("chat_id"), reply


def check(address, valves):
    def account(name):
        return {"name": name, "email": f"{name}@example.com", "password": secrets.token_hex(12)}

    signed_up = httpx.post(f"{address}/api/v1/auths/signup", json=account("admin"), timeout=120)
    admin = User(address, signed_up.json()["token"])
    for kind, name, file in [("tools", "tollgate", "tool"), ("functions", "files", "filter")]:
        content = (DEPLOY / f"tollgate_{file}.py").read_text()
        admin.post(f"/v1/{kind}/create", {"id": name, "name": name, "content": content, "meta": {}})
        admin.post(f"/v1/{kind}/id/{name}/valves/update", valves)
    admin.post("/v1/functions/id/files/toggle")
    admin.post("/v1/functions/id/files/toggle/global")

    first = admin.attach("my notes.txt", b"quiet ")
    chat, reply = admin.say([first, admin.attach("my notes.txt", b"quiet too ")])

    def answer():
        stored = admin.client.get(f"/v1/chats/{chat}").json()["chat"]["history"]["messages"]
        assert not stored[reply].get("error"), stored[reply]
        return "View all" in (text := stored[reply].get("content", "")) and text

    text = eventually("an answer with links", answer)
    assert "It said QUIET" in text and "QUIET TOO" in text, text
    link = re.search(r"\[loud \\\[1\\\]\.txt\]\((\S+)\)", text)[1]
    assert f"/files/{chat}/" in link and "QUIET TOO" in httpx.get(link).text
    assert httpx.get(link.split("?")[0]).status_code == 401
    system = asked[0]["messages"][0]["content"]
    assert "/mnt/skills/public/docx/SKILL.md" in system and '"my notes.txt"' in system, system
    tools = {tool["function"]["name"] for tool in asked[0]["tools"]}
    assert tools >= {"bash_tool", "view", "create_file", "str_replace", "sub_agent"}, tools

    # Another user's attachment is not sent, although its id is known.
    other = User(
        address, admin.post("/v1/auths/add", {**account("other"), "role": "admin"})["token"]
    )
    asked.clear()
    other.say([first], chat_id="temporary:session")
    eventually("the other user's call", lambda: len(asked) > 1)
    assert "No such file" in asked[1]["messages"][-1]["content"], asked[1]["messages"][-1]


with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
    try:
        check(*start_all(stack, Path(name), Path(sys.argv[1]).resolve()))
    except BaseException:
        print(Path(name, "log").read_text()[-6000:], file=sys.stderr)
        raise
print("Open WebUI works with the tool and the filter.")
