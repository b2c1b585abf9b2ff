#!/usr/bin/env python3
"""Joins PDFs, keeps or reorders pages, rotates them, and fills in forms."""

import argparse
from pathlib import Path

from pypdf import PdfReader, PdfWriter
from pypdf.errors import DependencyError, PyPdfError
from tollgate_skills import pages, script


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", metavar="FILE[:PAGES]", help="such as a.pdf:1-3,7")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--rotate", type=int, choices=[90, 180, 270], default=0, help="clockwise")
    parser.add_argument("--fill", nargs=2, metavar=("FIELD", "VALUE"), action="append")
    options = parser.parse_args()
    writer = PdfWriter()
    for file in options.files:
        is_whole = ":" not in file or Path(file).exists()
        path, wanted = (file, None) if is_whole else file.rsplit(":", 1)
        reader = PdfReader(path)
        writer.append(reader, pages=pages.choose(wanted, len(reader.pages)))
    if options.rotate:
        for page in writer.pages:
            page.rotate(options.rotate)
    if values := dict(options.fill or []):
        known = list(writer.get_fields() or {})
        if unknown := sorted(values.keys() - known):
            raise ValueError(f"the form has no field {unknown}, only {known}")
        writer.update_page_form_field_values(None, values)
    script.save(options.out, writer.write)


if __name__ == "__main__":
    script.run(main, PyPdfError, DependencyError)
