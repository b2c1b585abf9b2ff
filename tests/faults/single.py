"""A single node, whose data folder is on a disk of its own."""

import signal
import time

from .accounts import AMPLE
from .client import Deed
from .disk import Disk
from .leaks import lasting_leaks
from .node import Node
from .rig import Rig
from .system import Broken, happens


class Single(Rig):
    KINDS = ("kill", "kill", "power-loss", "power-loss", "full-disk")

    def build(self) -> None:
        self.disk = Disk(self.folder / "disk")
        self.node = Node(self.binary, 0, self.disk.folder / "data", self.logs, {})
        self.nodes = self.workers = [self.node]

    def dismantle(self) -> None:
        self.disk.unmount()

    def kill(self) -> None:
        self.await_a_commit()
        self.node.end(signal.SIGKILL)
        self.node.start()
        if self.strikes_again():
            self.node.end(signal.SIGKILL)
            self.node.start()

    def strikes_again(self) -> bool:
        """Now and then, waits for some moment of the recovery."""
        does = self.random.random() < 0.25
        if does:
            time.sleep(self.random.choice([0.1, 0.5]) * self.random.random())
            self.tally["repeats of a fault during its recovery, besides"] += 1
        return does

    def power_loss(self) -> None:
        mark = str(time.time())
        self.disk.write("synced", mark, sync=True)
        self.await_a_commit()
        self.node.signal(signal.SIGSTOP)
        self.disk.write(f"unsynced-{mark}", mark, sync=False)
        self.disk.photograph()
        self.restart_from_photograph()
        if not self.disk.has("synced", mark):
            raise Broken("the power loss took a write that was synced")
        self.tally["power losses that took an unsynced write"] += not self.disk.has(
            f"unsynced-{mark}", mark
        )
        if self.strikes_again():
            self.node.signal(signal.SIGSTOP)
            self.disk.photograph()
            self.restart_from_photograph()

    def lying_disk(self) -> None:
        """Loses writes that were synced. No program survives that, so the campaign must fail."""
        self.disk.photograph()
        self.load.time_until_served(self.node, time.time())
        self.restart_from_photograph()

    def restart_from_photograph(self) -> None:
        self.node.end(signal.SIGKILL)
        self.disk.unmount()
        # A node that is killed before it has a zygote leaves an empty cgroup to the next start.
        self.forbid(lasting_leaks(1, self.folder))
        self.disk.mount_photograph()
        self.history.files_kept_since = time.time()
        self.node.start()

    def full_disk(self) -> None:
        # The store reuses its space, so it takes large stored results to make it ask for more.
        padding = self.random.choice([0, 300_000, 300_000])

        def fill_until_it_exits() -> bool:
            self.disk.fill()
            Deed(self.accounts[AMPLE[0]], has_key=True, padding=padding).attempt(self.node)
            return not self.node.is_running()

        self.await_a_commit()
        has_exited = happens(fill_until_it_exits, 2)
        self.tally["full disks that stopped the node"] += has_exited
        if has_exited and self.random.random() < 0.5:
            # As its supervisor would, before anyone has made room.
            self.node.start()
            happens(lambda: not self.node.is_running(), 1)
        self.disk.make_room()
        self.history.files_kept_since = time.time()
        # A write may have failed a moment ago.
        if happens(lambda: not self.node.is_running(), 0.7):
            self.node.start()
