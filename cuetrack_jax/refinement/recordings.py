"""Hindsight on recordings of any length, in overlapping windows so that memory stays flat.

A window settles the frames of its core. A margin on either side gives those frames their past and
their future, and lets IDs carry over.
"""

import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.frame_index import FrameIndex, above_low_score, index_frames
from cuetrack_jax.io.recording_rows import check_width
from cuetrack_jax.recording import Recording
from cuetrack_jax.refinement.hindsight import NO_LIMITS, Limits, no_tracks, refine_window
from cuetrack_jax.refinement.network import shipped_weights
from cuetrack_jax.refinement.pairing import best_first
from cuetrack_jax.refinement.votes import vote
from cuetrack_jax.refinement.window import is_sound, longest_gap, open_window
from cuetrack_jax.runtime.devices import cores
from cuetrack_jax.runtime.recordings import warn_about
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker


class Length(NamedTuple):
    """This many seconds or frames, whichever is more, but no more detections than `rows`."""

    seconds: float
    frames: int
    rows: int


_CORE = Length(90.0, 400, 100_000)
MARGIN_FRAMES = 20  # that a window has on either side at least, however slow the camera
_MARGIN = Length(0.0, MARGIN_FRAMES, 25_000)  # its seconds are the longest gap that a link may span
_MOST_FRAMES = 20_000  # in a core or a margin
_BATCH_ROWS = 50_000  # for each processor core, in the windows that are refined together


class Span(NamedTuple):
    """A window's frames from 0: `first` up to `stop`, with a core of `begin` up to `end`."""

    first: int
    begin: int
    end: int
    stop: int


class Part(NamedTuple):
    """A window to refine."""

    recording: Recording  # with frames from 1
    online_ids: np.ndarray | None = None  # of its detections, or 0; they replace the first pass's


def refine_recordings(
    tracker: Tracker,
    recordings: Sequence[Recording],
    *,
    limits: Limits = NO_LIMITS,
    online_ids: Sequence[np.ndarray] | None = None,
    devices: Any = None,
) -> list[Table]:
    """Each recording's tracks with hindsight, by frame, with the columns `doubt` and `filled`.

    `online_ids` has, for each recording, each detection's ID in an earlier result, or 0.
    """
    stitchers = [Stitcher() for _ in recordings]
    settled: list[list[Table]] = [[] for _ in recordings]
    indexed = [_indexed(tracker, recording) for recording in recordings]
    windows = (
        (at, *window)
        for at, recording in enumerate(recordings)
        for window in _windows(
            tracker, recording, *indexed[at], online_ids[at] if online_ids else None
        )
    )
    while batch := list(_up_to(windows, _BATCH_ROWS * cores())):
        refined = refine_parts(tracker, [part for _, part, _, _ in batch], limits, devices)
        for (at, _, span, rows), tracks in zip(batch, refined, strict=True):
            settled[at].append(stitchers[at].settle(tracks, span, rows))
    results = [_completed(tracker, *pair) for pair in zip(recordings, settled, strict=True)]
    for recording, (index, seen), tracks in zip(recordings, indexed, results, strict=True):
        table = recording.detections
        invalid = above_low_score(table.scores, tracker.low_score) & ~is_sound(table, tracker.shape)
        warn_about(tracker, recording, index, len(seen), int(invalid.sum()), len(tracks) > 0)
    return results


def refine_parts(
    tracker: Tracker,
    parts: Sequence[Part],
    limits: Limits = NO_LIMITS,
    devices: Any = None,
) -> list[Table]:
    """Each window's tracks. All their passes are one batch, and the rest takes a thread each."""
    windows = [open_window(tracker, part.recording) for part in parts]
    ballots, weights = vote(tracker, windows, devices), shipped_weights()
    for part, window, votes in zip(parts, windows, ballots, strict=True):
        if part.online_ids is not None:
            votes[0] = part.online_ids[window.detections.detection_rows]
    refine = functools.partial(refine_window, weights=weights, limits=limits)
    with ThreadPoolExecutor(cores()) as threads:
        return list(threads.map(refine, windows, ballots))


def plan_window(tracker: Tracker, times: np.ndarray, rows_before: np.ndarray, begin: int) -> Span:
    """The window whose core begins at this frame. Where `stop` is the last frame, so is `end`.

    `times` has each frame's seconds, and `rows_before` the detections before each frame and in all.
    """

    def reach(start: int, length: Length, way: int) -> int:
        time = times[min(start, len(times) - 1)]
        by_time = way * (times.searchsorted(time + way * length.seconds) - start)
        by_rows = way * (rows_before.searchsorted(rows_before[start] + way * length.rows) - start)
        frames = max(min(max(by_time, length.frames), by_rows, _MOST_FRAMES), 1)
        return int(np.clip(start + way * frames, 0, len(times)))

    margin = _MARGIN._replace(seconds=longest_gap(tracker))
    end = reach(begin, _CORE, 1)
    stop = reach(end, margin, 1)
    return Span(reach(begin, margin, -1), begin, stop if stop == len(times) else end, stop)


