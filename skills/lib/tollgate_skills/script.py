"""Reading a script's input, saving its output, and reporting what went wrong."""

import sys
from collections.abc import Callable
from pathlib import Path
from zipfile import BadZipFile

# Colours, as hexadecimal RGB.
INK = "1F2937"
ACCENT = "1F4E79"
MUTED = "6B7280"
RULE = "D1D5DB"
TINT = "F3F4F6"


def read_text(path: Path) -> str:
    """A UTF-8 file's text, or standard input's for `-`."""
    data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; convert it with iconv") from None


def save(path: Path, write: Callable[[str], object]) -> None:
    """Replaces `path` only once `write` has succeeded, so it may also be the input."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{path.name}")
    try:
        write(str(draft))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    print(f"Wrote {path}")


def markdown_table(rows: list[list[str]]) -> str:
    """Rows as a Markdown table whose header is the first."""
    cells = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows]
    cells.insert(1, ["---"] * len(cells[0]))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def run(main: Callable[[], None], *expected: type[Exception]) -> None:
    """Runs a script. Bad input ends it with one line, not a traceback."""
    errors: tuple[type[Exception], ...] = (OSError, ValueError, BadZipFile, *expected)
    try:
        main()
    except errors as error:
        sys.exit(f"error: {error}")
