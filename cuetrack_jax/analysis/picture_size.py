"""The size of the picture in which the boxes are drawn, and whether they fit the video."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cuetrack_jax.analysis.edges import guess_edges
from cuetrack_jax.analysis.places import Place
from cuetrack_jax.table import Table

Size = tuple[int, int]

_USUAL_WIDTHS = (320, 640, 960, 1280, 1920, 2560, 3840, 7680)
_MOST_OUTSIDE = 0.1  # of the boxes' centres; ground truth follows objects out of the picture
_CORNER, _LEAST_TRACKS = 0.68, 5  # so many tracks seldom all keep to this share of both sides
_INNER_EDGE, _EDGE_SLACK = 0.9, 1.05  # a share of a side, and how far beyond it boxes may reach


class Misfit(NamedTuple):
    note: str
    likely_size: Size | None  # if the boxes show one


def find_misfit(tracks: Table, size: Size) -> Misfit | None:
    """The signs that tracks were made on a larger or a smaller copy of a picture of this size."""
    if not len(tracks):
        return None
    centres, shown = (tracks.boxes[:, :2] + tracks.boxes[:, 2:]) / 2, "{} x {}".format(*size)
    if (outside := (centres > size).any(axis=1).mean()) > _MOST_OUTSIDE:
        scale = (np.quantile(centres, 0.99, axis=0) / size).max()
        scales = [width / size[0] for width in _USUAL_WIDTHS] + [2, 4, math.ceil(scale)]
        scale = min(one for one in scales if one >= scale)
        note = f"{outside:.0%} of the boxes lie outside the picture of {shown}"
        return Misfit(note, (round(size[0] * scale), round(size[1] * scale)))
    reach = np.quantile(tracks.boxes[:, 2:], 0.999, axis=0)
    is_cornered = (reach < _CORNER * np.array(size)).all()
    is_cornered &= len(np.unique(tracks.ids)) >= _LEAST_TRACKS
    # Objects that leave a smaller picture are cut off at an edge that this one does not have.
    edge = min(np.divide(guess_edges(tracks), size))
    if is_cornered or (edge < _INNER_EDGE and (reach / size < _EDGE_SLACK * edge).all()):
        note = "all boxes lie in the upper left {:.0f} x {:.0f} of the picture of ".format(*reach)
        return Misfit(note + shown, None)
    return None


def extent(tables: Sequence[Table], places: Sequence[Place]) -> Size:
    """A picture that holds the places and all but the wildest boxes."""
    corners = [np.quantile(table.boxes[:, 2:], 0.999, axis=0) for table in tables if len(table)]
    corners += [place.points.max(axis=0) for place in places]
    width, height = np.max(corners, axis=0).clip(16) if corners else (640, 360)
    return math.ceil(width), math.ceil(height)
