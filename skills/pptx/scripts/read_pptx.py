#!/usr/bin/env python3
"""Prints a PowerPoint deck's text, tables and speaker notes, slide by slide."""

import argparse
from collections.abc import Iterable, Iterator
from typing import Any

import pptx
from pptx.exc import PackageNotFoundError
from pptx.shapes.group import GroupShape
from pptx.shapes.picture import Picture
from tollgate_skills import script


def lines(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        if isinstance(shape, GroupShape):
            yield from lines(shape.shapes)
        elif shape.has_text_frame:
            for paragraph in shape.text_frame.paragraphs:
                if text := paragraph.text.replace("\v", "\n").strip():
                    yield "  " * paragraph.level + text
        elif getattr(shape, "has_table", False):
            rows = [[cell.text for cell in row.cells] for row in shape.table.rows]
            yield script.markdown_table(rows)
        elif isinstance(shape, Picture) or shape.has_chart:
            yield f"[{shape.name}]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    for number, slide in enumerate(pptx.Presentation(parser.parse_args().file).slides, 1):
        print(f"## Slide {number}", *lines(slide.shapes), sep="\n")
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame):
            print(f"> {notes.text}")
        print()


if __name__ == "__main__":
    script.run(main, PackageNotFoundError)
