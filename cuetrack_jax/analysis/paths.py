"""The one point of each track that is counted, frame by frame."""

import dataclasses
from typing import Literal, get_args

import numpy as np

from cuetrack_jax.errors import InputError, reject_unknown
from cuetrack_jax.table import Table

PointName = Literal["foot", "centre"]

# A longer absence, by both measures, says nothing about the way that was taken.
LONGEST_GAP_SECONDS, LONGEST_GAP_FRAMES = 10.0, 30
_MOST_FILLED = 300  # points in one gap


def points_of(boxes: np.ndarray, point: PointName) -> np.ndarray:
    """[N, 2]: the middle of each box's lower edge, or its centre."""
    reject_unknown([point], get_args(PointName), "`point`")
    if boxes.shape[1] != 4:
        raise InputError(f"counting needs boxes of 4 numbers; these have {boxes.shape[1]}")
    x1, y1, x2, y2 = boxes.astype(np.float64, copy=False).T
    return np.column_stack([(x1 + x2) / 2, y2 if point == "foot" else (y1 + y2) / 2])


def is_too_long(frames: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    return (frames > LONGEST_GAP_FRAMES) & (seconds > LONGEST_GAP_SECONDS)


@dataclasses.dataclass(frozen=True)
class Paths:
    """N points, by ID and then by frame. A path is a track up to a gap that is too long."""

    ids: np.ndarray
    frames: np.ndarray
    times: np.ndarray
    classes: np.ndarray
    points: np.ndarray  # [N, 2]
    sizes: np.ndarray  # the side of a square with the box's area
    origins: np.ndarray  # the frame in which the point's path began
    hidden: np.ndarray  # the point was filled in
    counted: np.ndarray  # it was counted earlier, and is here only for the points after it

    @staticmethod
    def of(tracks: Table, point: PointName, earlier: "Paths | None" = None) -> "Paths":
        """The tracks need times. They continue the `earlier` paths."""
        boxes, count = tracks.boxes, len(tracks)
        points = points_of(boxes, point)
        if not np.isfinite(points).all():
            raise InputError("a track's box is not finite")
        sizes = np.sqrt(np.abs((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])))
        own = (tracks.ids, tracks.frames, tracks.times, tracks.classes, points, sizes)
        paths = Paths(*own, tracks.frames, *np.zeros((2, count), bool))
        if earlier is not None:
            pairs = zip(vars(earlier).values(), vars(paths).values(), strict=True)
            paths = Paths(*map(np.concatenate, pairs))
        paths = paths[np.lexsort((paths.frames, paths.ids))]
        starts = np.ones(len(paths), bool)
        starts[1:] = np.diff(paths.ids) != 0
        starts[1:] |= is_too_long(np.diff(paths.frames), np.diff(paths.times))
        return dataclasses.replace(paths, origins=paths.origins[starts][starts.cumsum() - 1])

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: np.ndarray) -> "Paths":
        return Paths(*(column[rows] for column in vars(self).values()))

    @property
    def starts(self) -> np.ndarray:
        """Whether each point is the first of its path."""
        same = (np.diff(self.ids) == 0) & (np.diff(self.origins) == 0)
        return np.r_[True, ~same][: len(self)]

    def without_gaps(self) -> "Paths":
        """Somebody who is hidden is taken to move straight and evenly."""
        steps = np.where(self.starts, 1, np.diff(self.frames, prepend=0).clip(1, _MOST_FILLED))
        if (steps == 1).all():
            return self
        rows = np.repeat(np.arange(len(self)), steps)
        remaining = (steps.cumsum()[rows] - 1 - np.arange(len(rows))) / steps[rows]
        filled, gaps = self[rows], np.flatnonzero(remaining)
        after, share = rows[gaps], remaining[gaps]
        filled.frames[gaps] -= np.rint(share * np.diff(self.frames)[after - 1]).astype(int)
        filled.times[gaps] -= share * np.diff(self.times)[after - 1]
        filled.points[gaps] -= share[:, None] * np.diff(self.points, axis=0)[after - 1]
        filled.hidden[gaps] = True
        return filled

    def rows_before(self, seconds: float) -> np.ndarray:
        """For each point, the earliest of its path within `seconds`, or else the one before it."""
        starts, rows = self.starts, np.arange(len(self))
        steps = np.where(starts, 2 * seconds + 1, np.diff(self.times, prepend=0).clip(0))
        clock = steps.cumsum()
        return np.minimum(clock.searchsorted(clock - seconds - 1e-4), rows - ~starts)
