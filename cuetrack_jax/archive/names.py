"""What the names and folders that recorders give their videos say of clocks and cameras."""

import collections
import itertools
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import date, datetime, time
from typing import NamedTuple, TypeVar

from cuetrack_jax.archive.videos import Video, mostly_overlap
from cuetrack_jax.io.clock import (
    HOUR_FOLDER,
    NamedClock,
    camera_folder,
    clock_in_name,
    day_in_folder,
    hour_in_folder,
    time_in_name,
)
from cuetrack_jax.io.observed import to_stamp

Item = TypeVar("Item")

_WORDS = r"(?:camera|cam|channel|ch)[-_ ]?\d+|[^\W\d_]+"
_WORDS_AND_NUMBERS = r"[^\W_]+"
_NOT_A_LABEL = re.compile(
    r"""\d\d[-.]\d\d[-.]\d\d  # an end time
    | \(\d+\) | \ [Cc]opy\b  # a copy
    | \[[A-Z\d@]{1,3}\] | (?<=^_)[NEPM](?=[FRI]$)  # why Dahua or BlackVue recorded""",
    re.VERBOSE,
)
_CODE = re.compile(r"(?<![^\W_])(?:[\dA-F]{4,}|(?=[a-f]*\d)[\da-f]{4,})(?![^\W_])")  # hexadecimal
_SHOT_NUMBER = re.compile(r"(IMG|MVI|MOV|DSC[FN]?|DJI|GOPR|C|MAH)_?\d{4}")  # of a hand-held camera
_MINUTE_AT_MOST = 62  # seconds


class Name(NamedTuple):
    video: Video
    clock: NamedClock | None
    has_date: bool = True  # or else the name has only a time of day, and the date is from elsewhere


def by_folder(videos: Sequence[Video]) -> dict[str, list[Video]]:
    """By their folders, without those for days and hours."""
    groups: dict[str, list[Video]] = {}
    for folder, own in _grouped(videos, lambda video: camera_folder(_folder(video))).items():
        channels = _grouped(own, lambda video: camera_folder(_folder(video), has_hours=False))
        groups |= {folder: own} if _are_hours(channels) else channels
    return groups


def read_names(videos: Sequence[Video], start: date | None) -> list[Name]:
    """A time of day alone takes its date from its folders or `start`, unless it is a counter."""
    names = [Name(video, _clock_of(video)) for video in videos]
    times = [(name.video, _time_of(name.video)) for name in names if not name.clock]
    known = [(video, *found) for video, found in times if found]
    if not known or _are_counters([(video, of_day) for video, of_day, *_ in known]):
        return names
    if isinstance(start, datetime):  # It must show that the first name is a time.
        start = start.date() if f"{start:%H%M}" == f"{known[0][1]:%H%M}" else None
    given, dated = clock_in_name(f"{start} 0000") if len(known) == len(times) else None, {}
    for video, of_day, before, after in known:
        if day := day_in_folder(video.path.parent.as_posix()) or given:
            readings = {key: datetime.combine(one, of_day) for key, one in day.readings.items()}
            dated[video] = Name(video, NamedClock(readings, before, after), has_date=False)
    return [dated.get(name.video, name) for name in names]


def by_label(names: Sequence[Name]) -> dict[str, list[Name]]:
    """Names that have clocks, by the rest of their words.

    Numbers tell cameras apart only where most files overlap, or where the same few come again and
    again before the clock.
    """
    codes = collections.Counter(code for name in names for code in _CODE.findall(name.video.name))

    def tokens(text: str, pattern: str) -> list[str]:
        if end := clock_in_name(text):
            text = f"{end.before} {end.after}"
        text = _CODE.sub(
            lambda code: code[0] if codes[code[0]] > len(names) / 100 + 1 else " ",
            _NOT_A_LABEL.sub(" ", text),
        )
        return re.findall(pattern, text, re.IGNORECASE)

    def label(name: Name, before: str, after: str) -> str:
        assert name.clock
        return "_".join(tokens(name.clock.before, before) + tokens(name.clock.after, after))

    groups: dict[str, list[Name]] = collections.defaultdict(list)
    for words, alike in _grouped(names, lambda name: label(name, _WORDS, _WORDS)).items():
        clocks = {name.video: min(name.clock.readings.values()) for name in alike}
        alike.sort(key=lambda name: to_stamp(clocks[name.video]))
        labels = [label(name, _WORDS_AND_NUMBERS, _WORDS) for name in alike]
        if not _are_camera_numbers(labels):
            numbered = [label(name, _WORDS_AND_NUMBERS, _WORDS_AND_NUMBERS) for name in alike]
            labels = numbered if mostly_overlap(clocks) else [words] * len(alike)
        for name, own in zip(alike, labels, strict=True):
            groups[own].append(name)
    return groups


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> dict:
    groups = collections.defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _folder(video: Video) -> str:
    return video.name.rpartition("/")[0]


def _are_hours(folders: dict[str, list[Video]]) -> bool:
    """Whether their numbers keep step with the names' hours, perhaps in another time zone."""
    leads = collections.Counter(
        (min(clock.readings.values()).hour - int(number)) % 24
        for folder, videos in folders.items()
        for number in filter(HOUR_FOLDER.fullmatch, folder.split("/")[-1:])
        for clock in filter(None, map(_clock_of, videos))
    )
    return max(leads.values(), default=0) >= 0.8 * leads.total()


def _clock_of(video: Video) -> NamedClock | None:
    """From its name, or from folders for the day and hour and a name that has only the minute."""
    folder, stem = video.path.parent.as_posix(), video.path.stem
    minute = re.fullmatch(r"(\d\d)(\.\d\d)?", stem)
    if minute and video.seconds < _MINUTE_AT_MOST and (hour := hour_in_folder(folder)):
        second = f"{minute[2]}Z" if minute[2] else ""  # Frigate writes this form, in UTC.
        return clock_in_name(f"{hour}.{minute[1]}{second}")
    if (named := clock_in_name(stem)) and not named.has_century and (day := day_in_folder(folder)):
        # Either the folder tells the order of the date, or the name is a time and an end time.
        days = {one.date() for one in day.readings.values()}
        readings = {key: one for key, one in named.readings.items() if one.date() in days}
        return named._replace(readings=readings) if readings else None
    return named


def _time_of(video: Video) -> tuple[time, str, str] | None:
    return None if _SHOT_NUMBER.fullmatch(video.path.stem) else time_in_name(video.path.stem)


def _are_counters(times: Sequence[tuple[Video, time]]) -> bool:
    """Numbers that rise by one, on files that are not a minute long. Short clips may begin a minute
    apart, so theirs must also start at 0001."""
    numbers = [int(f"{of_day:%H%M%S}") for _, of_day in times]
    steps = {after - before for before, after in itertools.pairwise(numbers)}
    lengths = [video.seconds for video, _ in times]
    if any(abs(seconds - 60) < 2 for seconds in lengths):
        return False
    is_counting = 1 in steps or 100 in steps or numbers == [100]
    return is_counting and (numbers[0] <= 100 or min(lengths) > _MINUTE_AT_MOST)


def _are_camera_numbers(labels: Sequence[str]) -> bool:
    """Of files in order of time: whether a few labels recur, and do not just count up."""
    numbers = [int("0" + re.sub(r"\D", "", label)) for label in labels]
    rises = sum(after == before + 1 for before, after in itertools.pairwise(numbers))
    return 1 < len(set(labels)) <= len(labels) / 2 and rises < 0.75 * (len(labels) - 1)
