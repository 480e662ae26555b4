"""A table's extra columns as the cells of files, and back.

A cell is a number, true or false, text, or a list of those. Anything else is stored as JSON text.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from cuetrack_jax.io.spreadsheets import guarded, unguarded

_WHOLE = r"-?(?:0|[1-9]\d{0,17}|[1-8]\d{18})"  # 007 is a code, and more digits are no int64
_NUMBER = rf"{_WHOLE}(?:\.\d*)?(?:[eE][-+]?\d+)?|-?\.\d+|-?inf|nan|NaN"
_TRUTH = "(?i:true|false)"
# Text that would be read as something else. Its apostrophes count, so that they too read back.
_NOT_TEXT = re.compile(rf"'*(?:[-+]?[\d.][-+\d.eE]*|{_NUMBER}|{_TRUTH}|\[.*)", re.DOTALL)


def to_cells(values: np.ndarray) -> list[Any]:
    """Plain Python values that JSON can hold, with None where a number is NaN."""
    if values.dtype.kind == "f":
        # By way of text, so that a float32 gains no digits.
        exact = values if values.itemsize >= 8 else values.astype(str).astype(np.float64)
        return np.where(np.isnan(exact), None, exact).tolist()  # type: ignore[call-overload]
    if values.dtype.kind in "iubUT":
        return values.tolist()
    if values.dtype.kind != "O":
        return values.astype(str).tolist()
    return [_as_text(cell) for cell in values]


def to_csv_cell(cell: Any) -> Any:
    """Text that looks like a formula, a number, a truth value or a list gets an apostrophe."""
    if isinstance(cell, str):
        return f"'{cell}" if _NOT_TEXT.fullmatch(cell) else guarded(cell)
    return json.dumps(cell) if isinstance(cell, list) else cell


def from_csv_column(column: Any, decimal_comma: bool) -> Any:
    """A pandas column of text as the type that all of its cells have."""
    cells = column.dropna().str.strip()
    if cells.str.fullmatch(_WHOLE).all():
        return cells.astype("Int64").reindex(column.index)
    numbers = cells.str.replace(",", ".") if decimal_comma else cells
    if numbers.str.fullmatch(_NUMBER).all():
        return numbers.astype(object).astype(np.float64).reindex(column.index)
    if cells.str.fullmatch(_TRUTH).all():
        return (cells.str.lower() == "true").astype("boolean").reindex(column.index)
    if cells.str.startswith("[").all():
        try:
            return cells.astype(object).map(json.loads).reindex(column.index)
        except ValueError:
            pass
    return column.astype(object).map(_unmarked, na_action="ignore")


def from_column(column: Any) -> np.ndarray:
    """A pandas column as an array. An empty cell is NaN, false or "", by the other cells."""
    from pandas.api.types import infer_dtype

    kind, empty = infer_dtype(column, skipna=True), column.isna().to_numpy()
    if kind == "boolean":
        return column.astype("boolean").fillna(False).to_numpy(bool)
    if kind == "integer" and not empty.any():
        return np.array(column.tolist())
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        dtype = np.float32 if column.dtype == np.float32 else np.float64
        return column.to_numpy(dtype, na_value=np.nan)
    cells = [None if absent else cell for cell, absent in zip(column, empty, strict=True)]
    if kind != "string" and (stacked := _stacked(cells)) is not None:
        return stacked
    return np.array([_as_text(cell) or "" for cell in cells], object)


def _stacked(cells: Sequence[Any]) -> np.ndarray | None:
    """[N, ...] if all the cells that are not empty are lists of one shape."""
    lists = [_nested(cell) for cell in cells]
    first = next((cell for cell in lists if cell is not None), None)
    if not isinstance(first, list):
        return None
    try:
        blank = np.full(np.shape(first), None).tolist()
        values = np.array([blank if cell is None else cell for cell in lists])
        return values.astype(np.float64) if values.dtype == object else values
    except (ValueError, TypeError):
        return None


def _nested(cell: Any) -> Any:
    """Arrow gives a list of lists as an array of arrays."""
    if isinstance(cell, np.ndarray):
        return list(map(_nested, cell)) if cell.dtype == object else cell.tolist()
    return list(cell) if isinstance(cell, tuple) else cell


def _as_text(cell: Any) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if not isinstance(cell, dict | list | tuple | np.ndarray):
        return str(cell)
    return json.dumps(
        cell, default=lambda one: one.tolist() if hasattr(one, "tolist") else str(one)
    )


def _unmarked(text: str) -> str:
    return text[1:] if text.startswith("'") and _NOT_TEXT.fullmatch(text) else unguarded(text)
