"""Tracking many cameras in one call."""

import contextlib
import logging
import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io import live_frames
from cuetrack_jax.io.clocks import Clocks, tick
from cuetrack_jax.io.foreign import is_foreign, with_ids
from cuetrack_jax.io.live_frames import Frame, PaddedFrames, as_arrays, as_frame_size, as_padded
from cuetrack_jax.io.snapshot import Snapshot, read_snapshot, write_snapshot
from cuetrack_jax.recording import check_fps
from cuetrack_jax.runtime import steps
from cuetrack_jax.runtime.capacity import starting_capacity
from cuetrack_jax.runtime.devices import place_for_cameras
from cuetrack_jax.runtime.engine import Engine, Fault
from cuetrack_jax.runtime.padded import PaddedResults, track_padded
from cuetrack_jax.runtime.results import NO_IDS, Result, Watch
from cuetrack_jax.trackers.tracker import Tracker

logger = logging.getLogger(__name__)

_ALL = object()  # None may be a camera's name


class CameraSlots(Clocks):
    """Gives each camera a stream. One that is called by a number gets that stream if it is free."""

    def __init__(self, max_streams: int) -> None:
        super().__init__(max_streams)
        self.streams: dict[Hashable, int] = {}
        self.max_streams, self.frame_sizes = max_streams, np.zeros((max_streams, 2))
        self._vacant = set(range(max_streams))
        self._numbered = 0  # so many streams from the first are known to hold cameras 0, 1, ...

    def stream(self, camera: Hashable) -> int:
        if camera not in self.streams:
            raise InputError(f"camera {camera!r} has not joined")
        return self.streams[camera]

    def join(self, camera: Hashable, fps: float, frame_size: Any) -> None:
        if camera in self.streams:
            raise InputError(f"camera {camera!r} has already joined")
        if not self._vacant:
            raise InputError(f"no room for camera {camera!r}: max_streams is {self.max_streams}")
        # Other names fill the streams from the last, out of the numbers' way.
        stream = int(camera if camera in self._vacant else max(self._vacant))  # type: ignore[call-overload]
        self.fps[stream], self.frame_sizes[stream] = check_fps(fps), as_frame_size(frame_size)
        self.streams[camera] = stream
        self.set_clock(stream, None)
        self._vacant.remove(stream)

    def leave(self, camera: Hashable) -> None:
        self._vacant.add(stream := self.streams.pop(camera))
        self._numbered = min(self._numbered, stream)

    def missing_numbers(self, count: int) -> list[int]:
        """Those of the cameras 0 to `count - 1` that have yet to join, each as its own stream."""
        numbers = range(self._numbered, count)
        missing = [number for number in numbers if self.streams.get(number) != number]
        for number in missing:
            if number in self.streams or number not in self._vacant:
                raise InputError(f"row {number} is camera {number}'s, but another has its place")
        self._numbered = self._numbered if missing else max(self._numbered, count)
        return missing


