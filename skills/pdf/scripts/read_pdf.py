#!/usr/bin/env python3
"""Prints a PDF's text, page by page, and then its form fields."""

import argparse

from pypdf import PdfReader
from pypdf.errors import DependencyError, PyPdfError
from tollgate_skills import pages, script


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--pages", help="such as 1-3,7")
    parser.add_argument("--layout", action="store_true", help="keep columns, for tables")
    options = parser.parse_args()
    reader = PdfReader(options.file)
    for index in pages.choose(options.pages, len(reader.pages)):
        page = reader.pages[index]
        text = page.extract_text(extraction_mode="layout" if options.layout else "plain")
        print(f"## Page {index + 1} of {len(reader.pages)}")
        print(text.rstrip() or "[No text. If it is a scan, look at it with render_pages.py.]")
    for name, field in (reader.get_fields() or {}).items():
        choices = f" (one of {field['/_States_']})" if field.get("/_States_") else ""
        print(f"Field {name!r}: {field.get('/V', '')!r}{choices}")


if __name__ == "__main__":
    script.run(main, PyPdfError, DependencyError)
