"""Where tracks are most likely wrong, judged without ground truth.

The boxes alone show breaks, leaps, close passes and brief tracks. Hindsight's `doubt` column, if
there is one, raises the doubt of those places and adds its own. The scores are for ranking only.
"""

import bisect
import collections
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from cuetrack_jax.analysis.mistakes import Glimpse, glimpse
from cuetrack_jax.refinement.pairing import paired_iou
from cuetrack_jax.table import Table

_LEAST_DOUBT, _MOST_PLACES = 0.1, 2000
_SAME_PLACE_SECONDS = 0.5  # of one track's places that are this close, only the worst is listed
_PACE_ROWS = 5  # over which a track's velocity is measured
_EVEN_LEAP = 5.0  # times the usual stray from the expected position, for a doubt of a half
_LONGEST_BREAK_SECONDS, _LONGEST_DOUBLE_SECONDS = 5.0, 0.3
_BRIEF_SECONDS = 0.5

Kind = Literal["swap", "break", "leap", "pass", "brief", "unsure"]


class Doubt(NamedTuple):
    kind: Kind
    frame: int  # from which an edit would apply
    doubt: float  # 0..1
    track: int
    other: int | None  # the track that it may have swapped with, or may continue
    before: Glimpse
    after: Glimpse


class _Candidate(NamedTuple):
    """A `Doubt` in terms of rows."""

    kind: Kind
    doubt: float
    row: int
    other: int | None
    before: int
    after: int


