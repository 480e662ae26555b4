import os
from datetime import UTC, datetime
from pathlib import Path

import pytest

from cuetrack_jax.archive.cameras import ClockOptions, sort_into_cameras
from cuetrack_jax.archive.videos import Video, in_order, meets
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.clock import clock_in_metadata, clock_in_name, parse_start


@pytest.mark.parametrize(
    ("name", "clock"),
    [
        ("20261025_081530", "08:15:30"),
        ("ch01_20261025081530", "08:15:30"),
        ("192.168.1.64_01_20261025081530123", "08:15:30.123"),
        ("gate 2026-10-25 08.15.30", "08:15:30"),
        ("2026-10-25_08-15-30_001", "08:15:30"),
        ("2026-10-25T08:15:30.500+02:00", "08:15:30.5+02:00"),
        ("20261025T081530Z", "08:15:30+00:00"),
        ("20261025T081530-0500", "08:15:30-05:00"),
        ("2026-10-25_0815-0830", "08:15"),
        ("2026-10-25_0815_01", "08:15"),
        ("2026_1025_081530_001F", "08:15:30"),
        ("2026-10-25-08h15m30s", "08:15:30"),
        ("Screen Recording 2026-10-25 at 8.15.30 PM", "20:15:30"),
        ("2026-10-25 12.15.30 AM", "00:15:30"),
        ("25.10.2026 08.15", "08:15"),
        ("10-25-2026_081530", "08:15:30"),
        ("25102026_081530", "08:15:30"),
        ("25Oct2026_0815", "08:15"),
        ("October 25, 2026 08-15-30", "08:15:30"),
        ("PXL_20261025_081530123", "08:15:30.123+00:00"),
        ("rec_1792916130", "08:15:30+00:00"),
        ("1792916130250", "08:15:30.25+00:00"),
    ],
)
def test_the_usual_spellings_of_a_clock(name, clock):
    (found,) = set(clock_in_name(name).readings.values())
    assert found.isoformat() == datetime.fromisoformat(f"2026-10-25T{clock}").isoformat()


@pytest.mark.parametrize(
    "name",
    ["0800", "MOT17-09", "MVI_39031", "GX010042", "2026-10-25", "19700101_000000", "1920x1080"],
)
def test_other_numbers_are_no_clock(name):
    assert clock_in_name(name) is None


def test_metadata_prefers_the_local_clock_and_distrusts_one_that_was_never_set():
    tags = {"creation_time": "2026-10-25T09:00:00.000000Z"}
    assert clock_in_metadata(tags) == datetime(2026, 10, 25, 9, tzinfo=UTC)
    tags["com.apple.quicktime.creationdate"] = "2026-10-25T08:00:00+0100"
    assert clock_in_metadata(tags).isoformat() == "2026-10-25T08:00:00+01:00"
    assert clock_in_metadata({"creation_time": "1970-01-01T00:00:00Z", "date": "2026"}) is None


@pytest.mark.parametrize(
    ("text", "complaint"), [("03-04-2026 08:00", "ambiguous"), ("08:00", "not a date")]
)
def test_a_start_that_is_unclear_is_refused(text, complaint):
    with pytest.raises(InputError, match=complaint):
        parse_start(text)


def cameras(*names, seconds=900, modified=None, created=None, **options):
    videos = [
        Video(
            Path(os.sep, "site", name),
            name,
            True,
            1,
            (modified or {}).get(name, 0),
            seconds,
            created,
        )
        for name in names
    ]
    return {one.name: one.videos for one in sort_into_cameras(videos, ClockOptions(**options))}


def clocks(*names, **options):
    (videos,) = cameras(*names, **options).values()
    return [one.clock and one.clock.isoformat(timespec="minutes") for one in videos]


def test_an_ambiguous_date_gets_a_message_and_no_guess(caplog):
    assert clocks("03-04-2026_0800.mp4") == [None]
    assert "can be 04 Mar 2026 or 03 Apr 2026" in caplog.text
    assert clocks("03-04-2026_0800.mp4", date_order="mdy") == ["2026-03-04T08:00"]
    assert clocks("03-04-2026_0800.mp4", "13-04-2026_0800.mp4")[0] == "2026-04-03T08:00"
    assert clocks("261025_080000.mp4", date_order="ymd") == ["2026-10-25T08:00"]


