"""What the three witnesses say: the clients, the upstream and the ledger."""

from dataclasses import dataclass, field
from typing import Any, Literal

# A `refused` call is one that Tollgate says had no effect. An `unknown` one got no answer.
Verdict = Literal["done", "tool_error", "refused", "ambiguous", "unknown"]


@dataclass
class Attempt:
    """One request. Those that share an idempotency key share their deed."""

    deed: str
    account: str
    chat: str | None
    has_key: bool
    trace: str
    node: str
    sent: float
    ended: float = 0.0
    verdict: Verdict = "unknown"
    reason: str = ""
    call: str | None = None
    cost: int = 0
    text: str = ""


@dataclass
class Grant:
    """From this time on, the account may have spent this much in all."""

    account: str
    at: float
    allowance: int


@dataclass
class Balance:
    account: str
    at: float
    credited: int
    balance: int
    held: int
    spent: int


@dataclass
class History:
    attempts: list[Attempt] = field(default_factory=list)
    executions: list[str] = field(default_factory=list)
    grants: list[Grant] = field(default_factory=list)
    balances: list[Balance] = field(default_factory=list)
    # The sum of the credits that the admin API acknowledged, by account.
    credited: dict[str, int] = field(default_factory=dict)
    records: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    # The deeds in each chat's output file at the end.
    outputs: dict[str, list[str]] = field(default_factory=dict)
    # A single node promises nothing about files that its disk lost.
    files_kept_since: float = 0.0
