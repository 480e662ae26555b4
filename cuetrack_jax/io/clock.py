"""When a recording began, by its name, its metadata or the user's word."""

import contextlib
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Literal, NamedTuple

from cuetrack_jax.errors import InputError

DateOrder = Literal["ymd", "dmy", "mdy"]

# FFmpeg's options for reading only the metadata, which is 40 times as fast as opening to decode.
HEADER_ONLY = {"probesize": "32", "skip_frame": "all"}

_FIRST_YEAR = 1990  # A camera whose clock was never set says 1904, 1970 or 1980.
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_YEAR = r"(?:19|20)\d\d"
_TIME = r"""
    (?P<hour>\d\d|\d(?=[-_.:h])) (?P<mark>[-_.:h]?) (?P<minute>\d\d)
    (?: (?:(?P=mark)|m) (?P<second>\d\d) (?:[.,]?(?P<fraction>\d{3}(?:\d{3})?))? s? )? (?!\d)
    (?: [\s_]? (?P<half>[ap]m) (?![a-z]) )?
    (?P<offset> (?:z|[\s_]?utc)(?![a-z+]) | [+-](?:0\d|1[0-4]):?(?:00|30|45)(?!\d) )?
"""
# The three fields of a date, and the orders that they can be in. The first that fits is taken.
_DATES: tuple[tuple[str, tuple[DateOrder, ...]], ...] = (
    (rf"({_YEAR})[-_./ ]?(\d\d|{_MONTH})[-_./ ]?(\d\d)", ("ymd",)),
    (rf"({_YEAR})[-_./](\d\d?)[-_./](\d\d?)(?!\d)", ("ymd",)),
    (rf"(\d\d?)[-_. ]?({_MONTH})[-_. ]?({_YEAR})", ("dmy",)),
    (rf"({_MONTH})[-_. ]?(\d\d?),?[-_. ]?({_YEAR})", ("mdy",)),
    (rf"(\d\d?)[-_./](\d\d?)[-_./]({_YEAR})", ("dmy", "mdy")),
    (rf"(\d\d)(\d\d)({_YEAR})", ("dmy", "mdy")),
    (r"(\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?=[-_T ]?\d\d[-_.:]?\d\d[-_.:]?\d\d)", ("ymd", "dmy", "mdy")),
)
_FLAGS = re.IGNORECASE | re.VERBOSE | re.ASCII
_CLOCKS = [
    (re.compile(rf"(?<!\d){day}(?P<joint>[-_./,T ]{{0,3}}|[ _]at[ _]){_TIME}", _FLAGS), orders)
    for day, orders in _DATES
]
_TIME_ALONE = re.compile(rf"(?<!\d)(?=\d\d[-_:h]?\d\d|\d\d\.\d\d\.\d\d){_TIME}", _FLAGS)
_UNIX_TIME = re.compile(r"(?<!\d)(1[3-9]\d{8})(?:\.?(\d{3}))?(?!\d)")  # 2011 to 2033
_FROM_AND_TO = re.compile(r"(\d\d\.\d\d\.\d\d[-\[]){2}")  # Dahua's 08.15.00-08.30.00[R]

_DAY = rf"{_YEAR}[-_./]?\d\d[-_./]?\d\d|\d\d[-_.]\d\d[-_.]{_YEAR}"
_DAY_FOLDER = re.compile(
    rf"""(?<![^/]) ({_DAY})
    (?: [-_T ]? [0-2]\d (?: (?:[-_.]?\d\d){{1,2}} (?:_[\dA-F]{{4,}})* )?  # a time, and Axis's codes
      | [-_ ]? [AP]M
      | /[0-2]\d (?=/(?:{_DAY})) )?  # an hour, above the folders of its recordings
    (?![^-_ /])""",
    re.VERBOSE,
)
HOUR_FOLDER = re.compile(r"[01]\d|2[0-3]")
_FORMAT_FOLDERS = ("dav", "mp4")


class NamedClock(NamedTuple):
    readings: dict[DateOrder, datetime]  # by each order of day, month and year that gives a date
    before: str  # the rest of the name
    after: str
    has_century: bool = True  # Without one, a time of day can look like a date.


def clock_in_name(name: str) -> NamedClock | None:
    """The first date with a time of day. It has an offset only if the name states one.

    >>> clock_in_name("gate_2026-10-25_08.15.00")[:2]
    ({'ymd': datetime.datetime(2026, 10, 25, 8, 15)}, 'gate_')
    >>> list(clock_in_name("03-04-2026 0815").readings)
    ['dmy', 'mdy']
    """
    for pattern, orders in () if _FROM_AND_TO.match(name) else _CLOCKS:
        position = 0
        while match := pattern.search(name, position):
            readings, position = {}, match.start() + 1
            for order in orders:
                with contextlib.suppress(ValueError):
                    readings[order] = datetime.combine(_date(match, order), _time(match, name))
            if readings:
                has_century = any(len(field) == 4 for field in match.groups()[:3])
                return NamedClock(readings, *_around(match), has_century)
    if match := _UNIX_TIME.search(name):
        stamp = float(f"{match[1]}.{match[2] or 0}")
        return NamedClock({"ymd": datetime.fromtimestamp(stamp, UTC)}, *_around(match))
    return None


