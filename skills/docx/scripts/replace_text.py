#!/usr/bin/env python3
"""Replaces text in a Word document's body, tables, headers and footers, keeping its formatting."""

import argparse
import re
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path

import docx
from docx.opc.exceptions import PackageNotFoundError
from docx.opc.part import XmlPart
from docx.oxml.ns import qn
from docx.oxml.text.paragraph import CT_P
from tollgate_skills import script


def replace_in(paragraph: CT_P, old: str, new: str) -> int:
    """Word splits a phrase over any number of runs. The new text takes the first one's look."""
    pieces = paragraph.xpath("w:r/w:t | */w:r/w:t")
    texts = [piece.text or "" for piece in pieces]
    starts = [0, *accumulate(map(len, texts))]
    matches = list(re.finditer(re.escape(old), "".join(texts)))
    for match in reversed(matches):
        first = bisect_right(starts, match.start()) - 1
        for index in range(first, bisect_right(starts, match.end() - 1)):
            text, start = texts[index], starts[index]
            head = text[: match.start() - start] + new if index == first else ""
            pieces[index].text = texts[index] = head + text[match.end() - start :]
            pieces[index].set(qn("xml:space"), "preserve")
    return len(matches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument(
        "--replace", nargs=2, metavar=("OLD", "NEW"), action="append", required=True
    )
    options = parser.parse_args()
    document = docx.Document(options.file)
    parts = [part for part in document.part.package.iter_parts() if isinstance(part, XmlPart)]
    paragraphs = [paragraph for part in parts for paragraph in part.element.iter(qn("w:p"))]
    for old, new in options.replace:
        count = sum(replace_in(paragraph, old, new) for paragraph in paragraphs) if old else 0
        if count == 0:
            raise ValueError(f"{old!r} is not in the document, so nothing was written")
        print(f"{old!r}: {count} replaced")
    script.save(options.out, document.save)


if __name__ == "__main__":
    script.run(main, PackageNotFoundError)
