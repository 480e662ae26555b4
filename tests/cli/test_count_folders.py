import collections
import csv
import datetime
import itertools
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import cuetrack_jax as ct
from benchmarks import junction
from cuetrack_jax.analysis import Line, Zone, count, timed_tracks
from cuetrack_jax.cli.main import main
from cuetrack_jax.io import spreadsheets, track_parts
from cuetrack_jax.io.observed import Observed, Span, write_observed

FPS = 10
GATE = ["--line", "gate=161,20,161,170"]
ROOM = ["--zone", "room=101,60,221,60,221,170,101,170"]
SHEETS = ["--totals", "totals.csv", "--movements", "movements.csv", "--out", "events.csv"]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def walkers(*seconds, name="car"):
    """Each begins at its time, enters the room after 0.8 s, crosses after 2, and leaves at 3.2."""
    steps = np.tile(np.arange(40), len(seconds))
    frames = np.repeat(np.multiply(seconds, FPS).round(), 40) + steps + 1
    return ct.Table(
        np.add([45, 100, 85, 150], np.outer(steps, [5, 0, 5, 0])),
        frames=frames,
        times=(frames - 1) / FPS,
        ids=np.repeat(np.arange(len(seconds)) + 1, 40),
        classes=0,
        class_names=[name],
    ).in_frame_order()


def span(start, seconds, time=0):
    start = start and datetime.datetime.fromisoformat(start)
    return Span(start, time, seconds, round(time * FPS) + 1, round(seconds * FPS))


def save(name, tracks, *spans, zone=None, continues=None):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    ct.write_table(name, tracks)
    if spans:
        write_observed(Path(name), Observed(Path(name).parent.name, zone, None, spans, continues))


def save_cut(folder, tracks, edges, suffix=".csv", restart=False):
    """A file from each of the frames `edges` to the next."""
    for index, (first, end) in enumerate(itertools.pairwise(edges)):
        rows, time = tracks[(tracks.frames >= first) & (tracks.frames < end)], (first - 1) / FPS
        start = (datetime.datetime(2026, 5, 1, 8) + datetime.timedelta(seconds=time)).isoformat()
        if restart:
            rows, time = rows.replace(frames=rows.frames - first + 1, times=rows.times - time), 0
        before = f"{index - 1}{suffix}" if index else None
        save(
            f"{folder}/{index}{suffix}",
            rows,
            span(start, (end - first) / FPS, time),
            continues=before,
        )


def rows_of(name, *fields, **having):
    with Path(name).open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if having.items() <= row.items()]
    return [tuple(row[field] for field in fields or row) for row in rows]


def results(folder, *options):
    main(["count", folder, *options, *SHEETS, "--every", "20s"])
    return [rows_of(name) for name in SHEETS[1::2]]


def test_no_traffic_is_0_and_no_recording_is_empty():
    zone = "Europe/Berlin"
    save("in/a/1.csv", walkers(10, 11, 297.9, 298), span("2026-10-25T02:40+02:00", 1200), zone=zone)
    save("in/a/2.csv", walkers(), span("2026-10-25T02:15+01:00", 450), zone=zone)
    main(["count", "in", *GATE, *ROOM, "--every", "15min", *SHEETS])
    assert rows_of(
        "totals.csv", "start", "source", "class", "count", "observed", event="backward"
    ) == [
        ("2026-10-25T02:30:00+02:00", "a", "car", "3", "0.3333"),
        ("2026-10-25T02:45:00+02:00", "a", "car", "1", "1.0"),
        ("2026-10-25T02:00:00+01:00", "a", "car", "", "0.0"),
        ("2026-10-25T02:15:00+01:00", "a", "car", "0", "0.5"),
    ]
    assert rows_of("totals.csv", "count", "mean_inside", "most_inside", event="enter") == [
        ("4", str(round((2.4 + 2.4 + 1.3 + 1.2) / 300, 4)), "2"),
        ("0", str(round((1.1 + 1.2) / 900, 4)), "2"),
        ("", "", ""),
        ("0", "0.0", "0"),
    ]
    assert rows_of("totals.csv", "mean_stay", event="exit") == [("2.4",), ("2.4",), ("",), ("",)]
    assert rows_of("events.csv", "clock", place="gate")[0] == ("2026-10-25T02:40:12.000+02:00",)


