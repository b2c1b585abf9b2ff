#!/usr/bin/env python3
"""Prints an Excel workbook's sheets as CSV. A formula with no stored value shows as its text."""

import argparse
import csv
import sys
from datetime import datetime, time

from openpyxl import load_workbook
from openpyxl.utils.exceptions import InvalidFileException
from tollgate_skills import script


def shown(value: object, formula: object) -> object:
    if isinstance(value, datetime) and value.time() == time():
        return value.date()
    return formula if value is None else value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--sheet", help="only this sheet, and with no heading")
    parser.add_argument("--rows", type=int, default=200, help="for each sheet; 0 for all")
    parser.add_argument("--formulas", action="store_true", help="formulas in place of values")
    options = parser.parse_args()
    values = load_workbook(options.file, read_only=True, data_only=not options.formulas)
    formulas = load_workbook(options.file, read_only=True)
    names = [sheet.title for sheet in values.worksheets]
    if options.sheet and options.sheet not in names:
        raise ValueError(f"there is no sheet {options.sheet!r}, only {names}")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for name in [options.sheet] if options.sheet else names:
        if not options.sheet:
            print(f"## {name}")
        for number, row in enumerate(zip(values[name].values, formulas[name].values, strict=True)):
            if options.rows and number == options.rows:
                print(f"[{name} goes on past row {number}; --rows 0 prints all]", file=sys.stderr)
                break
            writer.writerow(map(shown, *row))


if __name__ == "__main__":
    script.run(main, InvalidFileException)
