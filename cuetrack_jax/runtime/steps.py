"""The functions that are compiled: a stream's state and inputs in, its state and outputs out.

Each takes a vector that begins with `wire.Inputs`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from cuetrack_jax.core.barriers import barrier, natively
from cuetrack_jax.core.detections import Detections
from cuetrack_jax.core.indexing import NONE, count
from cuetrack_jax.core.state import FREE, State, Tracks
from cuetrack_jax.limits import MAX_CLASS, SCORE_TOLERANCE
from cuetrack_jax.runtime import wire
from cuetrack_jax.runtime.capacity import Capacity
from cuetrack_jax.runtime.origins import is_near
from cuetrack_jax.runtime.packing import pack
from cuetrack_jax.runtime.wire import Inputs, Planes, Summary
from cuetrack_jax.trackers.tracker import Tracker

Outputs = tuple[Summary, Planes]


def track_frame(
    tracker: Tracker, state: State, vector: Array, capacity: Capacity
) -> tuple[State, Outputs]:
    inputs = _inputs(tracker, vector, capacity)
    detections = inputs.detections(0, 0, capacity.detections)
    after, tracks = tracker.step(
        state, detections, inputs.dts[0], inputs.warps[0], inputs.frame_size
    )
    valid, rows = detections.valid, inputs.counts[0].astype(jnp.int32)
    best_score = jnp.where(valid & (jnp.abs(detections.scores) < 2), detections.scores, 0).max()
    heeded = valid & (detections.scores >= tracker.low_score)
    far = count(heeded & ~is_near(tracker.shape, detections.boxes))
    summary = _summary(state, after, tracks)._replace(
        odd_scores=count(_has_odd_score(tracker, detections)),
        odd_classes=count(valid & (jnp.abs(inputs.classes) > MAX_CLASS) & (inputs.classed > 0)),
        rows=rows,
        best_score=jnp.round(1e6 * best_score).astype(jnp.int32),
        heeded=count(heeded),
        tracked=count(tracks.detection_ids != NONE),
        far=(2 * far > count(heeded)).astype(jnp.int32),
    )
    faults = summary.dropped + summary.invalid + summary.odd_scores + summary.odd_classes
    summary = summary._replace(faults=faults + summary.far)
    planes = (tracks.detection_ids, tracks.detection_classes, tracks.detection_boxes)
    return after, (summary, Planes(*planes, tracks.ended_ids))


def predict_frame(
    tracker: Tracker, state: State, vector: Array, capacity: Capacity
) -> tuple[State, Outputs]:
    inputs = _inputs(tracker, vector, capacity)
    after, tracks = tracker.predict(state, inputs.dts[0], inputs.warps[0], inputs.frame_size)
    planes = Planes(tracks.ids, tracks.classes, tracks.boxes, tracks.ended_ids)
    return after, (_summary(state, after, tracks), planes)


def choose_rows_to_embed(
    tracker: Tracker, state: State, vector: Array, capacity: Capacity
) -> tuple[State, Array]:
    """A flag for each row is all the output."""
    inputs = _inputs(tracker, vector, capacity)
    frame = inputs.detections(0, 0, capacity.detections), inputs.dts[0], inputs.warps[0]
    return state, tracker.wants_embeddings(state, *frame, inputs.frame_size).astype(jnp.int32)


class _Loop(NamedTuple):
    start: Array  # the frame's first row
    state: State
    faults: tuple[Array, ...]
    outputs: Array


def track_frames(
    tracker: Tracker, state: State, vector: Array, capacity: Capacity
) -> tuple[State, Array]:
    """A run of a recording's frames. The loop holds both vectors whole: planes would be copies."""
    length = _inputs(tracker, vector, capacity).length[0].astype(jnp.int32)
    *plane_starts, size = wire.plane_starts(wire.row_capacity(capacity), tracker.shape.columns)

    def track(frame: Array, loop: _Loop) -> _Loop:
        inputs = _inputs(tracker, vector, capacity)
        detections = barrier(inputs.detections(frame, loop.start, capacity.detections))
        state, tracks = tracker.step(
            loop.state, detections, inputs.dts[frame], inputs.warps[frame], inputs.frame_size
        )
        dropped, invalid, odd_scores = loop.faults
        faults = (
            jnp.maximum(dropped, tracks.dropped_tracks),
            invalid + tracks.invalid_detections,
            odd_scores + count(_has_odd_score(tracker, detections)),
        )
        # What is written past this frame's rows, the next frame overwrites.
        results = tracks.detection_ids, tracks.detection_classes, tracks.detection_boxes
        outputs = loop.outputs
        for plane_start, result in zip(plane_starts, results, strict=True):
            place = plane_start + loop.start * result[0].size
            outputs = lax.dynamic_update_slice(outputs, pack(result), [place])
        return _Loop(loop.start + inputs.counts[frame].astype(jnp.int32), state, faults, outputs)

    def until_done(loop: _Loop) -> _Loop:
        """After a dropped birth the run is made again with more slots, so it stops there."""
        return lax.while_loop(
            lambda at: (at[0] < length) & (at[1].faults[0] == 0),
            lambda at: (at[0] + 1, track(*at)),
            (jnp.int32(0), loop),
        )[1]

    def track_or_idle(frame: Array, loop: _Loop) -> _Loop:
        """Past the last frame, only the outputs may change: choosing would copy them whole."""
        after = track(frame, loop)
        kept = jax.tree.map(lambda new, old: jnp.where(frame < length, new, old), after, loop)
        return kept._replace(outputs=after.outputs)

    zero = jnp.int32(0)
    loop = _Loop(zero, state, (zero,) * 3, jnp.zeros(size, jnp.int32))
    if natively.value:
        loop = until_done(loop)
    else:  # an accelerator waits for the host after each turn of a loop whose length it must read
        loop = lax.fori_loop(0, capacity.frames, track_or_idle, loop)
    return loop.state, lax.dynamic_update_slice(loop.outputs, jnp.stack(loop.faults), [0])


def _inputs(tracker: Tracker, vector: Array, capacity: Capacity) -> Inputs:
    return wire.input_layout(capacity, tracker.shape.columns).unpack(vector)


def _summary(before: State, after: State, tracks: Tracks) -> Summary:
    return Summary(*[jnp.int32(0)] * len(Summary._fields))._replace(
        dropped=tracks.dropped_tracks,
        invalid=tracks.invalid_detections,
        alive=count(after.status != FREE),
        first_new_id=before.next_id,
        next_id=after.next_id,
        ended=count(tracks.ended_ids != NONE),
    )


def _has_odd_score(tracker: Tracker, detections: Detections) -> Array:
    no_probability = jnp.abs(detections.scores - 0.5) > 0.5 + SCORE_TOLERANCE
    return no_probability & detections.sound(tracker.shape)
