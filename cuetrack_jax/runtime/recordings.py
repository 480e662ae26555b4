"""Tracking whole recorded sequences."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh

from cuetrack_jax.recording import Recording
from cuetrack_jax.runtime import compiler
from cuetrack_jax.runtime.capacity import starting_capacity
from cuetrack_jax.runtime.chunks import Chunks
from cuetrack_jax.runtime.devices import cores, stream_mesh
from cuetrack_jax.runtime.engine import Engine
from cuetrack_jax.runtime.stores import keep_as_spare
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker

Value = TypeVar("Value")

_CHUNK_FRAMES = 256
_MOST_SIDE_BY_SIDE = 1024


class Run(NamedTuple):
    """One tracker on one recording."""

    tracker: Tracker
    recording: Recording
    room: np.ndarray | None = None  # for the tracks, if they are MOT rows


def track_recordings(tracker: Tracker, recordings: Sequence[Recording]) -> list[Table]:
    """Each recording's tracks, as `track_sequences` gives them for a `Table`."""
    return map_runs([Run(tracker, one) for one in recordings], lambda _, tracks: tracks)


def map_runs(runs: Sequence[Run], finish: Callable[[Run, Any], Value]) -> list[Value]:
    """Tracks every run and hands its tracks to `finish`, on as many threads as there are cores.

    A CPU takes one run to a thread at a time, and an accelerator many side by side under `vmap`.
    """

    def run_group(group: list[int]) -> list[Value]:
        tracks = _track_side_by_side([runs[index] for index in group], mesh, turn)
        return [finish(runs[index], rows) for index, rows in zip(group, tracks, strict=True)]

    mesh, turn = stream_mesh(), threading.Lock()
    groups = _groups(runs, 1 if compiler.runs_streams_in_turn(mesh) else _MOST_SIDE_BY_SIDE)
    results: dict[int, Value] = {}
    with ThreadPoolExecutor(cores()) as threads:
        for group, tracks in zip(groups, threads.map(run_group, groups), strict=True):
            results.update(zip(group, tracks, strict=True))
    return [results[index] for index in range(len(runs))]


def _groups(runs: Sequence[Run], size: int) -> list[list[int]]:
    """Runs that can run together, longest first so that the threads finish together."""
    alike: dict[tuple, list[int]] = {}
    for index in sorted(range(len(runs)), key=lambda index: -len(runs[index].recording.detections)):
        run = runs[index]
        kind = run.recording.detections.embedding_size, jax.tree.structure(run.tracker)
        alike.setdefault(kind, []).append(index)
    return [same[at : at + size] for same in alike.values() for at in range(0, len(same), size)]


def _track_side_by_side(runs: list[Run], mesh: Mesh, turn: Any) -> list[Table | np.ndarray]:
    """Threads take turns at all but tracking, or they would trade the GIL at every NumPy call."""

    def write_chunks() -> bool:
        if all(recording.finished for recording in recordings):
            return False
        for stream, recording in enumerate(recordings):
            recording.write_chunk(engine, stream)
        return True

    with turn:
        recordings = [Chunks(*run) for run in runs]
        most = max(recording.most_detections for recording in recordings)
        capacity = starting_capacity(most, recordings[0].embedding_size, _CHUNK_FRAMES)
        engine = Engine([run.tracker for run in runs], capacity, mesh)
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
