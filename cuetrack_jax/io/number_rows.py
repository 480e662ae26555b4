"""Rows of numbers in text files, as programs and spreadsheets save them."""

import csv
import dataclasses
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.files import read_text

_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?]|##+[,;\t])")


@dataclasses.dataclass(frozen=True)
class NumberRows:
    path: Path
    values: np.ndarray  # [N, max_columns] float64; -1 where a row is shorter
    lines: np.ndarray  # [N] each row's line in the file, from 1

    def require(self, holds: np.ndarray, complaint: str) -> None:
        """Raises for the first row where `holds` [N] is false."""
        if not holds.all():
            raise InputError(f"{self.path}, line {self.lines[np.argmin(holds)]}: {complaint}")

    def require_whole(self, column: int, name: str) -> None:
        values = self.values[:, column]
        whole = np.isfinite(values) & (values == np.floor(values))
        self.require(whole, f"the {name} is not a whole number")


def read_number_rows(
    path: Path,
    *,
    min_columns: int,
    max_columns: int,
    layout: str,
    check_header: Callable[[tuple[str, ...]], None] = lambda _: None,
) -> NumberRows:
    """Reads rows separated by commas, semicolons, tabs or spaces.

    Blank lines, `# comments` and one header row are passed over. Any other line that is not
    `min_columns` to `max_columns` numbers is an error, which quotes `layout` as the remedy.
    """
    rows: list[list[float]] = []
    lines: list[int] = []
    header: tuple[str, ...] = ()
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        fields = _split(line.strip())
        if not fields:
            continue
        if not (rows or header or any(map(_is_number, fields))):
            header = tuple(fields)
            check_header(header)
            continue
        try:
            row = [float(field) for field in fields]
        except ValueError:
            column, field = next(item for item in enumerate(fields, 1) if not _is_number(item[1]))
            raise InputError(
                f"{path}, line {number}: {field[:40]!r} in column {column} is not a number; "
                f"rows are {layout}"
            ) from None
        if not min_columns <= len(row) <= max_columns:
            raise InputError(f"{path}, line {number}: has {len(row)} columns; rows are {layout}")
        rows.append(row + [-1.0] * (max_columns - len(row)))
        lines.append(number)
    return NumberRows(path, np.array(rows).reshape(-1, max_columns), np.array(lines))


def _split(line: str) -> list[str]:
    if line.startswith("#") and not _SPREADSHEET_ERROR.match(line):
        return []
    delimiter = next((mark for mark in ";\t," if mark in line), " ")
    if '"' in line:
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    else:
        fields = line.split() if delimiter == " " else line.split(delimiter)
    while fields and not fields[-1].strip():
        fields.pop()
    if "." not in line:  # then a comma left inside a field is the decimal mark
        fields = [field.replace(",", ".") for field in fields]
    return fields


def _is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
