"""What counting finds: events, and the totals and stays that follow from them."""

import collections
import dataclasses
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


@dataclasses.dataclass(frozen=True)
class Counts:
    places: tuple[Place, ...]
    events: list[Event]  # by frame
    end_time: float  # when the last frame is over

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
        figures = {event: str(self.total(place, event)) for event in self._place(place).events}
        if len(stays := self.stays(place)):
            figures["most inside"] = str(max(inside for *_, inside in self.occupancy(place)))
            figures["mean stay"] = f"{stays.mean():.1f} s"
            figures["longest stay"] = f"{stays.max():.1f} s"
        if speeds := [one.speed for one in self.at(place) if not np.isnan(one.speed)]:
            figures["median speed"] = f"{np.median(speeds):.2f} m/s"
        return figures

    def _place(self, name: str) -> Place:
        places = {place.name: place for place in self.places}
        reject_unknown([name], places, "the place")
        return places[name]
