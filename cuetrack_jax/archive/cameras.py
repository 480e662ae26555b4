"""Sorting videos into cameras, and giving each video its clock."""

import collections
import dataclasses
import itertools
import logging
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from pathlib import PurePosixPath
from typing import NamedTuple, TypeVar

from cuetrack_jax.archive.videos import Video
from cuetrack_jax.errors import InputError
from cuetrack_jax.io import site as site_file
from cuetrack_jax.io.clock import DateOrder, NamedClock, clock_in_name, moments, time_in_name
from cuetrack_jax.io.observed import find_zone, to_stamp

logger = logging.getLogger(__name__)

Item = TypeVar("Item")

# Seconds between the end of one file and the clock of the next, for the two to be one recording.
# Names are cut to whole seconds, so either can be a second out, and recorders drop a few frames.
_MOST_OVERLAP, _LONGEST_GAP = 0.999, 1.5
_WRITING_SECONDS = 600  # after its end, within which a recorder has closed a file

_DAY = r"(?:19|20)\d\d[-_./]?\d\d[-_./]?\d\d|\d\d[-_.]\d\d[-_.](?:19|20)\d\d"
_DAY_FOLDERS = re.compile(rf"(?<![^/])({_DAY})(?:/?[0-2]\d)?(?![^/])")  # perhaps with an hour's
_CAMERA_NUMBER = r"(?:camera|cam|channel|ch)[-_ ]?\d+"
_NOT_A_LABEL = re.compile(r"\d\d[-.]\d\d[-.]\d\d|\(\d+\)")  # an end time, or the number of a copy
_CODE = re.compile(r"(?<![^\W_])(?:[\dA-F]{4,}|(?=[a-f]*\d)[\da-f]{4,})(?![^\W_])")  # hexadecimal
_NOT_A_CAMERA = re.compile(r"[01]\d|2[0-3]|dav|mp4")  # folders for an hour or a format, below a day


@dataclasses.dataclass(frozen=True)
class ClockOptions:
    start: date | None = None  # of each camera's first file; a `datetime`, or only its day
    join: bool = False  # files without a clock follow each other
    time_zone: str | None = None  # in place of the site's
    date_order: DateOrder | None = None


class Timed(NamedTuple):
    video: Video
    clock: datetime | None = None  # at its first frame; any offset is a fixed one
    follows: bool = False  # it has no clock, and goes on from the video before
    overlaps: bool = False  # another video of its camera covers some of its time


class Camera(NamedTuple):
    name: str
    videos: list[Timed]  # by their clocks, and then those without one
    zone: str | None
    entry: site_file.Camera  # the site's


class _Name(NamedTuple):
    video: Video
    clock: NamedClock | None
    has_date: bool = True  # or else the name has only a time of day, and the date is from elsewhere


def meets(clock: datetime, seconds: float, next_clock: datetime) -> bool:
    """Whether a video of this clock and length ends where the next begins."""
    gap = to_stamp(next_clock) - to_stamp(clock) - seconds
    is_comparable = (clock.tzinfo is None) == (next_clock.tzinfo is None)
    return is_comparable and -min(_MOST_OVERLAP, seconds / 2) < gap <= _LONGEST_GAP


def sort_into_cameras(
    videos: Sequence[Video], options: ClockOptions, site: site_file.Site | None = None
) -> list[Camera]:
    """A camera is a folder, with its subfolders for days. Where the names in one folder differ by
    more than their clocks and counters, as `north_…` and `south_…` do, each kind is a camera.

    A video that was named by itself and has no clock in its name is a camera alone, unless joined.
    """
    groups: dict[str, list[_Name]] = collections.defaultdict(list)
    for folder, own in _grouped(videos, _folder_of).items():
        top = own[0].path.parents[own[0].name.count("/")].name
        names = _read_names(own, options)
        labels = _labelled([name for name in names if name.clock])
        for label, alike in labels.items():
            label = label if len(labels) > 1 else ""
            groups["/".join(filter(None, [folder, label])) or top] += alike
        for name in (name for name in names if not name.clock):
            is_alone = not (name.video.in_folder or options.join)
            stem = PurePosixPath(name.video.name).with_suffix("").as_posix()
            groups[stem if is_alone else folder or top].append(name)
    cameras, sources = [], collections.Counter[str]()
    for camera, names in groups.items():
        entry = site and site.find(camera, alone=len(groups) == 1)
        if site and not entry:
            logger.warning(
                "%s: has no camera %r, so all of its picture is tracked", site.path, camera
            )
        entry = entry or site_file.Camera()
        zone = options.time_zone or entry.time_zone
        timed = _timed(camera, names, options, find_zone(zone) if zone else None, sources)
        cameras.append(Camera(camera, _with_overlaps(timed), zone, entry))
    _tell_sources(sources, cameras, options)
    return cameras


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> dict:
    groups = collections.defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _folder_of(video: Video) -> str:
    above, *below = _DAY_FOLDERS.split(video.name.rpartition("/")[0])[::2]
    below = [one for one in "/".join(below).split("/") if not _NOT_A_CAMERA.fullmatch(one)]
    return "/".join(filter(None, [*above.split("/"), *below]))


