"""The functions that are compiled: a stream's state and `Inputs` in, its state and outputs out."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from cuetrack_jax.core.detections import Detections
from cuetrack_jax.core.indexing import NONE, count
from cuetrack_jax.core.state import FREE, State, Tracks
from cuetrack_jax.limits import MAX_CLASS, SCORE_TOLERANCE
from cuetrack_jax.runtime.capacity import Capacity
from cuetrack_jax.runtime.origins import is_near
from cuetrack_jax.runtime.wire import Inputs, Planes, Summary
from cuetrack_jax.trackers.tracker import Tracker

Outputs = tuple[Summary, Planes]


def track_frame(
    tracker: Tracker, state: State, inputs: Inputs, capacity: Capacity
) -> tuple[State, Outputs]:
    detections = inputs.detections(0, 0, capacity.detections)
    after, tracks = tracker.step(
        state, detections, inputs.dts[0], inputs.warps[0], inputs.frame_size
    )
    valid, rows = detections.valid, inputs.counts[0].astype(jnp.int32)
    best_score = jnp.where(valid & (jnp.abs(detections.scores) < 2), detections.scores, 0).max()
    far = count(valid & ~is_near(tracker.shape, detections.boxes))
    summary = _summary(state, after, tracks)._replace(
        odd_scores=count(_has_odd_score(tracker, detections)),
        odd_classes=count(valid & (jnp.abs(inputs.classes) > MAX_CLASS) & (inputs.classed > 0)),
        rows=rows,
        best_score=jnp.round(1e6 * best_score).astype(jnp.int32),
        heeded=count(valid & (detections.scores >= tracker.low_score)),
        tracked=count(tracks.detection_ids != NONE),
        far=(2 * far > rows).astype(jnp.int32),
    )
    faults = summary.dropped + summary.invalid + summary.odd_scores + summary.odd_classes
    summary = summary._replace(faults=faults + summary.far)
    planes = (tracks.detection_ids, tracks.detection_classes, tracks.detection_boxes)
    return after, (summary, Planes(*planes, tracks.ended_ids))


def predict_frame(
    tracker: Tracker, state: State, inputs: Inputs, capacity: Capacity
) -> tuple[State, Outputs]:
    after, tracks = tracker.predict(state, inputs.dts[0], inputs.warps[0], inputs.frame_size)
    planes = Planes(tracks.ids, tracks.classes, tracks.boxes, tracks.ended_ids)
    return after, (_summary(state, after, tracks), planes)


def choose_rows_to_embed(
    tracker: Tracker, state: State, inputs: Inputs, capacity: Capacity
) -> tuple[State, Array]:
    """A flag for each row is all the output."""
    frame = inputs.detections(0, 0, capacity.detections), inputs.dts[0], inputs.warps[0]
    return state, tracker.wants_embeddings(state, *frame, inputs.frame_size).astype(jnp.int32)


class _Loop(NamedTuple):
    start: Array  # the frame's first row
    state: State
    faults: tuple[Array, ...]
    planes: tuple[Array, ...]


def track_frames(
    tracker: Tracker, state: State, inputs: Inputs, capacity: Capacity
) -> tuple[State, Outputs]:
    """A run of a recording's frames."""
    length = inputs.length[0].astype(jnp.int32)

    def track(frame: Array, loop: _Loop) -> _Loop:
        detections = inputs.detections(frame, loop.start, capacity.detections)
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
        results = (tracks.detection_ids, tracks.detection_classes, tracks.detection_boxes)
        planes = tuple(
            lax.dynamic_update_slice_in_dim(plane, result, loop.start, 0)
            for plane, result in zip(loop.planes, results, strict=True)
        )
        return _Loop(loop.start + inputs.counts[frame].astype(jnp.int32), state, faults, planes)

    def until_done(loop: _Loop) -> _Loop:
        """After a dropped birth the run is made again with more slots, so it stops there."""
        return lax.while_loop(
            lambda at: (at[0] < length) & (at[1].faults[0] == 0),
            lambda at: (at[0] + 1, track(*at)),
            (jnp.int32(0), loop),
        )[1]

    def track_or_idle(frame: Array, loop: _Loop) -> _Loop:
        """Past the last frame, only the planes may change: choosing would copy them whole."""
        after = track(frame, loop)
        old, new = loop._replace(planes=()), after._replace(planes=())
        return either(frame < length, new, old)._replace(planes=after.planes)

    zero, plane = jnp.int32(0), jnp.zeros(inputs.scores.shape, jnp.int32)
    end = lax.platform_dependent(
        _Loop(zero, state, (zero,) * 3, (plane, plane, jnp.zeros_like(inputs.boxes))),
        cpu=until_done,
        # An accelerator waits for the host after each turn of a loop whose length it must read.
        default=lambda loop: lax.fori_loop(0, capacity.frames, track_or_idle, loop),
    )
    summary = Summary(*end.faults, *[zero] * (len(Summary._fields) - len(end.faults)))
    return end.state, (summary, Planes(*end.planes, plane[:0]))  # type: ignore[call-arg]


def either(condition: Array, chosen: Any, other: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, other)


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
