"""`refine`: hindsight for tracks that have been made already."""

import math
from typing import Any

import numpy as np

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.shapes.boxes import BOXES
from cuetrack_jax.core.shapes.names import as_shape
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.mot_arrays import to_mot
from cuetrack_jax.io.recording_rows import check_width
from cuetrack_jax.io.shape_arrays import from_shape_rows, has_class, to_shape_rows
from cuetrack_jax.io.tables import as_table
from cuetrack_jax.recording import Recording
from cuetrack_jax.refinement.hindsight import Limits, no_tracks
from cuetrack_jax.refinement.recordings import refine_recordings
from cuetrack_jax.refinement.sources import find_sources
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.presets.generalist import Generalist
from cuetrack_jax.trackers.tracker import Tracker


def refine(
    tracks: Any,
    detections: Any,
    fps: float = 30,
    *,
    warps: Any = None,
    times: Any = None,
    frame_size: tuple[int, int] | None = None,
    tracker: Tracker | None = None,
    restore: float = math.inf,
    join: float = math.inf,
    fill: float = math.inf,
) -> Any:
    """Improves tracks with hindsight. No ID appears twice in a frame.

    The detections are tracked many times, forwards and backwards, and `tracks` count as one of
    those passes. Tracks are cut where the passes disagree, linked again, filled in and smoothed.

    Args:
        tracks: One table from `track_sequences`.
        detections: The table that it was given; embeddings in it help to link tracks.
        fps: Frames a second.
        warps: As for `track_sequences`.
        times: Each frame's time in seconds, if they are uneven and not in `detections`.
        frame_size: The picture's width and height, outside which no box is filled in.
        tracker: Makes the other passes. Default: `generalist`. Points need it for their size, and
            plain rows of any shape but boxes for their columns.
        restore: Seconds by which a track may be extended back through unused detections.
        join: The longest gap, in seconds, across which two tracks may be joined.
        fill: The longest gap, in seconds, that is filled with boxes.

    Returns:
        Rows with smoothed boxes, by frame, in the form that `tracks` had. A filled row repeats the
        last score and has no detection. A `ct.Table` has the extra columns `doubt` and `filled`.

    >>> import cuetrack_jax as ct
    >>> rows = np.array([[frame, -1, 10 + frame, 20, 40, 100, 0.9] for frame in (1, 2, 3, 6, 7)])
    >>> (tracks,) = ct.track_sequences(ct.generalist(), [rows])
    >>> ct.refine(tracks, rows)[:, 0].tolist()
    [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]
    """
    limits = Limits(restore, join, fill)
    for name, seconds in limits._asdict().items():
        if not seconds >= 0:
            raise InputError(f"{name} is {seconds}; it must be at least 0 seconds")
    shape = tracker.shape if tracker else BOXES
    given, table = _as_table(tracks, shape, are_tracks=True), _as_table(detections, shape)
    given = given[given.ids >= 0]
    tracker = tracker or _tracker_like(given, table)
    refined = no_tracks(tracker.shape).replace(class_names=table.class_names)
    if len(given):
        for rows in given, table:
            check_width(rows, tracker.shape)
        sources, online = find_sources(given, table, tracker.shape), np.zeros(len(table) + 1, int)
        names, numbers = np.unique(given.ids, return_inverse=True)
        online[sources] = numbers + 1
        recording = Recording(
            table, fps, name="the detections", times=times, warps=warps, frame_size=frame_size
        )
        (refined,) = refine_recordings(tracker, [recording], limits=limits, online_ids=[online])
        refined = refined.replace(ids=_kept_ids(refined, online[:-1], names))
    refined = refined.replace(class_names=table.class_names or given.class_names)
    if isinstance(tracks, Table):
        return refined
    return (
        to_mot(refined)
        if shape == BOXES
        else to_shape_rows(refined, classes=has_class(tracks, shape))
    )


def _as_table(rows: Any, shape: Shape, are_tracks: bool = False) -> Table:
    if shape == BOXES or isinstance(rows, Table):
        return as_table(rows, tracks=are_tracks)
    return from_shape_rows(rows, shape)


def _tracker_like(tracks: Table, detections: Table) -> Tracker:
    """The default, made to accept scores as low as the tracks have."""
    if detections.shape == "points":
        raise InputError("points do not say how large their objects are; pass `tracker`")
    tracker = Generalist(shape=as_shape(detections.shape))
    scores = tracks.scores[np.isfinite(tracks.scores)]
    if not len(scores) or (usual := max(np.median(scores), 0)) >= tracker.birth_score:
        return tracker
    return tracker.replace(low_score=min(tracker.low_score, usual / 2), birth_score=usual / 2)


def _kept_ids(refined: Table, online: np.ndarray, names: np.ndarray) -> np.ndarray:
    """A track keeps the ID with which it began, unless an earlier one has. The rest get new IDs."""
    had = np.append(online, 0)[refined.detection_rows]
    rows = np.flatnonzero(had)
    rows = np.sort(rows[np.unique(refined.ids[rows], return_index=True)[1]])
    rows = rows[np.unique(had[rows], return_index=True)[1]]
    ids = np.full(refined.ids.max(initial=0) + 1, -1)
    ids[refined.ids[rows]] = names[had[rows] - 1]
    ids[1:][ids[1:] < 0] = names[-1] + 1 + np.arange(np.count_nonzero(ids[1:] < 0))
    return ids[refined.ids]
