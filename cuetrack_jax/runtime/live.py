"""Tracking one camera a frame at a time, NumPy in and out."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, overload

import numpy as np

from cuetrack_jax.core.state import State
from cuetrack_jax.io import live_frames
from cuetrack_jax.io.clocks import tick
from cuetrack_jax.io.foreign import Foreign, is_foreign, with_ids
from cuetrack_jax.io.live_frames import Frame
from cuetrack_jax.io.snapshot import Snapshot, read_snapshot, write_snapshot
from cuetrack_jax.recording import check_fps
from cuetrack_jax.runtime import steps
from cuetrack_jax.runtime.capacity import starting_capacity
from cuetrack_jax.runtime.devices import Place
from cuetrack_jax.runtime.engine import Engine, Fault
from cuetrack_jax.runtime.results import Result, Watch
from cuetrack_jax.runtime.stores import StreamBuffers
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

    >>> import cuetrack_jax as ct
    >>> live = ct.LiveTracker(ct.generalist(), fps=30)
    >>> live.update([[10, 20, 50, 120], [200, 40, 260, 190]], [0.9, 0.8]).ids.tolist()
    [1, 2]
    >>> live.update([[202, 40, 262, 190]], [0.8]).ids.tolist()
    [2]
    """

    def __init__(
        self, tracker: Tracker, fps: float = 30, *, frame_size: Any = None, capacity: int = 32
    ) -> None:
        self._tracker, self._fps = tracker, check_fps(fps)
        self._frame_size = live_frames.as_frame_size(frame_size)
        self._clock: float | None = None
        self._engine = Engine([tracker], starting_capacity(capacity), Place())
        self._columns, self._lock = tracker.shape.columns, self._engine.lock
        self._watch = Watch(tracker, self._fps)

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
        """The point from which `state` counts positions: 0, unless rows have been far from it."""
        with self._lock:
            return self._engine.store.origins.points[0].copy()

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
            own = live_frames.as_frame(boxes)
            size = own.frame_size if frame_size is None else frame_size
            return with_ids(boxes, self.update(*own[:3], embeddings, timestamp, warp, size).ids)
        embed = None
        if embeddings is not None and callable(embeddings):
            embed, embeddings = embeddings, None
        given = boxes, scores, classes, embeddings, timestamp, warp, frame_size
        with self._lock:
            engine = self._engine
            before = engine.store, engine.names.names
            try:
                frame = live_frames.as_arrays(given, self._columns, engine.names)
                clock, dt = tick(self._clock, timestamp, self._fps)
                if embed is not None:
                    frame = frame._replace(embeddings=self._embed_wanted(frame, dt, embed))
                summary, result = engine.track(self._attempt, frame, dt)
            except BaseException:
                engine.store, engine.names.names = before
                raise
            engine.store.commit()
            self._clock, self._frame_size = clock, frame.frame_size or self._frame_size
            self._watch.note(summary, dt)
            engine.adapt(summary.rows, summary.alive)
            is_plain = not (engine.store.origins.in_use or engine.names.names)
            return result if is_plain else engine.for_caller(0, result)

    def predict(
        self, timestamp: float | None = None, warp: Any = None, frame_size: Any = None
    ) -> Result:
        """Passes a frame on which the detector did not run: one row for each track in sight."""
        with self._lock:
            engine = self._engine
            given = Frame(timestamp=timestamp, warp=warp, frame_size=frame_size)
            frame = live_frames.as_arrays(given, self._columns, engine.names)
            clock, dt = tick(self._clock, timestamp, self._fps)
            buffers = self._write(frame, dt)
            engine.run(steps.predict_frame)
            engine.store.commit()
            self._clock, self._frame_size = clock, frame.frame_size or self._frame_size
            return engine.for_caller(0, buffers.prediction())

    def end_tracks(self) -> np.ndarray:
        """For a cut to another scene: ends all tracks and returns their IDs. New IDs count on."""
        with self._lock:
            return self._engine.end_tracks(0)

    def reset(self) -> None:
        """Forgets the tracks and the clock; IDs start at 1 again."""
        with self._lock:
            self._engine.reset()
            self._clock = None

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
            camera = None, self._fps, self._clock, self._frame_size
            return self._engine.snapshot({0: camera}, self._fps, None)

    def __setstate__(self, saved: Snapshot) -> None:
        ((_, _, fps, clock, frame_size, _),) = saved.streams
        LiveTracker.__init__(self, saved.tracker, fps, frame_size=frame_size, capacity=saved.rows)
        self._engine.restore(saved, [0])
        self._clock = clock

    def _attempt(self, frame: Frame, dt: float) -> tuple[tuple, list[Fault]]:
        buffers = self._write(frame, dt)
        self._engine.run()
        summary = buffers.summary()
        faults = [Fault(0, summary, frame.boxes, frame.scores)] if summary.faults else []
        return (summary, buffers.result(summary, summary.rows)), faults

    def _write(self, frame: Frame, dt: float) -> StreamBuffers:
        engine, count = self._engine, len(frame.scores)
        size = 0 if frame.embeddings is None else frame.embeddings.shape[1]
        capacity = engine.store.capacity
        if count > capacity.detections or (size and size != capacity.embedding):
            engine.reserve(count, size)
        return engine.write(0, frame, dt, frame.frame_size or self._frame_size)

    def _embed_wanted(self, frame: Frame, dt: float, embed: Callable) -> np.ndarray | None:
        """[N, E] embeddings, with zeros in the rows that need none; None if no row needs one."""
        self._write(frame, dt)
        self._engine.run(steps.choose_rows_to_embed)
        count = len(frame.scores)
        rows = np.flatnonzero(self._engine.store.buffers.outputs[0, :count])
        if not len(rows):
            return None
        found = live_frames.as_embeddings(embed(rows), len(rows))
        embeddings = np.zeros((count, found.shape[1]), np.float32)
        embeddings[rows] = found
        return embeddings
