"""The command line of the scripts that make a document from Markdown."""

import argparse
from pathlib import Path


def from_markdown(description: str | None, *, has_pages: bool) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, required=True, help="the file to write")
    parser.add_argument(
        "--from",
        dest="source",
        type=Path,
        help="a Markdown file, or - for standard input; without it, an outline to fill in",
    )
    parser.add_argument("--title", help="by default, the leading # heading")
    parser.add_argument("--subtitle", help="a line under the title")
    if has_pages:
        parser.add_argument("--paper", type=str.lower, choices=["a4", "letter"], default="a4")
    return parser.parse_args()


REPORT_OUTLINE = """
# Report

## Summary

State the conclusion first, in two or three sentences.

## Findings

- The most important finding, with its evidence.
- The next one, and what it changes.

## Next steps

| Action | Owner | Due |
| --- | --- | --- |
| What should happen next | Who does it | When |
"""