def test_without_a_clock_each_file_is_a_source_in_seconds():
    save("in/a/x.txt", walkers(0, 70))
    save("in/b/x.txt", walkers(1))
    for _ in range(2):  # the second run finds the first's results among the tracks
        main(
            [
                "count",
                "in",
                *GATE,
                "--fps",
                "10",
                "--every",
                "1min",
                "--totals",
                "in/totals.csv",
                "--out",
                "in/events.csv",
            ]
        )
    assert rows_of("in/totals.csv", "start", "source", "count", "observed", event="backward") == [
        ("0", "a/x", "1", "1.0"),
        ("60", "a/x", "1", "0.2333"),
        ("0", "b/x", "1", "0.0833"),
    ]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_the_clock_column_is_enough(suffix):
    tracks = walkers(0, 50, 116)
    observed = Observed("", "Europe/Berlin", None, (span("2026-03-29T01:59+01:00", 120),))
    save(f"a{suffix}", tracks.with_extras(clock=observed.clock_texts(tracks.times)))
    main(["count", f"a{suffix}", *GATE, "--every", "1min", *SHEETS])
    assert rows_of("totals.csv", "start", "source", "count", "observed", event="backward") == [
        ("2026-03-29T01:59:00+01:00", "a", "2", "1.0"),
        ("2026-03-29T03:00:00+02:00", "a", "1", "1.0"),
    ]


def test_a_gap_inside_a_file_is_not_observed_and_nobody_leaves_in_it():
    tracks = walkers(58, 180)
    tracks = tracks[(tracks.times < 60) | (tracks.times >= 180)]
    save("a/all.csv", tracks, span("2026-05-01T08:00", 60), span("2026-05-01T08:03", 60, 180))
    main(["count", "a", *ROOM, "--every", "1min", *SHEETS])
    assert rows_of("totals.csv", "count", event="enter") == [("1",), ("",), ("",), ("1",)]
    assert rows_of("totals.csv", "count", event="exit") == [("0",), ("",), ("",), ("1",)]


def test_time_that_two_files_cover_is_counted_once(capsys):
    save("a/1.csv", walkers(10, 55), span("2026-05-01T08:00:00", 60))
    save("a/2.csv", walkers(5, 30), span("2026-05-01T08:00:50", 60))
    save("a/copy.csv", walkers(10, 55), span("2026-05-01T08:00:00", 60))
    main(["count", "a", *GATE, *SHEETS])
    assert rows_of("totals.csv", "source", "count", event="backward") == [("a", "3"), ("copy", "2")]
    assert "copy.csv: covers the time of a/1.csv" in capsys.readouterr().err


def test_bad_files_are_named_and_the_others_counted(capsys):
    save_cut("in/a", walkers(10, 70, 130), [1, 601, 1201, 1801])
    Path("in/a/1.csv").write_text(Path("in/a/1.csv").read_text().replace("car,1.0", "car,oops", 1))
    save("in/b/1.csv", walkers(10), span(None, 5))
    save("in/c/1.csv", walkers(10))
    Path("in/c/1.csv.observed.json").write_text("{")
    with pytest.raises(SystemExit, match="3 of the files"):
        main(["count", "in", *GATE, "--every", "1min", *SHEETS])
    assert rows_of("totals.csv", "count", event="backward") == [("1",), ("",), ("1",)]
    errors = capsys.readouterr().err
    for cause in ("1.csv, line 2: 'oops'", "1.csv: has a frame 101", "observed.json: is not JSON"):
        assert cause in errors


def test_files_after_a_bad_one_keep_their_times_without_a_clock():
    for index in range(3):
        save(f"a/{index}.csv", walkers(10), span(None, 60), continues=f"{index - 1}.csv")
    Path("a/1.csv").write_bytes(b"\xff\xfe\x00")
    with pytest.raises(SystemExit, match="1 of the files"):
        main(["count", "a", *GATE, "--every", "1min", *SHEETS])
    counts = rows_of("totals.csv", "source", "start", "count", event="backward")
    assert counts == [("a", "0", "1"), ("a", "60", ""), ("a", "120", "1")]


