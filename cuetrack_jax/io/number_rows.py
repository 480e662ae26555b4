"""Rows of numbers in text files, as programs and spreadsheets save them."""

import array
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
    rows = _read_clean(text)
    if rows is not None and min_columns <= rows.shape[1] <= max_columns:
        rows = np.pad(rows, ((0, 0), (0, max_columns - rows.shape[1])), constant_values=-1)
        return rows, Origin(str(name), np.arange(1, len(rows) + 1), "line")
    text, values, lines = COMMENT.sub("", text), array.array("d"), array.array("q")
    for number, line in enumerate(text.split("\n"), start=1):
        fields = split_fields(line.strip())
        if not fields or not (lines or _holds_data(fields)):
            continue
        if "." not in line:  # then a comma left inside a field is the decimal mark
            fields = [field.replace(",", ".") for field in fields]
        try:
            values.extend(map(float, fields))
        except ValueError:
            raise InputError(f"{name}, line {number}: {_fault(fields, layout)}") from None
        if not min_columns <= len(fields) <= max_columns:
            raise InputError(f"{name}, line {number}: has {len(fields)} columns; rows are {layout}")
        values.extend([-1] * (max_columns - len(fields)))
        lines.append(number)
    if not lines and re.search(r"\d", text.strip().partition("\n")[2]):
        raise InputError(f"{name}: has no row of numbers; rows are {layout}")
    return np.array(values).reshape(-1, max_columns), Origin(str(name), np.array(lines), "line")


def _read_clean(text: str) -> np.ndarray | None:
    """The rows in one quick call, if every line is one and all are equally long."""
    lines = text.rstrip().split("\n")
    if not lines[0].strip():
        return None
    try:
        rows = np.loadtxt(
            lines,
            delimiter=delimiter_of(lines[0].strip()).strip(" ") or None,
            comments=None,
            ndmin=2,
        )
    except ValueError:
        return None
    return rows if len(rows) == len(lines) else None  # blank lines shift the line numbers


def parse_numbers(rows: list[list[str]], origin: Origin, layout: str) -> np.ndarray:
    """Rows of equal length."""
    try:
        return np.array([list(map(float, fields)) for fields in rows])
    except ValueError:
        row = next(row for row, fields in enumerate(rows) if not all(map(is_number, fields)))
        raise origin.error(row, _fault(rows[row], layout)) from None


def _fault(fields: list[str], layout: str) -> str:
    column, field = next(item for item in enumerate(fields, 1) if not is_number(item[1]))
    return f"{not_a_number(field, f'in column {column}')}; rows are {layout}"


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
