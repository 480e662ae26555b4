"""Times for tracks, from their own column or from a frame rate."""

import logging

import numpy as np

from cuetrack_jax.io.sequences import DEFAULT_FPS
from cuetrack_jax.io.times import with_all_times
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)


def frame_rate(tracks: Table, otherwise: float | None = None, where: object = "the table") -> float:
    """The mean rate of the tracks' own times, if they have any."""
    tracks = with_all_times(tracks)
    if len(tracks) and np.ptp(tracks.frames) and (seconds := np.ptp(tracks.times)) > 0:
        return float(f"{np.ptp(tracks.frames) / seconds:.6g}")  # times are stored rounded
    if otherwise is None and len(tracks):
        logger.warning("%s: has no frame rate; assuming %g (see `fps`)", where, DEFAULT_FPS)
    return otherwise or DEFAULT_FPS


def first_frame(*tables: Table) -> int:
    """The number of the video's first frame: 1, unless there is a frame 0."""
    return min(int(table.frames.min(initial=1)) for table in tables)


def with_times(tracks: Table, fps: float, first: int | None = None) -> Table:
    if np.isfinite((tracks := with_all_times(tracks)).times).all():
        return tracks
    first = first_frame(tracks) if first is None else first
    return tracks.replace(times=(tracks.frames - first) / fps)