class _Motion:
    """Tracks by ID and then by frame, with each row's place in its track, and its velocity."""

    def __init__(self, tracks: Table, fps: float, size: tuple[int, int]) -> None:
        self.tracks = tracks = tracks[np.lexsort((tracks.frames, tracks.ids))]
        self.fps, self.frames, rows = fps, tracks.frames, np.arange(len(tracks))
        _, self.firsts, places = np.unique(tracks.ids, return_index=True, return_inverse=True)
        self.lasts = np.r_[self.firsts[1:], len(tracks)] - 1
        self.first_of, self.last_of = self.firsts[places], self.lasts[places]
        boxes = tracks.boxes.astype(np.float64)
        self.centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        self.sizes = np.sqrt(np.abs(boxes[:, 2:] - boxes[:, :2]).prod(axis=1)).clip(1e-6)
        room = np.minimum(boxes[:, :2], size - boxes[:, 2:]).min(axis=1)
        self.at_edge = room < 0.1 * self.sizes
        earlier = np.maximum(rows - _PACE_ROWS, self.first_of)
        steps = (self.frames - self.frames[earlier]).clip(1)
        self.velocities = (self.centres - self.centres[earlier]) / steps[:, None]  # a frame
        self.velocities[self.firsts] = self.velocities[np.minimum(self.firsts + 1, self.lasts)]
        # Frames lie so far apart along the third axis that neighbours are of the same frame.
        self._spacing = 10 * (np.ptp(self.centres) + 1)
        self._tree = KDTree(np.c_[self.centres, self.frames * self._spacing])

    def expected(self, rows: np.ndarray, frames: np.ndarray) -> np.ndarray:
        return self.centres[rows] + self.velocities[rows] * (frames - self.frames[rows])[:, None]

    def stray(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        """How far, in box sizes, the later rows lie from the earlier ones going on or stopping."""
        ways = self.expected(earlier, self.frames[later]), self.centres[earlier]
        distances = [np.linalg.norm(self.centres[later] - way, axis=1) for way in ways]
        growth = np.abs(np.log(self.sizes[later] / self.sizes[earlier]))
        return np.hypot(np.minimum(*distances) / self.sizes[earlier], growth)

    def nearest_other(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The row in each one's frame that is nearest to its point, or itself if it is alone."""
        found = self._tree.query(np.c_[points, self.frames[rows] * self._spacing], k=2)[1]
        others = np.where(found[:, 0] == rows, found[:, 1], found[:, 0]).clip(max=self.lasts[-1])
        return np.where(self.frames[others] == self.frames[rows], others, rows)

    def around(self, row: int, seconds: float) -> tuple[int, int]:
        """Rows of its track about this long before and after it."""
        reach = max(round(seconds * self.fps), 1)
        return max(row - reach, self.first_of[row]), min(row + reach, self.last_of[row])


def find_doubts(tracks: Table, fps: float, size: tuple[int, int]) -> list[Doubt]:
    """The most doubtful places of upright boxes in a picture of `size`, the worst first."""
    if not len(tracks):
        return []
    motion = _Motion(tracks, fps, size)
    tracks, column = motion.tracks, _doubt_column(motion.tracks)
    candidates = [
        one._replace(doubt=1 - (1 - one.doubt) * (1 - column[one.row]))
        for find in (_leaps, _breaks, _passes, _brief_tracks)
        for one in find(motion)
    ]
    candidates += _unsure(motion, column)
    doubts: list[Doubt] = []
    listed = collections.defaultdict[int, list[int]](list)  # by ID: frames, in order
    reach = _SAME_PLACE_SECONDS * fps
    for kind, doubt, row, other, before, after in sorted(candidates, key=lambda one: -one.doubt):
        frame, track = int(tracks.frames[row]), int(tracks.ids[row])
        partner = None if other is None else int(tracks.ids[other])
        own = listed[track]
        if bisect.bisect_left(own, frame - reach) < bisect.bisect_right(own, frame + reach):
            continue
        for concerned in {track, track if partner is None else partner}:
            bisect.insort(listed[concerned], frame)
        glimpses = glimpse(tracks, before), glimpse(tracks, after)
        doubts.append(Doubt(kind, frame, round(float(doubt), 3), track, partner, *glimpses))
        if len(doubts) == _MOST_PLACES:
            break
    return doubts


def _doubt_column(tracks: Table) -> np.ndarray:
    column = tracks.extras.get("doubt")
    if column is None or column.ndim != 1 or column.dtype.kind not in "fiu":
        return np.zeros(len(tracks))
    return np.nan_to_num(column.astype(np.float64)).clip(0, 1)


def _leaps(motion: _Motion) -> Iterator[_Candidate]:
    """A box far from where it was expected. It is a swap if another track is there instead."""
    rows = np.setdiff1d(np.arange(len(motion.frames)), motion.firsts)
    if not len(rows):
        return
    strays = motion.stray(rows - 1, rows)
    squares = (strays / (_EVEN_LEAP * (np.quantile(strays, 0.9) + 0.03))) ** 2
    doubts = squares / (1 + squares)
    rows, strays, doubts = (values[doubts > _LEAST_DOUBT] for values in (rows, strays, doubts))
    others = motion.nearest_other(rows, motion.expected(rows - 1, motion.frames[rows]))
    swaps = motion.stray(rows - 1, others) < strays / 2
    for row, other, doubt, is_swap in zip(rows, others, doubts, swaps, strict=True):
        if is_swap:
            yield _Candidate("swap", doubt, row, other, row - 1, row)
        else:
            yield _Candidate("leap", 0.7 * doubt, row, None, row - 1, row)


def _breaks(motion: _Motion) -> Iterator[_Candidate]:
    """A track that begins about where and when another has ended.

    At the picture's edge that is less telling, since one object may leave as another comes.
    """
    ends = motion.lasts[motion.frames[motion.lasts].argsort()]
    end_frames = motion.frames[ends]
    window = np.array([-_LONGEST_BREAK_SECONDS, _LONGEST_DOUBLE_SECONDS]) * motion.fps
    for row in motion.firsts:
        frame = motion.frames[row]
        near = ends[slice(*end_frames.searchsorted(frame + window, side="right"))]
        near = near[motion.frames[motion.first_of[near]] < frame]
        if not len(near):
            continue
        seconds = np.abs(frame - motion.frames[near]) / motion.fps
        strays = motion.stray(near, np.full(len(near), row))
        doubts = 0.9 * np.exp(-0.5 * (strays / (0.6 + seconds / 2)) ** 2 - seconds / 5)
        doubts[motion.at_edge[near] & motion.at_edge[row]] /= 2
        if doubts.max() > _LEAST_DOUBT:
            end = near[doubts.argmax()]
            yield _Candidate("break", doubts.max(), row, end, end, row)


def _passes(motion: _Motion) -> Iterator[_Candidate]:
    """Two boxes that nearly coincide, so that their tracks could have changed places unseen."""
    rows, boxes = np.arange(len(motion.frames)), motion.tracks.boxes
    others = motion.nearest_other(rows, motion.centres)
    overlaps = np.nan_to_num(paired_iou(boxes, boxes[others])) * (others != rows)
    for row in _peaks(motion, overlaps, 0.4):
        yield _Candidate("pass", 0.5 * overlaps[row], row, others[row], *motion.around(row, 0.7))


def _brief_tracks(motion: _Motion) -> Iterator[_Candidate]:
    """Those that the footage's start or end cuts short do not count."""
    begins, ends = motion.frames[motion.firsts], motion.frames[motion.lasts]
    shares = (ends - begins) / max(_BRIEF_SECONDS * motion.fps, 2)
    for at in np.flatnonzero((shares < 1) & (begins > begins.min()) & (ends < ends.max())):
        first, last = motion.firsts[at], motion.lasts[at]
        yield _Candidate("brief", 0.45 - 0.25 * shares[at], first, None, first, last)


def _unsure(motion: _Motion, column: np.ndarray) -> Iterator[_Candidate]:
    """A track's first and last rows are left out, since a split there would mend nothing."""
    rows = np.arange(len(column))
    is_inner = (rows > motion.first_of) & (rows < motion.last_of)
    for row in _peaks(motion, column * is_inner, _LEAST_DOUBT):
        yield _Candidate("unsure", column[row], row, None, *motion.around(row, 0.3))


def _peaks(motion: _Motion, values: np.ndarray, least: float) -> list[int]:
    """The highest row of each stretch of a track in which the values exceed `least`."""
    rows = np.flatnonzero(values > least)
    starts = np.flatnonzero((np.diff(rows) > 1) | (np.diff(motion.first_of[rows]) != 0)) + 1
    return [int(run[values[run].argmax()]) for run in np.split(rows, starts) if len(run)]
