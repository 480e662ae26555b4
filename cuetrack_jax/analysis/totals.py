"""A source's counts and movements by interval: the rows of the spreadsheets.

Every interval has the same rows, so one without traffic shows a 0. A count is None where nothing
was observed. No row stands for all classes, so that the counts can be summed.
"""

import collections
import itertools
import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.analysis.counts import Counts
from cuetrack_jax.analysis.intervals import Intervals, stamps_of
from cuetrack_jax.analysis.places import Zone
from cuetrack_jax.analysis.sources import SourceCounts

_ALL = object()  # in place of a class's name


class Total(NamedTuple):
    start: datetime | float  # seconds, where the clock is not known
    end: datetime | float
    source: str
    place: str
    event: str
    class_name: str | None
    count: int | None  # type: ignore[assignment]
    observed: float  # the share of the interval
    hidden: int | None = None  # how many of the count crossed while they were not seen
    mean_stay: float | None = None  # of exits: seconds
    longest_stay: float | None = None
    mean_inside: float | None = None  # beside entries: over the observed time
    most_inside: int | None = None
    most_inside_all: int | None = None  # of all classes together
    mean_speed: float | None = None  # metres a second
    speed_85: float | None = None  # 85% were no faster


class MovementTotal(NamedTuple):
    start: datetime | float  # of the interval in which they left the origin
    end: datetime | float
    source: str
    origin: str
    destination: str
    class_name: str | None
    count: int | None  # type: ignore[assignment]
    observed: float
    mean_seconds: float | None = None
    median_seconds: float | None = None
    longest_seconds: float | None = None


def totals(source: SourceCounts, every: int | None = None) -> Iterator[Total]:
    """By interval of `every` seconds, place, event and class. Without `every`, all is one."""
    intervals = Intervals([one.observed for one in source.recordings], every)
    cells = _grouped(source, intervals, lambda counts: counts.events, ("place", "event"))
    classes = _classes(key[-1] for key in cells)
    means, peaks = _occupancy(source, intervals)
    for at, (start, end, share) in enumerate(_heads(intervals)):
        for place in source.places:
            for event, name in itertools.product(place.events, classes):
                events = cells.get((at, place.name, event, name), ())
                head = (start, end, source.name, place.name, event, name)
                if not (share or events):
                    yield Total(*head, None, share)
                    continue
                figures: dict[str, Any] = {"hidden": sum(one.how == "hidden" for one in events)}
                if event == "enter" and share:
                    figures["mean_inside"] = float(
                        means[place.name, name][at] / intervals.watched[at]
                    )
                    figures["most_inside"] = int(peaks[place.name, name][at])
                    figures["most_inside_all"] = int(peaks[place.name, _ALL][at])
                if event == "exit" and (stays := [one.seconds for one in events]):
                    figures |= {"mean_stay": statistics.fmean(stays), "longest_stay": max(stays)}
                if speeds := sorted(one.speed for one in events if not math.isnan(one.speed)):
                    figures["mean_speed"] = statistics.fmean(speeds)
                    figures["speed_85"] = speeds[math.ceil(85 * len(speeds) / 100) - 1]
                yield Total(*head, len(events), share, **figures)


def movements(source: SourceCounts, every: int | None = None) -> Iterator[MovementTotal]:
    """As `totals`, for each pair of places between which anybody ever went."""
    intervals = Intervals([one.observed for one in source.recordings], every)
    cells = _grouped(source, intervals, lambda counts: counts.movements, ("origin", "destination"))
    order = {place.name: at for at, place in enumerate(source.places)}
    ways = sorted({key[1:3] for key in cells}, key=lambda way: (order[way[0]], order[way[1]]))
    classes = _classes(key[-1] for key in cells)
    for at, (start, end, share) in enumerate(_heads(intervals)):
        for (origin, destination), name in itertools.product(ways, classes):
            head = (start, end, source.name, origin, destination, name)
            if seconds := [one.seconds for one in cells.get((at, origin, destination, name), ())]:
                figures = statistics.fmean(seconds), statistics.median(seconds), max(seconds)
                yield MovementTotal(*head, len(seconds), share, *figures)
            else:
                yield MovementTotal(*head, 0 if share else None, share)


def _heads(intervals: Intervals) -> Iterator[tuple[datetime | float, datetime | float, float]]:
    for at, (start, end) in enumerate(zip(intervals.starts, intervals.ends, strict=True)):
        yield intervals.label(start), intervals.label(end), intervals.share(at)


def _classes(names: Iterable[str | None]) -> list[str | None]:
    return sorted(set(names), key=lambda name: name or "") or [None]


def _grouped(
    source: SourceCounts,
    intervals: Intervals,
    pick: Callable[[Counts], Sequence[Any]],
    fields: tuple[str, str],
) -> dict[tuple, list]:
    """Events or movements by their interval, the two `fields` and their class."""
    cells = collections.defaultdict(list)
    for counts, observed, _ in source.recordings:
        items = pick(counts)
        ats = intervals.index(stamps_of(observed, [item.time for item in items])).tolist()
        for at, item in zip(ats, items, strict=True):
            cells[at, getattr(item, fields[0]), getattr(item, fields[1]), item.class_name].append(
                item
            )
    return cells


def _occupancy(source: SourceCounts, intervals: Intervals) -> tuple[dict, dict]:
    """By zone and class, for each interval: the seconds spent inside, and the most at once."""
    zones = {place.name for place in source.places if isinstance(place, Zone)}
    changes = collections.defaultdict[tuple, list](list)  # of (stamp, step)
    for counts, observed, _ in source.recordings:
        events = [event for event in counts.events if event.place in zones]
        *stamps, end = stamps_of(
            observed, [*(one.time for one in events), counts.end_time]
        ).tolist()
        inside = collections.Counter[tuple]()
        for stamp, event in zip(stamps, events, strict=True):
            step = 1 if event.event == "enter" else -1
            changes[event.place, event.class_name].append((stamp, step))
            inside[event.place, event.class_name] += step
        for key, number in inside.items():  # nobody is known to stay after the recording's end
            changes[key].append((end, -number))
    for (zone, _), own in list(changes.items()):
        changes[zone, _ALL] += own
    seconds, peaks = (collections.defaultdict(lambda: np.zeros(len(intervals))) for _ in range(2))  # type: ignore[var-annotated]
    for key, own in changes.items():
        when, steps = np.array(sorted(own)).T
        seconds[key], peaks[key] = intervals.integrals(when, steps), intervals.peaks(when, steps)
    return seconds, peaks
