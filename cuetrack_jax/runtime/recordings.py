"""Tracking whole recordings, a chunk of frames in each call."""

import collections
import contextlib
import functools
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.io.mot_arrays import empty_rows, fill_rows
from cuetrack_jax.io.recording_rows import RecordingRows
from cuetrack_jax.recording import Recording
from cuetrack_jax.runtime import programs
from cuetrack_jax.runtime.buffer_layout import NO_WARP, Summary, pack_settings
from cuetrack_jax.runtime.capacity import Capacity, starting_capacity
from cuetrack_jax.runtime.devices import MOST_SIDE_BY_SIDE, Place, cores, place_for_recordings
from cuetrack_jax.runtime.engine import Engine, Fault
from cuetrack_jax.runtime.origins import is_near
from cuetrack_jax.runtime.results import why_no_tracks
from cuetrack_jax.runtime.steps import lowest_score
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker

logger = logging.getLogger(__name__)

Value = TypeVar("Value")

_CHUNK_FRAMES = 256
_GROUP_BYTES = 2**30  # of inputs, states and outputs on one device
_PATIENCE = 8  # far frames in a row, before which an origin is sought for each


class Run(NamedTuple):
    """One tracker on one recording."""

    tracker: Tracker
    recording: Recording
    room: np.ndarray | None = None  # for the tracks, if they are MOT rows
    quiet: bool = False  # whether to keep its warnings to itself


def track_recordings(tracker: Tracker, recordings: Sequence[Recording]) -> list[Table]:
    """Each recording's tracks, as `track_sequences` gives them for a `Table`."""
    return map_runs([Run(tracker, one) for one in recordings], lambda _, tracks: tracks)


def map_runs(
    runs: Sequence[Run],
    finish: Callable[[Run, Any], Value],
    devices: Sequence[jax.Device] | None = None,
) -> list[Value]:
    """Tracks every run and hands its tracks to `finish`, on as many threads as there are cores.

    Runs that hold the same `Recording` object share its preparation. The CPU gives each thread one
    run at a time. `devices`, or an accelerator that would be faster, take many side by side.
    """

    @functools.lru_cache(maxsize=2 * cores())  # the runs of a recording are next to each other
    def prepared(recording: Recording, shape: Shape) -> _Prepared:
        return _Prepared(recording, shape, min(low_scores[recording]))

    def run_group(group: list[int]) -> list[Value]:
        with device_turn if place.devices else threading.Lock():  # one group fills a device
            found = _track_group([runs[index] for index in group], prepared, place, turn)
        return [finish(runs[index], tracks) for index, tracks in zip(group, found, strict=True)]

    low_scores = collections.defaultdict(list)
    for run in runs:
        low_scores[run.recording].append(lowest_score(run.tracker))
    lengths = (run.recording.detections.frames.max(initial=0) for run in runs)
    place = place_for_recordings(len(runs), lengths, devices)
    # Longest first, so that the threads finish together.
    order = sorted(range(len(runs)), key=lambda index: -len(runs[index].recording.detections))
    groups = list(_groups(runs, order, prepared, place)) if place.devices else [[i] for i in order]
    turn, device_turn = threading.Lock(), threading.Lock()
    results: dict[int, Value] = {}
    with ThreadPoolExecutor(cores()) as threads:
        for group, values in zip(groups, threads.map(run_group, groups), strict=True):
            results.update(zip(group, values, strict=True))
    return [results[index] for index in range(len(runs))]


def compile_ahead_for(tracker: Tracker, detections: int, embedding: int) -> None:
    """Starts compiling, on another thread, for recordings with so many detections in a frame."""
    capacity = starting_capacity(detections, embedding, _CHUNK_FRAMES)
    with contextlib.closing(Engine([tracker], capacity, Place())) as engine:
        programs.compile_ahead(engine.store.program)


