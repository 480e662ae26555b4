"""A stretch of a recording as hindsight reads it.

Axes: F frames, S steps (the frames that the detector saw), N detections, A axes of space.
"""

import dataclasses
from typing import Any

import numpy as np

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.frame_index import above_low_score
from cuetrack_jax.recording import Recording, Steps, as_warps
from cuetrack_jax.refinement.camera import Camera
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker

LEAST_MEMORY = 8.0  # seconds
_LONGEST_REPEAT = 0.6  # seconds. A picture that stays for longer shows a still scene.
_LEAST_REPEATS = 5  # fewer runs of equal pictures show no pattern
EMBEDDING_SIZE = 64  # longer embeddings are cut down to their main directions


@dataclasses.dataclass(frozen=True, eq=False)
class Window:
    """The sound detections of a recording, in order of time."""

    recording: Recording
    shape: Shape
    camera: Camera
    frame_times: np.ndarray  # [F]
    pictures: np.ndarray  # [F] for each frame, the first frame that showed the same picture
    step_frames: np.ndarray  # [S] counted from 0
    step_times: np.ndarray  # [S]
    step_warps: np.ndarray | None  # [S, 2, 3]
    shots: np.ndarray  # [S] how many cuts came before
    pace: float  # the usual seconds from one step to the next
    longest_gap: float  # in seconds, that a link may span
    detections: Table  # `frames` are steps from 0, and `detection_rows` the recording's rows
    groups: np.ndarray  # [N] equal for classes that count as one

    def only(self, rows: np.ndarray) -> "Window":
        return dataclasses.replace(self, detections=self.detections[rows], groups=self.groups[rows])

    def repeated_rows(self, rows: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """The recording's rows that repeat `rows` in these later frames, counted from 0."""
        if not len(rows):
            return rows
        table = self.recording.detections
        order = np.lexsort(
            (*table.boxes.T, ~(table.scores >= self.detections.scores.min()), table.frames)
        )
        places, starts = np.argsort(order), table.frames[order].searchsorted
        return order[
            places[rows] - starts(table.frames[rows]) + starts(self.recording.frames()[frames])
        ]


def open_window(tracker: Tracker, recording: Recording) -> Window:
    """Its `detections` have the first of each run of repeated pictures only."""
    table, shape = recording.detections, tracker.shape
    frames, times, seen = recording.frames(), recording.frame_times(), recording.steps()
    rows = np.flatnonzero(is_sound(table, shape) & above_low_score(table.scores, tracker.low_score))
    rows = rows[np.argsort(table.frames[rows], kind="stable")]
    table = table.replace(detection_rows=np.arange(len(table)), extras=None)[rows]
    repeats = _repeated_steps(table, seen)
    pictures = np.arange(len(frames))
    if repeats.any():
        pictures[seen.frames[repeats] - frames[0]] = 0
        pictures = np.maximum.accumulate(pictures)
        table = table[~repeats[seen.frames.searchsorted(table.frames)]]
        seen = recording.replace(detections=table, times=times, seen=seen.frames[~repeats]).steps()
    warps = None if recording.warps is None else as_warps(recording.warps, len(frames))
    pauses = np.diff(seen.times)
    return Window(
        recording,
        shape,
        Camera(warps),
        times,
        pictures,
        seen.frames - frames[:1],
        seen.times,
        seen.warps,
        np.sort(recording.cuts).searchsorted(seen.frames, side="right"),
        float(np.median(pauses[pauses > 0])) if pauses.any() else 1 / recording.fps,
        longest_gap(tracker),
        table.replace(
            boxes=np.asarray(table.boxes, np.float64),
            frames=seen.frames.searchsorted(table.frames),
            times=np.nan,
            embeddings=_shortened(table.embeddings),
        ),
        _class_groups(tracker, table.classes),
    )


def longest_gap(tracker: Tracker) -> float:
    """Seconds: at least as long as the tracker itself remembers a lost track."""
    memories: list[Any] = [
        tracker.settings.get("memory", 0),
        *(stage.dormancy or 0 for stage in tracker.stages()),
    ]
    return max(LEAST_MEMORY, 1.1 * float(max(memories)))


def centres_and_extents(shape: Shape, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[A, N] each, of [N, K] rows of any shape. Together they are an upright box around each."""
    geometry: Any = shape.split(rows)
    extents = np.array(shape.extent(geometry), np.float64)
    return np.array(shape.measure(geometry)[: len(extents)], np.float64), extents


def is_sound(table: Table, shape: Shape) -> np.ndarray:
    """[N] false for a row that is empty, inverted or not finite."""
    if not len(table):  # which may have any width
        return np.empty(0, bool)
    with np.errstate(invalid="ignore", over="ignore"):
        components = shape.measure(shape.split(table.boxes))
        sound = np.isfinite(table.scores)
        for (kind, _), values in zip(shape.components, components, strict=True):
            sound &= (np.abs(values) < 1e15) & ((kind != "size") | (values > 1e-15))
    return sound


def _repeated_steps(table: Table, seen: Steps) -> np.ndarray:
    """[S] true where a slow camera's picture is stored again, as equal detections show."""
    steps = seen.frames.searchsorted(table.frames)
    sums = np.bincount(
        steps, table.boxes @ np.sqrt(2 + np.arange(table.boxes.shape[1])), len(seen.frames)
    )
    repeats = np.r_[False, (sums[1:] == sums[:-1]) & (sums[1:] != 0)][: len(sums)]
    runs, starts = np.cumsum(~repeats) - 1, seen.times[~repeats]
    is_short = np.diff(starts, append=seen.times[-1:]) < _LONGEST_REPEAT
    repeats &= is_short[runs]
    return repeats & (len(np.unique(runs[repeats])) >= _LEAST_REPEATS)


def _shortened(embeddings: np.ndarray) -> np.ndarray | None:
    """Unit rows, or zeros for none. Every pass reads them, so their length is time."""
    with np.errstate(invalid="ignore", over="ignore"):
        lengths = np.linalg.norm(embeddings, axis=1)
    known = np.flatnonzero(np.isfinite(lengths) & (lengths > 0))
    if not len(known):
        return None
    vectors = embeddings[known] / lengths[known, None]
    if vectors.shape[1] > EMBEDDING_SIZE:
        sample = vectors[:: len(vectors) // 2000 + 1]
        vectors = vectors @ np.linalg.eigh(sample.T @ sample)[1][:, -EMBEDDING_SIZE:]
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6)
    shortened = np.zeros((len(embeddings), vectors.shape[1]), np.float32)
    shortened[known] = vectors
    return shortened


def _class_groups(tracker: Tracker, classes: np.ndarray) -> np.ndarray:
    groups = classes * tracker.match_classes
    for group in tracker.class_groups:
        groups = np.where(np.isin(groups, group), group[:1] or -1, groups)
    return groups
