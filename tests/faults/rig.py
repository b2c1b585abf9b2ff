"""What a single node's campaign and a cluster's have in common."""

import random
import signal
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from .accounts import create_accounts
from .history import History
from .leaks import lasting_leaks
from .load import Load
from .node import Node
from .system import Broken
from .upstream import Upstream


class Rig:
    # A kind that is listed twice comes twice as often.
    KINDS: tuple[str, ...]
    nodes: list[Node]
    workers: list[Node]

    def __init__(self, binary: Path, folder: Path, logs: Path, seed: int) -> None:
        self.binary, self.folder, self.logs, self.seed = binary, folder, logs, seed
        self.random, self.history = random.Random(seed), History()
        self.upstream = Upstream(self.history.executions, seed)
        # For the report: what the faults really did, and how long recovery took.
        self.tally: Counter[str] = Counter()
        self.timings: dict[str, list[float]] = defaultdict(list)

    def build(self) -> None:
        """Makes the nodes, and starts what they need."""
        raise NotImplementedError

    def dismantle(self) -> None:
        raise NotImplementedError

    def start(self) -> None:
        self.build()
        for node in self.nodes:
            node.start()
        for node in self.nodes:
            node.await_ready()
        self.accounts = create_accounts(self.nodes[0], self.history)
        # A change may take this long to reach every node.
        time.sleep(1)
        self.load = Load(self.nodes, self.accounts, self.seed)

    def inject(self, kind: str) -> None:
        fault: Callable[[], None] = getattr(self, kind.replace("-", "_"))
        time.sleep(self.random.uniform(0.1, 0.6))
        fault()
        for node in self.nodes:
            node.await_ready()
        self.load.time_until_served(self.random.choice(self.nodes), time.time())
        self.forbid(lasting_leaks(len(self.workers)))

    def await_a_commit(self) -> None:
        """Commits are brief, so a fault is aimed at a hold's or at a settlement's."""
        event = self.random.choice([self.load.is_calling, self.upstream.is_answering])
        event.clear()
        event.wait(2)
        time.sleep(self.random.choice([0.001, 0.004, 0.02]) * self.random.random())

    def forbid(self, leaks: list[str]) -> None:
        if leaks:
            raise Broken(f"leaked: {leaks}")

    def collect(self) -> None:
        """Ends the load, and hears the ledger."""
        node = self.nodes[0]
        self.load.stop()
        for chat in self.load.chats:
            self.load.use_workspace(chat, node)
            self.history.outputs[chat] = self.load.read_output(chat)
        for account in self.accounts.values():
            account.close_books(node)
        node.verify_ledger()

    def stop(self) -> None:
        for node in self.nodes:
            if code := node.end(signal.SIGTERM):
                raise Broken(f"{node.name} stopped with {code}")
            if "panicked" in node.log.read_text():
                raise Broken(f"a panic is in {node.log}")
        self.dismantle()
        self.forbid(lasting_leaks(0, self.folder))
