"""Each track's box in every step of its life, detected or filled in.

Axes: R rows, track by track; A axes of space; C components of a shape.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.refinement.evidence import Evidence
from cuetrack_jax.refinement.pairing import spans
from cuetrack_jax.refinement.smoothing import Fits, fit_lines
from cuetrack_jax.refinement.tracklets import Tracklets
from cuetrack_jax.refinement.window import Window

# A jump is longer than this many sizes, as many for each second, and this many usual moves.
_JUMP_SIZES, _JUMP_MOVES = 3, 5
_FILLED_WEIGHT = 0.02  # in those fits, where a strong detection has 1


class Paths(NamedTuple):
    tracks: np.ndarray  # [R] rising
    steps: np.ndarray  # [R]
    before: np.ndarray  # [R] the track's latest detection, which may be of this step
    after: np.ndarray  # [R] its next detection, or the same
    detected: np.ndarray  # [R]
    in_jump: np.ndarray  # [R] in a gap that the object cannot have crossed in a straight line
    components: np.ndarray  # [C, R] in steady coordinates, with sizes as logarithms
    extents: np.ndarray  # [A, R] in steady coordinates
    fits: Fits


def trace_paths(evidence: Evidence, tracklets: Tracklets) -> Paths:
    """Gaps are bridged by straight lines in steady coordinates."""
    window, order = evidence.window, tracklets.order
    steps, tracks = evidence.steps[order], tracklets.labels[order]
    goes_on = np.diff(tracks, append=-1) == 0
    latest, row_steps = spans(steps, np.where(goes_on, np.roll(steps, -1), steps + 1))
    detected = row_steps == steps[latest]
    coming, times = latest + ~detected, window.step_times[row_steps]
    before, after, tracks = order[latest], order[coming], tracks[latest]
    gaps = evidence.times[after] - evidence.times[before]
    share = (times - evidence.times[before]) / gaps.clip(1e-9)

    def bridged(values: np.ndarray) -> np.ndarray:
        rows = values.take(latest, axis=1)
        filled = np.flatnonzero(~detected)
        rows[:, filled] += share[filled] * (values[:, coming[filled]] - rows[:, filled])
        return rows

    components = bridged(_steady_components(evidence, tracklets))
    extents = bridged(evidence.extents.take(order, axis=1))
    strength = evidence.strength[before] * detected
    weights = np.where(detected, np.square(strength.clip(0.15, 1)), _FILLED_WEIGHT)
    jumps = _jumps(evidence, order) & goes_on
    in_jump = jumps[latest] & ~detected
    legs = np.cumsum((np.diff(tracks, prepend=-1) != 0) | np.roll(jumps[latest], 1)) - 1
    fits = fit_lines(legs, times, components, units(window.shape, extents), weights)
    return Paths(tracks, row_steps, before, after, detected, in_jump, components, extents, fits)


def units(shape: Shape, extents: np.ndarray) -> np.ndarray:
    """[C, R]: one size in each component's own unit."""
    ones = np.ones(extents.shape[1])
    return np.stack(
        [extents[axis] if kind in ("centre", "edge") else ones for kind, axis in shape.components]
    )


def to_rows(window: Window, frames: np.ndarray, components: np.ndarray) -> np.ndarray:
    """[R, K] rows of the shape, in the pictures of these frames, from steady components."""
    shape, zoom = window.shape, window.camera.zoom(frames)
    axes = sum(kind == "centre" for kind, _ in shape.components)
    values = list(window.camera.in_picture(frames, components[:axes]))
    for (kind, axis), steady in zip(shape.components[axes:], components[axes:], strict=True):
        scale = zoom if axis < 2 else 1
        if kind == "edge":
            values.append(values[axis] + steady * scale)
        else:
            values.append(np.exp(steady) * scale if kind == "size" else steady)
    return np.stack(jax.tree.leaves(shape.geometry(np.array(values))), axis=1)  # type: ignore[arg-type]


def aligned(
    shape: Shape, rows: np.ndarray, others: np.ndarray | None, starts: Any = True
) -> np.ndarray:
    """Rows with an angle, each written as it is most like its counterpart in `others`.

    Without `others`, it is made like the row before, except where a track `starts`.
    """
    if all(kind != "angle" for kind, _ in shape.components) or not len(rows):
        return rows
    count = len(rows)
    padded = np.minimum(np.arange(max(2 ** count.bit_length(), 4096)), count - 1)
    given = (rows if others is None else others)[padded], np.broadcast_to(starts, count)[padded]
    found = np.asarray(
        _align_in_turn(shape, rows[padded].astype("f4"), given[0].astype("f4"), given[1])
    )
    is_place = np.array([axis is not None for axis in shape.column_axes])
    return np.where(is_place, rows, found[:count])  # float32 would round a place on a map


@functools.partial(jax.jit, static_argnums=0)
def _align_in_turn(shape: Shape, rows: Any, others: Any, starts: Any) -> Any:
    def step(last: Any, entry: tuple) -> tuple[Any, Any]:
        row, other, is_start = entry
        row = shape.align(shape.split(row), shape.split(jnp.where(is_start, other, last))).stack()
        return row, row

    return lax.scan(step, rows[0], (rows, others, starts))[1]


def _jumps(evidence: Evidence, order: np.ndarray) -> np.ndarray:
    """[M] flags where the next detection lies too far off, as when appearance found it."""
    centres, times = evidence.centres.take(order, axis=1), evidence.times[order]
    moves = np.abs(np.diff(centres, append=centres[:, -1:]) / evidence.extents.take(order, axis=1))
    far = np.flatnonzero(moves.max(axis=0) > _JUMP_SIZES)
    gaps, jumps = np.diff(times, append=times[-1])[far].clip(1e-6), np.zeros(len(order), bool)
    usual = np.exp(evidence.strays.over(gaps)[:2]).max(axis=0)
    jumps[far] = moves[:, far].max(axis=0) > _JUMP_SIZES * (1 + gaps) + _JUMP_MOVES * usual
    return jumps


def _steady_components(evidence: Evidence, tracklets: Tracklets) -> np.ndarray:
    """[C, M] of the tracklets' detections, in their order. An edge is counted from the centre."""
    window, order = evidence.window, tracklets.order
    starts = np.diff(tracklets.labels[order], prepend=-1) != 0
    rows = aligned(window.shape, window.detections.boxes.take(order, axis=0), None, starts)
    measured = window.shape.measure(window.shape.split(rows))
    zoom = window.camera.zoom(window.step_frames[evidence.steps[order]])
    values = list(evidence.centres.take(order, axis=1))
    for (kind, axis), own in list(zip(window.shape.components, measured, strict=True))[
        len(values) :
    ]:
        scale = zoom if axis < 2 else 1
        if kind == "edge":
            values.append((own - measured[axis]) / scale)
        else:
            values.append(np.log(own / scale) if kind == "size" else own)
    return np.array(values, np.float64)
