"""Noticing, without the detector, that something has turned up outside the known tracks."""

import math

import numpy as np

from cuetrack_jax.io.pictures import Picture

_MARGIN = 0.5  # of a track's size: its shadow, its swinging arms and its error
_EXCESS, _LEAST_EXCESS = 2.0, 24  # times the usual change nearby, and levels of 255 beyond that
_MEMORY = 2.0  # seconds in which the usual change fades to a third
_BLIND_SHARE = 0.4  # of the picture


class Intrusions:
    """Call with each changed picture in turn.

    A place that keeps changing, as under a tree or around something of a class that is not
    tracked, alarms once, and after that only if the change there grows or moves on quickly.
    """

    def __init__(self) -> None:
        self._usual: np.ndarray = np.zeros((0, 0), np.float32)
        self._time = -math.inf

    def __call__(self, picture: Picture, changes: np.ndarray | None, known: np.ndarray) -> bool:
        """`changes` are [h, w] `Difference.levels`, and `known` the tracks' [N, 4] boxes."""
        if changes is None:
            return True
        if changes.shape != self._usual.shape:
            self._usual = np.zeros(changes.shape, np.float32)
        outside = changes.copy()
        margins = _MARGIN * (known[:, 2:] - known[:, :2])
        squares = np.hstack([known[:, :2] - margins, known[:, 2:] + margins])
        squares *= np.tile(np.divide(changes.shape[::-1], picture.size), 2)
        for left, top, right, bottom in squares.clip(0, max(changes.shape)).astype(int).tolist():
            outside[top : bottom + 1, left : right + 1] = 0
        usual = self._usual * math.exp((self._time - picture.time) / _MEMORY)
        self._usual, self._time = np.maximum(usual, _spread(outside)), picture.time
        return not self.is_blind(changes) and bool(
            (outside > _EXCESS * usual + _LEAST_EXCESS).any()
        )

    @staticmethod
    def is_blind(changes: np.ndarray | None) -> bool:
        """Whether so much changes, as under a moving camera, that an intruder would not show."""
        return changes is None or int(np.count_nonzero(changes)) > _BLIND_SHARE * changes.size


def _spread(levels: np.ndarray) -> np.ndarray:
    """Each square gets the largest level among itself and its neighbours."""
    import cv2  # only where it is used: it needs libGL, which servers lack

    return cv2.dilate(levels, np.ones((3, 3), np.uint8))
