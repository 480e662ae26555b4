"""A recording: everything that a tracker is given for one clip."""

import dataclasses
import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.frame_index import FrameIndex, index_frames
from cuetrack_jax.table import Table

_LEAST_GAPS = 5  # fewer show no pattern


class Steps(NamedTuple):
    """The S frames of a recording that its detector saw. A tracker takes one step for each."""

    frames: np.ndarray  # [S] rising frame numbers
    times: np.ndarray  # [S] seconds
    warps: np.ndarray | None  # [S, 2, 3] camera motion since the step before


@dataclasses.dataclass(frozen=True, eq=False)
class Recording:
    """The detections of a clip, with its clock, camera motion and cuts.

    Its F frames count from 1, or from 0 if the detections have a frame 0.

    Attributes:
        detections: In any order.
        fps: Frames a second, where neither `times` nor the detections give times.
        name: What messages call it.
        times: [F] seconds of each frame.
        warps: [F, 2, 3] affine maps onto each frame from the one before.
        cuts: The first frame of each shot after the first. No track crosses a cut.
        seen: The rising numbers of the frames that the detector saw. If None, they are guessed
            from the frames that have detections.
        frame_size: The picture's width and height.

    >>> clip = Recording(Table([[0, 0, 10, 20]] * 2, frames=[1, 4]), fps=10, seen=[1, 4])
    >>> clip.steps().times.tolist()
    [0.0, 0.3]
    """

    detections: Table
    fps: float = 30
    _: dataclasses.KW_ONLY
    name: str = "the recording"
    times: Any = None
    warps: Any = None
    cuts: tuple[int, ...] = ()
    seen: Any = None
    frame_size: tuple[int, int] | None = None

    def replace(self, **fields: Any) -> "Recording":
        return dataclasses.replace(self, **fields)

    @functools.cached_property
    def _index(self) -> FrameIndex:
        return index_frames(self.detections, low_score=0)

    def frames(self, index: FrameIndex | None = None) -> np.ndarray:
        """[F] frame numbers, up to the last that has a detection or was seen. With both `seen` and
        `times`, it is the last that has a time.

        This method and the next two count the detections, unless `index` has done so already.
        """
        index = index or self._index
        last = index.first_frame + len(index.rows_before) - 2
        if self.seen is not None and len(self.seen):
            last = max(last, self.seen[-1])
        if self.seen is not None and self.times is not None:
            last = max(last, index.first_frame + len(self.times) - 1)
        return np.arange(index.first_frame, last + 1)

    def frame_times(self, index: FrameIndex | None = None) -> np.ndarray:
        """[F] seconds: `times`, or else the detections' own, or else by `fps`.

        Frames that share a time are spread evenly up to the next.
        """
        frames, fps = self.frames(index), check_fps(self.fps)
        if self.times is not None:
            times = np.asarray(self.times, np.float64)[: len(frames)]
            if (
                times.shape != frames.shape
                or not np.isfinite(times).all()
                or (np.diff(times) < 0).any()
            ):
                raise InputError(
                    f"times must be finite and rise, and cover the {len(frames)} frames"
                )
            return _spread(frames, times, fps)
        own = (
            _times_of(self.detections, frames, fps) if isinstance(self.detections, Table) else None
        )
        return np.arange(len(frames)) / fps if own is None else own

    def steps(self, index: FrameIndex | None = None) -> Steps:
        """The frames that the detector saw, with the camera's motion chained over the others."""
        index = index or self._index
        frames, times = self.frames(index), self.frame_times(index)
        if self.seen is None:
            seen = guess_seen_frames(np.diff(index.rows_before))
        else:
            with_rows = np.flatnonzero(np.diff(index.rows_before))
            seen = np.union1d(np.asarray(self.seen, np.int64) - index.first_frame, with_rows)
        warps = None if self.warps is None else as_warps(self.warps, len(frames))
        if warps is not None and len(seen) < len(frames):
            warps = _chained(warps, seen)
        return Steps(frames[seen], times[seen], warps)

    def between(self, first: int, last: float = math.inf) -> "Recording":
        """Frames `first` to `last` as a recording of their own, numbered from 1."""
        table, before = self.detections, first - 1
        table, skipped = table.between(first, last), first - self._index.first_frame

        count = None if math.isinf(last) else int(last) - before

        def within(numbers: Any) -> np.ndarray:
            numbers = np.asarray(numbers, np.int64)
            return numbers[(numbers >= first) & (numbers <= last)] - before

        return self.replace(
            detections=table,
            times=None if self.times is None else self.times[skipped:][:count],
            warps=None if self.warps is None else self.warps[skipped:],
            cuts=tuple(cut for cut in within(self.cuts).tolist() if cut > 1),
            seen=None if self.seen is None else within(self.seen),
        )