def warn_about(
    tracker: Tracker, recording: Recording, index: Any, steps: int, invalid: int, has_tracks: bool
) -> None:
    """Logs what a run, with the recording's `FrameIndex`, has skipped or failed to find."""
    name, total = recording.name, len(index.rows_before) - 1
    if recording.seen is None and total > steps:
        message = "%s: the detector seems to have seen only %d of %d frames; skipping the rest"
        logger.warning(message, name, steps, total)
    if invalid:
        message = "%s: %d rows were passed over for an empty or non-finite box or score"
        logger.warning(message, name, invalid)
    if not has_tracks:
        logger.warning("%s: no tracks, because %s", name, why_no_tracks(tracker, index.best_score))


def _groups(runs: Sequence[Run], order: list[int], prepared: Any, place: Place) -> Iterator[list]:
    """The numbers of runs that share a program, and together fit in the devices' memory."""
    alike = collections.defaultdict(list)
    for index in order:
        tracker, recording, *_ = runs[index]
        alike[pack_settings(tracker)[0], recording.detections.embedding_size].append(index)
    for same in alike.values():
        tracker = runs[same[0]].tracker
        capacity = _capacity([prepared(runs[index].recording, tracker.shape) for index in same])
        row_bytes = 4 * Engine([tracker], capacity, Place()).store.program.ends[-1]
        size = len(place.devices) * min(max(_GROUP_BYTES // row_bytes, 1), MOST_SIDE_BY_SIDE)
        yield from (same[at : at + size] for at in range(0, len(same), size))


def _capacity(recordings: list[RecordingRows]) -> Capacity:
    most = max(one.index.most_kept for one in recordings)
    return starting_capacity(most, recordings[0].table.embedding_size, _CHUNK_FRAMES)


def _track_group(runs: list[Run], prepared: Any, place: Place, turn: Any) -> list[Any]:
    """Threads take turns at all but tracking, or they would trade the GIL at every NumPy call."""

    def attempt() -> tuple[None, list[Fault]]:
        with turn:
            for reader in readers:
                reader.write_chunk(engine)
        engine.run()
        summaries = [one.summary() for one in engine.store.buffers.streams[: len(readers)]]
        dropped = max(summary.dropped for summary in summaries)
        return None, [Fault(0, Summary(dropped))] if dropped else []

    with turn:
        sources = [prepared(run.recording, run.tracker.shape) for run in runs]
        readers = [_Reader(at, runs[at], source) for at, source in enumerate(sources)]
        engine = Engine([run.tracker for run in runs], _capacity(sources), place)
    for reader in readers:  # the first touch of new memory is slow, and needs no turn
        reader.mot_rows.fill(-1)
    while not all(reader.position == reader.source.length for reader in readers):
        engine.track(attempt)
        with turn:
            for reader in readers:
                reader.read_chunk(engine)
            engine.store.commit()
    engine.close()
    with turn:
        return [reader.tracks() for reader in readers]


class _Prepared(RecordingRows):
    @functools.cached_property
    def may_be_far(self) -> bool:
        """Whether the stream may need another origin than 0. A picture never does."""
        with np.errstate(invalid="ignore", over="ignore"):
            is_known_near = self.kept is not None and is_near(self.shape, self.kept.boxes).all()
        return not (any(self.frame_size) or is_known_near)


class _Reader:
    """Feeds one run to a stream of an engine, and collects its tracks."""

    def __init__(self, stream: int, run: Run, source: _Prepared) -> None:
        self._stream, self._run, self.source = stream, run, source
        most = source.kept_before[-1] if source.kept is None else 0
        self.mot_rows = empty_rows(most) if run.room is None else run.room[:most]
        self._chunks: list[tuple] = []  # for a table: places in `kept`, IDs, classes and boxes
        self._cuts = source.cuts[::-1]
        self.position = self._written = self._invalid = 0
        self._far_chunks = 0  # chunks in a row that began with a far frame

    def write_chunk(self, engine: Engine) -> None:
        """Writes as many frames from `position` on as fit."""
        source, stream, start, store = self.source, self._stream, self.position, engine.store
        if self._cuts and self._cuts[-1] == start:
            self._cuts.pop()
            engine.end_tracks(stream)
        inputs, before = store.buffers.streams[stream].inputs, source.kept_before
        inputs.frame_size[:], inputs.has_classes[0] = source.frame_size, 1
        last_start = before[start] + store.capacity.rows - store.capacity.detections
        end = int(before.searchsorted(last_start, side="right")) - 1
        end = min(end, start + _CHUNK_FRAMES, source.length, *self._cuts[-1:])
        rows, embeddings = source.rows(start, end)
        counts, boxes = before[start + 1 : end + 1] - before[start:end], rows.boxes
        frames = self._near_frames(engine, boxes, rows.scores, counts)
        if frames < len(counts):
            rows, embeddings = source.rows(start, end := start + frames)
            boxes = rows.boxes
        self._end, self._rows, count = end, rows, len(rows)
        inputs.length[0], inputs.counts[:frames] = frames, counts[:frames]
        inputs.dts[:frames] = source.dts[start:end]
        warps = None if source.steps.warps is None else source.steps.warps[start:end]
        inputs.warps[:frames] = NO_WARP if warps is None else warps
        inputs.boxes[:count] = boxes
        store.origins.write(inputs, stream, boxes, warps)
        inputs.scores[:count], inputs.classes[:count] = rows.scores, rows.classes
        if store.capacity.embedding:
            inputs.embeddings[:count] = embeddings

    def read_chunk(self, engine: Engine) -> None:
        buffers, rows = engine.store.buffers.streams[self._stream], self._rows
        tracked = np.flatnonzero(buffers.outputs.ids[: len(rows)] > 0)
        ids, classes, boxes = (field.take(tracked, axis=0) for field in buffers.outputs[:3])
        boxes = engine.store.origins.restored(self._stream, boxes)
        if self.source.kept is None:
            room = self.mot_rows[self._written :][: len(tracked)]
            fill_rows(room, rows.frames[tracked], ids, boxes, rows.scores[tracked], classes)
        else:
            places = tracked + self.source.kept_before[self.position]
            self._chunks.append((places, ids, classes, boxes))
        self.position, self._written = self._end, self._written + len(tracked)
        self._invalid += buffers.summary().invalid

    def tracks(self) -> Table | np.ndarray:
        """A table if the detections were one, and otherwise MOT rows."""
        source, kept = self.source, self.source.kept
        if not self._run.quiet:
            counts = source.length, self._invalid, self._written > 0
            warn_about(self._run.tracker, self._run.recording, source.index, *counts)
        if kept is None:
            return self.mot_rows[: self._written]
        chunks = self._chunks or [(*np.empty((3, 0), int), kept.boxes[:0])]
        places, ids, classes, boxes = map(np.concatenate, zip(*chunks, strict=True))
        numbers = kept.detection_rows[places]
        return Table(
            boxes,
            frames=kept.frames[places],
            times=kept.times[places],
            ids=ids,
            scores=kept.scores[places],
            classes=classes,
            detection_rows=numbers,
            class_names=source.table.class_names,
            shape=kept.shape,
            extras={name: column[numbers] for name, column in source.table.extras.items()},
        )

    def _near_frames(self, engine: Engine, boxes: Any, scores: Any, counts: np.ndarray) -> int:
        """How many of these frames one origin serves. It can move only between chunks."""
        if not self.source.may_be_far:
            return len(counts)
        stream, origins = self._stream, engine.store.origins
        far = origins.far_frames(stream, boxes, counts)
        if far and far[0] == 0 and engine.recentre(stream, boxes[: counts[0]], scores[: counts[0]]):
            far = origins.far_frames(stream, boxes, counts)
        # Objects may be spread too widely for any origin. The longer that lasts, the less we try.
        self._far_chunks = self._far_chunks + 1 if far and far[0] == 0 else 0
        least = 1 + self._far_chunks**2 // _PATIENCE**2
        return next((frame for frame in far if frame >= least), len(counts))
