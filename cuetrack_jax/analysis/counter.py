"""Counting, over a whole recording at once or a frame at a time, with the same result.

A crossing is held in doubt while the point stays within a margin of the place, where crossings
back and forth cancel. What is left when it gets clear, or when its track ends, is an event.
"""

import collections
import dataclasses
import logging
import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from cuetrack_jax.analysis.counts import Counts, Event, Movement, find_movement
from cuetrack_jax.analysis.edges import UNKNOWN_EDGES, guess_edges
from cuetrack_jax.analysis.ground import SPEED_SECONDS, Ground
from cuetrack_jax.analysis.paths import Paths, PointName, is_too_long, points_of
from cuetrack_jax.analysis.places import Line, Place, check_in_picture, check_places
from cuetrack_jax.analysis.timing import first_frame, frame_rate, with_times
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.shapes import check_point_size, shape_name
from cuetrack_jax.recording import check_fps
from cuetrack_jax.refinement.pairing import spans
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)

MARGIN = 0.25  # of a box's size: more than a box shakes, and less than a step
_HIDDEN = 0.85  # a box whose size falls to this share in one step has been partly hidden


@dataclasses.dataclass
class _Passage:
    """One path at one place."""

    events: list[Event] = dataclasses.field(default_factory=list)
    net: int = 0  # the crossings in doubt, summed
    latest: Event | None = None  # the last of them
    was_clear: bool = False
    hidden_at: np.ndarray | None = None  # where the point jumped to as its box was partly hidden
    net_before: int = 0  # before the latest crossing

    def is_hidden(self, paths: Paths, row: int) -> bool:
        """Whether the point has stayed there, so that the object itself may never have crossed."""
        at = self.hidden_at
        return at is not None and math.dist(at, paths.points[row]) < paths.sizes[row] / 2


