"""Which camera has which of a batch's streams, with its frame rate, clock and frame size."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.live_frames import WholeSeconds, as_frame_size, tick
from cuetrack_jax.recording import check_fps


class CameraSlots:
    """Arrays are indexed by stream. A camera called by a number gets that stream if it is free."""

    def __init__(self, max_streams: int) -> None:
        self.streams: dict[Hashable, int] = {}
        self.fps, self.frame_sizes = np.ones(max_streams), np.zeros((max_streams, 2))
        self.clocks = np.full(max_streams, np.nan)  # until a timestamp sets one
        self.whole_seconds: dict[int, WholeSeconds] = {}  # the clocks that are of that kind
        self.max_streams = max_streams
        self._vacant = set(range(max_streams))
        self._numbered = 0  # so many streams from the first are known to hold cameras 0, 1, ...

    def stream(self, camera: Hashable) -> int:
        if camera not in self.streams:
            raise InputError(f"camera {camera!r} has not joined")
        return self.streams[camera]

    def clock(self, stream: int) -> float | None:
        clock = float(self.clocks[stream])
        return self.whole_seconds.get(stream, clock) if clock == clock else None

    def set_clock(self, stream: int, clock: float | None) -> None:
        self.clocks[stream] = clock
        if isinstance(clock, WholeSeconds):
            self.whole_seconds[stream] = clock
        elif self.whole_seconds:
            self.whole_seconds.pop(stream, None)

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

    def ticks(self, count: int, timestamps: Any) -> tuple[np.ndarray, np.ndarray, dict[int, Any]]:
        """`tick` for the first `count` streams: their clocks, and steps that are not >= 0 if bad.

        The third result has the clocks that need `set_clock`, since they may be `WholeSeconds`.
        """
        clocks, usual = self.clocks[:count], 1 / self.fps[:count]
        if timestamps is None:
            return clocks + usual, usual, {s: clocks[s] + usual[s] for s in self._coarse(count)}
        now = np.asarray(timestamps, np.float64)
        if now.shape not in ((), (count,)):
            raise InputError(f"expected one timestamp or {count}; got {now.shape}")
        now = np.where(np.isfinite(now), now, np.nan) + np.zeros(count)
        dts, coarse = np.where(np.isnan(clocks), usual + 0 * now, now - clocks), {}
        for stream in {*np.flatnonzero(dts == 0).tolist(), *self._coarse(count)}:
            if dts[stream] >= 0:
                coarse[stream], dts[stream] = tick(
                    self.clock(stream), now[stream], self.fps[stream]
                )
        return now, dts, coarse

    def _coarse(self, count: int) -> list[int]:
        return [stream for stream in self.whole_seconds if stream < count]
