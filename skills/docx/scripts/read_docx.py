#!/usr/bin/env python3
"""Prints a Word document's headings, paragraphs, lists and tables as Markdown."""

import argparse
import re

import docx
from docx.opc.exceptions import PackageNotFoundError
from docx.table import Table
from docx.text.paragraph import Paragraph
from tollgate_skills import script


def prefix(paragraph: Paragraph) -> str:
    style = (paragraph.style.name if paragraph.style else None) or ""
    if heading := re.fullmatch(r"Heading (\d)", style):
        return "#" * (int(heading[1]) + 1) + " "
    if style == "Title":
        return "# "
    if style.startswith("List Number"):
        return "1. "
    return "- " if style.startswith("List") else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    for block in docx.Document(parser.parse_args().file).iter_inner_content():
        if isinstance(block, Table):
            rows = [[cell.text for cell in row.cells] for row in block.rows]
            print(script.markdown_table(rows), end="\n\n")
        elif block.text.strip():
            print(prefix(block) + block.text, end="\n\n")


if __name__ == "__main__":
    script.run(main, PackageNotFoundError)
