"""Rows of numbers in text files, as programs and spreadsheets save them."""

import csv
import re

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.reading import Origin, not_a_number

# A line that starts with #, unless that is a spreadsheet's error or a number too wide for it.
COMMENT = re.compile(r"^[ \t]*#(?!N/A|[A-Z/0]+[!?]|##+[,;\t]).*", re.MULTILINE)


def read_number_rows(
    text: str, name: object, *, min_columns: int, max_columns: int, layout: str
) -> tuple[np.ndarray, Origin]:
    """[N, max_columns] numbers, with -1 where a row is shorter.

    Commas, semicolons, tabs or spaces separate them. Blank lines, `# comments`, and a title and
    header above the rows are passed over. Any other line is an error, which quotes `layout`.
    """
    rows: list[list[str]] = []
    lines: list[int] = []
    for number, line in enumerate(COMMENT.sub("", text).split("\n"), start=1):
        fields = split_fields(line.strip())
        if fields and (rows or _holds_data(fields)):
            # Without a point in the line, a comma left inside a field is the decimal mark.
            rows.append(fields if "." in line else [field.replace(",", ".") for field in fields])
            lines.append(number)
    origin = Origin(str(name), np.array(lines, np.int64), "line")
    if not rows and re.search(r"\d", COMMENT.sub("", text).strip().partition("\n")[2]):
        raise InputError(f"{name}: has no row of numbers; rows are {layout}")
    widths = np.array([len(row) for row in rows], np.int64)
    padded = [(row + ["-1"] * (max_columns - len(row)))[:max_columns] for row in rows]
    values = parse_numbers(padded, origin, layout).reshape(-1, max_columns)
    if len(odd := np.flatnonzero((widths < min_columns) | (widths > max_columns))):
        raise origin.error(odd[0], f"has {widths[odd[0]]} columns; rows are {layout}")
    return values, origin


def parse_numbers(rows: list[list[str]], origin: Origin, layout: str) -> np.ndarray:
    """Rows of equal length."""
    try:
        return np.array(rows, np.float64)
    except ValueError:
        row, column = next(
            (row, column)
            for row, fields in enumerate(rows)
            for column, field in enumerate(fields)
            if not is_number(field)
        )
        found = not_a_number(rows[row][column], f"in column {column + 1}")
        raise origin.error(row, f"{found}; rows are {layout}") from None


def delimiter_of(line: str) -> str:
    return next((mark for mark in ";\t,|" if mark in line), " ")


def split_fields(line: str) -> list[str]:
    delimiter = delimiter_of(line)
    if '"' in line:
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    else:
        fields = line.split() if delimiter == " " else line.split(delimiter)
    while fields and not fields[-1].strip():
        fields.pop()
    return fields


def is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _holds_data(fields: list[str]) -> bool:
    """A title may have a number or two in it, but does not start with one."""
    numbers = [is_number(field.replace(",", ".")) for field in fields]
    return numbers[0] or 2 * sum(numbers) > len(numbers)
