"""The tenants. Tight ones get a trickle of credits or of cap, so that their limit always binds."""

import time
from dataclasses import dataclass
from typing import Any

from .history import Balance, Grant, History
from .node import Node
from .system import happens
from .upstream import URL

# Each is named after what limits it.
TIGHT = ["prepaid", "postpaid", "account-cap", "gateway-cap", "caller-cap"]
AMPLE = [f"ample-{number}" for number in range(6)]
PLENTY, CREDIT_LIMIT, TRICKLE = 10**9, 20, 10
GATEWAY = {
    "capabilities": ["computer", "bank"],
    "rate_limit": {"per_minute": 1_000_000},
    "prices": {"*": {"per_call": 3}, "bash_tool": {"per_call": 2, "per_second": 2}},
    "sandbox": {"disk_mb": 16, "idle_seconds": 10, "network": ["*"]},
}


@dataclass
class Account:
    name: str
    history: History
    key: str = ""
    allowance: int = 0
    has_unanswered_grant: bool = False

    @property
    def path(self) -> str:
        return f"/v1/accounts/{self.name}"

    def create(self, node: Node) -> None:
        self.allowance = CREDIT_LIMIT if self.name == "postpaid" else 0
        node.admin(f"PUT {self.path}", {"credit_limit": self.allowance})
        node.admin(f"PUT {self.path}/gateways/main", GATEWAY)
        self.key = node.admin(f"POST {self.path}/gateways/main/keys", {"subject": "agent"})["key"]
        credits = 0 if self.name.endswith("paid") else PLENTY
        if credits:
            node.admin(f"POST {self.path}/credits", {"amount": credits})
        self.history.credited[self.name] = credits
        if self.name in TIGHT:
            self.grant(node)
        else:
            self.history.grants.append(Grant(self.name, 0, PLENTY))

    def grant(self, node: Node) -> None:
        """Allows a little more, or repeats the last such request if it was not answered."""
        if not self.has_unanswered_grant:
            self.allowance += TRICKLE
            self.history.grants.append(Grant(self.name, time.time(), self.allowance))
        cap = {"credits": self.allowance, "per": "total"}
        match self.name:
            case "account-cap":
                answer = node.try_admin(f"PATCH {self.path}", {"cap": cap})
            case "gateway-cap":
                answer = node.try_admin(f"PATCH {self.path}/gateways/main", {"cap": cap})
            case "caller-cap":
                answer = node.try_admin(f"PATCH {self.path}/gateways/main", {"caller_cap": cap})
            case _:
                key = str(self.allowance)
                answer = node.try_admin(f"POST {self.path}/credits", {"amount": TRICKLE}, key)
                self.history.credited[self.name] += TRICKLE if answer else 0
        self.has_unanswered_grant = answer is None

    def look(self, node: Node) -> Balance | None:
        if (totals := node.try_admin(f"GET {self.path}")) is None:
            return None
        figures = (totals[name] for name in ("credited", "balance", "held", "spent"))
        self.history.balances.append(balance := Balance(self.name, time.time(), *figures))
        return balance

    def close_books(self, node: Node) -> None:
        """Gives the holds of dead workers the time to expire, and reads every record."""
        if self.has_unanswered_grant:
            self.grant(node)
        happens(lambda: (balance := self.look(node)) and not balance.held)
        records: list[dict[str, Any]] = []
        cursor: str | None = ""
        while cursor is not None:
            page = node.admin(f"GET {self.path}/calls?limit=1000{cursor}")
            records += page["items"]
            cursor = page["next_cursor"] and f"&cursor={page['next_cursor']}"
        self.history.records[self.name] = records


def create_accounts(node: Node, history: History) -> dict[str, Account]:
    node.admin("PUT /v1/connectors/bank", {"kind": "mcp", "url": URL})
    accounts = {name: Account(name, history) for name in TIGHT + AMPLE}
    for account in accounts.values():
        account.create(node)
    return accounts
