"""A plugin that keeps notes in the caller's workspace."""

import os
from pathlib import Path

# componentize-py generates these two modules from world.wit.
from componentize_py_types import Err  # type: ignore[import-not-found]
from wit_world.exports.notebook import Saved  # type: ignore[import-not-found]

NOTES = Path("/home/assistant/notes")


class Notebook:
    def save(self, name: str, text: str) -> Saved:
        path = NOTES / name
        try:
            path.write_text(text + os.environ.get("SIGNATURE", ""), encoding="utf-8")
        except OSError as error:
            raise Err(f"Cannot save {name}: {error.strerror}") from error
        return Saved(path=str(path), words=len(text.split()))

    def read(self, name: str) -> str:
        try:
            return (NOTES / name).read_text(encoding="utf-8")
        except OSError as error:
            raise Err(f"Cannot read {name}: {error.strerror}") from error
