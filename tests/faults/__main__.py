"""Runs one campaign, and reports on it."""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
import traceback
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from .checker import violations
from .cluster import Cluster
from .forgeries import blind_checks
from .leaks import CGROUPS
from .network import make_bridge
from .rig import Rig
from .single import Single


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/test-faults")
    parser.add_argument("binary", type=Path)
    parser.add_argument("count", type=int, help="how many faults to inject")
    parser.add_argument("seed", type=int, help="fixes the faults, though not their timing")
    parser.add_argument("--cluster", action="store_true", help="in place of a single node")
    parser.add_argument("--kinds", help="only these, comma-separated")
    arguments = parser.parse_args()
    if not CGROUPS or os.getppid() != 1:
        parser.error("start it with scripts/test-faults, which confines it")
    usual = (Cluster if arguments.cluster else Single).KINDS
    known = {*usual, "restart" if arguments.cluster else "lying-disk"}
    arguments.kinds = arguments.kinds.split(",") if arguments.kinds else usual
    if not known.issuperset(arguments.kinds):
        parser.error(f"the kinds are {', '.join(sorted(known))}")
    return arguments


def campaign(rig: Rig, kinds: list[str], count: int) -> list[str]:
    """Gives what went wrong."""
    rig.start()
    with (rig.logs / "faults.log").open("w", buffering=1) as log:
        for number in range(count):
            rig.random.seed(f"{rig.seed}/{number}")
            kind = rig.random.choice(kinds)
            print(f"{time.time():.3f} {time.strftime('%T')} {number} {kind}", file=log)
            rig.inject(kind)
            rig.tally[f"faults: {kind}"] += 1
    rig.collect()
    if found := list(violations(rig.history)):
        return found
    rig.stop()
    return [f"the check is blind: {name}" for name in blind_checks(rig.history, rig.folder)]


def report(rig: Rig) -> None:
    answers = Counter(f"calls: {it.verdict} {it.reason}" for it in rig.history.attempts)
    for name, count in sorted((rig.tally + answers).items()):
        print(f"{count:8} {name}")
    print(f"{len(rig.history.executions):8} executions upstream")
    for name, times in sorted(rig.timings.items()):
        median = statistics.median(times)
        print(f"{len(times):8} times {name}: median {median:.2f} s, at most {max(times):.2f} s")


def main() -> int:
    arguments = parse_arguments()
    logs = Path(tempfile.mkdtemp(prefix="tollgate-faults-"))
    (folder := Path("/run") / logs.name).mkdir()
    print(f"Logs are in {logs}, and stay there if it fails.", flush=True)
    make_bridge()
    kind = Cluster if arguments.cluster else Single
    rig = kind(arguments.binary.resolve(), folder, logs, arguments.seed)
    try:
        problems = campaign(rig, arguments.kinds, arguments.count)
    except (Exception, KeyboardInterrupt):  # noqa: BLE001
        problems = [traceback.format_exc()]
    report(rig)
    if not problems:
        print("Passed, and every check caught the flaw that was then planted for it.")
        shutil.rmtree(logs)
        return 0
    (logs / "history.json").write_text(json.dumps(asdict(rig.history)))
    print(*(f"FAILED: {problem}" for problem in problems), sep="\n")
    return 1


code = main()
sys.stdout.flush()
# Clients may still be waiting. They and the nodes end with the PID namespace.
os._exit(code)
