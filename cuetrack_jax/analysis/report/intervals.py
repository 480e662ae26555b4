"""A source's totals, movements and time of day, in the columns that the page draws."""

import collections
from datetime import datetime
from typing import Any

import numpy as np

from cuetrack_jax.analysis.intervals import Intervals
from cuetrack_jax.analysis.sources import SourceCounts
from cuetrack_jax.analysis.totals import movements, totals
from cuetrack_jax.errors import printable

_HOUR, _DAY = 3600, 86400
_USUAL_INTERVALS = (5, 10, 30, 60, 300, 900, _HOUR, _DAY)  # seconds
_MOST_INTERVALS = 200  # unless their length is given
_FEW_INTERVALS = 30  # are enough, if they are shorter than a quarter of an hour


def describe_totals(source: SourceCounts, every: int | None) -> dict[str, Any] | None:
    """Rows have a count for each interval. None if nothing was counted or observed."""
    observed = [one.observed for one in source.recordings]
    if not source.places or not len(whole := Intervals(observed, None)):
        return None
    every = every or _fitting_interval(whole.ends[-1] - whole.starts[0])
    intervals, counts = Intervals(observed, every), collections.defaultdict(list)
    for total in totals(source, every):
        counts[total.place, total.event, total.class_name].append(total.count or 0)
    hours, by_hour = _time_of_day(source)
    rows = collections.defaultdict(list)
    for (place, event, name), own in counts.items():
        row = {"event": event, "class": _class(name), "counts": own}
        rows[place].append(row | {"byHour": by_hour[place, event, name]})
    return {
        "every": every,
        "starts": _labels([intervals.label(start) for start in intervals.starts], every),
        "observed": [intervals.share(at) for at in range(len(intervals))],
        "hours": hours,
        "classes": sorted({_class(name) for *_, name in counts}),
        "places": [
            {"name": printable(place.name), "events": place.events, "rows": rows[place.name]}
            for place in source.places
        ],
        "movements": _movements(source, every),
    }


def _fitting_interval(seconds: float) -> int:
    fits = (
        every
        for every in _USUAL_INTERVALS
        if seconds / every <= (_FEW_INTERVALS if every < 900 else _MOST_INTERVALS)
    )
    return next(fits, _DAY)


def _time_of_day(source: SourceCounts) -> tuple[list[float] | None, dict[tuple, list[int]]]:
    """For each hour of the day: the hours observed, and the counts by place, event and class.

    The first is None without a clock, or with less than two hours to compare.
    """
    shares, counts = {}, collections.defaultdict[tuple, list[int]](lambda: [0] * 24)
    for total in totals(source, _HOUR):
        if isinstance(total.start, datetime):
            shares[total.start.isoformat(), total.start.hour] = total.observed
            counts[total.place, total.event, total.class_name][total.start.hour] += total.count or 0
    hours = np.bincount(np.array([hour for _, hour in shares], int), list(shares.values()), 24)
    return np.round(hours, 4).tolist() if sum(hours) >= 2 else None, counts


def _movements(source: SourceCounts, every: int) -> list[dict[str, Any]]:
    """`seconds` is the sum of the travel times."""
    ways = collections.defaultdict(list)
    for total in movements(source, every):
        ways[total.origin, total.destination, total.class_name].append(total)
    return [
        {
            "origin": printable(origin),
            "destination": printable(destination),
            "class": _class(name),
            "counts": [one.count or 0 for one in own],
            "seconds": round(sum((one.count or 0) * (one.mean_seconds or 0) for one in own), 3),
        }
        for (origin, destination, name), own in ways.items()
        if any(one.count for one in own)
    ]


def _labels(starts: list[Any], every: int) -> list[str]:
    """Without the parts that they all share. An hour that comes twice is told by its offset."""
    if not isinstance(starts[0], datetime):
        return [_elapsed(round(start), starts[-1] >= _HOUR) for start in starts]
    date = "%a %Y-%m-%d " * (every >= _DAY or starts[0].date() != starts[-1].date())
    time = ("%H:%M" + ":%S" * (every % 60 > 0)) * (every < _DAY)
    labels = [start.strftime(date + time).strip() for start in starts]
    uses = collections.Counter(labels)
    return [
        label + start.strftime(" %z") * (uses[label] > 1)
        for label, start in zip(labels, starts, strict=True)
    ]


def _elapsed(seconds: int, with_hours: bool) -> str:
    minutes = f"{seconds // _HOUR}:{seconds // 60 % 60:02}" if with_hours else seconds // 60
    return f"{minutes}:{seconds % 60:02}"


def _class(name: str | None) -> str:
    return printable(name or "no class")