def test_a_time_of_day_takes_its_date_from_the_folder_or_the_start_but_a_counter_is_none():
    days = cameras("a/2026-10-25/2345.mp4", "a/2026/10/26/0000.mp4")
    assert [one.clock for one in days["a"]] == [
        datetime(2026, 10, 25, 23, 45),
        datetime(2026, 10, 26),
    ]
    for start in ("2026-10-25", "2026-10-25T08:00"):
        assert clocks("0800.mp4", "0900.mp4", start=parse_start(start))[1] == "2026-10-25T09:00"
    assert clocks("2026-10-25/0001.mp4", "2026-10-25/0002.mp4") == [None, None]
    assert clocks("0800.mp4", "0900.mp4") == [None, None]
    with pytest.raises(InputError, match="needs a time of day"):
        clocks("clip.mp4", start=parse_start("2026-10-25"))


def test_a_start_puts_a_wrong_clock_right_and_keeps_its_gaps():
    names = "20000101_0000.mp4", "20000101_0100.mp4"
    assert clocks(*names, start=datetime(2026, 5, 1, 8)) == ["2026-05-01T08:00", "2026-05-01T09:00"]


def test_files_meet_across_the_start_of_summer_time(caplog):
    (videos,) = cameras(
        "20260329_0145.mp4", "20260329_0300.mp4", time_zone="Europe/Berlin"
    ).values()
    assert meets(videos[0].clock, 900, videos[1].clock)
    assert clocks("20260329_0230.mp4", time_zone="Europe/Berlin") == ["2026-03-29T02:30+01:00"]
    assert "was skipped in Europe/Berlin" in caplog.text


def test_the_hour_that_repeats_is_put_in_order(caplog):
    times = ["0130", "0200", "0200 (1)", "0230", "0230 (1)", "0300"]
    names = [f"20261025_{time}.mp4" for time in times]
    found = clocks(*names, seconds=1800, time_zone="Europe/Berlin")
    expected = ["01:30+02", "02:00+02", "02:30+02", "02:00+01", "02:30+01", "03:00+01"]
    assert [clock[11:-3] for clock in found] == expected
    assert "overlap" not in caplog.text


def test_a_lone_file_in_that_hour_goes_by_when_it_was_written_or_gets_a_message(caplog):
    name, written = "20261025_0230.mp4", datetime(2026, 10, 25, 1, 45, tzinfo=UTC).timestamp()
    late = clocks(name, time_zone="Europe/Berlin", modified={name: int(written * 1e9)})
    assert late == ["2026-10-25T02:30+01:00"] and "came twice" not in caplog.text
    assert clocks(name, time_zone="Europe/Berlin") == ["2026-10-25T02:30+02:00"]
    assert "came twice" in caplog.text


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("north_{}", "south_{}", ["north", "south"]),
        ("cam1_{}", "cam2_{}", ["cam1", "cam2"]),
        ("D01_{}", "D02_{}", ["D01", "D02"]),
        ("a/{}", "b/{}", ["a", "b"]),
    ],
)
def test_cameras_are_told_apart_in_one_folder_too(first, second, expected):
    times = "20261025_0800.mp4", "20261025_0815.mp4"
    found = cameras(*(form.format(time) for form in (first, second) for time in times))
    assert list(found) == expected
    assert not any(one.overlaps for videos in found.values() for one in videos)


def test_counters_and_end_times_make_no_new_camera():
    names = "part1_20261025080000_20261025081500.mp4", "part2_20261025081500_20261025083000.mp4"
    assert list(cameras(*names)) == ["site"]


def test_join_overrules_metadata_only_where_it_is_the_time_of_cutting():
    created = datetime(2026, 10, 25, tzinfo=UTC)
    (videos,) = cameras("a.mp4", "b.mp4", created=created).values()
    assert [one.overlaps for one in videos] == [True, True]
    (videos,) = cameras("a.mp4", "b.mp4", created=created, join=True).values()
    assert [(one.clock, one.follows) for one in videos] == [(None, False), (None, True)]


@pytest.mark.parametrize(
    ("names", "camera", "last"),
    [
        (
            [
                f"a/20261025_08{m}00_{code}_ACCC8E123456"
                for m, code in (("00", "A1F3"), ("01", "7BC2"), ("02", "FADE"))
            ],
            "a",
            "08:02:00",
        ),
        (
            [f"a/2026-10-25/001/dav/{h}/{h}.00.00-{h}.01.00[R][0@0][0]" for h in ("08", "09")],
            "a/001",
            "09:00:00",
        ),
        (["a/20261025/08/59", "a/20261025/09/00"], "a", "09:00:00"),
        (["2026-10-25/08/yard/59.10", "2026-10-25/09/yard/00.10"], "yard", "09:00:10+00:00"),
    ],
)
def test_recorders_codes_and_hour_folders_make_no_new_camera(names, camera, last):
    found = cameras(*(f"{name}.mp4" for name in names), seconds=60)
    assert list(found) == [camera] and found[camera][-1].clock.isoformat() == f"2026-10-25T{last}"


