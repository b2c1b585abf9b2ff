"""Paced clients, which go on whatever happens to the nodes."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from .accounts import AMPLE, TIGHT, Account
from .client import Deed
from .node import MCP_PORT, Node
from .system import Broken, wait

CALLS_PER_SECOND = 15
MOST_IN_FLIGHT = 150
BUSY_CHATS = {"a": AMPLE[0], "b": AMPLE[1], "c": "prepaid"}
# Other chats begin at this interval and are seldom used, so they are stopped, saved and restored.
NEW_CHAT_SECONDS = 20


class Load:
    def __init__(self, nodes: list[Node], accounts: dict[str, Account], seed: int) -> None:
        self.nodes, self.accounts, self.random = nodes, accounts, random.Random(seed)
        self.chats, self.began = dict(BUSY_CHATS), time.time()
        self.is_calling, self.is_over = threading.Event(), threading.Event()
        self.pool = ThreadPoolExecutor(MOST_IN_FLIGHT)
        self.tasks = [self.pool.submit(self.pace)]
        self.tasks += [self.pool.submit(self.fund, accounts[name]) for name in TIGHT]

    def pace(self) -> None:
        while not self.is_over.wait(self.random.expovariate(CALLS_PER_SECOND)):
            if sum(not task.done() for task in self.tasks[-4 * MOST_IN_FLIGHT :]) > MOST_IN_FLIGHT:
                continue
            deed = self.invent()
            # A repeat may come while the first is running, soon after it, or after a recovery.
            delays = [0, *self.random.sample([0, 0.05, 0.5, 2, 5], 2)] if deed.has_key else [0]
            for delay in delays:
                node = self.random.choice(self.nodes)
                self.tasks.append(self.pool.submit(self.call, deed, node, delay))

    def invent(self) -> Deed:
        has_key = self.random.random() < 0.3
        if self.random.random() < 0.1:
            chat = self.random.choice(list(BUSY_CHATS))
            if self.random.random() < 0.2:
                chat = str(
                    self.random.randint(0, int(time.time() - self.began) // NEW_CHAT_SECONDS)
                )
                self.chats[chat] = AMPLE[2]
            then = self.random.choice(["", "", "sleep 0.5", "setsid sleep 20 &"])
            return Deed(self.accounts[self.chats[chat]], chat, has_key, then)
        return Deed(self.accounts[self.random.choice(TIGHT * 2 + AMPLE)], None, has_key)

    def call(self, deed: Deed, node: Node, delay: float) -> None:
        time.sleep(delay)
        self.is_calling.set()
        deed.attempt(node)

    def fund(self, account: Account) -> None:
        while not self.is_over.wait(self.random.uniform(1, 3)):
            account.look(self.random.choice(self.nodes))
            account.grant(self.random.choice(self.nodes))

    def time_until_served(self, node: Node, since: float) -> float:
        """How long it takes until each account with money has had a call done through this node."""

        def serve(name: str) -> float:
            account = self.accounts[name]
            wait(f"{name} is served by {node.name}", lambda: self.is_done(Deed(account), node))
            return time.time() - since

        with ThreadPoolExecutor(len(AMPLE)) as probes:
            return max(probes.map(serve, AMPLE))

    def use_workspace(self, chat: str, node: Node) -> None:
        account = self.accounts[self.chats[chat]]
        if account.name in TIGHT:
            account.grant(node)
        wait(f"the workspace {chat} works", lambda: self.is_done(Deed(account, chat), node))

    def read_output(self, chat: str) -> list[str]:
        headers = {"Authorization": f"Bearer {self.accounts[self.chats[chat]].key}"}
        status, text = self.nodes[0].request(MCP_PORT, f"GET /files/{chat}/deeds", headers)
        if status != 200:
            raise Broken(f"the output of {chat}: {status} {text}")
        # A write that an earlier power loss took can leave zeros in its place.
        return text.replace("\0", " ").split()

    @staticmethod
    def is_done(deed: Deed, node: Node) -> bool:
        return deed.attempt(node).verdict == "done"

    def stop(self) -> None:
        self.is_over.set()
        self.tasks[0].result()
        for task in self.tasks:
            task.result()