class Counter:
    """Give `update` the tracks in order of time, any number of whole frames at once.

    Args:
        places: Lines and zones.
        fps: Frames a second, for tracks that have no times.
        point: What counts: "foot", the middle of a box's lower edge, or "centre".
        margin: How far past a place a point must get, as a share of its box's size.
        ground: Gives events their position and speed in metres.
        frame_size: The picture's width and height, to check the places against, and to know the
            boxes that its edge cuts.
        point_size: For tracks of points, the size of an object, of which the margin is a share.
    """

    def __init__(
        self,
        places: Iterable[Place],
        fps: float,
        *,
        point: PointName = "foot",
        margin: float = MARGIN,
        ground: Ground | None = None,
        frame_size: tuple[int, int] | None = None,
        point_size: float | None = None,
    ) -> None:
        self.places, self.point = tuple(places), point
        check_fps(fps)
        check_places(self.places, frame_size)
        if ground:
            check_in_picture(ground.pixels, frame_size, "`ground`")
        if not 0 <= margin < math.inf:
            raise InputError(f"`margin` is {margin}; it must be a finite number from 0")
        self._fps, self._margin, self._ground = fps, margin, ground
        self._point_size = point_size
        self._edges = frame_size or UNKNOWN_EDGES
        self._near_misses = collections.Counter[tuple[str, str]]()  # by line, and how
        self.totals = collections.Counter[tuple[str, str]]()  # so far, by place and event
        self._recent = Paths.of(Table(), point)  # the ends of the paths that may go on
        self._passages: dict[tuple[int, int], dict[Place, _Passage]] = {}  # by ID and origin
        self._events: list[Event] = []
        self._movements: list[Movement] = []
        self._named = Table()  # holds the latest class names
        self._first, self._frame, self._time = 1, -1, 0.0

    def update(
        self, tracks: Table, ended: ArrayLike = (), now: tuple[int, float] | None = None
    ) -> list[Event]:
        """Returns the events of the tracks that are now over: only then is a class final.

        `ended` are IDs that will not come again. Other tracks are over after a long absence.
        `now` is the frame and time reached, which a frame without tracks cannot tell.
        """
        self._first = min(self._first, first_frame(tracks))
        tracks = with_times(tracks[tracks.ids >= 0], self._fps, self._first)
        self.preview(tracks)
        if len(tracks):
            if (first := tracks.frames.min()) <= self._frame:
                raise InputError(f"frame {first} comes after {self._frame}; frames must count up")
            self._frame, self._time = int(tracks.frames.max()), float(tracks.times.max())
            self._named = Table(class_names=tracks.class_names)
        self._frame, self._time = now or (self._frame, self._time)
        paths = Paths.of(tracks, self.point, self._recent, self._edges, self._point_size or 0)
        paths = paths.without_gaps()
        self._follow(paths)
        return self._end_paths(paths, ended)

    def preview(self, table: Table) -> None:
        """Checks that such rows can be counted, and looks for the picture's edges among them."""
        if not len(table):
            return
        points_of(table[:1], self.point)
        if shape_name(table) == "points" and self._margin:
            check_point_size(self._point_size, "counting")
        if self._ground and self._edges == UNKNOWN_EDGES:
            self._edges = guess_edges(table)

    def end_tracks(self) -> list[Event]:
        """Whoever is inside a zone in the latest frame has not left it."""
        return self._end_paths(self._recent, self._recent.ids)

    def finish(self, *, notes: bool = True) -> Counts:
        """Without `notes`, it is left to the caller to `note_near_misses`."""
        self.end_tracks()
        order = {place.name: at for at, place in enumerate(self.places)}
        events = sorted(self._events, key=lambda one: (one.frame, one.id, order[one.place]))
        movements = sorted(self._movements, key=lambda one: (one.time, one.id))
        end_time = self._time + 1 / self._fps
        counts = Counts(self.places, events, end_time, movements, dict(self._near_misses))
        self._near_misses.clear()
        if notes:
            note_near_misses([counts])
        return counts

    def _follow(self, paths: Paths) -> None:
        """Only a crossing and getting clear change anything, and they are few among the points."""
        measures = self._ground.measure(paths) if self._ground else None
        starts, margins = paths.starts, self._margin * paths.sizes
        for place in self.places:
            crossings, clear = place.crossings(paths), place.are_clear(paths.points, margins)
            gets_clear = clear & (starts | ~np.roll(clear, 1))
            for row in np.flatnonzero(~paths.counted & (gets_clear | (crossings != 0))).tolist():
                passages = self._passages.setdefault((paths.ids[row], paths.origins[row]), {})
                passage = passages.setdefault(place, _Passage())
                if crossings[row]:
                    if passage.hidden_at is not None and not passage.is_hidden(paths, row - 1):
                        self._settle(passage, place)
                    shrank = paths.sizes[row] < _HIDDEN * paths.sizes[row - 1]
                    passage.hidden_at = paths.points[row].copy() if shrank else None
                    passage.net_before = passage.net
                    passage.net += int(crossings[row])
                    passage.latest = _event_at(paths, row, place, measures)
                if clear[row] and not (self._margin and passage.is_hidden(paths, row)):
                    passage.was_clear = True
                    self._settle(passage, place)

    def _settle(self, passage: _Passage, place: Place) -> None:
        if passage.net and passage.latest:
            event = passage.latest._replace(event=place.events[passage.net < 0])
            if event.event == "exit":
                event = event._replace(seconds=event.time - passage.events[-1].time)
            passage.events.append(event)
            self.totals[place.name, event.event] += 1
        passage.net, passage.hidden_at = 0, None

    def _end_paths(self, paths: Paths, ended: ArrayLike) -> list[Event]:
        """Closes those that are over, and keeps as much of the others as the next update needs."""
        last = np.flatnonzero(np.roll(paths.starts, -1))
        over = is_too_long(self._frame - paths.frames[last], self._time - paths.times[last])
        over |= np.isin(paths.ids[last], ended)
        measures = self._ground.measure(paths) if self._ground and over.any() else None
        events = [event for row in last[over] for event in self._close(paths, row, measures)]
        if over.any():
            self._note_near_misses(paths[last[over]])
        last = last[~over]
        first = paths.rows_before(SPEED_SECONDS)[last] if self._ground else last
        recent = paths[spans(first, last + 1)[1]]
        self._recent = dataclasses.replace(recent, counted=np.ones(len(recent), bool))
        self._events += events
        return events

    def _note_near_misses(self, ends: Paths) -> None:
        """Tallies the paths that came from a line, or went towards it, without being seen on it."""
        ends = ends[np.linalg.norm(ends.points - ends.beginnings, axis=1) > ends.sizes]
        lost = ends[ends.frames < self._frame]  # the others were stopped by the recording's end
        for line in (place for place in self.places if isinstance(place, Line)):
            for how, ahead in (
                ("begin beyond", line.lies_ahead(ends.points, ends.beginnings)),
                ("end before", line.lies_ahead(lost.beginnings, lost.points)),
            ):
                self._near_misses[line.name, how] += int(ahead.sum())

    def _close(self, paths: Paths, row: int, measures: np.ndarray | None) -> list[Event]:
        events = []
        for place, passage in self._passages.pop((paths.ids[row], paths.origins[row]), {}).items():
            if passage.is_hidden(paths, row):
                passage.net = passage.net_before
            if passage.was_clear:  # or else it only ever stood on the line
                self._settle(passage, place)
            inside = passage.events and passage.events[-1].event == "enter"
            if inside and paths.frames[row] < self._frame:
                seen = _event_at(paths, row, place, measures)._replace(how="vanished")
                passage.latest = seen._replace(frame=seen.frame + 1, time=seen.time + 1 / self._fps)
                passage.net = -1
                self._settle(passage, place)
            events += passage.events
        name = self._named.class_name(int(paths.classes[row]))
        events = [event._replace(class_name=name) for event in events]
        if movement := find_movement(events):
            self._movements.append(movement)
        return events


