"""The frames of a recording that its detector saw, with their times and camera motion."""

from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.errors import InputError

_LEAST_GAPS = 5  # fewer show no pattern


class Timeline(NamedTuple):
    """S steps of a tracker."""

    frames: np.ndarray  # [S] rising
    times: np.ndarray  # [S] seconds
    warps: np.ndarray | None  # [S, 2, 3] from the step before


def seen_frames(counts: np.ndarray) -> np.ndarray:
    """Given each frame's number of detections, the indices of the frames that the detector saw.

    No file says so, and an empty frame is normally a miss. But where frames with boxes come at a
    regular distance, the detector was run at that distance, and only longer gaps hold misses.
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


def timeline(first_frame: int, counts: np.ndarray, times: np.ndarray, warps: Any) -> Timeline:
    """`counts`, `times` and `warps` (or None) have an entry for every frame from `first_frame`."""
    seen = seen_frames(counts)
    if warps is not None:
        warps = as_warps(warps, len(counts))
        warps = warps if len(seen) == len(counts) else _chained(warps, seen)
    return Timeline(first_frame + seen, times[seen], warps)


def frame_times(frames: np.ndarray, times: np.ndarray, wanted: np.ndarray) -> np.ndarray | None:
    """The times of the `wanted` frames by a table's two columns, or None if it has no times."""
    if not len(times) or np.isnan(times).all():
        return None
    known, first_rows = np.unique(frames, return_index=True)
    times = times[first_rows]
    if not (np.isfinite(times).all() and (np.diff(times) >= 0).all()):
        raise InputError("times must be given for all rows or none, and rise with the frames")
    pace = (times[-1] - times[0]) / max(known[-1] - known[0], 1)
    return np.interp(wanted, known, times) + pace * (wanted - wanted.clip(known[0], known[-1]))


def as_warps(warps: Any, length: int) -> np.ndarray:
    warps = np.asarray(warps)
    if warps.shape[1:] != (2, 3) or len(warps) < length or not np.isfinite(warps).all():
        raise InputError(f"needs a finite 2x3 warp for each of {length} frames; got {warps.shape}")
    return warps[:length]


def _chained(warps: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """For each seen frame, the product of the warps since the one before."""
    chained, gaps = warps[seen].astype(np.float64), np.diff(seen, prepend=seen[0] - 1)
    longer = np.arange(len(seen))
    for back in range(1, gaps.max()):
        longer = longer[gaps[longer] > back]
        product = chained[longer, :, :2] @ warps[seen[longer] - back]
        product[:, :, 2] += chained[longer, :, 2]
        chained[longer] = product
    return chained
