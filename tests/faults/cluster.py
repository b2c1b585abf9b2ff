"""A gateway and three nodes with every role, each in a network namespace of its own."""

import signal
import time

from .network import DATABASE_PORT, GRPC_PORT, S3_PORT, UPSTREAM_PORT
from .node import Node
from .rig import Rig
from .services import SETTINGS, start_postgres, start_s3

BOTH_WAYS = ["input", "output"]
# The ports that each kind of partition closes, and in which directions. One that only drops
# replies leaves requests that took effect unknown to their senders.
PARTITIONS = [
    ([DATABASE_PORT, GRPC_PORT, S3_PORT, UPSTREAM_PORT], BOTH_WAYS),
    ([DATABASE_PORT], BOTH_WAYS),
    ([GRPC_PORT], BOTH_WAYS),
    ([DATABASE_PORT], ["input"]),
    ([GRPC_PORT], ["output"]),
]


class Cluster(Rig):
    KINDS = ("kill", "pause", "partition", "partition", "database-restart", "store-outage")

    def build(self) -> None:
        self.postgres = start_postgres(self.folder / "postgres", self.logs)
        self.s3 = start_s3(self.folder / "s3", self.logs)
        self.nodes = []
        for index in range(4):
            settings = {**SETTINGS, "TOLLGATE_CLUSTER_LISTEN": f"0.0.0.0:{GRPC_PORT}"}
            if index == 0:
                settings["TOLLGATE_ROLES"] = "gateway"
            data = self.folder / f"n{index}"
            self.nodes.append(Node(self.binary, index, data, self.logs, settings))
        self.gateway, *self.workers = self.nodes

    def dismantle(self) -> None:
        self.s3.end(signal.SIGKILL)
        self.postgres.end(signal.SIGINT)

    def duration(self) -> float:
        """Within a shard's lease, past it, past a session's, or past a hold's."""
        ranges = [(0.1, 2.5), (2.5, 6), (11, 18), (31, 36)]
        return self.random.uniform(*self.random.choices(ranges, [45, 45, 8, 2])[0])

    def kill(self) -> None:
        victim, duration = self.random.choice(self.nodes + self.workers), self.duration()
        self.await_a_commit()
        victim.end(signal.SIGKILL)
        self.do_without(victim, duration, "a kill")
        victim.start()

    def pause(self) -> None:
        victim, duration = self.random.choice(self.nodes + self.workers), self.duration()
        self.await_a_commit()
        victim.signal(signal.SIGSTOP)
        self.do_without(victim, duration, "a pause")
        victim.signal(signal.SIGCONT)

    def do_without(self, victim: Node, duration: float, cause: str) -> None:
        began = time.time()
        if victim is not self.gateway and duration > 2.5:
            served = self.load.time_until_served(self.gateway, began)
            self.timings[f"every account served after {cause}"].append(served)
        time.sleep(max(0, began + duration - time.time()))
        # A repeat waits for its first call, whose hold may have to expire.
        now, waits = time.time(), [0.0]
        for attempt in self.history.attempts[-3000:]:
            if attempt.node != victim.name and attempt.sent > began and not attempt.has_key:
                waits.append((attempt.ended or now) - attempt.sent)
        self.timings[f"the longest call on another node during {cause}"].append(max(waits))

    def restart(self) -> None:
        """Not a fault: the report counts the calls that it failed, which should be none."""
        victim, began = self.random.choice(self.nodes), time.time()
        victim.end(signal.SIGTERM)
        victim.start()
        victim.await_ready()
        self.tally["calls on other nodes that a restart failed"] += sum(
            attempt.reason not in ("", "HTTP 402", "-32600")
            for attempt in self.history.attempts
            if attempt.node != victim.name and attempt.sent > began
        )

    def partition(self) -> None:
        victim, duration = self.random.choice(self.nodes), self.duration()
        ports, hooks = self.random.choice(PARTITIONS)
        self.await_a_commit()
        victim.network.cut(hooks, ports)
        time.sleep(duration)
        victim.network.heal()

    def database_restart(self) -> None:
        """As after a crash, or as for an upgrade."""
        how, duration = self.random.choice([signal.SIGQUIT, signal.SIGINT]), self.duration()
        self.await_a_commit()
        self.postgres.end(how)
        time.sleep(duration)
        self.postgres.start()
        served = self.load.time_until_served(self.gateway, time.time())
        self.timings["every account served after the database's start"].append(served)

    def store_outage(self) -> None:
        """The store refuses connections, or hangs, or takes writes whose replies are lost."""
        duration = self.duration()
        ways = [(["output"], "reject with tcp reset"), (BOTH_WAYS, "drop"), (["input"], "drop")]
        hooks, verdict = self.random.choice(ways)
        for worker in self.workers:
            worker.network.cut(hooks, [S3_PORT], verdict)
        time.sleep(duration)
        for worker in self.workers:
            worker.network.heal()