def note_near_misses(recordings: Sequence[Counts], prefix: str = "") -> None:
    """Warns of each line that more tracks begin beyond, or end before, than cross."""
    misses = collections.Counter[tuple[str, str]]()
    for counts in recordings:
        misses.update(counts.near_misses)
    crossings = collections.Counter(one.place for counts in recordings for one in counts.events)
    for (line, how), tracks in misses.items():
        if tracks > crossings[line]:
            logger.warning(
                "%sline %r: %d of the tracks %s it and so are not counted, and %d cross it; "
                "move it further into where objects are tracked",
                *(prefix, line, tracks, how, crossings[line]),
            )


def _event_at(paths: Paths, row: int, place: Place, measures: np.ndarray | None) -> Event:
    """Without its class and its direction, which are known later."""
    frame, time, track = int(paths.frames[row]), float(paths.times[row]), int(paths.ids[row])
    event = Event(frame, time, track, None, place.name, "", "seen", *paths.points[row].tolist())
    if frame == paths.origins[row]:
        event = event._replace(how="appeared")
    elif paths.hidden[row] or paths.hidden[row - 1]:
        event = event._replace(how="hidden")
    if measures is None:
        return event
    x, y, speed = measures[row].tolist()
    return event._replace(ground_x=x, ground_y=y, speed=speed)


def count(
    tracks: Table,
    places: Sequence[Place],
    *,
    fps: float | None = None,
    point: PointName = "foot",
    margin: float = MARGIN,
    ground: Ground | None = None,
    frame_size: tuple[int, int] | None = None,
    point_size: float | None = None,
) -> Counts:
    """Counts a recording. `fps` replaces its own times; for the rest see `Counter`."""
    tracks = tracks.replace(times=np.nan) if fps is not None else tracks
    fps = frame_rate(tracks) if fps is None else fps
    counter = Counter(
        places,
        fps,
        point=point,
        margin=margin,
        ground=ground,
        frame_size=frame_size,
        point_size=point_size,
    )
    counter.update(tracks)
    return counter.finish()
