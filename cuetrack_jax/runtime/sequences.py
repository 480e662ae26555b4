"""Tracking whole recorded sequences."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.shapes.boxes import BOXES
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.mot_arrays import MotRows, empty_rows
from cuetrack_jax.io.shape_arrays import from_shape_rows, has_class, to_shape_rows
from cuetrack_jax.io.tables import as_rows
from cuetrack_jax.runtime import compiler
from cuetrack_jax.runtime.capacity import starting_capacity
from cuetrack_jax.runtime.devices import cores, stream_mesh
from cuetrack_jax.runtime.engine import Engine
from cuetrack_jax.runtime.recording import Recording
from cuetrack_jax.runtime.stores import keep_as_spare
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker

Value = TypeVar("Value")

_CHUNK_FRAMES = 256
_MOST_SIDE_BY_SIDE = 1024


class Job(NamedTuple):
    name: str
    tracker: Tracker
    table: Table | MotRows
    fps: float
    warps: Any
    frame_size: Any = None
    room: np.ndarray | None = None  # for the tracks, if they are MOT rows


def track_sequences(
    tracker: Tracker,
    tables: Sequence[Any],
    fps: float | Sequence[float] = 30,
    *,
    warps: Sequence[Any] | None = None,
    frame_sizes: Sequence[Any] | None = None,
    names: Sequence[str] | None = None,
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

    Returns:
        For each table, the rows that belong to a confirmed track, with filtered boxes, ordered by
        frame. They are a `ct.Table` if the detections were, and otherwise
        `frame, id, left, top, width, height, score, class, -1, -1`, or another shape's columns.
        Such arrays are views of one block, so copy one to keep it without the rest.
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
    rows = list(map(_named_rows, labels, tables, [shape] * count))
    jobs = zip(labels, [tracker] * count, rows, rates, motions, sizes, _rooms(rows), strict=True)
    found = map_jobs([Job(*job) for job in jobs], lambda _, tracks: tracks)
    return [
        tracks
        if isinstance(given, Table) or shape == BOXES
        else to_shape_rows(tracks, classes=has_class(given, shape))
        for given, tracks in zip(tables, found, strict=True)
    ]


def _rooms(tables: list[Table | MotRows]) -> list[np.ndarray]:
    """Parts of one array: NumPy asks for huge pages for a large one, which spares page faults."""
    ends = np.cumsum([0, *(len(table) if isinstance(table, MotRows) else 0 for table in tables)])
    return np.split(empty_rows(ends[-1]), ends)[1:-1]


def _named_rows(name: str, table: Any, shape: Shape) -> Table | MotRows:
    try:
        is_plain = shape != BOXES and not isinstance(table, Table)
        return from_shape_rows(table, shape) if is_plain else as_rows(table)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def map_jobs(jobs: Sequence[Job], finish: Callable[[Job, Any], Value]) -> list[Value]:
    """Tracks every job and hands its tracks to `finish`, on as many threads as there are cores.

    A CPU takes one job to a thread at a time, and an accelerator many side by side under `vmap`.
    """

    def run_group(group: list[int]) -> list[Value]:
        tracks = _track_side_by_side([jobs[index] for index in group], mesh, turn)
        return [finish(jobs[index], rows) for index, rows in zip(group, tracks, strict=True)]

    mesh, turn = stream_mesh(), threading.Lock()
    groups = _groups(jobs, 1 if compiler.runs_streams_in_turn(mesh) else _MOST_SIDE_BY_SIDE)
    results: dict[int, Value] = {}
    with ThreadPoolExecutor(cores()) as threads:
        for group, tracks in zip(groups, threads.map(run_group, groups), strict=True):
            results.update(zip(group, tracks, strict=True))
    return [results[index] for index in range(len(jobs))]


def _groups(jobs: Sequence[Job], size: int) -> list[list[int]]:
    """Jobs that can run together, longest first so that the threads finish together."""
    alike: dict[tuple, list[int]] = {}
    for index in sorted(range(len(jobs)), key=lambda index: -len(jobs[index].table)):
        job = jobs[index]
        kind = job.table.embedding_size, jax.tree.structure(job.tracker)
        alike.setdefault(kind, []).append(index)
    return [same[at : at + size] for same in alike.values() for at in range(0, len(same), size)]


def _track_side_by_side(jobs: list[Job], mesh: Mesh, turn: Any) -> list[Table | np.ndarray]:
    """Threads take turns at all but tracking, or they would trade the GIL at every NumPy call."""

    def write_chunks() -> bool:
        if all(recording.finished for recording in recordings):
            return False
        for stream, recording in enumerate(recordings):
            recording.write_chunk(engine, stream)
        return True

    with turn:
        recordings = [Recording(*job) for job in jobs]
        most = max(recording.most_detections for recording in recordings)
        capacity = starting_capacity(most, recordings[0].embedding_size, _CHUNK_FRAMES)
        engine = Engine([job.tracker for job in jobs], capacity, mesh)
        is_written = write_chunks()
    for recording in recordings:  # NumPy lets other threads run meanwhile
        recording.blank_results()
    while is_written:
        outputs = engine.run()
        with turn:
            for stream, recording in enumerate(recordings):
                recording.read_chunk(outputs[stream], engine, stream)
            engine.store.commit()
            is_written = write_chunks()
    keep_as_spare(engine.program, engine.store)
    return [recording.tracks() for recording in recordings]
