"""Tracking one camera a frame at a time, NumPy in and out."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, overload

import numpy as np

from cuetrack_jax.core.state import State
from cuetrack_jax.io.class_names import ClassNames
from cuetrack_jax.io.foreign import Foreign, is_foreign, with_ids
from cuetrack_jax.io.snapshot import SavedStream, Snapshot, read_snapshot, write_snapshot
from cuetrack_jax.recording import check_fps
from cuetrack_jax.runtime import frames, results, steps
from cuetrack_jax.runtime.capacity import starting_capacity
from cuetrack_jax.runtime.devices import own_cpu
from cuetrack_jax.runtime.engine import Engine
from cuetrack_jax.runtime.frames import Frame, foreign_frame
from cuetrack_jax.runtime.lanes import Lane
from cuetrack_jax.runtime.results import Result
from cuetrack_jax.runtime.watch import Watch
from cuetrack_jax.runtime.wire import Summary
from cuetrack_jax.trackers.tracker import Tracker


class LiveTracker:
    """Keeps a tracker's state between frames. A call that raises leaves the state as it was.

    It may be shared between threads, pickled and copied.

    Args:
        tracker: Such as `ct.generalist()`.
        fps: Sets the time step of frames that come without a timestamp.
        frame_size: The picture's width and height, by which the tracker knows who has left.
        capacity: The boxes to make room for at first. It grows when needed, and is compiled
            ahead unless the crowd more than doubles within seconds.
    """

    def __init__(
        self, tracker: Tracker, fps: float = 30, *, frame_size: Any = None, capacity: int = 32
    ) -> None:
        self._tracker, self._fps = tracker, check_fps(fps)
        self._frame_size = frames.as_frame_size(frame_size)
        self._clock: float | None = None
        self._engine = Engine([tracker], starting_capacity(capacity), own_cpu())
        self._watch = Watch(tracker, self._fps)
        self._names = ClassNames()
        self._lock = threading.RLock()

    @property
    def tracker(self) -> Tracker:
        return self._tracker

    @property
    def state(self) -> State:
        """The pure step's state, lost and tentative tracks included."""
        with self._lock:
            return self._engine.state(0)

    @property
    def origin(self) -> np.ndarray:
        """What the positions in `state` count from: zeros, unless rows have been very far out."""
        with self._lock:
            return self._engine.origins.points[0].copy()

    @overload
    def update(
        self, boxes: Foreign, *, embeddings: Any = None, timestamp: Any = None, warp: Any = None
    ) -> Foreign: ...

    @overload
    def update(
        self,
        boxes: Any,
        scores: Any,
        classes: Any = None,
        embeddings: Any = None,
        timestamp: float | None = None,
        warp: Any = None,
        frame_size: Any = None,
    ) -> Result: ...

    def update(
        self,
        boxes: Any,
        scores: Any = None,
        classes: Any = None,
        embeddings: Any = None,
        timestamp: float | None = None,
        warp: Any = None,
        frame_size: Any = None,
    ) -> Any:
        """Tracks one frame, which may be empty. See `Frame` for the arguments.

        `embeddings` may also be a function from row numbers to those rows' embeddings. It is asked
        only for the rows whose appearance can matter.

        A `supervision.Detections` or an Ultralytics result stands for boxes, scores and classes.
        It comes back as a copy of its tracked rows, with their IDs.
        """
        if scores is None and is_foreign(boxes):
            own = foreign_frame(boxes)
            size = own.frame_size if frame_size is None else frame_size
            result = self.update(
                own.boxes, own.scores, own.classes, embeddings, timestamp, warp, size
            )
            return with_ids(boxes, result.ids)
        embed = None
        if embeddings is not None and callable(embeddings):
            embed, embeddings = embeddings, None
        given = boxes, scores, classes, embeddings, timestamp, warp, frame_size
        with self._lock:
            engine = self._engine
            frame = frames.as_arrays(given, engine.columns, self._names)
            clock, dt = frames.tick(self._clock, timestamp, self._fps)
            if embed is not None:
                frame = frame._replace(embeddings=self._embed_wanted(frame, dt, embed))
            while True:
                lane = self._write(frame, dt)
                engine.attempt()
                summary = lane.summary()
                if not (summary.faults and self._must_repeat(frame, summary)):
                    break
            count = len(frame.scores)
            result = lane.result(summary, count)
            engine.store.commit()
            self._clock, self._frame_size = clock, frame.frame_size or self._frame_size
            self._watch.note(summary, dt)
            engine.anticipate(count, summary.alive)
            if engine.origins.in_use:
                result = results.restored(result, engine.origins, 0)
            return result.named(self._names) if self._names.names else result

    def predict(
        self, timestamp: float | None = None, warp: Any = None, frame_size: Any = None
    ) -> Result:
        """Passes a frame on which the detector did not run: one row for each track in sight."""
        with self._lock:
            engine = self._engine
            given = Frame(timestamp=timestamp, warp=warp, frame_size=frame_size)
            frame = frames.as_arrays(given, engine.columns, self._names)
            clock, dt = frames.tick(self._clock, timestamp, self._fps)
            self._write(frame, dt)
            (vector,) = engine.attempt(steps.predict_frame)
            engine.store.commit()
            self._clock, self._frame_size = clock, frame.frame_size or self._frame_size
            result = results.read_prediction(vector, engine.capacity.tracks, engine.columns)
            return results.restored(result, engine.origins, 0).named(self._names)

    def end_tracks(self) -> np.ndarray:
        """For a cut to another scene: ends all tracks and returns their IDs. New IDs count on."""
        with self._lock:
            return self._engine.end_tracks(0)

    def reset(self) -> None:
        """Forgets the tracks and the clock; IDs start at 1 again."""
        with self._lock:
            self._engine.set_states({0: None})
            self._clock = None

    def checkpoint(self) -> tuple:
        """The present state, for `restore`. It takes microseconds, and stays in memory."""
        with self._lock:
            kept = self._clock, self._frame_size, dict(self._names.names)
            return self._engine.capacity, self._engine.store.packed(), self.origin, kept

    def restore(self, checkpoint: tuple) -> None:
        """Takes back every call since `checkpoint`, which can be used again."""
        with self._lock:
            capacity, packed, origin, (self._clock, self._frame_size, names) = checkpoint
            if capacity != self._engine.capacity:
                self._engine._allocate(capacity)
            self._engine.store.set_packed(packed)
            self._engine.origins.set(0, origin)
            self._names = ClassNames(names)

    def save(self, path: str | os.PathLike) -> None:
        write_snapshot(Path(path), self.__getstate__())

    @classmethod
    def load(cls, path: str | os.PathLike, tracker: Tracker | None = None) -> Self:
        """Goes on from a saved file. If `tracker` is given, the file must have been saved by it."""
        live = cls.__new__(cls)
        live.__setstate__(read_snapshot(Path(path), tracker, batch=False))
        return live

    def __getstate__(self) -> Snapshot:
        with self._lock:
            origin = self.origin.tolist()
            stream = SavedStream(None, self.state, self._fps, self._clock, self._frame_size, origin)
            rows = self._engine.capacity.detections
            return Snapshot(self._tracker, [stream], self._fps, rows, None, self._names.listed())

    def __setstate__(self, saved: Snapshot) -> None:
        ((_, state, fps, clock, frame_size, origin),) = saved.streams
        LiveTracker.__init__(self, saved.tracker, fps, frame_size=frame_size, capacity=saved.rows)
        self._engine.restore({0: state})
        self._engine.origins.set(0, origin)
        self._clock, self._names = clock, ClassNames(saved.class_names)

    def _write(self, frame: Frame, dt: float) -> Lane:
        engine, count = self._engine, len(frame.scores)
        size = 0 if frame.embeddings is None else frame.embeddings.shape[1]
        if count > engine.capacity.detections or (size and size != engine.capacity.embedding):
            engine.reserve(count, size)
        return engine.write(0, frame, dt, frame.frame_size or self._frame_size)

    def _must_repeat(self, frame: Frame, summary: Summary) -> bool:
        """Raises, or makes ready for another attempt at a frame that needs it."""
        results.check_form(summary, self._tracker.shape, frame.boxes, frame.scores)
        if summary.dropped:
            self._engine.add_slots(summary.dropped)
            return True
        return bool(summary.far) and self._engine.recentre(0, frame.boxes, frame.scores)

    def _embed_wanted(self, frame: Frame, dt: float, embed: Callable) -> np.ndarray | None:
        """A row for each detection, with zeros where none is wanted; None if that is everywhere."""
        self._write(frame, dt)
        count = len(frame.scores)
        rows = np.flatnonzero(self._engine.attempt(steps.choose_rows_to_embed)[0, :count])
        if not len(rows):
            return None
        found = frames.as_embeddings(embed(rows), len(rows))
        embeddings = np.zeros((count, found.shape[1]), np.float32)
        embeddings[rows] = found
        return embeddings