def test_a_recording_that_begins_in_the_hour_that_repeats():
    names = [f"20261025{time}.mp4" for time in ("025940", "025950", "020000")]
    found = clocks(*names, seconds=10, time_zone="Europe/Berlin")
    assert [clock[11:-3] for clock in found] == ["02:59+02", "02:59+02", "02:00+01"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["2026-06-12/001/dav/08/08.15.00-08.30.00[R][0@0][0]"], {"001": ["08:15:00"]}),
        (
            [
                f"2026-06-12/{name}[0@0][0]"
                for name in ("08.15.16-08.30.00[R]", "14.10.21-14.11.02[M]")
            ],
            {"site": ["08:15:16", "14:10:21"]},
        ),
        (["2026-06-12/081516-083000"], {"site": ["08:15:16"]}),
        (["2026-06-12/260612_081500"], {"site": ["08:15:00"]}),
        (["2026-06-12/IMG_0815", "2026-06-12/C0012"], {"site": [None, None]}),
        (["2026-06-12/0815", "2026-06-12/0816"], {"site": [None, None]}),
        (
            ["20260612AM/Gate-20260612-115900", "20260612PM/Gate-20260612-121400"],
            {"site": ["11:59:00", "12:14:00"]},
        ),
        (
            [
                f"20260612/08/20260612_081500_A1B2_ACCC8E123456/20260612_{h}/20260612_{h}1500_3F2A"
                for h in ("08", "09")
            ],
            {"site": ["08:15:00", "09:15:00"]},
        ),
        (["20260612_081500_NF", "20260612_083000_EF"], {"site": ["08:15:00", "08:30:00"]}),
        (["20260612_081500", "20260612_091500 - Copy"], {"site": ["08:15:00", "09:15:00"]}),
        (
            ["2026-06-12/01/20260612_081500", "2026-06-12/02/20260612_081500"],
            {"01": ["08:15:00"], "02": ["08:15:00"]},
        ),
        (
            [f"Door_0{door}_20260612_1{hour}0000" for hour, door in enumerate((1, 2, 2, 1))],
            {"Door_01": ["10:00:00", "13:00:00"], "Door_02": ["11:00:00", "12:00:00"]},
        ),
    ],
)
def test_the_layouts_of_recorders(names, expected):
    found = cameras(*(f"{name}.mp4" for name in names))
    clocks = {name: [one.clock and str(one.clock) for one in own] for name, own in found.items()}
    assert clocks == {
        name: [time and f"2026-06-12 {time}" for time in own] for name, own in expected.items()
    }


def test_a_counter_that_begins_anew_each_day_makes_no_cameras():
    names = [f"{n}_2026061{day}_0{n}0000.mp4" for day in range(3) for n in range(1, 9)]
    assert list(cameras(*names)) == ["site"]


def test_a_start_keeps_the_gaps_beside_a_stray_file_and_those_of_metadata():
    start = datetime(2026, 5, 1, 8)
    found = clocks("20000101_0000.mp4", "20000101_0900.mp4", "test.mp4", start=start)
    assert found == ["2026-05-01T08:00", "2026-05-01T17:00", None]
    videos = [
        Video(Path(os.sep, "site", name), name, True, 1, 0, 60, datetime(2020, 1, 1, hour))
        for name, hour in (("a.mov", 0), ("b.mov", 9))
    ]
    (camera,) = sort_into_cameras(videos, ClockOptions(start))
    assert [one.clock.hour for one in camera.videos] == [8, 17]


def test_gopro_chapters_follow_each_other():
    created = {"0042": datetime(2026, 5, 1, 8), "0043": datetime(2026, 5, 1, 9)}
    names = ["GH010042.MP4", "GH010043.MP4", "GH020042.MP4", "GH030042.MP4"]
    videos = in_order(
        Video(Path(name), name, True, 1, 0, 600, created[name[4:8]]) for name in names
    )
    assert [f"{one.name[2:8]} {one.created:%H:%M}" for one in videos] == [
        "010042 08:00",
        "020042 08:10",
        "030042 08:20",
        "010043 09:00",
    ]
