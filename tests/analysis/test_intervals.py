from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from cuetrack_jax.analysis.intervals import Intervals, parse_every
from cuetrack_jax.analysis.plans import Plan
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.observed import Observed, Span, read_observed, write_observed
from cuetrack_jax.io.site import read_site

RELEASED = Path(__file__).parents[1] / "released" / "counting"


def watched(start, seconds, zone=None):
    return Observed("a", zone, None, (Span(datetime.fromisoformat(start), 0, seconds, 1, 1),))


def starts(intervals):
    return [intervals.label(start).isoformat() for start in intervals.starts]


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("Europe/Berlin", "2026-03-29"),
        ("Europe/Berlin", "2026-10-25"),
        ("America/Santiago", "2026-09-06"),  # has no midnight
        ("America/Havana", "2026-11-01"),  # has two
        ("Australia/Lord_Howe", "2026-04-05"),  # moves by half an hour
        ("Asia/Kathmandu", "2026-06-01"),
    ],
)
def test_intervals_begin_wherever_the_clock_shows_a_multiple(zone, day):
    first = pd.Timestamp(day, tz="UTC") - pd.Timedelta(days=2)
    minutes = pd.date_range(first, periods=4 * 1440, freq="min").tz_convert(ZoneInfo(zone))
    recording = watched(first.isoformat(), 4 * 86400, zone)
    quarters = Intervals([recording], 900)
    assert starts(quarters) == [at.isoformat() for at in minutes[minutes.minute % 15 == 0]]
    assert (quarters.watched == 900).all()
    days = Intervals([recording], 86400)
    assert (days.watched / 60).tolist() == np.unique(minutes.date, return_counts=True)[1].tolist()


def test_offsets_alone_give_the_hour_that_comes_twice():
    recordings = [watched(f"2026-10-25T02:00:00+0{hours}:00", 3600) for hours in (2, 1)]
    assert starts(Intervals(recordings, 3600)) == [
        "2026-10-25T02:00:00+02:00",
        "2026-10-25T02:00:00+01:00",
    ]


def test_weeks_begin_on_monday_and_a_clock_from_1970_adds_no_decades():
    recordings = [watched("1970-01-01T00:05", 60), watched("2026-10-25T12:00", 86400)]
    assert starts(Intervals(recordings, 7 * 86400)) == [
        f"{day}T00:00:00" for day in ("1969-12-29", "2026-10-19", "2026-10-26")
    ]


@pytest.mark.parametrize("text", ["15", "0min", "500ms", "0.5s", "36h", "1month", "", "-1h"])
def test_an_unclear_interval_is_refused(text):
    with pytest.raises(InputError, match="15min"):
        parse_every(text)


def test_released_files_are_read_whole(tmp_path):
    observed = read_observed(RELEASED / "0259.txt")
    span = Span(
        datetime.fromisoformat("2026-10-25T00:59Z"), 60, 120, 1501, 3000, "north/gate/0259.mp4"
    )
    assert observed == Observed("north/gate", "Europe/Berlin", (320, 180), (span,), "0258.txt")
    write_observed(tmp_path / "a.csv", observed)
    assert read_observed(tmp_path / "a.csv") == observed
    plan = Plan(read_site(RELEASED / "site.toml"))
    places, counting, camera = plan.for_camera("gate")
    assert [(place.kind, place.name) for place in places] == [
        ("line", "Straße 1"),
        ("zone", "room"),
    ]
    assert (counting["point"], counting["margin"]) == ("centre", 0.1)
    assert counting["ground"].positions(np.array([[100, 50]]))[0] == pytest.approx([10, 5])
    assert (camera.classes, camera.time_zone) == (("car", 7), "Europe/Berlin")
    assert camera.ignores(np.array([[40, 10], [10, 40]])).tolist() == [True, False]
    assert plan.for_camera("other").camera.time_zone == "Asia/Kathmandu"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("version = 2", "has version 2"),
        ("", "has no camera"),
        ("[cameras.a]\nline = {}", "did you mean 'lines'"),
        ("[cameras.a.lines]\ndoor = [1, 2, 3, 4]", "camera 'a': lines.door.*write points as"),
        ("[cameras.a.lines]\ndoor = [[5, 5], [5, 5]]", "camera 'a': line 'door': has no length"),
        ("[cameras.a]\nground = [[1, 2, 3, 4]]", "camera 'a': its ground needs four"),
        ("[cameras.a]\nignore = [[[0, 0], [9, 9], [9, 0], [0, 9]]]", "edges that cross"),
        ("time_zone = 'Europe'\n[cameras.a]", "time zone 'Europe' is unknown"),
    ],
)
def test_a_mistake_in_the_site_file_is_named(tmp_path, text, cause):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(InputError, match=f"site.toml: .*{cause}"):
        Plan(read_site(tmp_path / "site.toml"))
