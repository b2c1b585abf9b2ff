"""Proves that the checks can fail: each must notice a flaw that is planted in a sound run."""

import os
import signal
import subprocess
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from . import checker, leaks
from .disk import Disk
from .history import History


def forge(history: History, check: checker.Check) -> None:
    deeds = checker.by_deed(history)
    done = [it for it in history.attempts if it.verdict == "done" and len(deeds[it.deed]) == 1]
    last = done[-1]
    records = history.records[last.account]
    record = next(record for record in records if record["id"] == last.call)
    match check:
        case checker.overspent:
            history.grants = [replace(it, allowance=it.allowance // 2) for it in history.grants]
        case checker.books_differ:
            record["cost"] += 1
        case checker.hold_leaked:
            history.balances[-1].held = 1
        case checker.answer_lost:
            records.remove(record)
        case checker.dispatched_twice:
            history.executions.append(last.deed)
        case checker.charged_twice:
            records.append({**record, "id": "another"})
        case checker.effect_untold:
            last.verdict, last.cost = "refused", 0
        case checker.result_invented:
            history.executions.remove(last.deed)
        case checker.output_lost:
            history.outputs = {chat: deeds[:-1] for chat, deeds in history.outputs.items()}
        case checker.wrong_error:
            last.reason = "HTTP 500"


def blind_checks(history: History, folder: Path) -> Iterator[str]:
    for check in checker.CHECKS:
        forge(forged := deepcopy(history), check)
        if not any(check(forged)):
            yield check.__name__

    job = "sleep 60 >/dev/null & echo $!"
    orphan = int(subprocess.check_output(["sh", "-c", job]))
    (cgroup := leaks.CGROUPS[0] / "planted").mkdir()
    disk = Disk(folder / "planted")
    found = leaks.leaks(0, folder)
    os.kill(orphan, signal.SIGKILL)
    cgroup.rmdir()
    disk.unmount()
    for kind in ("process", "cgroup", "mount", "loop device"):
        if not any(leak.startswith(kind) for leak in found):
            yield f"a leaked {kind}"
