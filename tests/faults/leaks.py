"""What ended nodes have left on the machine. The campaign's own namespaces hold nothing else."""

import os
from collections.abc import Iterator
from pathlib import Path

from .system import happens

CGROUPS = [Path(folder) for folder in os.environ.get("CAMPAIGN_CGROUPS", "").split()]
GRACE = 15


def read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def orphans() -> Iterator[str]:
    """Whatever outlives its parent is adopted by process 1, whose only child is the campaign."""
    for process in Path("/proc").glob("[0-9]*"):
        name, _, rest = read(process / "stat").rpartition(")")
        if rest and rest.split()[1] == "1" and process.name != str(os.getpid()):
            yield f"process {name})"


def cgroups(live_workers: int) -> Iterator[str]:
    for parent in CGROUPS:
        children = [child for child in parent.iterdir() if child.is_dir()]
        if len(children) > live_workers:
            yield f"cgroup among {children}"


def mounts(folder: Path) -> Iterator[str]:
    """A workspace's mount is in no table, but its loop device lasts for as long as it does."""
    for line in read(Path("/proc/self/mounts")).splitlines():
        if folder.name in line:
            yield f"mount {line}"
    for device in Path("/sys/block").glob("loop*"):
        if folder.name in (file := read(device / "loop/backing_file")):
            yield f"loop device {device.name} on {file.strip()}"


def leaks(live_workers: int, unused_folder: Path | None) -> list[str]:
    return [*orphans(), *cgroups(live_workers), *(mounts(unused_folder) if unused_folder else ())]


def lasting_leaks(live_workers: int, unused_folder: Path | None = None) -> list[str]:
    is_clean = happens(lambda: not leaks(live_workers, unused_folder), GRACE)
    return [] if is_clean else leaks(live_workers, unused_folder)
