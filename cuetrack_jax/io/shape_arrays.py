"""Tables to and from plain rows of `frame, id, a shape's numbers, score`, and perhaps a class."""

from typing import Any

import numpy as np

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.shapes import shape_name
from cuetrack_jax.io.tables import read_table
from cuetrack_jax.table import Table


def from_shape_rows(given: Any, shape: Shape, *, tracks: bool = False) -> Table:
    """A DataFrame goes by its headings, and keeps its IDs only if it holds `tracks`."""
    if any(isinstance(heading, str) for heading in getattr(given, "columns", ())):
        table = read_table(given, tracks=tracks, shape=shape)
        if shape_name(table) != shape_name(shape):
            raise InputError(f"its headings name {shape_name(table)}, not {shape_name(shape)}")
        return table
    rows, score = np.asarray(given), 2 + shape.columns
    if rows.size == 0:
        rows = np.empty((0, score + 1))
    if rows.shape[1:] not in ((score + 1,), (score + 2,)) or rows.dtype.kind not in "iuf":
        raise InputError(
            f"is {rows.dtype} {rows.shape}; expected a list of tables, each with rows of frame, "
            f"id, the {shape.columns} numbers of {shape.name}, score, and perhaps a class"
        )
    return Table(
        rows[:, 2:score],
        frames=rows[:, 0],
        ids=np.where(np.abs(rows[:, 1]) <= 2**53, rows[:, 1], -1).astype(np.int64),
        scores=rows[:, score],
        classes=rows[:, -1] if has_class(rows, shape) else -1,
        shape=shape,
    )


def to_shape_rows(table: Table, *, classes: bool) -> np.ndarray:
    columns = [table.frames, table.ids, table.boxes, table.scores, table.classes]
    return np.column_stack(columns if classes else columns[:-1])


def has_class(rows: Any, shape: Shape) -> bool:
    return np.shape(rows)[1:] == (shape.columns + 4,)
