"""The functions that are compiled. Each maps a stream's state and inputs to a state and outputs."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from cuetrack_jax.core.barriers import barrier
from cuetrack_jax.core.indexing import NONE, count
from cuetrack_jax.core.state import FREE, State, Tracks
from cuetrack_jax.frame_index import above_low_score
from cuetrack_jax.limits import MAX_CLASS, SCORE_TOLERANCE
from cuetrack_jax.runtime import buffer_layout
from cuetrack_jax.runtime.buffer_layout import Inputs, Outputs, Summary, pack
from cuetrack_jax.runtime.capacity import Capacity
from cuetrack_jax.runtime.origins import is_near
from cuetrack_jax.trackers.tracker import Tracker


def track_frame(
    tracker: Tracker, state: State, vector: Array, capacity: Capacity
) -> tuple[State, tuple[Summary, Outputs]]:
    inputs = _inputs(tracker, vector, capacity)
    detections = inputs.detections(0, 0, capacity.detections)
    after, tracks = tracker.step(state, detections, *inputs.camera(0))
    valid, rows = detections.valid, inputs.counts[0].astype(jnp.int32)
    best_score = jnp.where(valid & (jnp.abs(detections.scores) < 2), detections.scores, 0).max()
    read = valid & above_low_score(detections.scores - lowest_score(tracker), 0)
    far = count(read & ~is_near(tracker.shape, detections.boxes))
    is_odd = jnp.abs(detections.scores - 0.5) > 0.5 + SCORE_TOLERANCE
    summary = _summary(state, after, tracks)._replace(
        odd_scores=count(is_odd & detections.usable(tracker.shape)),
        odd_classes=count(valid & (jnp.abs(inputs.classes) > MAX_CLASS) & (inputs.has_classes > 0)),
        rows=rows,
        best_score=jnp.round(1e6 * best_score).astype(jnp.int32),
        above_low_score=count(read),
        tracked=count(tracks.detection_ids != NONE),
        far=(2 * far > count(read)).astype(jnp.int32),
    )
    faults = summary.dropped + summary.invalid + summary.odd_scores + summary.odd_classes
    summary = summary._replace(faults=faults + summary.far)
    outputs = (tracks.detection_ids, tracks.detection_classes, tracks.detection_boxes)
    return after, (summary, Outputs(*outputs, tracks.ended_ids))


def predict_frame(
    tracker: Tracker, state: State, vector: Array, capacity: Capacity
) -> tuple[State, tuple[Summary, Outputs]]:
    inputs = _inputs(tracker, vector, capacity)
    after, tracks = tracker.predict(state, *inputs.camera(0))
    outputs = Outputs(tracks.ids, tracks.classes, tracks.boxes, tracks.ended_ids)
    return after, (_summary(state, after, tracks), outputs)


def choose_rows_to_embed(
    tracker: Tracker, state: State, vector: Array, capacity: Capacity
) -> tuple[State, Array]:
    """The output is 1 for each row whose appearance can matter, and otherwise 0."""
    inputs = _inputs(tracker, vector, capacity)
    detections = inputs.detections(0, 0, capacity.detections)
    return state, tracker.wants_embeddings(state, detections, *inputs.camera(0)).astype(jnp.int32)


class _Loop(NamedTuple):
    start: Array  # the frame's first row
    state: State
    faults: tuple[Array, ...]
    outputs: Array


def track_frames(
    tracker: Tracker, state: State, vector: Array, capacity: Capacity, *, in_step: bool = False
) -> tuple[State, Array]:
    """Tracks a chunk of a recording.

    With `in_step`, the loop always takes `capacity.frames` turns. That suits an accelerator, which
    would wait for the host after each turn of a loop of unknown length.
    """
    length = _inputs(tracker, vector, capacity).length[0].astype(jnp.int32)
    *starts, size = buffer_layout.output_starts(capacity.rows, tracker.shape.columns)

    def track(frame: Array, loop: _Loop) -> _Loop:
        inputs = _inputs(tracker, vector, capacity)  # outside the loop, this would copy them
        detections = barrier(inputs.detections(frame, loop.start, capacity.detections))
        state, tracks = tracker.step(loop.state, detections, *inputs.camera(frame))
        dropped, invalid = loop.faults
        faults = jnp.maximum(dropped, tracks.dropped_tracks), invalid + tracks.invalid_detections
        # What is written past this frame's rows, the next frame overwrites.
        results = tracks.detection_ids, tracks.detection_classes, tracks.detection_boxes
        outputs = loop.outputs
        for start, result in zip(starts, results, strict=True):
            place = start + loop.start * result[0].size
            outputs = lax.dynamic_update_slice(outputs, pack(result), [place])
        return _Loop(loop.start + inputs.counts[frame].astype(jnp.int32), state, faults, outputs)

    def until_done(loop: _Loop) -> _Loop:
        """Stops at a dropped birth, since the chunk is then tracked again with more slots."""
        return lax.while_loop(
            lambda at: (at[0] < length) & (at[1].faults[0] == 0),
            lambda at: (at[0] + 1, track(*at)),
            (jnp.int32(0), loop),
        )[1]

    def track_or_idle(frame: Array, loop: _Loop) -> _Loop:
        """Past the last frame, keeps the state. The outputs are too large to choose between."""
        after = track(frame, loop)
        kept = jax.tree.map(lambda new, old: jnp.where(frame < length, new, old), after, loop)
        return kept._replace(outputs=after.outputs)

    zero = jnp.int32(0)
    loop = _Loop(zero, state, (zero, zero), jnp.zeros(size, jnp.int32))
    loop = lax.fori_loop(0, capacity.frames, track_or_idle, loop) if in_step else until_done(loop)
    return loop.state, lax.dynamic_update_slice(loop.outputs, jnp.stack(loop.faults), [0])


track_frames_in_step = functools.partial(track_frames, in_step=True)


def lowest_score(tracker: Tracker) -> Any:
    """Rows with a lower score have no effect on the tracker."""
    low, high = tracker.low_score, tracker.high_score
    return jnp.minimum(low, high) if isinstance(low, jax.core.Tracer) else min(low, high)


def _inputs(tracker: Tracker, vector: Array, capacity: Capacity) -> Inputs:
    return buffer_layout.input_layout(capacity, tracker.shape.columns).unpack(vector)


def _summary(before: State, after: State, tracks: Tracks) -> Summary:
    return Summary(*[jnp.int32(0)] * len(Summary._fields))._replace(
        dropped=tracks.dropped_tracks,
        invalid=tracks.invalid_detections,
        alive=count(after.status != FREE),
        first_new_id=before.next_id,
        next_id=after.next_id,
        ended=count(tracks.ended_ids != NONE),
    )
