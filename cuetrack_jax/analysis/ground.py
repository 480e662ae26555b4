"""From pixels to metres on flat ground."""

import logging
from collections.abc import Iterable

import numpy as np
import shapely
from numpy.typing import ArrayLike

from cuetrack_jax.analysis.paths import Paths
from cuetrack_jax.errors import InputError

logger = logging.getLogger(__name__)

SPEED_SECONDS = 1.0  # about a stride of each leg, so that a box's sway cancels
_LEAST_SECONDS = 0.3  # of whole boxes, after one that was cut
_FORM = "x,y=X,Y: a pixel, then its place on the ground in metres"
_DEGENERATE = 1e-3  # a ratio of singular values, for points of unit spread
_LARGEST_MISFIT = 0.05  # of the points' extent on the ground


class Ground:
    """The homography that fits four or more `pixels` [N, 2] to their `metres` [N, 2]."""

    def __init__(self, pixels: ArrayLike, metres: ArrayLike) -> None:
        self.pixels, metres = np.array(pixels, np.float64), np.array(metres, np.float64)
        if self.pixels.shape != metres.shape or metres.shape[1:] != (2,) or len(metres) < 4:
            raise InputError(f"`ground` needs four or more points, each as {_FORM}")
        if not np.isfinite([self.pixels, metres]).all():
            raise InputError("`ground` has a coordinate that is not finite")
        self._matrix = _fit(self.pixels, metres)
        misfits = np.linalg.norm(self.positions(self.pixels) - metres, axis=1)
        if np.isnan(misfits).any():
            raise InputError("`ground`: no view of flat ground fits; are two points exchanged?")
        if misfits.max() > _LARGEST_MISFIT * np.ptp(metres, axis=0).max():
            logger.warning("`ground`: the points disagree by up to %.2g m", misfits.max())

    @staticmethod
    def parse(texts: Iterable[str]) -> "Ground":
        pairs = []
        for text in texts:
            try:
                (x, y), (east, north) = (map(float, side.split(",")) for side in text.split("="))
            except ValueError:
                raise InputError(f"`ground` {text!r}: write it as {_FORM}") from None
            pairs.append([(x, y), (east, north)])
        return Ground(*np.reshape(pairs, (-1, 2, 2)).swapaxes(0, 1))

    def positions(self, points: np.ndarray) -> np.ndarray:
        """[N, 2] metres for [N, 2] pixels; NaN beyond the horizon."""
        mapped = points @ self._matrix[:, :2].T + self._matrix[:, 2]
        return mapped[:, :2] / np.where(mapped[:, 2:] > 0, mapped[:, 2:], np.nan)

    def measure(self, paths: Paths) -> np.ndarray:
        """[N, 3]: x and y, and metres a second over the second before; NaN at a path's start.

        Boxes that the picture's edge cuts are left out of that second, and have no speed.
        """
        positions, rows = self.positions(paths.points), np.arange(len(paths))
        earliest = paths.rows_before(SPEED_SECONDS)
        after_cut = np.maximum.accumulate(np.where(paths.cut, rows + 1, 0))
        before = np.maximum(earliest, np.minimum(after_cut, rows))
        seconds = paths.times - paths.times[before]
        seconds[(after_cut > earliest) & (seconds < _LEAST_SECONDS - 1e-4)] = 0
        metres = np.linalg.norm(positions - positions[before], axis=1)
        return np.column_stack([positions, metres / np.where(seconds > 0, seconds, np.nan)])


def _fit(pixels: np.ndarray, metres: np.ndarray) -> np.ndarray:
    """The direct linear transform, on points that are scaled to be well conditioned."""
    collinear = InputError("`ground` needs four points of which no three lie on one line")
    if not all(shapely.MultiPoint(points).convex_hull.area for points in (pixels, metres)):
        raise collinear
    (source, from_pixels), (target, from_metres) = _normalised(pixels), _normalised(metres)
    zeros = np.zeros_like(source)
    equations = np.block(
        [[source, zeros, -target[:, :1] * source], [zeros, source, -target[:, 1:2] * source]]
    )
    _, strengths, solutions = np.linalg.svd(equations)
    matrix = solutions[-1].reshape(3, 3)
    if strengths[7] < _DEGENERATE * strengths[0] or np.linalg.cond(matrix) > 1 / _DEGENERATE:
        raise collinear
    # The sign puts the points' middle in front of the camera.
    return np.linalg.inv(from_metres) @ matrix @ from_pixels * np.sign(matrix[2, 2])


def _normalised(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[N, 3] homogeneous points of zero mean and unit spread, and the map that gives them."""
    matrix = np.diag([*1 / points.std(axis=0), 1])
    matrix[:2, 2] = -points.mean(axis=0) / points.std(axis=0)
    return np.c_[points, np.ones(len(points))] @ matrix.T, matrix
