"""One recorded table of detections, fed to an engine a chunk at a time."""

import logging
from typing import Any

import numpy as np

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.mot_arrays import MotRows, empty_rows, fill_rows
from cuetrack_jax.runtime import wire
from cuetrack_jax.runtime.capacity import Capacity
from cuetrack_jax.runtime.engine import Engine
from cuetrack_jax.runtime.frames import as_frame_size, check_fps
from cuetrack_jax.runtime.results import read_summary
from cuetrack_jax.runtime.survey import Survey, is_strong, survey
from cuetrack_jax.runtime.timeline import Timeline, frame_times, timeline
from cuetrack_jax.runtime.watch import why_no_tracks
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker

logger = logging.getLogger(__name__)

_PATIENCE = 8  # far frames in a row, before which an origin is sought for each


class Recording:
    """Frames run from 1, or from 0 if the table has a frame 0.

    Tracks come back in the form that the detections had: a table, or MOT rows.
    """

    def __init__(
        self,
        name: str,
        tracker: Tracker,
        table: Table | MotRows,
        fps: float,
        warps: Any,
        frame_size: Any,
        room: np.ndarray | None,
    ) -> None:
        self._name, self.tracker, self._table = name, tracker, table
        self._low_score = min(tracker.low_score, tracker.high_score)
        try:
            _check_width(table, tracker.shape)
            found, self._frame_size = survey(table, self._low_score), as_frame_size(frame_size)
            self._timeline = timeline_of(table, found, fps, warps)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        frames, times, _ = self._timeline
        self._length, self._dts = len(frames), np.diff(times, prepend=times[:1] - 1 / fps)
        self._rows_before, self._strong_before = found.rows_before, found.strong_before
        if (total := len(found.rows_before) - 1) > len(frames):
            message = "%s: the detector seems to have seen only %d of %d frames; skipping the rest"
            logger.warning(message, name, len(frames), total)
            steps = np.r_[frames - found.first_frame, total]
            self._rows_before, self._strong_before = (
                found.rows_before[steps],
                found.strong_before[steps],
            )
        self._order = None if found.is_sorted else np.argsort(table.frames, kind="stable")
        self.most_detections, self._best_score = found.most_strong, found.best_score
        self.embedding_size = table.embedding_size
        most = found.strong_before[-1] if isinstance(table, MotRows) else 0
        self._track_rows = empty_rows(most) if room is None else room[:most]
        self._track_tables: list[Table] = []
        self._position = self._written = self._invalid = 0
        self._futile = 0  # chunks in a row that began with a far frame

    @property
    def finished(self) -> bool:
        return self._position == self._length

    def blank_results(self) -> None:
        """Before the first `read_chunk`. The first touch of new memory can take milliseconds."""
        self._track_rows.fill(-1)

    def write_chunk(self, engine: Engine, stream: int) -> None:
        """Writes as many of the next frames as fit."""
        inputs, warps = engine.store.port.inputs_of(stream), self._timeline.warps
        inputs.frame_size[:], inputs.classed[0] = self._frame_size, 1
        start, end = self._position, self._end_of_chunk(engine.capacity)
        numbers, rows = self._strong_rows(start, end)
        counts = self._strong_before[start + 1 : end + 1] - self._strong_before[start:end]
        boxes = rows.boxes if len(rows) else np.empty((0, engine.columns))  # may have any width
        frames = self._frames_for_one_origin(engine, stream, boxes, rows.scores, counts)
        if frames < len(counts):
            kept = slice(counts[:frames].sum())
            numbers, rows, boxes, end = numbers[kept], rows[kept], boxes[kept], start + frames
        self._position, self._chunk_numbers, self._chunk_rows, count = end, numbers, rows, len(rows)
        inputs.length[0], inputs.counts[:frames] = frames, counts[:frames]
        inputs.dts[:frames] = self._dts[start:end]
        warps = None if warps is None else warps[start:end]
        inputs.warps[:frames] = wire.STILL if warps is None else warps
        inputs.boxes[:count] = boxes
        engine.origins.write(inputs, stream, boxes, warps)
        inputs.scores[:count], inputs.classes[:count] = rows.scores, rows.classes
        if self.embedding_size:
            inputs.embeddings[:count] = rows.embeddings

    def read_chunk(self, vector: np.ndarray, engine: Engine, stream: int) -> None:
        planes = wire.split_planes(vector, wire.row_capacity(engine.capacity), engine.columns)
        tracked = np.flatnonzero(planes.ids[: len(self._chunk_rows)] > 0)
        frames, scores = self._chunk_rows.frames[tracked], self._chunk_rows.scores[tracked]
        ids, classes, boxes = (plane.take(tracked, axis=0) for plane in planes[:3])
        boxes = engine.origins.restored(stream, boxes)
        if isinstance(self._table, MotRows):
            rows = self._track_rows[self._written :][: len(tracked)]
            fill_rows(rows, frames, ids, boxes, scores, classes)
        else:
            table = Table(
                boxes,
                frames=frames,
                times=self._timeline.times[self._timeline.frames.searchsorted(frames)],
                ids=ids,
                scores=scores,
                classes=classes,
                detection_rows=self._chunk_numbers[tracked],
            )
            self._track_tables.append(table)
        self._written += len(tracked)
        self._invalid += read_summary(vector).invalid

    def tracks(self) -> Table | np.ndarray:
        if self._invalid:
            message = "%s: %d rows were passed over for an empty or non-finite box or score"
            logger.warning(message, self._name, self._invalid)
        if not self._written:
            reason = why_no_tracks(self.tracker, self._best_score)
            logger.warning("%s: no tracks, because %s", self._name, reason)
        if isinstance(self._table, MotRows):
            return self._track_rows[: self._written]
        tables = self._track_tables or [Table(np.empty((0, self.tracker.shape.columns)))]
        return Table.concatenate(tables).replace(class_names=self._table.class_names)

    def _end_of_chunk(self, capacity: Capacity) -> int:
        start, before = self._position, self._strong_before
        last_window = before[start] + wire.row_capacity(capacity) - capacity.detections
        end = int(before.searchsorted(last_window, side="right")) - 1
        return min(end, start + capacity.frames, self._length)

    def _frames_for_one_origin(
        self, engine: Engine, stream: int, boxes: np.ndarray, scores: np.ndarray, counts: np.ndarray
    ) -> int:
        """An origin moves only between chunks, so a chunk ends before a frame that is far out."""
        if any(self._frame_size):  # a picture keeps its origin
            return len(counts)
        far = engine.origins.far_frames(stream, boxes, counts)
        if far and far[0] == 0 and engine.recentre(stream, boxes[: counts[0]], scores[: counts[0]]):
            far = engine.origins.far_frames(stream, boxes, counts)
        # Objects may be spread too widely for any origin. The longer that lasts, the less we try.
        self._futile = self._futile + 1 if far and far[0] == 0 else 0
        least = 1 + self._futile**2 // _PATIENCE**2
        return next((frame for frame in far if frame >= least), len(counts))

    def _strong_rows(self, start: int, end: int) -> tuple[np.ndarray, Table | MotRows]:
        """The rows of these steps that the tracker heeds, after their numbers in the table."""
        span = slice(self._rows_before[start], self._rows_before[end])
        numbers = np.arange(span.start, span.stop) if self._order is None else self._order[span]
        rows = self._table[span if self._order is None else numbers]
        if len(numbers) == self._strong_before[end] - self._strong_before[start]:
            return numbers, rows
        kept = np.flatnonzero(is_strong(rows.scores, self._low_score))
        return numbers[kept], rows[kept]


def _check_width(table: Table | MotRows, shape: Shape) -> None:
    width = 4 if isinstance(table, MotRows) else table.boxes.shape[1]
    if len(table) and width != shape.columns:
        raise InputError(
            f"rows have {width} numbers, but the tracker follows {shape.name}, of {shape.columns}"
        )


def timeline_of(table: Table | MotRows, found: Survey, fps: float, warps: Any) -> Timeline:
    """A table's own times, if it has any, go before `fps`."""
    counts, fps = np.diff(found.rows_before), check_fps(fps)
    places, times = np.arange(len(counts)), None
    if isinstance(table, Table):
        times = frame_times(table.frames, table.times, found.first_frame + places)
    return timeline(found.first_frame, counts, places / fps if times is None else times, warps)
