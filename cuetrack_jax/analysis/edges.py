"""Boxes that the picture's edge cuts short. Their middle moves at half their object's speed."""

import math

import numpy as np

from cuetrack_jax.io.oriented import upright
from cuetrack_jax.table import Table

Edges = tuple[float, float]  # the picture's right and lower edge; infinite where unknown
UNKNOWN_EDGES = (math.inf, math.inf)

# How far a cut side may lie from the edge, as shares of the box's length. A filter lets it
# overshoot; a side that lies further out was drawn on purpose, around the whole object.
_INSIDE, _OUTSIDE = 0.03, 0.2
_LEAST_PIXELS = 2
_NEAR = 0.015  # of the picture
_SHRINKING = 0.2  # of a box's length


def cut_sides(boxes: np.ndarray, edges: Edges) -> np.ndarray:
    """[N, 4]: whether the left, upper, right and lower side of each box lies on the edge."""
    lengths = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    inside = np.hstack([boxes[:, :2], np.subtract(edges, boxes[:, 2:])])
    return (inside <= np.maximum(_INSIDE * lengths, _LEAST_PIXELS)) & (
        inside >= -_OUTSIDE * lengths
    )


def guess_edges(tracks: Table) -> Edges:
    """For a picture of unknown size: where all boxes end, if tracks grow or shrink against it.

    Detections, which have no IDs, count as one track. One frame alone shows nothing.
    """
    if tracks.shape not in ("boxes", "oriented_boxes") or len(np.unique(tracks.frames)) < 2:
        return UNKNOWN_EDGES
    boxes = upright(tracks).boxes
    return _edge(boxes[:, 0], boxes[:, 2], tracks.ids), _edge(boxes[:, 1], boxes[:, 3], tracks.ids)


def _edge(starts: np.ndarray, ends: np.ndarray, ids: np.ndarray) -> float:
    near = ends >= (1 - _NEAR) * ends.max()
    distinct, owners = np.unique(ids[near], return_inverse=True)
    lengths = (ends - starts)[near]
    longest = np.zeros(len(distinct))
    np.maximum.at(longest, owners, lengths)
    is_cut = lengths < (1 - _SHRINKING) * longest[owners]
    return float(np.median(ends[near][is_cut])) if is_cut.any() else math.inf
