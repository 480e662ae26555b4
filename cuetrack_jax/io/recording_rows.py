"""A recording's detections, step by step, from a table or from MOT rows."""

from typing import Any

import numpy as np

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.errors import InputError
from cuetrack_jax.frame_index import above_low_score, index_frames
from cuetrack_jax.io.live_frames import as_frame_size
from cuetrack_jax.io.mot_arrays import MotRows
from cuetrack_jax.recording import Recording
from cuetrack_jax.table import Table


def check_width(table: Table | MotRows, shape: Shape) -> None:
    """Raises an InputError if the rows have another number of columns than `shape` has."""
    width = 4 if isinstance(table, MotRows) else table.boxes.shape[1]
    if len(table) and width != shape.columns:
        raise InputError(
            f"rows have {width} numbers, but the tracker follows {shape.name}, of {shape.columns}"
        )


class RecordingRows:
    """Checks a recording, and reads those of its rows that reach `low_score`, the kept ones.

    Attributes:
        steps: The S frames that the detector saw.
        dts: [S] seconds since the step before.
        kept_before: [S + 1] the number of kept rows before each step, and in all.
        cuts: The rising steps at which a new shot begins.
        kept: All kept rows in frame order, without embeddings; None for MOT rows.
    """

    def __init__(self, recording: Recording, shape: Shape, low_score: float) -> None:
        self.table: Any = recording.detections  # a table or MOT rows
        self.name, self._low_score, table = recording.name, low_score, self.table
        try:
            check_width(table, shape)
            self.index = index = index_frames(table, low_score)
            self.frame_size, self.steps = (
                as_frame_size(recording.frame_size),
                recording.steps(index),
            )
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        (frames, times, _), total = self.steps, len(index.rows_before) - 1
        self.length, self.dts = len(frames), np.diff(times, prepend=times[:1] - 1 / recording.fps)
        seen = np.append(frames - index.first_frame, total).clip(max=total)
        self._rows_before, self.kept_before = index.rows_before[seen], index.kept_before[seen]
        self.cuts = sorted(set(frames.searchsorted(recording.cuts).tolist()))
        self._order = None if index.is_sorted else np.argsort(table.frames, kind="stable")
        self.shape = shape
        self.kept: Any = None
        if isinstance(table, Table):  # gathered once; MOT rows are read in chunks, to save memory
            numbers = self._kept_numbers(0, self.length)
            self.kept = Table(
                table.boxes.take(numbers, axis=0).reshape(-1, shape.columns),
                frames=table.frames[numbers],
                times=np.repeat(times, np.diff(self.kept_before)),
                scores=table.scores[numbers],
                classes=table.classes[numbers],
                detection_rows=numbers,
                shape=shape,
            )

    def rows(self, start: int, end: int) -> tuple[Any, Any]:
        """The kept rows of these steps, and their embeddings."""
        first, after = self.kept_before[start], self.kept_before[end]
        if self.kept is not None:
            rows = self.kept[first:after]
            return rows, self.table.embedding_size and self.table.embeddings[rows.detection_rows]
        span = slice(self._rows_before[start], self._rows_before[end])
        is_whole = self._order is None and span.stop - span.start == after - first
        rows = self.table[span if is_whole else self._kept_numbers(start, end)]
        return rows, rows.embeddings

    def _kept_numbers(self, start: int, end: int) -> np.ndarray:
        span = slice(self._rows_before[start], self._rows_before[end])
        numbers = np.arange(span.start, span.stop) if self._order is None else self._order[span]
        return numbers[above_low_score(self.table.scores[numbers], self._low_score)]