def _clock_of(video: Video) -> NamedClock | None:
    """From its name, or from folders for the day and hour and a name that has only the minute."""
    minute = re.fullmatch(r"(\d\d)(\.\d\d)?", video.path.stem)
    hours = re.findall(rf"/({_DAY})/(\d\d)/", video.path.as_posix())
    if minute and hours and video.seconds < 62:
        second = f"{minute[2]}Z" if minute[2] else ""  # Frigate writes this form, in UTC.
        return clock_in_name(f"{hours[-1][0]} {hours[-1][1]}.{minute[1]}{second}")
    return clock_in_name(video.path.stem)


def _read_names(videos: Sequence[Video], options: ClockOptions) -> list[_Name]:
    """A time of day alone takes its date from its folders or `start`, unless it is a counter."""
    names = [_Name(video, _clock_of(video)) for video in videos]
    times = [(name.video, time_in_name(name.video.path.stem)) for name in names if not name.clock]
    known = [(video, *found) for video, found in times if found]
    if not known or _are_counters([(video, of_day) for video, of_day, _ in known]):
        return names
    start, dated = options.start, {}
    if isinstance(start, datetime):  # It must show that the first name is a time.
        start = start.date() if f"{start:%H%M}" == f"{known[0][1]:%H%M}" else None
    for video, of_day, rest in known:
        days = _DAY_FOLDERS.findall(video.path.parent.as_posix())
        day = clock_in_name(f"{days[-1] if days else start} 0000")
        if day and (days or len(known) == len(times)):
            readings = {key: datetime.combine(one, of_day) for key, one in day.readings.items()}
            dated[video] = _Name(video, NamedClock(readings, rest), has_date=False)
    return [dated.get(name.video, name) for name in names]


def _are_counters(times: Sequence[tuple[Video, time]]) -> bool:
    """Numbers such as 0001 and 0002, on files that are not a minute long."""
    numbers = [int(f"{of_day:%H%M%S}") for _, of_day in times]
    steps = {after - before for before, after in itertools.pairwise(numbers)}
    is_minutes = any(abs(video.seconds - 60) < 2 for video, _ in times)
    return numbers[0] <= 100 and not is_minutes and (1 in steps or 100 in steps or numbers == [100])


def _labelled(names: Sequence[_Name]) -> dict[str, list[_Name]]:
    """By the words in their names. Numbers tell cameras apart only where most files overlap."""

    codes = collections.Counter(code for name in names for code in _CODE.findall(name.video.name))

    def label(name: _Name, token: str) -> str:
        assert name.clock
        again = clock_in_name(name.clock.rest)  # when it ended
        rest = _NOT_A_LABEL.sub(" ", (again or name.clock).rest)
        rest = _CODE.sub(
            lambda code: code[0] if codes[code[0]] > len(names) / 100 + 1 else " ", rest
        )
        return "_".join(re.findall(token, rest, re.IGNORECASE))

    groups: dict[str, list[_Name]] = {}
    for words, alike in _grouped(names, lambda n: label(n, rf"{_CAMERA_NUMBER}|[^\W\d_]+")).items():
        timed = [Timed(name.video, min(name.clock.readings.values())) for name in alike]
        overlapping = sum(one.overlaps for one in _with_overlaps(timed, tell=False))
        numbered = _grouped(alike, lambda name: label(name, r"[^\W_]+"))
        groups |= numbered if overlapping > 0.75 * len(alike) else {words: alike}
    return groups