def check_fps(fps: float) -> float:
    if not 0 < fps < math.inf:
        raise InputError(f"fps is {fps}; it must be above 0")
    return float(fps)


def as_warps(warps: Any, length: int) -> np.ndarray:
    warps = np.asarray(warps)
    if warps.shape[1:] != (2, 3) or len(warps) < length or not np.isfinite(warps).all():
        raise InputError(f"needs a finite 2x3 warp for each of {length} frames; got {warps.shape}")
    return warps[:length]


def stack_warps(warps: Iterable[np.ndarray | None]) -> np.ndarray | None:
    """[F, 2, 3] from one warp or None for each frame; None if the camera never moved."""
    warps = list(warps)
    if all(warp is None for warp in warps):
        return None
    return np.array([np.eye(2, 3) if warp is None else warp for warp in warps])


def guess_seen_frames(counts: np.ndarray) -> np.ndarray:
    """Given each frame's number of detections, the indices of the frames that the detector saw.

    Other programs' files do not say, and an empty frame is normally a miss. But where frames with
    boxes come at a regular distance, the detector ran at that distance, and only longer gaps hold
    misses.
    """
    filled = np.flatnonzero(counts)
    gaps = np.diff(filled)
    skipping = np.count_nonzero(gaps > 1) / max(len(gaps), 1)
    # One object may well flicker in a fifth of the frames; several never do so together.
    if len(gaps) < _LEAST_GAPS or skipping < 0.2:
        return np.arange(len(counts))
    usual = max(int(np.median(gaps)), 2)
    is_regular = np.mean(np.abs(gaps - usual) <= 1) >= 0.6
    if not is_regular or (skipping < 0.9 and np.median(counts[filled]) < 3):
        return np.arange(len(counts))
    steps = np.r_[np.maximum(gaps // usual, 1), 1]  # from each filled frame to the next
    within = np.arange(steps.sum()) - np.repeat(steps.cumsum() - steps, steps)
    before = np.arange(filled[0] % usual, filled[0], usual)
    return np.r_[before, np.repeat(filled, steps) + usual * within]


def _times_of(table: Table, wanted: np.ndarray, fps: float) -> np.ndarray | None:
    """The times of the `wanted` frames by a table's two columns, or None if it has no times."""
    frames, times = table.frames, table.times
    if not len(times) or np.isnan(times).all():
        return None
    known, first_rows = np.unique(frames, return_index=True)
    times = times[first_rows]
    if not (np.isfinite(times).all() and (np.diff(times) >= 0).all()):
        raise InputError("times must be given for all rows or none, and rise with the frames")
    times = _spread(known, times, fps)
    pace = (times[-1] - times[0]) / max(known[-1] - known[0], 1)
    return np.interp(wanted, known, times) + pace * (wanted - wanted.clip(known[0], known[-1]))


def _spread(frames: np.ndarray, times: np.ndarray, fps: float) -> np.ndarray:
    """Spreads frames that share a time, as under a clock of whole seconds, over its tick."""
    is_first = np.diff(times, prepend=-np.inf) > 0
    if is_first.all():
        return times
    firsts, ticks, run = frames[is_first], times[is_first], is_first.cumsum() - 1
    if len(ticks) == 1:
        return times + (frames - frames[0]) / fps
    lengths, pauses = np.diff(firsts, append=frames[-1] + 1), np.diff(ticks)
    tick = np.quantile(pauses, 0.1)
    # The first and the last tick are partial, and so is one before a pause.
    usual = np.median(pauses[1:] / lengths[1:-1]) if len(ticks) > 2 else 1 / fps
    room = np.append(pauses, tick)
    is_whole = (room < 1.5 * tick) & (firsts > firsts[0]) & (firsts < firsts[-1])
    paces = np.where(is_whole, room / lengths, np.minimum(usual, room / lengths))
    ticks[0] += max(min(room[0], tick) - lengths[0] * paces[0], 0)
    return ticks[run] + (frames - firsts[run]) * paces[run]


def _chained(warps: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """For each seen frame, the product of the warps since the one before."""
    chained, gaps = warps[seen].astype(np.float64), np.diff(seen, prepend=seen[:1] - 1)
    longer = np.arange(len(seen))
    for back in range(1, gaps.max(initial=0)):
        longer = longer[gaps[longer] > back]
        product = chained[longer, :, :2] @ warps[seen[longer] - back]
        product[:, :, 2] += chained[longer, :, 2]
        chained[longer] = product
    return chained
