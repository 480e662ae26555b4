"""What counting finds: events, and the totals and stays that follow from them."""

import collections
import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from cuetrack_jax.analysis.places import Place
from cuetrack_jax.errors import reject_unknown


class Event(NamedTuple):
    frame: int  # the first on the new side
    time: float
    id: int
    class_name: str | None  # the track's last
    place: str
    event: str  # forward, backward, enter or exit
    how: Literal["seen", "hidden", "appeared", "vanished"]
    x: float  # pixels
    y: float
    seconds: float = np.nan  # of an exit: the time spent inside
    ground_x: float = np.nan  # metres
    ground_y: float = np.nan
    speed: float = np.nan  # metres a second


class Movement(NamedTuple):
    """One track's way from the first place that it left to the last that it reached."""

    time: float  # when it left the origin
    id: int
    class_name: str | None
    origin: str
    destination: str
    seconds: float  # from leaving the one to reaching the other


def find_movement(events: Sequence[Event]) -> Movement | None:
    """Of one track, whose `events` are in order for each place.

    A line is reached and left by crossing it. The origin may be reached again, as in a U-turn.
    """
    if len(events) < 2:
        return None
    left = min((one for one in events if one.event != "enter"), key=_time, default=None)
    reached = max((one for one in events if one.event != "exit"), key=_time)
    if left is None or (reached.place == left.place and reached.time <= left.time):
        return None
    began = min(one.time for one in events if one.place == left.place)
    if reached.time <= began:  # the two were entered at once, so neither leads to the other
        return None
    seconds = max(reached.time - left.time, 0.0)  # zones may overlap
    return Movement(left.time, left.id, left.class_name, left.place, reached.place, seconds)


def _time(event: Event) -> float:
    return event.time


@dataclasses.dataclass(frozen=True)
class Counts:
    places: tuple[Place, ...]
    events: list[Event]  # by frame
    end_time: float  # when the last frame is over
    movements: list[Movement] = dataclasses.field(default_factory=list)  # by time
    # Tracks that "begin beyond" a line or "end before" it, by its name and those words.
    near_misses: Mapping[tuple[str, str], int] = dataclasses.field(default_factory=dict)

    def total(self, place: str, event: str, class_name: str | None = None) -> int:
        """Of one class, or of all."""
        reject_unknown([event], self._place(place).events, f"for {place!r}, the event")
        return sum(
            one.event == event and class_name in (None, one.class_name) for one in self.at(place)
        )

    def at(self, place: str) -> list[Event]:
        self._place(place)
        return [event for event in self.events if event.place == place]

    def by_class(self, place: str) -> dict[str | None, "Counts"]:
        """The place's counts for each class that has any."""
        groups = collections.defaultdict(list)
        for event in self.at(place):
            groups[event.class_name].append(event)
        names = sorted(groups, key=lambda name: name or "")
        return {name: dataclasses.replace(self, events=groups[name]) for name in names}

    def stays(self, zone: str) -> np.ndarray:
        """The seconds of each visit. Those still going on at the end come last."""
        events = self.at(zone)
        last = {event.id: event for event in events}.values()
        over = [event.seconds for event in events if event.event == "exit"]
        return np.array(over + [self.end_time - one.time for one in last if one.event == "enter"])

    def occupancy(self, zone: str) -> list[tuple[int, float, int]]:
        """The frame, the time and the number inside, wherever somebody enters or leaves."""
        changes, inside = {}, 0
        for event in self.at(zone):
            inside += (event.event == "enter") - (event.event == "exit")
            changes[event.frame] = (event.frame, event.time, inside)
        return list(changes.values())

    def describe(self, place: str) -> dict[str, str]:
        """The place's main figures as text, by name."""
        return describe([self], place)

    def _place(self, name: str) -> Place:
        places = {place.name: place for place in self.places}
        reject_unknown([name], places, "the place")
        return places[name]


def describe(recordings: Sequence[Counts], place: str) -> dict[str, str]:
    """A place's main figures over one or more recordings, as text by name."""
    own = [dataclasses.replace(counts, events=counts.at(place)) for counts in recordings]
    ways = own[0]._place(place).events
    figures = {way: str(sum(counts.total(place, way) for counts in own)) for way in ways}
    if len(stays := np.concatenate([counts.stays(place) for counts in own])):
        most = max(inside for counts in own for *_, inside in counts.occupancy(place))
        figures["most inside"] = str(most)
        figures["mean stay"] = f"{stays.mean():.1f} s"
        figures["longest stay"] = f"{stays.max():.1f} s"
    if speeds := [
        one.speed for counts in own for one in counts.events if not math.isnan(one.speed)
    ]:
        figures["median speed"] = f"{np.median(speeds):.2f} m/s"
    return figures
