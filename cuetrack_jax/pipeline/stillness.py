"""Telling a picture in which nothing has moved from one that needs the detector."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from cuetrack_jax.io.pictures import Picture

_CELL = 4  # pixels a side that are averaged, so that noise fades but a 10-pixel object does not
_LEAST_SIDE = 160  # cells; a small picture gets smaller ones
# A cell has changed if it differs by this many times the mean difference, which is mostly noise,
_NOISE_FACTOR = 7.0
_LEVEL_RANGE = (10.0, 32.0)  # but by no fewer and no more levels of 255 than these.
_LEAST_CELLS = 2
_COARSE = 4  # cells a side, over which noise averages out and a faint, wide change does not
_LONGEST_REST = 2.0  # seconds. A change too faint to show here is then seen by the detector.
_GRID = 48  # squares along the longer side of `Difference.levels`


class Difference(NamedTuple):
    """Between a picture and the last one before it that was not still."""

    still: bool
    # [h, w] squares that cover the picture: the largest change in each, or 0 for mere noise.
    # None for a still picture, and where there is nothing of the same size to compare with.
    levels: np.ndarray | None = None


class Stillness:
    """Call with each picture in turn.

    Pictures are compared with the last one that was not still, so slow motion adds up. Colour
    counts as well as brightness: a red car can be as bright as the road.
    """

    def __init__(self) -> None:
        self._planes: list[np.ndarray] = []
        self._size, self._time = (0, 0), -math.inf

    def __call__(self, picture: Picture) -> Difference:
        planes = picture.planes(max(max(picture.size) // _CELL, _LEAST_SIDE))
        levels = None
        if picture.size == self._size:
            changes, is_same = _compare(self._planes, planes)
            if is_same and picture.time - self._time < _LONGEST_REST:
                return Difference(still=True)
            levels = _largest_in_squares(changes)
        self._planes, self._size, self._time = planes, picture.size, picture.time
        return Difference(False, levels)


def _compare(before: list[np.ndarray], after: list[np.ndarray]) -> tuple[np.ndarray, bool]:
    """Each cell's change, with noise set to 0, and whether the pictures are the same."""
    grey, u, v = map(cv2.absdiff, before, after)
    colour = cv2.resize(cv2.max(u, v), grey.shape[::-1], interpolation=cv2.INTER_NEAREST)
    changes = cv2.max(grey, colour)
    noise = min(max(_NOISE_FACTOR * cv2.mean(changes)[0], _LEVEL_RANGE[0]), _LEVEL_RANGE[1])
    changes = cv2.threshold(changes, noise, 0, cv2.THRESH_TOZERO)[1]
    if cv2.countNonZero(changes) >= _LEAST_CELLS:
        return changes, False
    if noise == _LEVEL_RANGE[0]:
        return changes, True
    size = [max(side // _COARSE, 1) for side in grey.shape[::-1]]
    old, new = (cv2.resize(one[0], size, interpolation=cv2.INTER_AREA) for one in (before, after))
    return changes, cv2.absdiff(old, new).max() <= _LEVEL_RANGE[0]


def _largest_in_squares(changes: np.ndarray) -> np.ndarray:
    side = math.ceil(max(changes.shape) / _GRID)
    return cv2.dilate(changes, np.ones((side, side), np.uint8), anchor=(0, 0))[
        ::side, ::side
    ].copy()
