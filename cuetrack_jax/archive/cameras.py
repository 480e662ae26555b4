"""Sorting videos into cameras, and giving each video its clock."""

import collections
import dataclasses
import itertools
import logging
from collections.abc import Sequence
from datetime import date, datetime, timedelta, tzinfo
from typing import NamedTuple

from cuetrack_jax.archive.names import Name, by_folder, by_label, read_names
from cuetrack_jax.archive.summer_time import in_zone
from cuetrack_jax.archive.videos import Video, mostly_overlap, overlapping_pairs
from cuetrack_jax.errors import InputError
from cuetrack_jax.io import site as site_file
from cuetrack_jax.io.clock import DateOrder
from cuetrack_jax.io.observed import find_zone, to_stamp

logger = logging.getLogger(__name__)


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


def sort_into_cameras(
    videos: Sequence[Video], options: ClockOptions, site: site_file.Site | None = None
) -> list[Camera]:
    """A camera is a folder, with its subfolders for days. Where the names in one folder differ by
    more than their clocks and counters, as `north_…` and `south_…` do, each kind is a camera.

    A video that was named by itself and has no clock in its name is a camera alone, unless joined.
    """
    groups: dict[str, list[Name]] = collections.defaultdict(list)
    for folder, own in by_folder(videos).items():
        top, names = own[0].top.name, read_names(own, options.start)
        labels = by_label([name for name in names if name.clock])
        for label, alike in labels.items():
            label = label if len(labels) > 1 else ""
            groups["/".join(filter(None, [folder, label])) or top] += alike
        for name in (name for name in names if not name.clock):
            is_alone = not (name.video.in_folder or options.join)
            groups[name.video.stem if is_alone else folder or top].append(name)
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


def _timed(
    camera: str,
    names: Sequence[Name],
    options: ClockOptions,
    zone: tzinfo | None,
    sources: collections.Counter[str],
) -> list[Timed]:
    """`sources` counts where the clocks came from."""
    videos, start = [name.video for name in names], options.start
    named = in_zone(_named_clocks(camera, names, options), zone)
    created = {video: video.created for video in videos if video.created and video not in named}
    # A program that cuts or copies a recording gives its pieces the time of that work.
    are_pieces = len(created) > 1 and mostly_overlap(created)
    if start and (options.join or are_pieces):
        created = {}
    elif options.join and are_pieces:
        message = "%s: the times in the metadata overlap, so they give no clock; see `start`"
        logger.warning(message, camera)
        created = {}
    clocks = {"their names": named, "their metadata": in_zone(created, zone)}
    if isinstance(start, datetime):
        start = in_zone({videos[0]: start}, zone)[videos[0]]
        given = next((key for key, own in clocks.items() if len(own) >= min(len(videos), 2)), "")
        if not given:
            sources["`start`"] += len(videos)
            return [Timed(videos[0], start), *(Timed(video, follows=True) for video in videos[1:])]
        stamps = {video: to_stamp(clock) for video, clock in clocks.pop(given).items()}
        first = min(stamps.values())
        shifted = {video: start + timedelta(seconds=one - first) for video, one in stamps.items()}
        clocks[f"{given} and `start`"] = shifted
    elif start:
        if not named or any(name.clock and name.has_date for name in names):
            raise InputError(f"{camera}: `start` needs a time of day too, as in {start}T08:00")
        clocks["their names and `start`"] = clocks.pop("their names")
    sources.update({source: len(own) for source, own in clocks.items()})
    known = {video: clock for own in clocks.values() for video, clock in own.items()}
    rest = [video for video in videos if video not in known]
    return [
        *(Timed(video, known[video]) for video in sorted(known, key=lambda v: to_stamp(known[v]))),
        *(Timed(video, follows=options.join and at > 0) for at, video in enumerate(rest)),
    ]


def _named_clocks(
    camera: str, names: Sequence[Name], options: ClockOptions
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
        message = "%s: its date can be %s, so the name gives no clock (%s of %r); see `date_order`"
        logger.warning(message, unsure[0][0].name, unsure[0][1], _files(len(unsure)), camera)
    return clocks


def _with_overlaps(videos: Sequence[Timed]) -> list[Timed]:
    pairs = overlapping_pairs({one.video: one.clock for one in videos if one.clock})
    overlapping = set(itertools.chain(*pairs))
    if pairs:
        more = f", and so do {len(overlapping) - 2} more" * (len(overlapping) > 2)
        is_copied = pairs[0][0].created and pairs[0][0].created == pairs[0][1].created
        remedy = ". If they are pieces of one recording, give `start` or `join`" * bool(is_copied)
        message = "%s and %s overlap in time%s; none of these is joined to another file%s"
        logger.warning(message, *(video.name for video in pairs[0]), more, remedy)
    return [one._replace(overlaps=one.video in overlapping) for one in videos]


def _tell_sources(
    sources: collections.Counter[str], cameras: Sequence[Camera], options: ClockOptions
) -> None:
    timed = [(camera, one) for camera in cameras for one in camera.videos]
    if len(cameras) > 1 and any(one.video.in_folder for _, one in timed):
        logger.warning("%d cameras: %s", len(cameras), ", ".join(one.name for one in cameras))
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