def test_a_bad_first_file_does_not_hide_its_folder():
    save("in/a/1.txt", walkers(10))
    Path("in/a/0.txt").write_bytes(b"\xff\xfe\x00")
    with pytest.raises(SystemExit, match="1 of the files"):
        main(["count", "in", *GATE, *SHEETS])
    assert rows_of("totals.csv", "source", "count", event="backward") == [("a/1", "1")]


def test_results_stay_if_nothing_can_be_counted():
    Path("in").mkdir()
    Path("totals.csv").write_text("earlier")
    with pytest.raises(SystemExit, match="nothing could be counted"):
        main(["count", "in", *GATE, *SHEETS])
    assert Path("totals.csv").read_text() == "earlier"


def test_the_site_gives_each_camera_its_places_classes_and_zone():
    both = ct.Table.concatenate([walkers(1), walkers(9, name="dog").replace(ids=2)])
    for camera in "abcd":
        save(f"in/{camera}/1.csv", both, span("2026-05-01T08:00Z", 60))
    gate = "lines.gate = [[161, 20], [161, 170]]"
    Path("site.toml").write_text(
        f"[cameras.a]\n{gate}\nclasses = ['Dog']\ntime_zone = 'Asia/Tokyo'\n"
        f"[cameras.b]\n{gate}\nignore = [[[150, 0], [300, 0], [300, 200], [150, 200]]]\n"
        "[cameras.c]\nlines.door = [[100, 20], [100, 170]]\n"
    )
    with pytest.raises(SystemExit, match="1 of the files"):  # d has no entry
        main(["count", "in", "--site", "site.toml", *SHEETS])
    assert rows_of(
        "totals.csv", "time_of_day", "source", "place", "class", "count", event="backward"
    ) == [
        ("17:00:00", "a", "gate", "dog", "1"),
        ("08:00:00", "b", "gate", "", "0"),
        ("08:00:00", "c", "door", "car", "1"),
        ("08:00:00", "c", "door", "dog", "1"),
    ]


def test_a_workbook_has_names_as_text_and_counts_as_numbers(monkeypatch):
    monkeypatch.setattr(spreadsheets, "SHEET_ROWS", 4)
    save("007/1.csv", walkers(1, name="{=A1}"), span("2026-05-01T08:00", 60))
    save("007/2.csv", walkers(), span("2026-05-01T08:02", 60))
    main(["count", "007", "--line", "=1+1=161,20,161,170", "--every", "1min", "--totals", "t.xlsx"])
    first, second = openpyxl.load_workbook("t.xlsx")
    cells = {heading.value: cell for heading, cell in zip(first[1], first[3], strict=True)}
    texts = [(cells[name].value, cells[name].data_type) for name in ("source", "place", "class")]
    assert texts == [("007", "s"), ("=1+1", "s"), ("{=A1}", "s")]
    assert (cells["start"].value, cells["time_of_day"].value) == (
        "2026-05-01T08:00:00",
        datetime.time(8),
    )
    counts = [cell.value for sheet in (first, second) for cell in sheet["G"]]
    assert counts == ["count", 0, 1, None, None, "count", 0, 0]


def test_a_crossing_in_filled_rows_counts_as_hidden():
    tracks = walkers(0, 10)
    save("a.csv", tracks.with_extras(filled=(tracks.times > 1) & (tracks.times < 3), doubt=0.5))
    main(["count", "a.csv", *GATE, *SHEETS])
    assert rows_of("totals.csv", "count", "hidden", event="backward") == [("2", "1")]


def test_a_movement_goes_from_the_first_place_left_to_the_last_reached():
    def box(name, left, right):
        return Zone(name, [left, 60, right, 60, right, 170, left, 170])

    def ways(*places):
        return [(*one[3:5], round(one.seconds, 3)) for one in count(walkers(0), places).movements]

    a, b, c = (Line(name, [x, 20, x, 170]) for name, x in zip("abc", (91, 161, 231), strict=True))
    assert ways(c, b, a) == ways(box("all", 70, 250), a, c) == [("a", "c", 2.8)]
    assert ways(box("in", 50, 101), box("out", 201, 300)) == [("in", "out", 2.0)]
    assert ways(box("in", 50, 161), box("out", 141, 300)) == [("in", "out", 0)]
    assert ways(a) == ways(box("all", 70, 250)) == ways(box("all", 70, 250), b) == []


