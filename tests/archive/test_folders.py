import contextlib
import shutil
from pathlib import Path

import numpy as np
import pytest

from cuetrack_jax.archive import joining, outputs, tracking
from cuetrack_jax.cli.main import main
from cuetrack_jax.detectors.function import FunctionDetector
from cuetrack_jax.io.video_colours import Colours
from cuetrack_jax.io.video_decoder import Decoder
from cuetrack_jax.pipeline import pipeline
from tests.archive.footage import boxes_in, find_cars, ids, observed, record, results, rows, shorten

CUTS = [0, 50, 110, 150, 230]
NAMES = [f"a/20261025_0800{cut // 10:02}" for cut in CUTS[:-1]]


@pytest.fixture(autouse=True)
def seen(tmp_path, monkeypatch):
    """The working folder, and a list with an entry for each frame that the detector is given."""
    calls = []

    def counting(image):
        calls.append(1)
        return find_cars(image)

    counting.class_names = find_cars.class_names
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pipeline, "load_detector", lambda *_, **__: FunctionDetector(counting))
    monkeypatch.setattr("cuetrack_jax.archive.detecting._loaded", type("Loaded", (), {})())
    return calls


@pytest.fixture
def pieces():
    for name, first, stop in zip(NAMES, CUTS, CUTS[1:], strict=False):
        record(f"in/{name}.mp4", first, stop)


def run(line):
    main(["track", *line.split(), "--tiles", "off"])


def fails(line):
    with pytest.raises(SystemExit) as exit:
        run(line)
    return exit.value.code


def identities(paths, firsts):
    """The pairs of a true square and an ID that it had."""
    pairs = set()
    for path, first in zip(paths, firsts, strict=True):
        for row in rows(path):
            truth = boxes_in(first + int(row["frame"]) - 1)
            (number,) = [n for n, box in truth.items() if abs(box[1] - float(row["y1"])) < 5]
            assert abs(truth[number][0] - float(row["x1"])) < 2
            pairs.add((number, int(row["id"])))
    return pairs


@pytest.mark.parametrize("mode", ["--stride 1", "--stride 1 --no-refine"])
def test_a_recording_in_four_files_has_the_rows_of_the_whole(pieces, mode):
    record("whole.mp4", 0, CUTS[-1])
    run(f"whole.mp4 --out whole.csv {mode}")
    run(f"in --out joined.csv {mode}")
    whole, joined = rows("whole.csv"), rows("joined.csv")
    assert [{name: row[name] for name in whole[0] if name != "version"} for row in joined] == [
        {name: row[name] for name in row if name != "version"} for row in whole
    ]
    assert joined[-1]["clock"] == "2026-10-25T08:00:22.900"


@pytest.mark.parametrize("mode", ["", "--no-refine --stride 2", "--fps 10"])
def test_ids_go_on_across_files_parts_and_stretches(pieces, monkeypatch, mode, capsys):
    shorten(monkeypatch.setattr)
    run(f"in --out out --time-zone Europe/Berlin {mode}")
    paths = [f"out/{name}.csv" for name in NAMES]
    if "--no-refine" not in mode:
        assert identities(paths, CUTS[:-1]) == {(n, n + 1) for n in range(12)}
    assert set().union(*map(ids, paths)) == set(range(1, 13))
    assert rows(paths[1])[0]["clock"] == "2026-10-25T08:00:05.000+01:00"
    second = observed(paths[1])
    assert (second["camera"], second["continues"]) == ("a", "20261025_080000.csv")
    assert (second["spans"][0]["frames"], second["spans"][0]["seconds"]) == (60, 6)
    assert "the clock of 4 files comes from their names" in capsys.readouterr().err


def test_the_first_result_of_a_long_queue_waits_only_for_its_margin(pieces, monkeypatch, seen):
    frames_by_then, write = [], outputs.write
    monkeypatch.setattr(joining, "_LONG_QUEUE", 4)
    monkeypatch.setattr(outputs, "write", lambda o: frames_by_then.append(len(seen)) or write(o))
    run("in --out out --stride 1")
    assert frames_by_then == [150, 230, 230, 230]


