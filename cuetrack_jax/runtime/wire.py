"""What crosses to a compiled program and back: one vector each way for each stream.

Rows lie end to end, unpadded, with one plane for each quantity. Axes: F frames, R rows, K numbers
of a shape, E embedding size, T track slots.
"""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cuetrack_jax.core.detections import Detections
from cuetrack_jax.core.indexing import NONE, indices
from cuetrack_jax.runtime.capacity import Capacity
from cuetrack_jax.runtime.packing import Layout

STILL = np.eye(2, 3, dtype=np.float32)  # the warp of a camera that has not moved


class Inputs(NamedTuple):
    """All float32. `lanes` writes the fields before the boxes at once, in this order."""

    length: Any  # [1] frames in use
    counts: Any  # [F] rows in each frame
    dts: Any  # [F] seconds
    warps: Any  # [F, 2, 3]
    frame_size: Any  # [2] width and height, or 0
    classed: Any  # [1] 0 if `classes` means nothing
    boxes: Any  # [R, K]
    scores: Any  # [R]
    classes: Any  # [R]
    embeddings: Any  # [R, E]

    def detections(self, frame: Array | int, start: Array | int, size: int) -> Detections:
        """The frame whose rows begin at `start`, padded to `size` by the rows that follow."""

        def window(plane: Array) -> Array:
            return lax.dynamic_slice_in_dim(plane, start, size)

        return Detections(
            boxes=window(self.boxes),
            scores=window(self.scores),
            classes=jnp.where(self.classed > 0, window(self.classes).astype(jnp.int32), NONE),
            embeddings=window(self.embeddings),
            valid=indices(size) < self.counts[frame].astype(jnp.int32),
            dropped=jnp.int32(0),
        )


class Summary(NamedTuple):
    """The counts that begin every output vector. A recording has only the first three."""

    dropped: Any = 0  # births that found no slot
    invalid: Any = 0  # rows with an empty, inverted or non-finite box or score
    odd_scores: Any = 0  # outside 0..1
    odd_classes: Any = 0  # too large for float32
    rows: Any = 0
    best_score: Any = 0  # in millionths
    heeded: Any = 0  # rows from `low_score` up
    tracked: Any = 0  # rows with an ID
    alive: Any = 0  # tracks
    first_new_id: Any = 0
    next_id: Any = 0
    ended: Any = 0  # tracks
    far: Any = 0  # 1 if most heeded rows are too far from the origin for float32, or not finite
    faults: Any = 0  # above 0 if `dropped`, `invalid`, `far` or an `odd_` count is


SUMMARY_SIZE = len(Summary._fields)


class Planes(NamedTuple):
    """What follows the summary, for N rows or, where only predicting, N slots."""

    ids: Any  # [N]
    classes: Any  # [N]
    boxes: Any  # [N, K] float32
    ended_ids: Any  # [T]; [0] for a recording


def idle_outputs(summary: Summary, planes: Planes) -> tuple[Summary, Planes]:
    """Of these shapes, for a stream that has no frame."""
    nothing = Planes(*(jnp.full_like(plane, NONE) for plane in planes))
    zeros = Summary(*map(jnp.zeros_like, summary))
    return zeros, nothing._replace(boxes=jnp.zeros_like(planes.boxes))


def row_capacity(capacity: Capacity) -> int:
    """Every frame is read as a whole window of rows, so the last one needs that much room."""
    if capacity.frames == 1:
        return capacity.detections
    # Frames are seldom full; when they are, a chunk holds fewer of them.
    usual = max(capacity.detections // 4, min(capacity.detections, 32))
    return capacity.frames * usual + capacity.detections


@functools.cache
def input_layout(capacity: Capacity, columns: int) -> Layout:
    frames, rows = capacity.frames, row_capacity(capacity)
    shapes = Inputs(
        length=(1,),
        counts=(frames,),
        dts=(frames,),
        warps=(frames, 2, 3),
        frame_size=(2,),
        classed=(1,),
        boxes=(rows, columns),
        scores=(rows,),
        classes=(rows,),
        embeddings=(rows, capacity.embedding),
    )
    return Layout.of(Inputs(*(np.empty(shape, np.float32) for shape in shapes)))


def most_outputs(capacity: Capacity, columns: int) -> int:
    return plane_starts(max(row_capacity(capacity), capacity.tracks), columns)[-1] + capacity.tracks


def plane_starts(rows: int, columns: int) -> list[int]:
    """Where each of the `Planes` begins in an output vector."""
    return [SUMMARY_SIZE + before * rows for before in (0, 1, 2, 2 + columns)]


def split_planes(vectors: Any, rows: int, columns: int, slots: int = 0) -> Planes:
    """Of output vectors with any leading axes."""
    ids, classes, boxes, ended = plane_starts(rows, columns)
    return Planes(
        vectors[..., ids:classes],
        vectors[..., classes:boxes],
        vectors[..., boxes:ended].view(np.float32).reshape((*vectors.shape[:-1], rows, columns)),
        vectors[..., ended : ended + slots],
    )
