"""`track_sequences`: recorded detections in any form in, and tracks in the same form out."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.shapes.boxes import BOXES
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.mot_arrays import MotRows, empty_rows, to_mot
from cuetrack_jax.io.shape_arrays import from_shape_rows, has_class, to_shape_rows
from cuetrack_jax.io.tables import as_rows, as_table
from cuetrack_jax.recording import Recording
from cuetrack_jax.refinement.recordings import refine_recordings
from cuetrack_jax.runtime.recordings import Run, map_runs
from cuetrack_jax.table import HINDSIGHT_COLUMNS, Table
from cuetrack_jax.trackers.tracker import Tracker


def track_sequences(
    tracker: Tracker,
    tables: Sequence[Any],
    fps: float | Sequence[float] = 30,
    *,
    warps: Sequence[Any] | None = None,
    frame_sizes: Sequence[Any] | None = None,
    names: Sequence[str] | None = None,
    refine: bool = False,
    devices: Sequence[jax.Device] | None = None,
) -> list[Any]:
    """Tracks each table of detections on its own, with the result of a `LiveTracker`.

    Args:
        tracker: Such as `ct.cuetrack()`.
        tables: Each a `ct.Table`, or rows of `frame, id, left, top, width, height, score`, in any
            order. The id is not read. Column 8, if it is whole numbers, is the class; columns
            after the tenth are the embedding. For another shape than boxes, rows are
            `frame, id, its numbers, score`, and perhaps a class.
        fps: One number, or one for each table. A `ct.Table`'s own times go before it.
        warps: For each table, None or [frames, 2, 3] maps from the previous frame to each frame.
        frame_sizes: For each table, None or the picture's width and height.
        names: What messages call the tables.
        refine: Whether to track with hindsight, as `ct.refine` describes.
        devices: To share the tables among, such as `jax.local_devices()`. By default the CPU's
            cores track them, unless there is so much work that JAX's accelerator is faster.

    Returns:
        For each table, the rows that belong to a confirmed track, with filtered boxes, ordered by
        frame. They are a `ct.Table` if the detections were, and otherwise
        `frame, id, left, top, width, height, score, class, -1, -1`, or another shape's columns.
        Such arrays are views of one block, so copy one to keep it without the rest.

    >>> import cuetrack_jax as ct
    >>> rows = [[frame, -1, 10 + frame, 20, 40, 100, 0.9] for frame in (1, 2, 3)]
    >>> (tracks,) = ct.track_sequences(ct.generalist(), [rows], fps=30)
    >>> tracks[:, :2].tolist()
    [[1.0, 1.0], [2.0, 1.0], [3.0, 1.0]]
    """
    if isinstance(tables, Table):
        raise InputError("expected a list of tables; put one on its own in a list")
    tables = list(tables)
    count = len(tables)
    rates: Any = [fps] * count if np.ndim(fps) == 0 else fps
    motions = [None] * count if warps is None else warps
    labels = [f"table {index}" for index in range(count)] if names is None else names
    sizes = [None] * count if frame_sizes is None else frame_sizes
    if not len(rates) == len(motions) == len(sizes) == len(labels) == count:
        raise InputError(
            f"fps, warps, frame_sizes and names must have one entry for each of the {count} tables"
        )
    shape = tracker.shape
    rows = list(map(_named_rows, labels, tables, [shape] * count, [refine] * count))
    recordings = [
        Recording(table, rate, name=name, warps=motion, frame_size=size)  # type: ignore[arg-type]
        for table, rate, name, motion, size in zip(rows, rates, labels, motions, sizes, strict=True)
    ]
    found: list[Any]
    if refine:
        found = refine_recordings(tracker, recordings, devices=devices)
    else:
        runs = list(map(Run, [tracker] * count, recordings, _rooms(rows)))
        found = map_runs(runs, lambda _, tracks: tracks, devices)
    return list(map(_in_given_form, found, tables, [shape] * count))


def _in_given_form(tracks: Any, given: Any, shape: Shape) -> Any:
    if not isinstance(given, Table):
        if shape != BOXES:
            return to_shape_rows(tracks, classes=has_class(given, shape))
        return to_mot(tracks) if isinstance(tracks, Table) else tracks
    if (detected := _detected_rows(given)) is None:
        return tracks
    return tracks.replace(detection_rows=np.append(detected, -1)[tracks.detection_rows])


def _detected_rows(table: Table) -> np.ndarray | None:
    """Of refined tracks that are tracked again, the rows that hindsight did not fill in."""
    if table.extras.keys().isdisjoint(HINDSIGHT_COLUMNS):
        return None
    return table.with_extras(_row=np.arange(len(table))).as_detections().extras["_row"]


def _rooms(tables: list[Table | MotRows]) -> list[np.ndarray]:
    """Parts of one array: NumPy asks for huge pages for a large one, which spares page faults."""
    ends = np.cumsum([0, *(len(table) if isinstance(table, MotRows) else 0 for table in tables)])
    return np.split(empty_rows(ends[-1]), ends)[1:-1]


def _named_rows(name: str, table: Any, shape: Shape, needs_table: bool) -> Table | MotRows:
    try:
        if isinstance(table, Table) and _detected_rows(table) is not None:
            return table.as_detections()
        if shape != BOXES and not isinstance(table, Table):
            return from_shape_rows(table, shape)
        return as_table(table) if needs_table else as_rows(table)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