def test_a_gap_ends_all_tracks_and_is_not_observed():
    record("in/20261025_080000.mp4", 0, 50)
    record("in/20261025_080100.mp4", 50, 100)
    run("in --out all.csv")
    before, after = (
        {r["id"] for r in rows("all.csv") if (float(r["time"]) < 5) == early} for early in (1, 0)
    )
    assert before and after and not before & after
    spans = observed("all.csv")["spans"]
    assert [(one["time"], one["seconds"], one["first_frame"]) for one in spans] == [
        (0, 5, 1),
        (60, 5, 51),
    ]
    main(
        ["count", "all.csv", "--line", "mid=64,96,64,0", "--every", "30s", "--totals", "totals.csv"]
    )
    counts = {row["start"][11:19]: row["count"] for row in rows("totals.csv")}
    assert counts["08:00:30"] == "" != counts["08:00:00"]


def test_files_that_overlap_are_never_joined(capsys):
    record("in/20261025_080000.mp4", 0, 50)
    record("in/20261025_080003.mp4", 30, 80)
    run("in --out out --join")
    assert observed("out/20261025_080003.csv")["continues"] is None
    assert "overlap in time" in capsys.readouterr().err


def test_join_start_and_metadata(seen, capsys):
    record("in/clip2.mp4", 0, 50)
    record("in/clip10.mp4", 50, 100)
    run("in --out out")
    assert (
        observed("out/clip10.csv")["continues"] is None and "clock" not in rows("out/clip2.csv")[0]
    )
    assert "see --join and --start" in capsys.readouterr().err
    seen.clear()
    run("in --out out --join")
    assert (
        observed("out/clip10.csv")["continues"] == "clip2.csv" and min(ids("out/clip10.csv")) == 2
    )
    run("in --out out --start 2026-10-25T02:59:58+02:00 --time-zone Europe/Berlin")
    assert rows("out/clip10.csv")[0]["clock"] == "2026-10-25T02:00:03.000+01:00"
    assert not seen
    record("tagged/x.mp4", 50, 100, created="2026-07-01T06:00:05Z")
    record("tagged/w.mp4", 0, 50, created="2026-07-01T06:00:00Z")
    run("tagged --out more --time-zone Europe/Berlin")
    assert rows("more/x.csv")[0]["clock"] == "2026-07-01T08:00:05.000+02:00"
    assert observed("more/x.csv")["continues"] == "w.csv"
    assert "from their metadata" in capsys.readouterr().err


def test_outputs_mirror_the_folders_and_bad_files_stop_no_other(seen, capsys):
    for name in ("a/0800.mp4", "b/0800.mp4", "b/0800.mkv", "b/0900.avi"):
        record(f"in/{name}", 0, 50)
    Path("in/a/0700.mp4").touch()
    Path("in/a/0750.mp4").symlink_to("gone.mp4")
    Path("in/a/loop").symlink_to("..")
    Path("in/a/._0800.mp4").write_text("hidden")
    Path("in/thumbnail.jpg").touch()
    cut = Path("in/b/0900.avi")
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 2 // 3])
    for _ in range(2):
        seen.clear()
        assert "3 of the 6 videos had a fault" in fails("in --out out")
        errors = capsys.readouterr().err
        assert "a/0700.mp4: cannot be opened" in errors and "a/0750.mp4: is missing" in errors
        assert "b/0900.avi: is truncated" in errors
    assert not seen
    tables = {name for name in results("out") if name.endswith(".csv")}
    assert tables == {"a/0800.csv", "b/0800.mp4.csv", "b/0800.mkv.csv", "b/0900.csv"}
    assert [observed(f"out/{name}")["camera"] for name in sorted(tables)] == [*"abbb"]
    assert 10 < observed("out/b/0900.csv")["spans"][0]["frames"] < 50


def test_a_bad_file_in_a_joined_recording_ends_it_and_its_clock():
    record("in/1.mp4", 0, 50)
    Path("in/2.mp4").write_text("no video")
    record("in/3.mp4", 100, 150)
    record("in/4.mp4", 150, 200)
    fails("in --out out --start 2026-10-25T08:00")
    third, fourth = observed("out/3.csv"), observed("out/4.csv")
    assert (third["continues"], third["spans"][0]["start"], fourth["continues"]) == (
        None,
        None,
        "3.csv",
    )


