"""From live cameras' timestamps to time steps."""

import math
from typing import Any

import numpy as np

from cuetrack_jax.errors import InputError

_RATE_SECONDS = 8  # over which a frame rate is averaged


def tick(clock: float | None, timestamp: float | None, fps: float) -> tuple[float | None, float]:
    """The new clock and the time step. The clock is None until a timestamp sets it.

    Only the step goes to the device: float32 would round a Unix time to two minutes.

    >>> tick(10.0, 10.25, fps=25), tick(10.0, None, fps=25)
    ((10.25, 0.25), (10.04, 0.04))
    """
    if timestamp is None:
        return None if clock is None else clock + 1 / fps, 1 / fps
    now = float(timestamp)
    if not math.isfinite(now):
        raise InputError(f"the timestamp is {now}; it must be a finite number of seconds")
    if clock is None:
        return now, 1 / fps
    if now < clock:
        raise InputError(f"time runs backwards, from {clock} to {now}; reset for a new video")
    if (now == clock or type(clock) is WholeSeconds) and now.is_integer():
        return WholeSeconds.after(clock, now, fps)
    return now, now - clock


class WholeSeconds(float):
    """The time of a clock that gives several frames the same whole second.

    Such frames are spread evenly: at `fps` at first, and then at the rate that the seconds show.
    """

    rate: float
    seconds = 0  # that `rate` is the average of
    frames = 1  # so far in this second
    is_from_start = False  # whether this second's first frame was among them

    @staticmethod
    def after(clock: float, now: float, fps: float) -> tuple[float, float]:
        """As `tick`, for a whole second `now`."""
        new, gap = WholeSeconds(now), now - clock
        vars(new).update(getattr(clock, "__dict__", {"rate": fps}))
        if gap > 1 and new.frames == 1:  # frames are slow enough for the clock
            return now, gap
        if gap == 1 and new.is_from_start:
            new.seconds = min(new.seconds + 1, _RATE_SECONDS)
            new.rate += (new.frames - new.rate) / new.seconds
        if gap:
            new.frames, new.is_from_start = 0, gap == 1
        new.frames += 1
        return new, 1 / new.rate + max(gap - 1, 0)


class Clocks:
    """Several streams' clocks and frame rates, in arrays."""

    def __init__(self, streams: int) -> None:
        self.fps = np.ones(streams)
        self.clocks = np.full(streams, np.nan)  # until a timestamp sets one
        self.whole_seconds: dict[int, WholeSeconds] = {}  # the clocks that are of that kind

    def clock(self, stream: int) -> float | None:
        clock = float(self.clocks[stream])
        return self.whole_seconds.get(stream, clock) if clock == clock else None

    def set_clock(self, stream: int, clock: float | None) -> None:
        self.clocks[stream] = clock
        if isinstance(clock, WholeSeconds):
            self.whole_seconds[stream] = clock
        elif self.whole_seconds:
            self.whole_seconds.pop(stream, None)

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