def _timed(
    camera: str,
    names: Sequence[_Name],
    options: ClockOptions,
    zone: tzinfo | None,
    sources: collections.Counter[str],
) -> list[Timed]:
    """`sources` counts where the clocks came from."""
    videos, start = [name.video for name in names], options.start
    clocks = _in_zone(_named_clocks(camera, names, options), zone)
    if start and not isinstance(start, datetime):
        if not clocks or any(name.clock and name.has_date for name in names):
            raise InputError(f"{camera}: `start` needs a time of day too, as in {start}T08:00")
    elif isinstance(start, datetime):
        start = _in_zone({videos[0]: start}, zone)[videos[0]]
        if len(clocks) < len(videos):
            sources["`start`"] += len(videos)
            return [Timed(videos[0], start), *(Timed(video, follows=True) for video in videos[1:])]
        first = min(map(to_stamp, clocks.values()))
        clocks = {v: start + timedelta(seconds=to_stamp(one) - first) for v, one in clocks.items()}
    sources["their names and `start`" if start else "their names"] += len(clocks)
    created = {video: video.created for video in videos if video.created and video not in clocks}
    if options.join and _is_time_of_copying(created):
        created = {}
    sources["their metadata"] += len(created)
    clocks |= _in_zone(created, zone)
    rest = [video for video in videos if video not in clocks]
    return [
        *(
            Timed(video, clocks[video])
            for video in sorted(clocks, key=lambda v: to_stamp(clocks[v]))
        ),
        *(Timed(video, follows=options.join and at > 0) for at, video in enumerate(rest)),
    ]


def _is_time_of_copying(created: dict[Video, datetime]) -> bool:
    """A program that cuts a recording gives all its pieces one time, which is the clock of none."""
    return len(created) > 1 and len(set(created.values())) == 1


def _named_clocks(
    camera: str, names: Sequence[_Name], options: ClockOptions
) -> dict[Video, datetime]:
    """One order of day and month must fit all of a camera's names that leave it open."""
    readings = {name.video: name.clock.readings for name in names if name.clock}
    spelt = [one for one in readings.values() if list(one) != ["ymd"]]
    orders = [order for order in ("ymd", "dmy", "mdy") if all(order in one for one in spelt)]
    orders = [options.date_order] if options.date_order in orders else orders
    clocks, unsure = {}, []
    for video, own in readings.items():
        meant = {own[order] for order in orders if order in own} or set(own.values())
        if len(meant) == 1:
            clocks[video] = meant.pop()
        else:
            unsure.append((video, " or ".join(f"{one:%d %b %Y}" for one in sorted(meant))))
    if unsure:
        message = (
            "%s: its date can be %s, so the names of %d files of %r give no clock; see `date_order`"
        )
        logger.warning(message, unsure[0][0].name, unsure[0][1], len(unsure), camera)
    return clocks


def _in_zone(clocks: dict[Video, datetime], zone: tzinfo | None) -> dict[Video, datetime]:
    """In the hour that repeats, a video is placed by its metadata or when it was written, or else
    where it follows another without overlapping any."""
    meant = {video: moments(clock, zone) for video, clock in clocks.items()}
    placed = {video: own[0] for video, own in meant.items() if len(own) == 1}
    for video in (video for video, own in meant.items() if not own):
        assert zone
        offset = timezone(zone.utcoffset(clocks[video]) or timedelta())
        placed[video] = clocks[video].replace(tzinfo=offset)
        message = "%s: %s was skipped in %s; if the camera keeps no summer time, give its own zone"
        logger.warning(message, video.name, f"{clocks[video]:%H:%M on %d %b}", zone)
    unsure = {video: own for video, own in meant.items() if len(own) == 2}
    while unsure:
        tests = (
            _was_written_at,
            lambda video, clock: _adjoins(video, clock, placed),
            lambda video, clock: _ends_summer_time(video, clock, unsure),
        )
        fitting = (
            (video, fits[0])
            for test in tests
            for video, own in unsure.items()
            if len(fits := [clock for clock in own if test(video, clock)]) == 1
        )
        video, clock = next(fitting, None) or _guess(unsure, placed, zone)
        placed[video] = clock
        del unsure[video]
    return placed


