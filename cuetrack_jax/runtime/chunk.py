"""A run of one stream's frames as one array in and one out, and the scan that tracks it.

Rows lie end to end, unpadded, with one plane for each quantity.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cuetrack_jax.core.detections import Detections
from cuetrack_jax.core.indexing import indices
from cuetrack_jax.core.state import State
from cuetrack_jax.limits import SCORE_TOLERANCE
from cuetrack_jax.runtime.capacity import Capacity
from cuetrack_jax.runtime.packing import Layout, pack


class Inputs(NamedTuple):
    """Views of a float32 vector, for F frames and R rows."""

    length: Any  # [1] frames in use
    counts: Any  # [F] rows in each frame
    dts: Any  # [F] seconds
    warps: Any  # [F, 2, 3]
    boxes: Any  # [4, R]
    scores: Any  # [R]
    classes: Any  # [R]
    embeddings: Any  # [R, E]


class Outputs(NamedTuple):
    """Packed in this order into an int32 vector."""

    faults: Any  # [3] births dropped, invalid rows, scores outside 0..1
    ids: Any  # [R]
    classes: Any  # [R]
    boxes: Any  # [4, R] float32


class _Loop(NamedTuple):
    frame: Array
    start: Array  # the frame's first row
    state: State
    outputs: Outputs


def row_capacity(capacity: Capacity) -> int:
    """Every frame is read as a whole window of rows, so the last one needs that much room."""
    # Frames are seldom full; when they are, a chunk holds fewer of them.
    usual = max(capacity.detections // 4, min(capacity.detections, 32))
    return (capacity.frames - 1) * usual + capacity.detections


def input_shapes(capacity: Capacity) -> Inputs:
    frames, rows = capacity.frames, row_capacity(capacity)
    return Inputs(
        length=(1,),
        counts=(frames,),
        dts=(frames,),
        warps=(frames, 2, 3),
        boxes=(4, rows),
        scores=(rows,),
        classes=(rows,),
        embeddings=(rows, capacity.embedding),
    )


def split_outputs(vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The faults, and the other outputs as [6, R] planes; view the boxes' four as float32."""
    return vector[:3], vector[3:].reshape(6, -1)


def track_chunk(
    packed: Array, vector: Array, *, layout: Layout, input_layout: Layout, capacity: Capacity
) -> tuple[Array, Array]:
    """Steps the packed (tracker, state) through a chunk, stopping early if a birth is dropped."""
    tracker, state = layout.unpack(packed)
    inputs: Inputs = input_layout.unpack(vector)

    def unfinished(loop: _Loop) -> Array:
        return (loop.frame < inputs.length[0].astype(jnp.int32)) & (loop.outputs.faults[0] == 0)

    def track_frame(loop: _Loop) -> _Loop:
        frame, start, state, outputs = loop
        count = inputs.counts[frame].astype(jnp.int32)
        detections = _read_frame(inputs, start, count, capacity.detections)
        state, tracks = tracker.step(state, detections, inputs.dts[frame], inputs.warps[frame])
        no_probability = jnp.abs(detections.scores - 0.5) > 0.5 + SCORE_TOLERANCE
        _, invalid, odd_scores = outputs.faults
        faults = (
            tracks.dropped_tracks,
            invalid + tracks.invalid_detections,
            odd_scores + (no_probability & detections.sound(tracker.shape)).sum(dtype=jnp.int32),
        )
        # What is written past this frame's rows, the next frame overwrites.
        results = (tracks.detection_ids, tracks.detection_classes, tracks.detection_boxes.T)
        planes = (
            lax.dynamic_update_slice_in_dim(plane, result, start, plane.ndim - 1)
            for plane, result in zip(outputs[1:], results, strict=True)
        )
        return _Loop(frame + 1, start + count, state, Outputs(faults, *planes))

    zero, plane = jnp.int32(0), jnp.zeros(inputs.scores.shape, jnp.int32)
    outputs = Outputs((zero,) * 3, plane, plane, jnp.zeros_like(inputs.boxes))
    end = lax.while_loop(unfinished, track_frame, _Loop(zero, zero, state, outputs))
    return pack((tracker, end.state)), pack(end.outputs)


def _read_frame(inputs: Inputs, start: Array, count: Array, size: int) -> Detections:
    def window(plane: Array, axis: int = 0) -> Array:
        return lax.dynamic_slice_in_dim(plane, start, size, axis)

    return Detections(
        boxes=window(inputs.boxes, axis=1).T,
        scores=window(inputs.scores),
        classes=window(inputs.classes).astype(jnp.int32),
        embeddings=window(inputs.embeddings),
        valid=indices(size) < count,
        dropped=jnp.int32(0),
    )
