"""Which camera has which of a batch's lanes, with its frame rate, clock and frame size."""

import itertools
from collections.abc import Hashable
from typing import Any

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.recording import check_fps
from cuetrack_jax.runtime.frames import as_frame_size


class Roster:
    """The arrays are indexed by lane. A camera called by a number gets that lane if it is free."""

    def __init__(self, max_streams: int) -> None:
        self.lanes: dict[Hashable, int] = {}
        self.fps = np.ones(max_streams)
        self.clocks = np.full(max_streams, np.nan)  # until a timestamp sets one
        self.frame_sizes = np.zeros((max_streams, 2))
        self.max_streams = max_streams
        self._vacant = dict.fromkeys(range(max_streams))  # an ordered set
        self._numbered = 0  # so many lanes from the first are known to hold cameras 0, 1, ...
        self._turns = itertools.count()

    def lane(self, camera: Hashable) -> int:
        if camera not in self.lanes:
            raise InputError(f"camera {camera!r} has not joined")
        return self.lanes[camera]

    def clock(self, lane: int) -> float | None:
        clock = float(self.clocks[lane])
        return clock if clock == clock else None

    def join(self, camera: Hashable, fps: float, frame_size: Any) -> int:
        if camera in self.lanes:
            raise InputError(f"camera {camera!r} has already joined")
        if not self._vacant:
            raise InputError(f"no room for camera {camera!r}: max_streams is {self.max_streams}")
        # Other names fill the lanes from the last, out of the numbers' way.
        lane: Any = camera if camera in self._vacant else max(self._vacant)
        lane = int(lane)
        self.fps[lane], self.frame_sizes[lane] = check_fps(fps), as_frame_size(frame_size)
        self.lanes[camera], self.clocks[lane] = lane, np.nan
        del self._vacant[lane]
        return lane

    def leave(self, camera: Hashable) -> None:
        lane = self.lanes.pop(camera)
        self._vacant[lane], self._numbered = None, min(self._numbered, lane)

    def missing_numbers(self, count: int) -> list[int]:
        """Of the cameras 0 to `count - 1`, those that must join to have row s in lane s."""
        numbers = range(self._numbered, count)
        missing = [number for number in numbers if self.lanes.get(number) != number]
        for number in missing:
            if number in self.lanes or number not in self._vacant:
                raise InputError(f"row {number} is camera {number}'s, but another has its place")
        self._numbered = self._numbered if missing else max(self._numbered, count)
        return missing

    def take_turn(self, count: int) -> int:
        """One of the first lanes, and in the next call the next."""
        return next(self._turns) % count

    def ticks(self, count: int, timestamps: Any) -> tuple[np.ndarray, np.ndarray]:
        """The first lanes' new clocks and time steps. A step is NaN or negative for a bad time."""
        clocks, usual = self.clocks[:count], 1 / self.fps[:count]
        if timestamps is None:
            return clocks + usual, usual
        now = np.asarray(timestamps, np.float64)
        if now.shape not in ((), (count,)):
            raise InputError(f"expected one timestamp or {count}; got {now.shape}")
        now = np.where(np.isfinite(now), now, np.nan) + np.zeros(count)
        return now, np.where(np.isnan(clocks), usual + 0 * now, now - clocks)