def time_in_name(name: str) -> tuple[time, str, str] | None:
    """A time of day, as in `0815` or `gate_08-15-00`, and the name before and after it."""
    if match := _TIME_ALONE.search(name):
        with contextlib.suppress(ValueError):
            return _time(match, name), *_around(match)
    return None


def day_in_folder(folder: str) -> NamedClock | None:
    """Midnight of the last day that a path with slashes names."""
    days = _DAY_FOLDER.findall(folder)
    return clock_in_name(f"{days[-1]} 0000") if days else None


def hour_in_folder(folder: str) -> str | None:
    """Such as "2026-10-25 08", if a day's folder is followed by an hour's."""
    hours = re.findall(rf"/({_DAY})/(\d\d)/", f"/{folder}/")
    return " ".join(hours[-1]) if hours else None


def camera_folder(folder: str, *, has_hours: bool = True) -> str:
    """A path with slashes, without its days. Below a day, a number up to 23 is an hour if it
    `has_hours`, and otherwise a channel.

    >>> camera_folder("north/2026/10/25/08"), camera_folder("20261025_south/dav")
    ('north', 'south')
    """
    above, *below = _DAY_FOLDER.split(folder)[::2]
    parts = [part.strip("-_ ") for part in "/".join(below).split("/")]
    parts = [one for one in parts if one not in _FORMAT_FOLDERS]
    parts = [one for one in parts if not (has_hours and HOUR_FOLDER.fullmatch(one))]
    return "/".join(filter(None, [*above.split("/"), *parts]))


def clock_in_metadata(tags: Mapping[str, str]) -> datetime | None:
    """From a container's tags. Apple's comes first: it survives editing, and has the offset."""
    tags = {key.lower(): value for key, value in tags.items()}
    for key in ("com.apple.quicktime.creationdate", "creation_time", "date"):
        with contextlib.suppress(KeyError, ValueError):
            clock = datetime.fromisoformat(tags[key].strip())
            if _FIRST_YEAR <= clock.year < 2100 and ":" in tags[key]:
                return clock
    return None


def parse_start(text: str) -> date:
    """A `datetime`, or a plain `date` if the text has no time of day."""
    for parse in (date.fromisoformat, datetime.fromisoformat):
        with contextlib.suppress(ValueError):
            if 1900 <= (start := parse(text)).year < 2200:
                return start
    named = clock_in_name(text)
    if (
        named
        and not (named.before + named.after).strip()
        and len(set(named.readings.values())) == 1
    ):
        return next(iter(named.readings.values()))
    problem = "is ambiguous" if named and len(named.readings) > 1 else "is not a date and time"
    raise InputError(f"`start` {text!r} {problem}; write 2026-10-25T08:00, perhaps with +02:00")


def moments(clock: datetime, zone: tzinfo | None) -> list[datetime]:
    """What a clock can mean in a zone, each with a fixed offset so that seconds can be added.

    It is two moments in the hour that repeats when summer time ends, and none in the hour that is
    skipped when it begins. Without a zone the clock stays as it is.

    >>> import zoneinfo
    >>> twice = moments(datetime(2026, 10, 25, 2, 30), zoneinfo.ZoneInfo("Europe/Berlin"))
    >>> [one.isoformat() for one in twice]
    ['2026-10-25T02:30:00+02:00', '2026-10-25T02:30:00+01:00']
    """
    if zone is None or clock.tzinfo:
        return [clock]
    early, late = (zone.utcoffset(clock.replace(fold=fold)) or timedelta() for fold in (0, 1))
    offsets = [early] if early == late else [early, late] if early > late else []
    return [clock.replace(tzinfo=timezone(offset)) for offset in offsets]


def _date(match: re.Match, order: DateOrder) -> date:
    year, month, day = (match[order.index(field) + 1] for field in "ymd")
    number = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
    found = date(int(year) + 2000 * (len(year) == 2), number, int(day))
    if found.year < _FIRST_YEAR:
        raise ValueError
    return found


def _time(match: re.Match, name: str) -> time:
    hour, offset = int(match["hour"]), (match["offset"] or "").upper()
    if match["half"] and hour <= 12:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    zone: tzinfo | None = None
    if offset.endswith(("Z", "UTC")) or name.startswith("PXL_"):  # Pixel phones name files in UTC.
        zone = UTC
    elif offset.startswith("+") or (offset and match.groupdict().get("joint") == "T"):
        zone = datetime.strptime(offset, "%z").tzinfo  # Elsewhere, 0800-0830 is from and to.
    microsecond = int((match["fraction"] or "").ljust(6, "0"))
    return time(hour, int(match["minute"]), int(match["second"] or 0), microsecond, zone)


def _around(match: re.Match) -> tuple[str, str]:
    return match.string[: match.start()], match.string[match.end() :]
