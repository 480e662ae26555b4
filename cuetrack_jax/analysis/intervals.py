"""Intervals that are aligned to the clock, and how much of each was observed.

An instant is a stamp here: seconds since 1970 where the clock is known, and otherwise the
tracks' own time. So lengths are true ones, also on a day of 23 or 25 hours.
"""

import bisect
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, tzinfo

import numpy as np
from numpy.typing import ArrayLike

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.observed import CLOCK_SLACK, Observed, from_stamp, to_stamp

_HOUR, _DAY = 3600, 86400
_UNITS = {
    **dict.fromkeys(["s", "sec", "second"], 1),
    **dict.fromkeys(["m", "min", "minute"], 60),
    **dict.fromkeys(["h", "hr", "hour"], _HOUR),
    **dict.fromkeys(["d", "day"], _DAY),
    **dict.fromkeys(["w", "week"], 7 * _DAY),
}
# A longer gap gets no empty intervals: one camera whose clock fell back to 1970 would add millions.
_LONGEST_EMPTY = 100 * _DAY


def parse_every(text: str) -> int:
    """The seconds of an interval.

    >>> parse_every("15min"), parse_every("1.5 hours"), parse_every("day")
    (900, 5400, 86400)
    """
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?)? ?([a-z]+?)((?<=[a-z]{2})s)?", text.strip().lower())
    seconds = round(float(match[1] or 1) * _UNITS.get(match[2], 0), 6) if match else 0
    if not 0 < seconds <= 366 * _DAY or seconds % (_DAY if seconds > _DAY else 1):
        raise InputError(
            f"`every` is {text!r}; write a number with its unit, as 30s, 15min, 1h or 7d. "
            "It must come to whole seconds, and above a day to whole days"
        )
    return int(seconds)


def stamps_of(observed: Observed, times: ArrayLike) -> np.ndarray:
    """Of a recording's times, to the millisecond as the clock is written."""
    times, spans = np.asarray(times, np.float64), observed.spans
    leads = np.array([to_stamp(span.start) - span.time if span.start else 0 for span in spans])
    begun = np.searchsorted([span.time for span in spans], times + 1e-6, "right")
    return (times + leads[(begun - 1).clip(0)]).round(3)


class Intervals:
    """N intervals of `every` seconds that cover the recordings, or else one that covers all.

    They are counted from each midnight, or from a Monday if they are longer than a day.
    """

    def __init__(self, recordings: Sequence[Observed], every: int | None) -> None:
        self._zones = _zones(recordings)
        watched = _merged(np.vstack([_stretches(one) for one in recordings]), 0)
        reaches = _merged(watched, _LONGEST_EMPTY if every else math.inf)
        edges = [self._edges(reach[0], reach[1], every) if every else reach for reach in reaches]
        pairs = [np.column_stack([own[:-1], own[1:]]) for own in edges]
        self.starts, self.ends = np.unique(np.vstack([np.empty((0, 2)), *pairs]), axis=0).T
        steps = np.tile([1, -1], len(watched))
        self.watched = self.integrals(watched.ravel(), steps).round(3)  # [N] seconds

    def __len__(self) -> int:
        return len(self.starts)

    def index(self, stamps: np.ndarray) -> np.ndarray:
        return (self.starts.searchsorted(stamps, "right") - 1).clip(0)

    def share(self, at: int) -> float:
        """How much of an interval was observed. Only none at all is 0."""
        share = self.watched[at] / (self.ends[at] - self.starts[at])
        return max(round(float(share), 4), 1e-4) if share else 0.0

    def label(self, stamp: float) -> datetime | float:
        if not self._zones:
            return float(stamp)
        begun = bisect.bisect_right(self._zones, stamp, key=lambda pair: pair[0])
        return from_stamp(stamp, self._zones[max(begun - 1, 0)][1])

    def integrals(self, stamps: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """[N]: of a level that begins and ends at 0, and changes by `steps` at rising `stamps`."""
        if not len(stamps):
            return np.zeros(len(self))
        areas = np.r_[0, (np.diff(stamps) * steps.cumsum()[:-1]).cumsum()]
        return np.diff(np.interp([self.starts, self.ends], stamps, areas), axis=0)[0]

    def peaks(self, stamps: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """[N]: the highest that such a level gets."""
        levels = np.r_[0, steps.cumsum()]
        peaks = levels[stamps.searchsorted(self.starts, "right")]
        settled = np.diff(stamps, append=np.inf) > 0  # after the last change of its instant
        np.maximum.at(peaks, self.index(stamps[settled]), levels[1:][settled])
        return peaks

    def _edges(self, first: float, last: float, every: int) -> np.ndarray:
        if self._zones:
            froms = [-math.inf, *(stamp for stamp, _ in self._zones[1:]), math.inf]
            edges = np.unique(
                [
                    edge
                    for (_, zone), (start, end) in zip(
                        self._zones, itertools.pairwise(froms), strict=True
                    )
                    for edge in _clock_edges(first, last, every, zone)
                    if start <= edge < end
                ]
            )
        else:
            edges = np.arange(first // every, last // every + 2) * every
        return edges[edges.searchsorted(first, "right") - 1 : edges.searchsorted(last) + 1]


def _zones(recordings: Sequence[Observed]) -> list[tuple[float, tzinfo | None]]:
    """From which stamp each zone holds. There are several where only UTC offsets are known.

    A new offset is dated back to the full quarter of an hour, since only then do clocks change.
    """
    spans = [(span.start, one.zone_at(span)) for one in recordings for span in one.spans]
    begins = [(to_stamp(start) // 900 * 900, zone) for start, zone in spans if start]
    begins.sort(key=lambda pair: pair[0])
    return [next(run) for _, run in itertools.groupby(begins, lambda pair: pair[1])]


def _clock_edges(first: float, last: float, every: int, zone: tzinfo | None) -> Iterator[float]:
    """Reaches beyond `first` and `last`. An hour that comes twice has its intervals twice."""
    days = max(every // _DAY, 1)
    begin, end = (from_stamp(stamp, zone).toordinal() for stamp in (first - _DAY, last + _DAY))
    reach = every + 2 * _HOUR
    for day in range(begin - (begin - 1) % days, end + days + 1, days):  # day 1 was a Monday
        midnight = datetime.fromordinal(day).replace(tzinfo=zone)
        for seconds in range(0, _DAY, every):
            clock = midnight + timedelta(seconds=seconds)  # as the clock reads
            once, again = to_stamp(clock), to_stamp(clock.replace(fold=1))
            if first - reach <= once <= last + reach:
                yield once
                if again > once and every <= _HOUR:
                    yield again


def _stretches(observed: Observed) -> np.ndarray:
    """[K, 2]: from when to when it was watched."""
    starts = stamps_of(observed, [span.time for span in observed.spans])
    ends = (starts + [span.seconds for span in observed.spans]).round(3)
    return _merged(np.column_stack([starts, ends]), CLOCK_SLACK)


def _merged(stretches: np.ndarray, gap: float) -> np.ndarray:
    """[K, 2] stretches in order, with those joined that lie no more than `gap` apart."""
    stretches = stretches[stretches[:, 1] > stretches[:, 0]]
    starts, ends = stretches[stretches[:, 0].argsort()].T
    ends = np.maximum.accumulate(ends)
    begins = np.r_[True, starts[1:] - ends[:-1] > gap][: len(starts)]
    return np.column_stack([starts[begins], ends[np.roll(begins, -1)]])
