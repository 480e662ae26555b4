"""The shapes that files hold, and the names of their numbers."""

import math
from typing import Any, Literal

import numpy as np

from cuetrack_jax.errors import InputError, reject_unknown
from cuetrack_jax.io.oriented import ORIENTED_FIELDS, upright
from cuetrack_jax.table import Table

# A shape's name, except that a file must also tell points in space from those in a plane.
ShapeName = Literal["boxes", "points", "points_3d", "oriented_boxes", "boxes_3d"]

SHAPE_FIELDS: dict[str, tuple[str, ...]] = {
    "boxes": ("x1", "y1", "x2", "y2"),
    "points": ("x", "y"),
    "points_3d": ("x", "y", "z"),
    "oriented_boxes": ORIENTED_FIELDS,
    "boxes_3d": ("x", "y", "z", "length", "width", "height", "yaw"),
}


def shape_name(given: Any) -> str:
    """Of a table, a `Shape`, or a name, which is checked."""
    if isinstance(given, str):
        reject_unknown([given], SHAPE_FIELDS, "`shape`")
        return given
    is_table = isinstance(given, Table)
    name, width = (given.shape, given.boxes.shape[1]) if is_table else (given.name, given.columns)
    return "points_3d" if (name, width) == ("points", 3) else name


def check_point_size(size: float | None, purpose: str) -> float:
    """`purpose` is what needs the size, such as "tracking"."""
    if size is None:
        raise InputError(
            f"{purpose} points needs the size of an object, such as a fish's length, in the "
            "points' own unit; give it with `point_size`"
        )
    if not 0 < size < math.inf:
        raise InputError(f"`point_size` is {size}; it must be an object's extent, above 0")
    return size


def as_boxes(table: Table, point_size: float | None = None, purpose: str = "drawing") -> Table:
    """With upright boxes: the one around an oriented box, or a square around a point."""
    name = shape_name(table)
    if name in ("boxes", "oriented_boxes") or not len(table):
        return upright(table)
    if name != "points":
        raise InputError(f"{purpose} is for what lies in a picture, and these rows are {name}")
    half = check_point_size(point_size, purpose) / 2
    return table.replace(boxes=np.hstack([table.boxes - half, table.boxes + half]))
