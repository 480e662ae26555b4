"""Recordings that have been observed to their end, tracked and refined one shot at a time."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cuetrack_jax.refinement.refine import refine
from cuetrack_jax.runtime.sequences import track_sequences
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker


class ObservedRecording(NamedTuple):
    """All that a tracker is given for one recording."""

    name: str
    detections: Table
    fps: float
    warps: np.ndarray | None = None  # [frames, 2, 3]
    cuts: tuple[int, ...] = ()  # the first frame of each shot after the first
    frame_size: tuple[int, int] | None = None  # width and height


def stack_warps(warps: Iterable[np.ndarray | None]) -> np.ndarray | None:
    warps = list(warps)
    if all(warp is None for warp in warps):
        return None
    return np.array([np.eye(2, 3) if warp is None else warp for warp in warps])


def track_observed(tracker: Tracker, recordings: Sequence[ObservedRecording]) -> list[Table]:
    """No ID goes on across a cut, or is used again after it."""
    groups = [_shots(recording) for recording in recordings]
    flat = [shot.observed for shots in groups for shot in shots]
    results = iter(
        track_sequences(
            tracker,
            [shot.detections for shot in flat],
            [shot.fps for shot in flat],
            warps=[shot.warps for shot in flat],
            frame_sizes=[shot.frame_size for shot in flat],
            names=[shot.name for shot in flat],
        )
    )
    tables = []
    for shots in groups:
        parts, last_id = [], 0
        for shot, tracks in zip(shots, results, strict=False):
            parts.append(shot.put_back(tracks.replace(ids=tracks.ids + last_id)))
            last_id += tracks.ids.max(initial=0)
        tables.append(parts[0] if len(parts) == 1 else Table.concatenate(parts))
    return tables


def refine_observed(tracks: Table, recording: ObservedRecording) -> Table:
    parts = []
    for shot in _shots(recording):
        _, detections, fps, warps, *_ = shot.observed
        parts.append(shot.put_back(refine(shot.take(tracks), detections, fps, warps=warps)))
    return Table.concatenate(parts)


class _Shot(NamedTuple):
    """A part of a recording as one of its own, with frames from 1."""

    observed: ObservedRecording
    frames_before: int = 0
    rows: np.ndarray | None = None  # of its detections in the recording's; None if it has all

    def take(self, tracks: Table) -> Table:
        if self.rows is None:
            return tracks
        tracks = tracks[np.isin(tracks.detection_rows, self.rows)]
        rows = self.rows.searchsorted(tracks.detection_rows)
        return tracks.replace(frames=tracks.frames - self.frames_before, detection_rows=rows)

    def put_back(self, tracks: Table) -> Table:
        if self.rows is None:
            return tracks
        rows = np.append(self.rows, -1)[tracks.detection_rows]
        return tracks.replace(frames=tracks.frames + self.frames_before, detection_rows=rows)


def _shots(recording: ObservedRecording) -> list[_Shot]:
    whole, warps = recording.detections, recording.warps
    if not (recording.cuts and len(whole)):
        return [_Shot(recording)]
    shots = []
    for first, end in itertools.pairwise([1, *recording.cuts, np.inf]):
        before, rows = (
            int(first) - 1,
            np.flatnonzero((whole.frames >= first) & (whole.frames < end)),
        )
        if len(rows):
            observed = recording._replace(
                name=f"{recording.name} from frame {first}",
                detections=whole[rows].replace(frames=whole.frames[rows] - before),
                warps=None if warps is None else warps[before:],
                cuts=(),
            )
            shots.append(_Shot(observed, before, rows))
    return shots