class StreamBatch:
    """Cameras with their own IDs, clocks and warps, each tracked as by its own `LiveTracker`.

    Cameras join, leave and stall without compiling. A bad frame fails its camera alone:
    the result carries the error, and only a call with no good frame raises. A call that raises
    changes no camera. A batch may be shared between threads, pickled and copied.

    Args:
        tracker: Such as `ct.generalist()`.
        max_streams: The most cameras at one time.
        fps: For cameras that join without their own.
        capacity: As for `LiveTracker`; all cameras share it.
        devices: To shard the cameras over, such as `jax.local_devices()`. By default the CPU
            tracks them, unless they are so many that JAX's accelerator is faster.

    >>> import cuetrack_jax as ct
    >>> batch = ct.StreamBatch(ct.generalist(), max_streams=8)
    >>> batch.join("gate", fps=25)
    >>> batch.update({"gate": ([[10, 20, 50, 120]], [0.9])})["gate"].ids.tolist()
    [1]
    """

    def __init__(
        self,
        tracker: Tracker,
        max_streams: int,
        fps: float = 30,
        *,
        capacity: int = 32,
        devices: Sequence[jax.Device] | None = None,
    ) -> None:
        if max_streams < 1:
            raise InputError(f"max_streams is {max_streams}; it must be at least 1")
        self._place = place_for_cameras(max_streams, devices)
        self._engine = Engine([tracker] * max_streams, starting_capacity(capacity), self._place)
        self._tracker, self._default_fps, self._padded_calls = tracker, check_fps(fps), 0
        self._slots, self._lock = CameraSlots(max_streams), self._engine.lock
        self._watches: dict[Hashable, Watch] = {}
        self._refused: set[Hashable] = set()

    @property
    def tracker(self) -> Tracker:
        return self._tracker

    @property
    def cameras(self) -> list[Hashable]:
        with self._lock:
            return list(self._slots.streams)

    def join(self, camera: Hashable, fps: float | None = None, frame_size: Any = None) -> None:
        fps = self._default_fps if fps is None else fps
        with self._lock:
            self._slots.join(camera, fps, frame_size)
            self._watches[camera] = Watch(self._tracker, fps, f"camera {camera!r}: ")

    def leave(self, camera: Hashable) -> None:
        with self._lock:
            self.reset(camera)
            self._slots.leave(camera)
            del self._watches[camera]
            self._refused.discard(camera)

    def reset(self, camera: Hashable = _ALL) -> None:
        """Forgets the tracks and clock of this camera, or of all. IDs start at 1 again."""
        with self._lock:
            if camera is _ALL:
                self._engine.reset()
            else:
                self._engine.set_states({self._slots.stream(camera): None})
            for one in self.cameras if camera is _ALL else [camera]:
                self._slots.set_clock(self._slots.stream(one), None)

    def end_tracks(self, camera: Hashable) -> np.ndarray:
        """As `LiveTracker.end_tracks`."""
        with self._lock:
            return self._engine.end_tracks(self._slots.stream(camera))

    def update(self, by_camera: Mapping[Any, Any]) -> dict[Hashable, Any]:
        """Tracks a `Frame` or a (boxes, scores) pair for each camera. One left out just waits.

        Each gets a `Result`, or other libraries' detections back as from `LiveTracker.update`.
        """
        results = self._advance(by_camera, is_prediction=False)
        for camera, given in by_camera.items():
            if not isinstance(given, tuple) and is_foreign(given):
                results[camera] = with_ids(given, results[camera].ids)
        return results

    def predict(
        self, cameras: Mapping[Any, Frame] | Sequence[Hashable] | None = None
    ) -> dict[Hashable, Result]:
        """As `LiveTracker.predict`, for these cameras or all.

        A mapping gives each a time or a warp, as in `{"gate": ct.Frame(timestamp=2.5)}`.
        """
        with self._lock:
            chosen = self.cameras if cameras is None else cameras
            chosen = [chosen] if isinstance(chosen, str) else chosen
            given = chosen if isinstance(chosen, Mapping) else dict.fromkeys(chosen, Frame())
            return self._advance(given, is_prediction=True)

    def update_arrays(
        self,
        boxes: Any,
        scores: Any,
        counts: Any,
        classes: Any = None,
        embeddings: Any = None,
        timestamps: Any = None,
        warps: Any = None,
    ) -> PaddedResults:
        """Tracks padded arrays, with no Python for each camera. JAX arrays give JAX arrays.

        Row s is the camera called s, which joins by itself if it has not.

        Args:
            boxes: [S, D, 4]. Padding may hold anything.
            scores: [S, D].
            counts: [S] rows in use; -1 for a camera that has no frame, and just waits.
            classes: [S, D].
            embeddings: [S, D, E].
            timestamps: Seconds, one for all or [S].
            warps: [S, 2, 3].
        """
        given = PaddedFrames(boxes, scores, counts, classes, embeddings, warps)
        with self._all_or_nothing():
            engine, from_jax = self._engine, isinstance(boxes, jax.Array)
            on_device = from_jax and bool(self._place.devices) and boxes.dtype != np.float64
            on_device = on_device and not engine.store.origins.in_use  # those are kept on the host
            given = as_padded(given, on_device, engine.shape.columns, self._slots.max_streams)
            for camera in self._slots.missing_numbers(len(given.scores)):
                self.join(camera)
            self._padded_calls += 1
            watched = self._padded_calls % len(given.scores)  # all would cost Python for each
            sizes, watch = self._slots.frame_sizes, (watched, self._watches[watched])
            results = track_padded(engine, given, sizes, self._slots, timestamps, watch)
            self._log_first(results.errors)
            if from_jax and not on_device:
                device = next(iter(boxes.devices())) if boxes.committed else None
                return PaddedResults._make([*jax.device_put(results[:-1], device), results.errors])
            return results

    def save(self, path: str | os.PathLike) -> None:
        """Cameras must be called by strings, numbers or tuples of those."""
        write_snapshot(Path(path), self.__getstate__())

    @classmethod
    def load(
        cls,
        path: str | os.PathLike,
        tracker: Tracker | None = None,
        *,
        devices: Sequence[jax.Device] | None = None,
    ) -> Self:
        """As `LiveTracker.load`."""
        batch = cls.__new__(cls)
        batch.__setstate__(read_snapshot(Path(path), tracker, batch=True), devices)
        return batch

    def __getstate__(self) -> Snapshot:
        with self._lock:
            slots = self._slots
            rates, sizes = slots.fps.tolist(), list(map(tuple, slots.frame_sizes.tolist()))
            cameras = {s: (c, rates[s], slots.clock(s), sizes[s]) for c, s in slots.streams.items()}
            return self._engine.snapshot(cameras, self._default_fps, slots.max_streams)

    def __setstate__(self, saved: Snapshot, devices: Sequence[jax.Device] | None = None) -> None:
        tracker, streams, fps, rows, max_streams, _ = saved
        StreamBatch.__init__(self, tracker, max_streams or 1, fps, capacity=rows, devices=devices)
        for one in streams:
            self.join(one.camera, one.fps, one.frame_size)
            self._slots.set_clock(self._slots.stream(one.camera), one.clock)
        self._engine.restore(saved, self._slots.streams.values())

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Holds the lock. If the block raises, undoes its growth, new class names and joins."""
        with self._lock:
            engine, joined = self._engine, len(self._slots.streams)
            before = engine.store, engine.names.names
            try:
                yield
            except BaseException:
                engine.store, engine.names.names = before
                for camera in self.cameras[joined:]:
                    self.leave(camera)
                raise

    def _advance(self, by_camera: Mapping[Any, Any], is_prediction: bool) -> dict[Hashable, Result]:
        """Tracks or predicts one frame of each of these cameras."""

        def refuse(stream: int, error: Exception) -> None:
            errors[cameras[stream]] = InputError(f"camera {cameras[stream]!r}: {error}")

        def attempt() -> tuple[tuple, list[Fault]]:
            engine.names.names = names  # without those of frames that have been refused since
            wanted = {s: by_camera[camera] for s, camera in cameras.items() if camera not in errors}
            entries = self._write(wanted, refuse)
            if errors and not entries:
                raise next(iter(errors.values()))
            engine.run(steps.predict_frame if is_prediction else None)
            buffers = engine.store.buffers.streams
            summaries = {stream: buffers[stream].summary() for stream in entries}
            faulty = ((stream, one) for stream, one in summaries.items() if one.faults)
            faults = [Fault(stream, one, *entries[stream][0][:2]) for stream, one in faulty]
            return (entries, summaries, buffers), faults

        with self._all_or_nothing():
            engine, slots, names = self._engine, self._slots, self._engine.names.names
            cameras = {slots.stream(camera): camera for camera in by_camera}
            errors: dict[Hashable, InputError] = {}
            entries, summaries, buffers = engine.track(attempt, refuse=refuse)
            no_boxes, most, alive = np.empty((0, engine.shape.columns), np.float32), 0, 0
            found = {c: Result(NO_IDS, no_boxes, NO_IDS, 0, error=e) for c, e in errors.items()}
            if entries:
                engine.store.commit()
            for stream, (frame, clock, dt) in entries.items():
                camera, summary = cameras[stream], summaries[stream]
                slots.set_clock(stream, clock)
                if frame.frame_size:
                    slots.frame_sizes[stream] = frame.frame_size
                if is_prediction:
                    found[camera] = buffers[stream].prediction()
                    continue
                found[camera] = buffers[stream].result(summary, summary.rows)
                self._watches[camera].note(summary, dt)
                most, alive = max(most, summary.rows), max(alive, summary.alive)
            if not is_prediction:
                engine.adapt(most, alive)
            self._log_first(errors)
            return {c: engine.for_caller(stream, found[c]) for stream, c in cameras.items()}

    def _write(self, by_stream: Mapping[int, Any], refuse: Any) -> dict[int, tuple]:
        """Writes the frames that are well formed, and gives each one's arrays, clock and step."""
        engine, slots, entries, size = self._engine, self._slots, {}, 0
        columns, rates = engine.shape.columns, slots.fps.tolist()
        for stream, given in by_stream.items():
            names = engine.names.names
            try:
                frame = as_arrays(live_frames.as_frame(given), columns, engine.names)
                clock, dt = tick(slots.clock(stream), frame.timestamp, rates[stream])
                own_size = 0 if frame.embeddings is None else frame.embeddings.shape[1]
                if own_size and size not in (0, own_size):
                    raise InputError(f"embeddings have size {own_size}; the others' have {size}")
                engine.reserve(len(frame.scores), own_size)
                entries[stream], size = (frame, clock, dt), size or own_size
            except (TypeError, ValueError) as error:  # ours, or for None or a ragged list
                engine.names.names = names
                refuse(stream, error)
        engine.store.buffers.inputs.length[:] = 0
        for stream, (frame, _, dt) in entries.items():
            engine.write(stream, frame, dt, frame.frame_size or slots.frame_sizes[stream].tolist())
        return entries

    def _log_first(self, errors: Mapping[Any, InputError]) -> None:
        """Logs each camera's first refused frame, so that none fails unseen."""
        for camera in errors.keys() - self._refused:
            self._refused.add(camera)
            logger.warning("%s; its frame was passed over", errors[camera])
