"""`<file>.observed.json`: which stretches of time a file of tracks was made from.

The rows cannot show that. With it, an hour without traffic can be told from an hour without a
recording, and the clock is known for formats that have no column for it.
"""

import bisect
import dataclasses
import itertools
import json
import zoneinfo
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import pydantic

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.compression import plain_path
from cuetrack_jax.io.files import read_versioned_json, write_text

VERSION = 1
ENDING = ".observed.json"
CLOCK_SLACK = 2.0  # seconds: a clock that comes from a file's name is no more exact
LEAST_OVERLAP = 0.999  # seconds. Names are cut to whole seconds, so files may seem to share less.
_PAUSE_FRAMES = 5  # A time-lapse has long steps, but even ones.

_Seconds = Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)]


class Pause(NamedTuple):
    """Time inside a video for which it has no frames, as when it was recorded only on motion."""

    frames: int  # before it
    start: float  # seconds in the video
    end: float


def find_pauses(times: Sequence[float]) -> list[Pause]:
    """Among the rising times of a video's frames.

    >>> find_pauses([0, 1, 2, 60, 61])
    [Pause(frames=3, start=3.0, end=60.0)]
    """
    if len(steps := np.diff(times)) < 2:
        return []
    usual = float(np.median(steps))
    long = np.flatnonzero(steps > max(usual + CLOCK_SLACK, _PAUSE_FRAMES * usual)).tolist()
    return [Pause(at + 1, times[at] + usual, float(times[at + 1])) for at in long]


@dataclasses.dataclass(frozen=True)
class Span:
    """A stretch that was watched without a break: usually one video."""

    start: datetime | None  # the clock at its first frame, with an offset if the zone is known
    time: _Seconds  # what the tracks' `time` is at its first frame
    seconds: _Seconds  # its length
    first_frame: pydantic.NonNegativeInt  # what the tracks call its first frame
    frames: pydantic.NonNegativeInt
    video: str = ""

    def without(self, pauses: Sequence[Pause]) -> list["Span"]:
        """A whole video's span as those between its pauses."""
        edges = [Pause(0, 0, 0), *pauses, Pause(self.frames, self.seconds, self.seconds)]
        return [
            Span(
                self.start and self.start + timedelta(seconds=before.end),
                round(self.time + before.end, 6),
                round(after.start - before.end, 6),
                self.first_frame + before.frames,
                after.frames - before.frames,
                self.video,
            )
            for before, after in itertools.pairwise(edges)
        ]


@dataclasses.dataclass(frozen=True)
class Observed:
    """What one file of tracks was made from.

    `continues` names the file of tracks, relative to this one's folder, whose IDs go on here.
    Frames and times may go on from that file, or begin again: the spans say which.

    >>> span = Span(datetime.fromisoformat("2026-10-25T02:59:00+02:00"), 0, 120, 1, 3000)
    >>> Observed("a", "Europe/Berlin", None, (span,)).clock_texts([0.04, 60])
    ['2026-10-25T02:59:00.040+02:00', '2026-10-25T02:00:00.000+01:00']
    """

    camera: str
    zone: str | None  # such as Europe/Berlin
    frame_size: tuple[pydantic.PositiveInt, pydantic.PositiveInt] | None
    spans: tuple[Span, ...]  # by time
    continues: str | None = None

    def clock(self, time: float) -> datetime | None:
        """The clock at a time of the tracks, or None if it is not known."""
        begun = bisect.bisect_right(self.spans, time + 1e-6, key=lambda span: span.time)
        if not self.spans or (span := self.spans[max(begun - 1, 0)]).start is None:
            return None
        zone = self.zone_at(span)
        start = span.start.replace(tzinfo=span.start.tzinfo or zone)
        return from_stamp(to_stamp(start) + time - span.time, zone)

    def zone_at(self, span: Span) -> tzinfo | None:
        """The named zone, or else the span's own UTC offset, if it has one."""
        return find_zone(self.zone) if self.zone else span.start.tzinfo if span.start else None

    def in_zone(self, zone: str | None) -> "Observed":
        """Shown in `zone`, or else in its own. Clocks without an offset are taken to lie in it."""
        if not (zone := zone or self.zone):
            return self
        spans = [
            dataclasses.replace(span, start=span.start.replace(tzinfo=find_zone(zone)))
            if span.start and not span.start.tzinfo
            else span
            for span in self.spans
        ]
        return dataclasses.replace(self, zone=zone, spans=tuple(spans))

    def clock_texts(self, times: Iterable[float]) -> list[str]:
        """The `clock` column for these times; "" where it is not known."""
        times = list(map(float, times))
        texts = {time: clock_text(self.clock(time)) for time in set(times)}
        return [texts[time] for time in times]


def to_stamp(clock: datetime) -> float:
    """Seconds since 1970. A clock without a zone is taken as it reads, whatever this machine's."""
    return clock.replace(tzinfo=clock.tzinfo or UTC).timestamp()


def from_stamp(stamp: float, zone: tzinfo | None) -> datetime:
    """The reverse of `to_stamp`, to the millisecond."""
    clock = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=round(stamp * 1000))
    return clock.astimezone(zone) if zone else clock.replace(tzinfo=None)


def clock_text(clock: datetime | None) -> str:
    return clock.isoformat(timespec="milliseconds") if clock else ""


def find_zone(name: str) -> zoneinfo.ZoneInfo:
    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"the time zone {name!r} is unknown; write it as Europe/Berlin") from None


def observed_path(tracks: Path) -> Path:
    return tracks.with_name(f"{plain_path(tracks).name}{ENDING}")


def write_observed(tracks: Path, observed: Observed) -> None:
    """Beside the file of `tracks`."""
    content = {"version": VERSION, **dataclasses.asdict(observed)}
    write_text(observed_path(tracks), json.dumps(content, default=clock_text) + "\n")


def read_observed(tracks: Path) -> Observed | None:
    """From beside the file of `tracks`, or None if there is none."""
    if not tracks.name or not (path := observed_path(tracks)).exists():
        return None
    content = read_versioned_json(path, VERSION)
    try:
        observed = _OBSERVED.validate_python(content)
        if observed.zone:
            find_zone(observed.zone)
    except pydantic.ValidationError as error:
        raise InputError(f"{path}: {first_complaint(error)}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return dataclasses.replace(observed, spans=tuple(sorted(observed.spans, key=lambda s: s.time)))


def first_complaint(error: pydantic.ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}"


_OBSERVED = pydantic.TypeAdapter(Observed)
