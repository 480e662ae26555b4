"""Tracking recordings with hindsight."""

import itertools
from collections.abc import Sequence

import numpy as np

from cuetrack_jax.recording import Recording
from cuetrack_jax.refinement.refine import refine
from cuetrack_jax.runtime.recordings import track_recordings
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker


def refine_recordings(tracker: Tracker, recordings: Sequence[Recording]) -> list[Table]:
    """Each recording's refined tracks, by frame."""
    return list(map(refine_tracks, track_recordings(tracker, recordings), recordings))


def refine_tracks(tracks: Table, recording: Recording) -> Table:
    if not recording.cuts:
        return refine(tracks, recording.detections, recording.fps, warps=recording.warps)
    parts, frames = [], recording.detections.frames
    for first, end in itertools.pairwise([1, *recording.cuts, np.inf]):
        shot, rows = (
            recording.between(int(first), end - 1),
            np.flatnonzero((frames >= first) & (frames < end)),
        )
        own = tracks.between(int(first), end - 1)
        own = own.replace(detection_rows=rows.searchsorted(own.detection_rows))
        own = refine(own, shot.detections, shot.fps, warps=shot.warps)
        rows = np.append(rows, -1)[own.detection_rows]
        parts.append(own.replace(frames=own.frames + first - 1, detection_rows=rows))
    return Table.concatenate(parts)
