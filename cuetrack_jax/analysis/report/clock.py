"""The time of each frame, since frames may not be evenly spaced, and the time of day."""

import math

import numpy as np
import shapely

from cuetrack_jax.io.observed import Observed, to_stamp
from cuetrack_jax.table import Table

_TOLERANCE = 0.02  # seconds; the page shows tenths
_ZONE_STEP = 900  # seconds: clocks are put forward and back only at a full quarter of an hour


def frame_times(
    tracks: Table, fps: float, frames: range, start: float, of_video: np.ndarray | None
) -> list[list[float]]:
    """Pairs of a frame and its seconds, between which time runs evenly, to the last frame's end.

    The tracks' own times count. The video's stand in where the tracks agree with them, since they
    also cover the frames without tracks, and where the tracks have only a rate. `start` is the
    first frame's time.
    """
    numbers, rows = np.unique(tracks.frames, return_index=True)
    times = tracks.times[rows]
    if of_video is not None and len(of_video) > 1:
        shown, of_video = np.arange(len(of_video)) + frames.start, of_video + start
        agree = np.allclose(np.interp(numbers, shown, of_video), times, atol=_TOLERANCE, rtol=0)
        is_uneven = np.ptp(np.diff(of_video)) > _TOLERANCE
        if agree or (is_uneven and has_even_times(tracks, fps, frames.start)):
            numbers, times = shown, of_video
    if not len(numbers) or numbers[0] > frames.start:
        numbers, times = np.r_[frames.start, numbers], np.r_[times.min(initial=start), times]
    times = np.maximum.accumulate(np.r_[times, times[-1] + (frames.stop - numbers[-1]) / fps])
    # On this scale of frames, a point's distance from a line is its error in seconds.
    line = shapely.LineString(np.c_[np.r_[numbers, frames.stop] * 1e4, times])
    knots = shapely.get_coordinates(line.simplify(_TOLERANCE, preserve_topology=False))
    return (knots / [1e4, 1]).round(6).tolist()


def clock_settings(observed: Observed | None) -> list[tuple[float, float]]:
    """Pairs of a time of the tracks and what the clock then reads, as seconds since 1970.

    There is one where a span begins and where the clock changes. None if it is not known.
    """
    settings: list[tuple[float, float]] = []
    for span in observed.spans if observed else ():
        lead = to_stamp(span.start) if span.start else 0
        steps = range(-int(lead % _ZONE_STEP), math.ceil(span.seconds), _ZONE_STEP)
        for time in (span.time + max(step, 0) for step in steps):
            if observed and (clock := observed.clock(time)):
                reading = to_stamp(clock.replace(tzinfo=None))
                if not settings or abs(reading - time + settings[-1][0] - settings[-1][1]) > 0.1:
                    settings.append((time, reading))
    return settings


def has_even_times(tracks: Table, fps: float, first: int) -> bool:
    """Whether the rate alone gives the tracks' times."""
    return bool(np.allclose(tracks.times, (tracks.frames - first) / fps, atol=1e-4, rtol=1e-6))
