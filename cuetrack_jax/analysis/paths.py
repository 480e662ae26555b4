"""The one point of each track that is counted, frame by frame."""

import dataclasses
from typing import Literal, get_args

import numpy as np

from cuetrack_jax.analysis.edges import UNKNOWN_EDGES, Edges, cut_sides
from cuetrack_jax.errors import InputError, reject_unknown
from cuetrack_jax.io.shapes import as_boxes, shape_name
from cuetrack_jax.table import Table

PointName = Literal["foot", "centre"]

# A longer absence, by both measures, says nothing about the way that was taken.
LONGEST_GAP_SECONDS, LONGEST_GAP_FRAMES = 10.0, 30
# Hindsight also fills the frames that the detector skips, for up to about this many seconds.
_LONGEST_SKIP = 0.4
_MOST_FILLED = 300  # points in one gap


def points_of(tracks: Table, point: PointName) -> np.ndarray:
    """[N, 2]: the middle of each box's lower edge, or its centre. A point stands for itself."""
    reject_unknown([point], get_args(PointName), "`point`")
    if shape_name(tracks) == "points":
        return tracks.boxes.astype(np.float64)
    x1, y1, x2, y2 = as_boxes(tracks, purpose="counting").boxes.astype(np.float64, copy=False).T
    return np.column_stack([(x1 + x2) / 2, y2 if point == "foot" else (y1 + y2) / 2])


def far_corners(tracks: Table) -> np.ndarray:
    """[N, 2]: how far each row reaches to the right and down."""
    return tracks.boxes if tracks.shape == "points" else as_boxes(tracks).boxes[:, 2:]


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
    cut: np.ndarray  # the picture's edge cuts the box, so that the point is not its object's
    origins: np.ndarray  # the frame in which the point's path began
    beginnings: np.ndarray  # [N, 2] where it began
    seen_at: np.ndarray  # the time of its path's latest detection
    hidden: np.ndarray  # it lies in a gap of the track, or deep in one that hindsight has filled
    counted: np.ndarray  # it was counted earlier, and is here only for the points after it

    @staticmethod
    def of(
        tracks: Table,
        point: PointName,
        earlier: "Paths | None" = None,
        edges: Edges = UNKNOWN_EDGES,
        point_size: float = 0,
    ) -> "Paths":
        """The tracks need times. They continue the `earlier` paths."""
        points, count = points_of(tracks, point), len(tracks)
        if not np.isfinite(points).all():
            raise InputError("a track's box is not finite")
        if tracks.shape == "points":
            sizes, cut = np.full(count, point_size), np.zeros(count, bool)
        else:
            boxes = as_boxes(tracks).boxes
            sizes = np.sqrt(np.abs((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])))
            sides = [0, 2, 3] if point == "foot" else [0, 1, 2, 3]  # a foot needs no head
            cut = np.asarray(cut_sides(boxes, edges)[:, sides].any(axis=1))
        own = (tracks.ids, tracks.frames, tracks.times, tracks.classes, points, sizes, cut)
        filled = tracks.extras.get("filled", np.empty((0, 0)))
        is_mask = filled.ndim == 1 and filled.dtype.kind in "biu"
        seen_at = np.where(filled != 0 if is_mask else False, -np.inf, tracks.times)
        paths = Paths(*own, tracks.frames, points, seen_at, *np.zeros((2, count), bool))
        if earlier is not None:
            pairs = zip(vars(earlier).values(), vars(paths).values(), strict=True)
            paths = Paths(*map(np.concatenate, pairs))
        paths = paths[np.lexsort((paths.frames, paths.ids))]
        starts = np.ones(len(paths), bool)
        starts[1:] = np.diff(paths.ids) != 0
        starts[1:] |= is_too_long(np.diff(paths.frames), np.diff(paths.times))
        first = np.flatnonzero(starts)[starts.cumsum() - 1]
        known = np.flatnonzero(is_known := starts | np.isfinite(paths.seen_at))
        seen_at = paths.seen_at[known[is_known.cumsum() - 1]]
        return dataclasses.replace(
            paths,
            origins=paths.origins[first],
            beginnings=paths.beginnings[first],
            seen_at=seen_at,
            hidden=paths.hidden | (paths.times - seen_at > _LONGEST_SKIP),
        )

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
        filled.cut[gaps] |= self.cut[after - 1]
        filled.hidden[gaps] = True
        return filled

    def rows_before(self, seconds: float) -> np.ndarray:
        """For each point, the earliest of its path within `seconds`, or else the one before it."""
        starts, rows = self.starts, np.arange(len(self))
        steps = np.where(starts, 2 * seconds + 1, np.diff(self.times, prepend=0).clip(0))
        clock = steps.cumsum()
        return np.minimum(clock.searchsorted(clock - seconds - 1e-4), rows - ~starts)