class Stitcher:
    """Joins one recording's windows, in order. IDs count from 1 as their tracks appear.

    Its whole state is `last_id`, and the `ids` and `detection_rows` of `before`.
    """

    def __init__(self, last_id: int = 0, before: Table = Table()) -> None:  # noqa: B008
        self.last_id, self.before = last_id, before  # the last core's rows that have a detection

    def settle(self, tracks: Table, span: Span, rows: np.ndarray) -> Table:
        """The core's rows by frame, with their final IDs, and with frames counted from 0.

        `tracks` are from `refine_parts`, and `rows` the recording's numbers for its detections.
        """
        frames, rows = tracks.frames + span.first - 1, np.append(rows, -1)[tracks.detection_rows]
        core = np.flatnonzero((frames >= span.begin) & (frames < span.end))
        core = core[np.argsort(frames[core], kind="stable")]
        ids = np.zeros(tracks.ids.max(initial=0) + 1, np.int64)
        ids[tracks.ids[core]] = -1

        # A track goes on as the one that had its detections, above all those just before the core.
        past = np.flatnonzero((frames < span.begin) & (rows >= 0) & (ids[tracks.ids] < 0))
        _, here, there = np.intersect1d(rows[past], self.before.detection_rows, return_indices=True)
        pairs, places = np.unique(
            self.before.ids[there] * len(ids) + tracks.ids[past[here]], return_inverse=True
        )
        old, new = np.divmod(pairs, len(ids))
        chosen = best_first(
            np.unique(old, return_inverse=True)[1],
            new,
            np.bincount(places, 1 / (span.begin - frames[past[here]])),
        )
        ids[new[chosen]] = old[chosen]

        appearing = tracks.ids[core[np.sort(np.unique(tracks.ids[core], return_index=True)[1])]]
        appearing = appearing[ids[appearing] < 0]
        ids[appearing] = self.last_id + 1 + np.arange(len(appearing))
        self.last_id += len(appearing)
        settled = tracks.replace(frames=frames, ids=ids[tracks.ids], detection_rows=rows)[core]
        self.before = settled[settled.detection_rows >= 0]
        return settled


def _indexed(tracker: Tracker, recording: Recording) -> tuple[FrameIndex, np.ndarray]:
    """Checks a recording, and gives its index and the frames that its detector saw."""
    try:
        check_width(recording.detections, tracker.shape)
        index = index_frames(recording.detections, tracker.low_score)
        return index, recording.steps(index).frames
    except InputError as error:
        raise InputError(f"{recording.name}: {error}") from None


def _windows(
    tracker: Tracker,
    recording: Recording,
    index: FrameIndex,
    seen: np.ndarray,
    online_ids: np.ndarray | None,
) -> Iterator[tuple[Part, Span, np.ndarray]]:
    if not len(table := recording.detections):
        return
    numbers, times = recording.frames(index), recording.frame_times(index)
    rows_before = np.pad(index.rows_before, (0, len(times) + 1 - len(index.rows_before)), "edge")
    order = None if index.is_sorted else np.argsort(table.frames, kind="stable")
    cuts, begin = np.sort(recording.cuts).astype(int), 0
    while begin < len(times):
        first, _, begin, stop = span = plan_window(tracker, times, rows_before, begin)
        rows = np.arange(rows_before[first], rows_before[stop])
        rows, before = rows if order is None else order[rows], numbers[first] - 1
        part = recording.replace(
            detections=table[rows].replace(frames=table.frames[rows] - before),
            times=times[first:stop],
            warps=None if recording.warps is None else recording.warps[first:stop],
            cuts=tuple(cuts[(cuts > before + 1) & (cuts <= numbers[stop - 1])] - before),
            seen=seen[slice(*seen.searchsorted([before + 1, numbers[stop - 1] + 1]))] - before,
        )
        yield Part(part, None if online_ids is None else online_ids[rows]), span, rows


def _up_to(windows: Iterator[tuple], most_rows: int) -> Iterator[tuple]:
    for window in windows:
        yield window
        if (most_rows := most_rows - len(window[-1]) - 100) <= 0:
            return


def _completed(tracker: Tracker, recording: Recording, cores: list[Table]) -> Table:
    """With the recording's frame numbers, class names and the detections' own extra columns."""
    tracks, found = Table.concatenate(cores or [no_tracks(tracker.shape)]), recording.detections
    tracks = tracks.replace(
        frames=tracks.frames + found.frames.min(initial=1), class_names=found.class_names
    )
    return with_extras_of(found, tracks)


def with_extras_of(detections: Table, tracks: Table) -> Table:
    """The tracks with their detections' extra columns, which are empty in a filled row."""
    if not detections.extras:
        return tracks
    blank = detections[:1].replace(extras=None)
    bare = [table.replace(embeddings=None) for table in (detections, blank)]
    return tracks.replace(
        extras={**Table.concatenate(bare)[tracks.detection_rows].extras, **tracks.extras}
    )
