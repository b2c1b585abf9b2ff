"""A `tollgate serve` process, and requests to it."""

import http.client
import json
import secrets
from pathlib import Path
from typing import Any

from .network import HUB, Namespace
from .system import Broken, Daemon, run, wait

ADMIN_TOKEN, SECRET_KEY = secrets.token_hex(16), secrets.token_hex(16)
MCP_PORT, ADMIN_PORT = 8081, 8082
NO_ANSWER = 0


class Node(Daemon):
    def __init__(
        self, binary: Path, index: int, data: Path, logs: Path, settings: dict[str, str]
    ) -> None:
        self.binary, self.network = binary, Namespace(index)
        self.name, self.address = self.network.name, self.network.address
        environment = {
            "TOLLGATE_LISTEN": f"{self.address}:{MCP_PORT}",
            "TOLLGATE_ADMIN_LISTEN": f"{self.address}:{ADMIN_PORT}",
            "TOLLGATE_DATA_DIR": str(data),
            "TOLLGATE_NODE_ID": self.name,
            "TOLLGATE_ADMIN_TOKEN": ADMIN_TOKEN,
            "TOLLGATE_SECRET_KEY": SECRET_KEY,
            "TOLLGATE_EGRESS_ALLOW": f"{HUB}/32",
            "TOLLGATE_FREE_SPACE_FLOOR_MB": "8",
            **settings,
        }
        command = [*self.network.enter, str(binary), "serve"]
        super().__init__(logs / f"{self.name}.log", command, environment)

    def request(
        self, port: int, line: str, headers: dict[str, str], body: object = None
    ) -> tuple[int, str]:
        method, path = line.split()
        connection = http.client.HTTPConnection(self.address, port, timeout=50)
        try:
            text = None if body is None else json.dumps(body).encode()
            connection.request(method, path, text, {"Content-Type": "application/json", **headers})
            response = connection.getresponse()
            return response.status, response.read().decode()
        except (OSError, http.client.HTTPException) as error:
            return NO_ANSWER, repr(error)
        finally:
            connection.close()

    def try_admin(self, line: str, body: object = None, key: str | None = None) -> Any:
        """`None` if the node is away or says to try again."""
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        if key:
            headers["Idempotency-Key"] = key
        status, text = self.request(ADMIN_PORT, line, headers, body)
        if status in (NO_ANSWER, 503):
            return None
        if status >= 300:
            raise Broken(f"{line} on {self.name}: {status} {text}")
        return json.loads(text)

    def admin(self, line: str, body: object = None) -> Any:
        answer = None

        def is_answered() -> bool:
            nonlocal answer
            answer = self.try_admin(line, body)
            return answer is not None

        wait(f"{self.name} answers {line}", is_answered)
        return answer

    def is_ready(self) -> bool:
        return self.request(MCP_PORT, "GET /ready", {})[0] == 200

    def await_ready(self) -> None:
        wait(f"{self.name} is ready", lambda: not self.is_running() or self.is_ready())
        if not self.is_running():
            raise Broken(f"{self.name} has exited with {self.end(0)}; see {self.log}")

    def verify_ledger(self) -> None:
        url = f"--admin-url=http://{self.address}:{ADMIN_PORT}"
        token = f"TOLLGATE_ADMIN_TOKEN={ADMIN_TOKEN}"
        run("env", "-i", "HOME=/run", token, self.binary, "ledger", "verify", url)
