"""Choosing pages as a print dialog does."""

import re


def choose(pages: str | None, total: int) -> list[int]:
    """The zero-based positions that `1-3,7,9-` stands for. With no list, all of them."""
    chosen: list[int] = []
    for part in (pages or "1-").split(","):
        match = re.fullmatch(r"(\d+)(-(\d*))?", part.strip())
        first = int(match[1]) if match else 0
        last = int(match[3] or total) if match and match[2] else first
        if not 1 <= first <= last <= total:
            raise ValueError(f"{part!r} is not a page or a range within 1-{total}")
        chosen += range(first - 1, last)
    return chosen