def _was_written_at(video: Video, clock: datetime) -> bool:
    stamps = [video.modified / 1e9, *([to_stamp(video.created)] if video.created else [])]
    return any(-2 < stamp - to_stamp(clock) < video.seconds + _WRITING_SECONDS for stamp in stamps)


def _adjoins(video: Video, clock: datetime, placed: dict[Video, datetime]) -> bool:
    return not _is_taken(video, clock, placed) and any(
        meets(start, other.seconds, clock) or meets(clock, video.seconds, start)
        for other, start in placed.items()
    )


def _ends_summer_time(video: Video, clock: datetime, unsure: dict[Video, list[datetime]]) -> bool:
    """Whether another video follows it from the other side of the change."""
    is_early = clock == unsure[video][0]
    return is_early and any(meets(clock, video.seconds, late) for _, late in unsure.values())


def _is_taken(video: Video, clock: datetime, placed: dict[Video, datetime]) -> bool:
    return any(
        _MOST_OVERLAP - video.seconds
        < to_stamp(clock) - to_stamp(start)
        < other.seconds - _MOST_OVERLAP
        for other, start in placed.items()
    )


def _guess(
    unsure: dict[Video, list[datetime]], placed: dict[Video, datetime], zone: tzinfo | None
) -> tuple[Video, datetime]:
    video = min(unsure, key=lambda video: (unsure[video][0], video.modified))
    early, late = unsure[video]
    clock = late if _is_taken(video, early, placed) else early
    message = "%s: %s came twice in %s, as summer time ended; taking %s"
    logger.warning(message, video.name, f"{clock:%H:%M on %d %b}", zone, clock.isoformat())
    return video, clock


def _with_overlaps(videos: Sequence[Timed], *, tell: bool = True) -> list[Timed]:
    """Marks those that overlap, by the lengths that their headers state."""
    spans = [(to_stamp(one.clock), one.video) for one in videos if one.clock and one.video.size]
    pairs, end, last = [], -float("inf"), None
    for start, video in sorted(spans, key=lambda span: span[0]):
        if last and start <= end - min(_MOST_OVERLAP, last.seconds / 2):
            pairs.append((last, video))
        if start + video.seconds >= end:
            end, last = start + video.seconds, video
    overlapping = set(itertools.chain(*pairs))
    if pairs and tell:
        more = f", and so do {len(overlapping) - 2} more" * (len(overlapping) > 2)
        message = "%s and %s overlap in time%s; none of these is joined to another file"
        logger.warning(message, *(video.name for video in pairs[0]), more)
    return [one._replace(overlaps=one.video in overlapping) for one in videos]


def _tell_sources(
    sources: collections.Counter[str], cameras: Sequence[Camera], options: ClockOptions
) -> None:
    timed = [(camera, one) for camera in cameras for one in camera.videos]
    if len(cameras) > 1 and any(one.video.in_folder for _, one in timed):
        names = ", ".join(camera.name for camera in cameras[:10]) + ", ..." * (len(cameras) > 10)
        logger.warning("%d cameras: %s", len(cameras), names)
    for source, count in (+sources).items():
        source = (
            source.replace("their names", "its name").replace("their", "its")
            if count == 1
            else source
        )
        logger.warning("the clock of %s comes from %s", _files(count), source)
    for camera, one in timed:
        if one.clock and not camera.zone and one.clock.utcoffset() in (None, timedelta()):
            shown = "is in UTC" if one.clock.tzinfo else "has no zone, and knows no summer time"
            logger.warning("the clock %s; see `time_zone`", shown)
            break
    without = len(timed) - sources.total()
    is_joinable = any(len(camera.videos) > 1 for camera in cameras) and not options.join
    if without and is_joinable:
        message = "%s no clock, such as %s, so each is a recording alone; see `join` and `start`"
        example = next(one.video.name for _, one in timed if not one.clock)
        logger.warning(message, f"{_files(without)} {'has' if without == 1 else 'have'}", example)


def _files(count: int) -> str:
    return f"{count:,} file{'s' * (count != 1)}"