def test_a_second_run_does_only_what_is_new_and_equals_a_first(pieces, seen, monkeypatch):
    def again(options=""):
        seen.clear()
        tracked.clear()
        before = {path: path.stat().st_mtime_ns for path in Path("out").rglob("2026*.csv")}
        run(f"in --out out {options}")
        changed = [
            p.stem[-2:]
            for p in Path("out/a").glob("*.csv")
            if before.get(p) != p.stat().st_mtime_ns
        ]
        return len(seen), len(tracked), sorted(changed)

    shorten(monkeypatch.setattr)
    tracked, track = [], tracking.track
    monkeypatch.setattr(tracking, "track", lambda *given: tracked.append(1) or track(*given))
    assert again("--stride 1")[1:] == (3, ["00", "05", "11", "15"])
    assert again("--stride 1") == (0, 0, [])
    Path(f"out/{NAMES[1]}.csv").unlink()
    assert again("--stride 1") == (0, 0, ["05"])
    record("in/a/20261025_080023.mp4", 230, 260)
    assert again("--stride 1") == (30, 1, ["11", "15", "23"])
    run("in --out fresh --stride 1")
    assert results("out") == results("fresh")
    record("in/a/20261025_080023.mp4", 230, 265)
    assert again("--stride 1")[0] == 35
    assert again("--stride 2")[0] > 130
    assert len(list(Path("out/.cuetrack").rglob("detections-*"))) == 7


def test_another_tracker_needs_no_detector_where_it_did_not_guide_it(seen):
    record("in/a.mp4", 0, 50)
    run("in --out out --stride 1 --reid off")
    seen.clear()
    run("in --out out --stride 1 --reid off --set low_score=0.95 birth_score=0.96")
    assert not seen and not rows("out/a.csv")


def test_a_run_that_stops_at_any_write_goes_on_to_the_same_result(monkeypatch):
    """Every file appears by one rename, so these are all the states that a kill can leave."""
    record("in/20261025_080000.mp4", 0, 60)
    record("in/20261025_080006.mp4", 60, 150)
    shorten(monkeypatch.setattr)
    run("in --out unbroken")
    rename, states = Path.replace, set()

    def rename_and_stop(path, target):
        rename(path, target)
        if (state := (target, target.stat().st_size)) not in states:
            states.add(state)
            shutil.copy(target, path.with_name(path.name.replace(".partial", "1.partial")))
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", rename_and_stop)
    with contextlib.suppress(pytest.fail.Exception):
        for _ in range(20):
            assert fails("in --out out") == 130
    assert 12 < len(states) < 20 and results("out") == results("unbroken")


def test_only_our_own_files_are_replaced(capsys):
    record("in/a.mp4", 0, 50)
    record("in/b.mp4", 0, 50)
    Path("in/a.csv").write_text("my notes")
    fails("in --out in")
    assert "a.csv: exists, and is not from this command" in capsys.readouterr().err
    assert Path("in/a.csv").read_text() == "my notes" and ids("in/b.csv")
    Path("in/b.csv").write_text("corrected")
    fails("in --out in --stride 2")
    assert "b.csv: has been edited" in capsys.readouterr().err
    run("in --out out")
    record("other/a.mp4", 0, 30)
    fails("other --out out")
    assert "holds the tracks of" in capsys.readouterr().err


def test_no_file_continues_one_that_was_refused():
    for first, name in enumerate("abc"):
        record(f"in/{name}.mp4", 15 * first, 15 * first + 15)
    Path("in/a.csv").write_text("my notes")
    fails("in --out in --join")
    assert [observed(f"in/{name}.csv")["continues"] for name in "bc"] == [None, "b.csv"]
    Path("in/c.csv").write_text("corrected")
    fails("in --out in --join --stride 2")
    assert observed("in/c.csv")["continues"] is None


def test_the_site_gives_the_zone_the_classes_and_what_to_ignore(capsys):
    for camera in "ab":
        record(f"in/{camera}/20260701_0800.mp4", 0, 50)
    Path("site.toml").write_text(
        'time_zone = "Asia/Tokyo"\n[cameras.a]\nclasses = ["bus"]\n'
        "[cameras.b]\nignore = [[[0, 48], [128, 48], [128, 96], [0, 96]]]\n"
    )
    run("in --out tracks.csv --site site.toml")
    assert [{row["class"] for row in rows(f"tracks-{one}.csv")} for one in "ab"] == [
        {"bus"},
        {"car"},
    ]
    assert rows("tracks-b.csv")[0]["clock"] == "2026-07-01T08:00:00.000+09:00"
    Path("site.toml").write_text('[cameras."*"]\nclasses = ["buss"]\n')
    fails("in --out tracks.csv --site site.toml")
    assert "'buss' is unknown; did you mean 'bus'?" in capsys.readouterr().err


