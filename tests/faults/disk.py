"""A small ext4 file system on a loop device, whose backing file stands for the drive."""

import errno
import os
from contextlib import suppress
from pathlib import Path

from .system import happens, run, wait

MEGABYTES = 768


class Disk:
    def __init__(self, folder: Path) -> None:
        self.folder, self.image = folder, folder.with_suffix(".image")
        self.copy = folder.with_suffix(".copy")
        folder.mkdir()
        options = "lazy_itable_init=1,lazy_journal_init=1"
        run("mkfs.ext4", "-q", "-m0", "-b4096", "-E", options, self.image, f"{MEGABYTES}M")
        self.mount()

    def mount(self) -> None:
        run("mount", "-o", "loop,noinit_itable", self.image, self.folder)

    def unmount(self) -> None:
        run("umount", "--lazy", self.folder)

    def writes(self) -> tuple[str, bool]:
        """How many writes the drive has finished, and whether it is in the middle of none."""
        device = self.folder.stat().st_dev
        counts = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text()
        return counts.split()[4], counts.split()[8] == "0"

    def photograph(self) -> None:
        """Copies what has reached the drive. What is only in the page cache is not in the copy."""

        def is_sharp() -> bool:
            happens(lambda: self.writes()[1])
            before = self.writes()
            run("cp", "--sparse=always", self.image, self.copy)
            return before[1] and self.writes() == before

        wait("the drive is still for the time of a copy", is_sharp)

    def mount_photograph(self) -> None:
        self.copy.replace(self.image)
        self.mount()

    def fill(self) -> None:
        """Takes whatever is free. The last blocks go only to real writes."""
        with (self.folder / "filler").open("ab", buffering=0) as filler:
            offset, size = filler.tell(), MEGABYTES << 20
            while size >= 4096:
                try:
                    os.posix_fallocate(filler.fileno(), offset, size)
                    offset += size
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
                    size = size // 8192 * 4096
            with suppress(OSError):
                for _ in range(10_000):
                    filler.write(bytes(4096))

    def make_room(self) -> None:
        (self.folder / "filler").unlink()

    def write(self, name: str, text: str, *, sync: bool) -> None:
        with (self.folder / name).open("w") as file:
            file.write(text)
            file.flush()
            if sync:
                os.fsync(file.fileno())

    def has(self, name: str, text: str) -> bool:
        return (self.folder / name).exists() and (self.folder / name).read_text() == text
