"""An MCP server whose one tool has an effect, and which remembers each time that it had it."""

import json
import random
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .network import HUB, UPSTREAM_PORT

URL = f"http://{HUB}:{UPSTREAM_PORT}"


class Upstream(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, executions: list[str], seed: int) -> None:
        super().__init__((HUB, UPSTREAM_PORT), Handler)
        self.executions, self.random = executions, random.Random(seed)
        self.is_answering = threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def execute(self, deed: str) -> None:
        self.executions.append(deed)
        time.sleep(self.random.choice([0, 0, 0.01, 0.1, 0.3]))
        self.is_answering.set()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Its clients die all the time."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Upstream

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/from-sandbox":
            self.server.execute(body.decode())
            return self.reply({})
        message = json.loads(body)
        result: dict[str, object]
        match message["method"]:
            case "server/discover":
                result = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
            case "tools/list":
                result = {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]}
            case "tools/call":
                arguments = message["params"]["arguments"]
                self.server.execute(arguments["deed"])
                texts = [arguments["deed"], "x" * arguments["padding"]]
                result = {"content": [{"type": "text", "text": text} for text in texts]}
            case _:
                result = {}
        self.reply({"jsonrpc": "2.0", "id": message.get("id"), "result": result})

    def reply(self, message: object) -> None:
        body = json.dumps(message).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
