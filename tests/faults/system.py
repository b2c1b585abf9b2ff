"""Running programs, and waiting."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path

PATIENCE = 60.0


class Broken(Exception):
    """The campaign cannot go on."""


def run(*command: str | Path) -> str:
    done = subprocess.run(command, check=False, capture_output=True, text=True, timeout=PATIENCE)
    if done.returncode != 0:
        raise Broken(f"{' '.join(map(str, command))}: {done.stdout}{done.stderr}")
    return done.stdout


def happens(check: Callable[[], object], within: float = PATIENCE) -> bool:
    deadline, pause = time.monotonic() + within, 0.01
    while not check():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return True


def wait(what: str, check: Callable[[], object]) -> None:
    if not happens(check):
        raise Broken(f"waited in vain until {what}")


class Daemon:
    """A program that can be started again after each end, with one log."""

    def __init__(self, log: Path, command: list[str], environment: dict[str, str]) -> None:
        self.log, self.command = log, command
        self.environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/run", **environment}
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                env=self.environment,
                cwd="/run",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # A stopped process is hung up on when the leader of its group ends.
                start_new_session=True,
            )

    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def signal(self, number: int) -> None:
        if self.process:
            self.process.send_signal(number)

    def end(self, number: int) -> int | None:
        """Sends the signal, and gives the exit code."""
        self.signal(number)
        wait(f"{self.log.stem} exits", lambda: not self.is_running())
        return self.process.returncode if self.process else None
