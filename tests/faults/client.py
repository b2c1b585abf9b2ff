"""One `tools/call`, and what its answer claims."""

import json
import secrets
import time
from dataclasses import dataclass, field

from .accounts import Account
from .history import Attempt
from .node import MCP_PORT, NO_ANSWER, Node
from .upstream import URL

OUTPUT = "/mnt/user-data/outputs/deeds"


@dataclass
class Deed:
    """Something that must happen at most once. With a chat, it is done in a sandbox."""

    account: Account
    chat: str | None = None
    has_key: bool = False
    # What the sandbox does afterwards.
    then: str = ""
    # Bytes to add to a connector's result.
    padding: int = 0
    name: str = field(default_factory=lambda: secrets.token_hex(6))

    def params(self) -> dict[str, object]:
        if self.chat is None:
            return {"name": "bank_pay", "arguments": {"deed": self.name, "padding": self.padding}}
        tell = f"curl -fsS -o /dev/null -d {self.name} {URL}/from-sandbox"
        command = f"set -e; {tell}; echo {self.name} >> {OUTPUT}; {self.then}"
        return {"name": "bash_tool", "arguments": {"command": command}}

    def attempt(self, node: Node) -> Attempt:
        # The ledger's record names the trace, and so the request that it came from.
        trace = secrets.token_hex(16)
        attempt = Attempt(
            self.name, self.account.name, self.chat, self.has_key, trace, node.name, time.time()
        )
        self.account.history.attempts.append(attempt)
        headers = {
            "Authorization": f"Bearer {self.account.key}",
            "Accept": "application/json",
            "traceparent": f"00-{trace}-{trace[:16]}-00",
            "X-Chat-Id": self.chat or "default",
        }
        if self.has_key:
            headers["Idempotency-Key"] = self.name
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": self.params()}
        interpret(attempt, *node.request(MCP_PORT, "POST /mcp", headers, message))
        attempt.ended = time.time()
        return attempt


def interpret(attempt: Attempt, status: int, body: str) -> None:
    if status != 200:
        attempt.verdict = "refused" if status in (402, 503) else "unknown"
        attempt.reason = "no answer" if status == NO_ANSWER else f"HTTP {status}"
        attempt.text = body
    elif result := json.loads(body).get("result"):
        bill = result["_meta"]["dev.tollgate/call"]
        attempt.verdict = "tool_error" if result.get("isError") else "done"
        attempt.call, attempt.cost = bill["id"], bill["cost"]
        attempt.text = result["content"][0]["text"]
    else:
        error = json.loads(body)["error"]
        data = error.get("data", {})
        attempt.verdict = "ambiguous" if data.get("ambiguous_commit") else "refused"
        attempt.reason, attempt.text = data.get("reason", str(error["code"])), error["message"]
        attempt.call, attempt.cost = data.get("call_id"), data.get("cost", 0)
