"""Tracking many cameras in one call."""

import logging
import os
import threading
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.class_names import ClassNames
from cuetrack_jax.io.foreign import is_foreign, with_ids
from cuetrack_jax.io.snapshot import SavedStream, Snapshot, read_snapshot, write_snapshot
from cuetrack_jax.recording import check_fps
from cuetrack_jax.runtime.arrays import PaddedFrames, PaddedResults, check_sizes
from cuetrack_jax.runtime.capacity import starting_capacity
from cuetrack_jax.runtime.devices import stream_mesh
from cuetrack_jax.runtime.engine import Engine
from cuetrack_jax.runtime.frames import Frame
from cuetrack_jax.runtime.named_round import NamedRound
from cuetrack_jax.runtime.padded_round import as_padded_frames, track_padded
from cuetrack_jax.runtime.results import Result
from cuetrack_jax.runtime.roster import Roster
from cuetrack_jax.runtime.watch import Watch
from cuetrack_jax.trackers.tracker import Tracker

logger = logging.getLogger(__name__)

_ALL = object()  # None may be a camera's name


class StreamBatch:
    """Cameras with their own IDs, clocks and warps, each tracked as by its own `LiveTracker`.

    Joining, leaving, resetting and stalling compile nothing. A bad frame fails its camera alone:
    the result carries the error, and only a call with no good frame raises. A call that raises
    changes no camera. A batch may be shared between threads, pickled and copied.

    Args:
        tracker: Such as `ct.generalist()`.
        max_streams: The most cameras at one time.
        fps: For cameras that join without their own.
        capacity: As for `LiveTracker`; all cameras share it.
        devices: To shard the cameras over, such as `jax.local_devices()`.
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
        mesh = stream_mesh(devices, max_streams)
        lanes = -(-max_streams // mesh.size) * mesh.size
        self._engine = Engine([tracker] * lanes, starting_capacity(capacity), mesh)
        self._tracker, self._default_fps = tracker, check_fps(fps)
        self._is_jaxs = bool(devices) or jax.default_backend() != "cpu"  # and not our own CPU
        self._roster = Roster(max_streams)
        self._watches: dict[Hashable, Watch] = {}
        self._refused: set[Hashable] = set()
        self._names = ClassNames()
        self._lock = threading.RLock()

    @property
    def tracker(self) -> Tracker:
        return self._tracker

    @property
    def cameras(self) -> list[Hashable]:
        with self._lock:
            return list(self._roster.lanes)

    def join(self, camera: Hashable, fps: float | None = None, frame_size: Any = None) -> None:
        fps = self._default_fps if fps is None else fps
        with self._lock:
            self._roster.join(camera, fps, frame_size)
            self._watches[camera] = Watch(self._tracker, fps, f"camera {camera!r}: ")

    def leave(self, camera: Hashable) -> None:
        with self._lock:
            self.reset(camera)
            self._roster.leave(camera)
            del self._watches[camera]
            self._refused.discard(camera)

    def reset(self, camera: Hashable = _ALL) -> None:
        """Forgets the tracks and clock of this camera, or of all. IDs start at 1 again."""
        with self._lock:
            lanes = list(map(self._roster.lane, self.cameras if camera is _ALL else [camera]))
            self._engine.set_states(dict.fromkeys(lanes))
            self._roster.clocks[lanes] = np.nan

    def end_tracks(self, camera: Hashable) -> np.ndarray:
        """As `LiveTracker.end_tracks`."""
        with self._lock:
            return self._engine.end_tracks(self._roster.lane(camera))

    def update(self, by_camera: Mapping[Any, Any]) -> dict[Hashable, Any]:
        """Tracks a `Frame` or a (boxes, scores) pair for each camera. One left out just waits.

        Each gets a `Result`, or other libraries' detections back as from `LiveTracker.update`.
        """
        with self._lock:
            turn = NamedRound(self._engine, self._roster, self._names, by_camera)
            results = turn.track(self._tracker.shape, self._watches)
            self._tell(turn.errors)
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
            turn = NamedRound(self._engine, self._roster, self._names, given)
            results = turn.predict()
            self._tell(turn.errors)
            return results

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
        """Tracks padded arrays, with no Python for each camera. JAX arrays stay on their device.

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
        from_jax, shape = isinstance(boxes, jax.Array), self._tracker.shape
        # Origins are kept on the host.
        on_device = from_jax and self._is_jaxs and boxes.dtype != np.float64
        on_device = on_device and not self._engine.origins.in_use
        given = as_padded_frames(given, on_device)
        check_sizes(given, shape.columns, self._roster.max_streams)
        with self._lock:
            for camera in self._roster.missing_numbers(len(given.scores)):
                self.join(camera)
            results = track_padded(
                self._engine, self._roster, shape, given, timestamps, self._watches
            )
            self._tell(results.errors)
        if from_jax and not on_device:
            return jax.device_put(results._replace(errors={}))._replace(errors=results.errors)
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
            roster, states = self._roster, self._engine.states()
            streams = [
                SavedStream(
                    camera,
                    states[lane],
                    float(roster.fps[lane]),
                    roster.clock(lane),
                    tuple(roster.frame_sizes[lane].tolist()),
                    self._engine.origins.points[lane].tolist(),
                )
                for camera, lane in roster.lanes.items()
            ]
            rows = self._engine.capacity.detections
            sizes, names = (rows, roster.max_streams), self._names.listed()
            return Snapshot(self._tracker, streams, self._default_fps, *sizes, names)

    def __setstate__(self, saved: Snapshot, devices: Sequence[jax.Device] | None = None) -> None:
        tracker, streams, fps, rows, max_streams, class_names = saved
        StreamBatch.__init__(self, tracker, max_streams or 1, fps, capacity=rows, devices=devices)
        self._names = ClassNames(class_names)
        for stream in streams:
            self.join(stream.camera, stream.fps, stream.frame_size)
            self._roster.clocks[self._roster.lane(stream.camera)] = stream.clock
            self._engine.origins.set(self._roster.lane(stream.camera), stream.origin)
        self._engine.restore({self._roster.lane(one.camera): one.state for one in streams})

    def _tell(self, errors: Mapping[Any, InputError]) -> None:
        """Each camera's first refused frame is logged, so that none fails unseen."""
        for camera in errors.keys() - self._refused:
            self._refused.add(camera)
            logger.warning("%s; its frame was passed over", errors[camera])
