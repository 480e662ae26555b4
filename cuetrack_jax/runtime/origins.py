"""Tracking far from 0, such as on a map, where float32 cannot tell neighbours apart.

Such a stream gets an origin in float64, and its state and inputs hold positions relative to that.
"""

import functools
import operator
from typing import Any

import numpy as np

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.state import FREE, State
from cuetrack_jax.runtime.buffer_layout import Inputs

_FAR_SIZES = 2.0**14  # up to here, float32 resolves a thousandth of an object
_LEAST_GAIN = 4  # a new origin must be this many times nearer to most objects


def is_near(shape: Shape, rows: Any) -> Any:
    """Which of these [N, K] rows float32 holds well. Takes NumPy's arrays and JAX's."""
    geometry = shape.split(rows)
    extent = shape.extent(geometry)
    distance = functools.reduce(operator.add, map(abs, shape.measure(geometry)[: len(extent)]))
    return distance < _FAR_SIZES * functools.reduce(operator.add, extent)


class Origins:
    """Each stream's origin. Unless one is `in_use`, all are 0 and callers may skip this class."""

    def __init__(self, shape: Shape, streams: int) -> None:
        self._shape, self.in_use = shape, False
        axes = sum(component.kind == "centre" for component in shape.components)
        self.points = np.zeros((streams, axes))
        # [A, K]: what a step along each axis adds to a row
        self._steps = np.array(
            [[own == axis for own in shape.column_axes] for axis in range(axes)], np.float64
        )

    def set(self, stream: int | slice, point: Any) -> None:
        self.points[stream] = point
        self.in_use = bool(self.points.any())

    def write(self, inputs: Inputs, stream: int, rows: np.ndarray, warps: Any) -> None:
        """Writes the rows and the warps (or None) again, relative to the stream's origin."""
        if (origin := self.points[stream]).any():
            inputs.boxes[: len(rows)] = self._relative(stream, rows)
            inputs.frame_size[:] = 0
            if warps is not None:
                warps = np.reshape(warps, (-1, 2, 3))
                moved = warps[..., :2] @ origin[:2] + warps[..., 2]
                inputs.warps[: len(warps), :, 2] = moved - origin[:2]

    def restored(self, stream: int | slice, rows: np.ndarray) -> np.ndarray:
        """A program's [N, K] rows, or several streams' [S, N, K], in the caller's coordinates."""
        points = self.points[stream]
        return rows + (points @ self._steps)[..., None, :] if points.any() else rows

    def far_frames(self, stream: int, rows: np.ndarray, counts: Any) -> list[int]:
        """The frames in which most sound rows are far. Frame i has `counts[i]` of the rows."""
        rows = self._relative(stream, rows)
        with np.errstate(invalid="ignore", over="ignore"):
            near = is_near(self._shape, rows)
        if near.all():  # the usual case
            return []
        votes = np.where(near, -1, 1) * self._is_proper(rows)
        frames = np.repeat(np.arange(len(counts)), counts)
        return np.flatnonzero(np.bincount(frames, votes) > 0).tolist()

    def recentred(self, stream: int, rows: np.ndarray, state: State) -> State | None:
        """Moves the origin among the rows and tracks, and shifts the state. None if of no use."""
        shape, count = self._shape, self.points.shape[1]
        rows = self._relative(stream, rows)
        geometry = shape.split(rows[self._is_proper(rows)])
        found, size = np.array(shape.measure(geometry)[:count]), np.median(shape.extent(geometry))
        centres = np.hstack([found, np.asarray(state.motion.mean)[:count, state.status != FREE]])
        step = np.median(centres, axis=1)
        spread = np.median(abs(centres.T - step).max(axis=1))
        if abs(step).max() < _LEAST_GAIN * (spread + size):
            return None
        self.set(stream, self.points[stream] + step)
        means = np.array(state.motion.mean)
        for mean, (kind, axis) in zip(means, shape.components, strict=False):
            mean -= step[axis] if kind in ("centre", "edge") else 0
        return state._replace(motion=state.motion._replace(mean=means))  # type: ignore[arg-type]

    def _relative(self, stream: int, rows: np.ndarray) -> np.ndarray:
        return rows - self.points[stream] @ self._steps if self.in_use else rows

    def _is_proper(self, rows: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):
            return np.isfinite(rows).all(axis=1) & self._shape.split(rows).is_proper
