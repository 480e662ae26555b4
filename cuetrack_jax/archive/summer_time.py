"""Placing clocks in a time zone, also in the hours that summer time skips and repeats."""

import logging
from datetime import datetime, timedelta, timezone, tzinfo

from cuetrack_jax.archive.videos import Video, meets
from cuetrack_jax.io.clock import moments
from cuetrack_jax.io.observed import LEAST_OVERLAP, to_stamp

logger = logging.getLogger(__name__)

_WRITING_SECONDS = 600  # after its end, within which a recorder has closed a file


def in_zone(clocks: dict[Video, datetime], zone: tzinfo | None) -> dict[Video, datetime]:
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
        LEAST_OVERLAP - video.seconds
        < to_stamp(clock) - to_stamp(start)
        < other.seconds - LEAST_OVERLAP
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
