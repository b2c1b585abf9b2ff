#!/usr/bin/env python3
"""Makes an Excel workbook from CSV files: a formatted sheet for each."""

import argparse
import csv
import io
import re
from contextlib import suppress
from datetime import date
from pathlib import Path

from openpyxl import Workbook
from openpyxl.cell import Cell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.utils.exceptions import IllegalCharacterError
from openpyxl.worksheet.worksheet import Worksheet
from tollgate_skills import script

NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+)?(%?)")
# Excel's own limits. It would round a longer number, so that stays text, as `007` does.
MAX_DIGITS = 15
MAX_CELL_CHARACTERS = 32_767
MAX_NAME_CHARACTERS = 31
MAX_WIDTH = 60


def fill(cell: Cell, text: str, *, formulas: bool) -> None:
    if len(text) > MAX_CELL_CHARACTERS:
        raise ValueError(f"{cell.coordinate} is longer than Excel's {MAX_CELL_CHARACTERS} limit")
    cell.value = text or None
    if text and not formulas:
        cell.data_type = "s"
    if (number := NUMBER.fullmatch(text)) and sum(map(str.isdigit, text)) <= MAX_DIGITS:
        fraction, percent = number[1] or "", number[2]
        cell.value = float(text.removesuffix("%")) / (100 if percent else 1)
        cell.number_format = "0" + re.sub("[0-9]", "0", fraction) + percent
    elif re.fullmatch(r"(19|2[0-9])[0-9]{2}-[0-9]{2}-[0-9]{2}", text):
        with suppress(ValueError):
            cell.value = date.fromisoformat(text)


def add_rows(sheet: Worksheet, rows: list[list[str]], *, formulas: bool) -> None:
    widths: dict[int, int] = {}
    for row, texts in enumerate(rows, 1):
        for column, text in enumerate(texts, 1):
            cell = sheet.cell(row, column)
            assert isinstance(cell, Cell)
            if row == 1:
                cell.value, cell.data_type = text, "s"
                cell.font = Font(name="Calibri", size=11, bold=True, color="FFFFFF")
                cell.fill = PatternFill("solid", fgColor=script.ACCENT)
            else:
                fill(cell, text, formulas=formulas)
            length = 10 if cell.data_type == "f" else len(text)
            widths[column] = max(widths.get(column, 0), length)
            if length > MAX_WIDTH:
                cell.alignment = Alignment(wrap_text=True, vertical="top")
    for column, width in widths.items():
        # Over its numbers, and clear of the filter's button.
        if len(rows) > 1 and isinstance(sheet.cell(2, column).value, float | date):
            sheet.cell(1, column).alignment = Alignment(horizontal="right", indent=2)
        sheet.column_dimensions[get_column_letter(column)].width = min(width, MAX_WIDTH) + 4
    sheet.freeze_panes = "A2"
    sheet.auto_filter.ref = sheet.dimensions
    sheet.print_title_rows = "1:1"
    sheet.page_setup.fitToPage, sheet.page_setup.fitToHeight = True, 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="CSV with a header; - for stdin")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--delimiter", default=",")
    parser.add_argument(
        "--formulas", action="store_true", help="take =… as a formula; only for CSV that you wrote"
    )
    options = parser.parse_args()
    workbook = Workbook()
    workbook.remove(workbook.worksheets[0])
    for path in options.files:
        text = io.StringIO(script.read_text(path), newline="")
        delimiter = options.delimiter.replace("\\t", "\t")
        rows = [row for row in csv.reader(text, delimiter=delimiter, strict=True) if row]
        if not rows:
            raise ValueError(f"{path} has no rows")
        name = "Sheet" if str(path) == "-" else re.sub(r"[][:*?/\\']", "_", path.stem)
        sheet = workbook.create_sheet(name[:MAX_NAME_CHARACTERS])
        add_rows(sheet, rows, formulas=options.formulas)
    script.save(options.out, workbook.save)


if __name__ == "__main__":
    script.run(main, csv.Error, IllegalCharacterError)
