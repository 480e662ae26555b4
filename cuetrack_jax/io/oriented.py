"""Tables of oriented boxes, for what knows upright ones only."""

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.table import Table

ORIENTED_FIELDS = ("cx", "cy", "width", "height", "angle")
_CORNER_SIGNS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def is_oriented(table: Table) -> bool:
    return table.shape == "oriented_boxes"


def outlines(boxes: np.ndarray) -> np.ndarray:
    """[N, 4, 2] corners of [N, 5] rows, in order around each box."""
    along, across = (boxes[:, None, 2:4] / 2 * _CORNER_SIGNS).transpose(2, 0, 1)
    cos, sin = np.cos(boxes[:, 4:]), np.sin(boxes[:, 4:])
    turned = np.stack([along * cos - across * sin, along * sin + across * cos], axis=-1)
    return boxes[:, None, :2] + turned


def from_outlines(corners: np.ndarray) -> np.ndarray:
    """The reverse of `outlines`, with the longer side as the width and the angle within ±π/2."""
    sides = np.diff(corners[:, :3], axis=1)
    lengths = np.linalg.norm(sides, axis=2)
    along = sides[np.arange(len(sides)), lengths.argmax(axis=1)]
    angles = (np.arctan2(along[:, 1], along[:, 0]) + np.pi / 2) % np.pi - np.pi / 2
    return np.c_[corners.mean(axis=1), lengths.max(axis=1), lengths.min(axis=1), angles]


def upright(table: Table) -> Table:
    """With each oriented box replaced by the upright one around it."""
    if table.boxes.shape[1] == 4:
        return table
    if not len(table):
        return table.replace(boxes=np.empty((0, 4)))
    if not is_oriented(table):
        raise InputError(
            f"rows of {table.boxes.shape[1]} numbers are neither upright nor oriented boxes"
        )
    corners = outlines(table.boxes)
    return table.replace(boxes=np.hstack([corners.min(axis=1), corners.max(axis=1)]))
