"""Offline refinement of one recording's tracks."""

from typing import Any

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.mot_arrays import to_mot
from cuetrack_jax.io.tables import as_table
from cuetrack_jax.recording import Recording, as_warps
from cuetrack_jax.refinement.footage import Footage
from cuetrack_jax.refinement.join import join_tracks, majority_classes
from cuetrack_jax.refinement.restore import restore_starts
from cuetrack_jax.refinement.smooth import smooth
from cuetrack_jax.refinement.sources import find_sources
from cuetrack_jax.table import Table


def refine(
    tracks: Any,
    detections: Any,
    fps: float = 30,
    *,
    warps: Any = None,
    times: Any = None,
    restore: float = 0.5,
    join: float = 2.0,
    fill: float = 1.5,
) -> Any:
    """Improves tracks with hindsight. No ID appears twice in a frame.

    Args:
        tracks: One table from `track_sequences`.
        detections: The table that it was given; embeddings in it help to join tracks.
        fps: Frames a second.
        warps: As for `track_sequences`.
        times: Each frame's time in seconds, if they are uneven and not in `detections`.
        restore: Seconds by which a track may be extended back through unused detections.
        join: The longest gap, in seconds, across which two tracks may be joined.
        fill: The longest gap, in seconds, that is filled with boxes.

    Returns:
        Rows with smoothed boxes, by frame: a `ct.Table` if `tracks` is one, and otherwise
        ten-column MOT rows. A row in a gap repeats the last score and has no detection.
    """
    given, table = as_table(tracks, tracks=True), as_table(detections)
    if table.boxes.shape[1] != 4 or given.boxes.shape[1] != 4:
        raise InputError("only tracks of upright boxes can be refined")
    recording, sound = Recording(table, fps, times=times, warps=warps), _sound_rows(table)
    footage, start = _footage(recording, sound), 0
    ids = _ids_of_detections(given, table, sound)
    refined = Table()
    if (ids > 0).any():
        ids = restore_starts(footage, ids, restore)
        ids = join_tracks(footage, ids, smooth(footage, ids), join)
        paths = smooth(footage, ids)
        refined = Table(
            paths.boxes,
            frames=paths.frames,
            times=footage.times[paths.frames] - start,
            ids=paths.ids - 1,
            scores=footage.detections.scores[paths.sources],
            classes=majority_classes(footage, ids)[np.unique(paths.ids, return_inverse=True)[1]],
            detection_rows=np.where(paths.measured, sound[paths.sources], -1),
        )
        refined = refined[(paths.gaps <= fill + 1e-9) & _have_area(paths.boxes)].in_frame_order()
    refined = refined.replace(class_names=table.class_names or given.class_names)
    return refined if isinstance(tracks, Table) else to_mot(refined)


def _have_area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])


def _sound_rows(detections: Table) -> np.ndarray:
    """In order of frame."""
    finite = np.isfinite(detections.boxes).all(axis=1) & np.isfinite(detections.scores)
    rows = np.flatnonzero(finite & _have_area(detections.boxes))
    return rows[np.argsort(detections.frames[rows], kind="stable")]


def _ids_of_detections(tracks: Table, detections: Table, sound: np.ndarray) -> np.ndarray:
    """For each sound detection, its track's ID plus one, since some files count from 0; or -1."""
    places = np.full(len(detections) + 1, -1)
    places[sound] = np.arange(len(sound))
    tracks = tracks[tracks.ids >= 0]
    rows = places[tracks.detection_rows.clip(-1, len(detections))]
    sources = find_sources(tracks.replace(detection_rows=rows), detections[sound])
    ids = np.full(len(sound), -1)
    ids[sources[sources >= 0]] = tracks.ids[sources >= 0] + 1
    return ids


def _footage(recording: Recording, sound: np.ndarray) -> Footage:
    frames, times = recording.frames(), recording.frame_times()
    first = int(frames[:1].sum())
    by_number = np.tile(np.eye(2, 3), (first + len(frames), 1, 1))
    if recording.warps is not None:
        by_number[first:] = as_warps(recording.warps, len(frames))
    detections = recording.detections[sound]
    return Footage(
        detections.replace(boxes=detections.boxes.astype(np.float64)),
        np.r_[times[:first], times],
        by_number,
        recording.replace(warps=by_number[first:]).steps(),
    )
