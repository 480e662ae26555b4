"""One recorded table of detections, fed to an engine a chunk at a time."""

import logging

import numpy as np

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.errors import InputError
from cuetrack_jax.frame_index import above_low_score, index_frames
from cuetrack_jax.io.mot_arrays import MotRows, empty_rows, fill_rows
from cuetrack_jax.recording import Recording
from cuetrack_jax.runtime import wire
from cuetrack_jax.runtime.capacity import Capacity
from cuetrack_jax.runtime.engine import Engine
from cuetrack_jax.runtime.frames import as_frame_size
from cuetrack_jax.runtime.results import read_summary
from cuetrack_jax.runtime.watch import why_no_tracks
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker

logger = logging.getLogger(__name__)

_PATIENCE = 8  # far frames in a row, before which an origin is sought for each


class Chunks:
    """Tracks come back in the form that the detections had: a table, or MOT rows."""

    def __init__(self, tracker: Tracker, recording: Recording, room: np.ndarray | None) -> None:
        """`room` is where to put the tracks, if they are MOT rows."""
        table: Table | MotRows = recording.detections
        self._name, self.tracker, self._table = recording.name, tracker, table
        self._low_score = min(tracker.low_score, tracker.high_score)
        try:
            _check_width(table, tracker.shape)
            index = index_frames(recording.detections, self._low_score)
            self._frame_size, self._steps = (
                as_frame_size(recording.frame_size),
                recording.steps(index),
            )
        except InputError as error:
            raise InputError(f"{self._name}: {error}") from None
        frames, times, _ = self._steps
        self._length, self._dts = len(frames), np.diff(times, prepend=times[:1] - 1 / recording.fps)
        self._rows_before, self._kept_before = index.rows_before, index.kept_before
        total = len(index.rows_before) - 1
        if recording.seen is None and total > len(frames):
            message = "%s: the detector seems to have seen only %d of %d frames; skipping the rest"
            logger.warning(message, self._name, len(frames), total)
        if recording.seen is not None or total > len(frames):
            steps = np.r_[frames - index.first_frame, total].clip(max=total)
            self._rows_before, self._kept_before = (
                index.rows_before[steps],
                index.kept_before[steps],
            )
        self._cuts = sorted(set(frames.searchsorted(recording.cuts).tolist()), reverse=True)
        self._order = None if index.is_sorted else np.argsort(table.frames, kind="stable")
        self.most_detections, self._best_score = index.most_kept, index.best_score
        self.embedding_size = table.embedding_size
        most = index.kept_before[-1] if isinstance(table, MotRows) else 0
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
        if self._cuts and self._cuts[-1] == self._position:
            self._cuts.pop()
            engine.end_tracks(stream)
        inputs, warps = engine.store.port.inputs_of(stream), self._steps.warps
        inputs.frame_size[:], inputs.classed[0] = self._frame_size, 1
        start, end = self._position, self._end_of_chunk(engine.capacity)
        numbers, rows = self._kept_rows(start, end)
        counts = self._kept_before[start + 1 : end + 1] - self._kept_before[start:end]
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
                times=self._steps.times[self._steps.frames.searchsorted(frames)],
                ids=ids,
                scores=scores,
                classes=classes,
                detection_rows=self._chunk_numbers[tracked],
                shape=self.tracker.shape,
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
        shape = self.tracker.shape
        tables = self._track_tables or [Table(np.empty((0, shape.columns)), shape=shape)]
        tracks = Table.concatenate(tables)
        extras = {
            name: column[tracks.detection_rows] for name, column in self._table.extras.items()
        }
        return tracks.replace(class_names=self._table.class_names, extras=extras)

    def _end_of_chunk(self, capacity: Capacity) -> int:
        start, before = self._position, self._kept_before
        last_window = before[start] + wire.row_capacity(capacity) - capacity.detections
        end = int(before.searchsorted(last_window, side="right")) - 1
        return min(end, start + capacity.frames, self._length, *self._cuts[-1:])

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

    def _kept_rows(self, start: int, end: int) -> tuple[np.ndarray, Table | MotRows]:
        """The rows of these steps that the tracker heeds, after their numbers in the table."""
        span = slice(self._rows_before[start], self._rows_before[end])
        numbers = np.arange(span.start, span.stop) if self._order is None else self._order[span]
        rows = self._table[span if self._order is None else numbers]
        if len(numbers) == self._kept_before[end] - self._kept_before[start]:
            return numbers, rows
        kept = np.flatnonzero(above_low_score(rows.scores, self._low_score))
        return numbers[kept], rows[kept]


def _check_width(table: Table | MotRows, shape: Shape) -> None:
    width = 4 if isinstance(table, MotRows) else table.boxes.shape[1]
    if len(table) and width != shape.columns:
        raise InputError(
            f"rows have {width} numbers, but the tracker follows {shape.name}, of {shape.columns}"
        )