@pytest.fixture
def fleet():
    Path("site.toml").write_text(junction.SITE)
    return junction.vehicles(60, 600)


def test_a_junctions_turns_are_the_known_ones(fleet):
    save_cut("a", junction.tracks(fleet, FPS), [1, 601])
    results("a", "--site", "site.toml")
    left, reached = fleet.frames_at_lines()
    known = collections.defaultdict(list)
    for at in range(len(left)):
        way = junction.ARMS[fleet.origins[at]], junction.ARMS[fleet.destinations[at]]
        start = f"08:00:{(np.ceil(left[at]) - 1) // (20 * FPS) * 20:02.0f}"
        known[start, *way, junction.CLASSES[fleet.classes[at]]].append((reached - left)[at] / FPS)
    rows = rows_of("movements.csv", "time_of_day", "from", "to", "class", "count", "mean_seconds")
    found = {row[:4]: (int(row[4]), float(row[5])) for row in rows if row[4] != "0"}
    assert found.keys() == known.keys()
    for key, seconds in known.items():
        assert found[key] == pytest.approx((len(seconds), np.mean(seconds)), abs=0.12)


@pytest.mark.parametrize(
    ("suffix", "restart"), [(".csv", True), (".txt", False), (".parquet", False)]
)
def test_neither_cuts_nor_blocks_change_any_result(fleet, monkeypatch, suffix, restart):
    tracks = junction.tracks(fleet, FPS)
    options = ["--site", "site.toml", "--positions", "positions.csv"]
    save_cut("whole/a", tracks, [1, 601], suffix)
    whole, positions = results("whole", *options), rows_of("positions.csv")
    save_cut("cut/a", tracks, [1, 2, 130, 133, 420, 601], suffix, restart)
    monkeypatch.setattr(track_parts, "LARGE_BYTES", 0)
    monkeypatch.setattr(track_parts, "BLOCK_BYTES", 2**16)
    monkeypatch.setattr(timed_tracks, "WINDOW_ROWS", 1024)
    assert len(track_parts.read_parts(Path(f"cut/a/3{suffix}"), track_parts.Hints())) > (
        suffix != ".parquet"
    )
    assert results("cut", *options) == whole
    assert rows_of("positions.csv") == positions


def test_pets09_in_four_files_gives_the_same_as_whole(real_data):
    tracks = ct.read_table(real_data / "MOT15/train/PETS09-S2L1/gt/gt.txt", tracks=True)
    tracks = tracks.replace(times=(tracks.frames - 1) / FPS)
    places = ["--line", "road=400,100,400,500", "--zone", "corner=450,180,700,180,700,350,450,350"]
    save_cut("whole/a", tracks, [1, 796])
    save_cut("cut/a", tracks, [1, 200, 399, 598, 796], restart=True)
    whole = results("whole", *places)
    assert results("cut", *places) == whole
    assert len(whole[2]) > 50


def test_detracs_vehicles_go_up_one_carriageway_and_down_the_other(real_data):
    path = real_data / "DETRAC/MVI_39031/gt/gt.txt"
    lines = ["far=300,230,750,230", "right=690,450,960,450", "left=150,480,690,480"]
    main(["count", str(path), "--line", *lines, *SHEETS])
    rows = np.loadtxt(path, delimiter=",")

    def mean_seconds(ids, near):
        tracks = [rows[rows[:, 1] == one] for one in ids]
        frames = [
            own[(own[:, 3] + own[:, 5] > 230) & (own[:, 3] + own[:, 5] < near)] for own in tracks
        ]
        return pytest.approx(np.mean(list(map(len, frames))) / 25, abs=0.05)

    found = rows_of("movements.csv", "from", "to", "count", "mean_seconds")
    assert [(*row[:3], float(row[3])) for row in found] == [
        ("far", "left", "6", mean_seconds([5, 6, 7, 8, 9, 11], 480)),
        ("right", "far", "8", mean_seconds([1, 2, 3, 4, 10, 12, 13, 15], 450)),
    ]