def test_many_named_videos_form_a_queue_with_their_usual_names():
    names = [str(record(f"in/{name}.mp4", 0, 20)) for name in "abcde"]
    run(f"{' '.join(names)} --out out")
    run(f"{names[0]} --out alone.txt")
    assert Path("out/e.txt").read_text() == Path("alone.txt").read_text() != ""
    assert observed("out/e.txt")["camera"] == "e"
    run(f"{' '.join(names)} --out t.csv")
    assert ids("t-e.csv") == {1}


def test_a_video_alone_has_its_clock_too(capsys):
    record("20261025_080000.mp4", 0, 20)
    record("tagged.mp4", 0, 20, created="2026-07-01T06:00:00Z")
    run("20261025_080000.mp4 --out named.csv")
    run("tagged.mp4 --out tagged.txt")
    assert rows("named.csv")[-1]["clock"] == "2026-10-25T08:00:01.900"
    (span,) = observed("tagged.txt")["spans"]
    assert (span["start"], span["seconds"]) == ("2026-07-01T06:00:00.000+00:00", 2)
    assert "from its metadata" in capsys.readouterr().err and not list(Path().glob(".*"))


@pytest.mark.parametrize("mode", ["", "--no-refine"])
def test_masks_and_further_columns_are_those_of_a_video_alone(monkeypatch, mode):
    def segment(image):
        boxes, scores, classes = find_cars(image)
        masks = np.broadcast_to(image.min(axis=2) > 200, (len(boxes), *image.shape[:2]))
        return boxes, scores, classes, {"mask": masks, "left": boxes[:, 0]}

    monkeypatch.setattr(pipeline, "load_detector", lambda *_, **__: FunctionDetector(segment))
    record("in/a.mp4", 0, 30)
    run(f"in --out out {mode}")
    run(f"in/a.mp4 --out a.csv {mode}")
    assert rows("out/a.csv") == rows("a.csv") and "counts" in rows("a.csv")[0]["mask"]


def test_lines_are_counted_across_the_cuts_and_events_carry_the_clock(pieces, capsys):
    run("in --out out --line mid=38,96,38,0 --point centre --events events.csv")
    events = rows("events.csv")
    assert len(events) == 11 and events[2]["clock"].startswith("2026-10-25T08:00:05")


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("in --out out --workers 0", "at least 1"),
        ("in --out out --time-zone Berlin", "time zone 'Berlin' is unknown"),
        ("in --out out.csv --format txt", "its name says the format"),
        ("in --out out.mp4", "must end in"),
        ("in --out out --detections x.txt", "--detections does not go with a folder"),
        ("in 0 --out out", "a camera or stream: is neither"),
        ("in --out out --workers 2 --cluster tcp://127.0.0.1:1", "leave out --workers"),
    ],
)
def test_a_mistake_is_one_line_and_detects_nothing(seen, line, complaint):
    record("in/a.mp4", 0, 2)
    assert complaint in fails(line) and not seen


def test_a_folder_of_images_with_a_video_in_it_is_still_its_images():
    from PIL import Image

    record("in/tracked.mp4", 0, 2)
    for number in range(3):
        Image.new("RGB", (32, 32)).save(f"in/{number}.png")
    run("in --out out")
    assert list(results("out")) == ["in.txt"]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("open.mp4", "libx264", {"x264-params": "open-gop=1:keyint=12"}),
        ("one-key.mkv", "libx264", {"g": "999", "sc_threshold": "0"}),
        ("reordered.avi", "mpeg4", {"bf": "2"}),
    ],
)
def test_the_parts_of_a_video_are_its_frames_once_each(name, codec, options):
    def read(*between):
        pictures = Decoder(path, name, Colours(name)).read(*between)
        return [(round(one.time, 6), one.image.tobytes()) for one in pictures]

    path = record(name, 0, 60, codec=codec, **options).absolute()
    assert read(0, 1.25) + read(1.25, 4.05) + read(4.05) == read()
