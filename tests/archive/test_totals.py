"""From folders as recorders leave them, with pauses, overlaps and deletions, to their totals."""

import shutil
from pathlib import Path

import pytest

from cuetrack_jax.cli.main import main
from cuetrack_jax.errors import InputError
from cuetrack_jax.pipeline import Pipeline
from tests.archive.footage import find_cars, observed, record, results, rows, shorten, track

LINE = ["--line", "mid=62,96,62,0", "--point", "centre"]  # crossed in frames 18, 38, 58 and so on


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def totals(tracks, *options, columns=("source", "count")):
    main(["count", tracks, *options, "--totals", "totals.csv"])
    found = [row for row in rows("totals.csv") if row["event"] == "forward"]
    return [tuple(row[name] for name in columns) for row in found]


def by_source(tracks, *options):
    sums = {}
    for source, count in totals(tracks, *options):
        sums[source] = sums.get(source, 0) + int(count)
    return sums


@pytest.mark.parametrize("way", ["whole", "in parts", "alone"])
def test_a_pause_inside_a_video_is_not_observed(way, monkeypatch):
    video = record("in/20260612_080000.mp4", 0, 80, pause=(40, 56))
    if way == "in parts":
        shorten(monkeypatch.setattr)
    if way == "alone":
        Pipeline(detector=find_cars, out="out/20260612_080000.csv").run(video).finish()
    else:
        track("in", "out")
    spans = observed("out/20260612_080000.csv")["spans"]
    assert [(one["start"][11:19], one["seconds"], one["first_frame"]) for one in spans] == [
        ("08:00:00", 4, 1),
        ("08:01:00", 4, 41),
    ]
    shares = totals("out", *LINE, "--every", "20s", columns=("observed", "count"))
    assert [one for one in shares if not one[1]] == [("0.0", "")] * 4  # of two classes
    main(["report", "out", "--video", "in", "--out", "report"])
    assert list(Path("report").rglob("*.mp4"))


@pytest.mark.parametrize("out", ["out", "all.csv"])
@pytest.mark.parametrize("overlap", [2, 3])
def test_time_that_two_videos_share_is_counted_once(out, overlap):
    record("in/a/20260612_080000.mp4", 0, 70)
    record(f"in/a/20260612_08000{7 - overlap}.mp4", 70 - 10 * overlap, 130)
    track("in", out)
    assert by_source(out, *LINE) == {"a": 6}


@pytest.mark.parametrize("out", ["out", "all.csv"])
def test_a_copy_is_counted_apart(out):
    shutil.copy(record("in/a/20260612_080000.mp4", 0, 70), "in/a/20260612_080000 (1).mp4")
    track("in", out)
    assert list(by_source(out, *LINE).values()) == [3, 3]
    record("in/a/20260612_080007.mp4", 70, 170)
    track("in", out)
    assert by_source(out, *LINE)["a"] == 8


@pytest.mark.parametrize("out", ["out", "out/all.csv"])
@pytest.mark.parametrize("options", [{}, {"start": "2026-01-01T00:00"}])
def test_a_recorder_that_deletes_its_oldest_video_changes_no_result(out, options):
    for first in (0, 50, 100):
        record(f"in/20260612_0800{first // 10:02}.mp4", first, first + 50)
    track("in", out, **options)
    before = {name: own for name, own in results("out").items() if "cuetrack" not in name}
    Path("in/20260612_080000.mp4").unlink()
    for _ in range(2):
        track("in", out, **options)
        assert before.items() <= results("out").items()
    record("in/20260612_080015.mp4", 150, 190)
    track("in", out, **options)
    assert sum(by_source("out", *LINE).values()) == 9


def test_a_deleted_video_goes_with_its_tracks_and_a_renamed_one_stays_single():
    for first in (0, 50):
        record(f"in/20260612_08000{first // 10}.mp4", first, first + 50)
    for out in "out", "all.csv":
        track("in", out)
    Path("in/20260612_080000.mp4").rename("in/20260612_070000.mp4")
    track("in", "all.csv")
    assert len(observed("all.csv")["spans"]) == 2
    Path("in/20260612_070000.mp4").unlink()
    with pytest.raises(
        InputError, match=r"holds the tracks of 20260612_070000\.mp4, which has gone"
    ):
        track("in", "all.csv", stride=2)
    Path("out/20260612_080000.csv").unlink()
    assert [path.name for path in track("in", "out")] == ["20260612_080005.csv"]
    assert observed("out/20260612_080005.csv")["continues"] is None


def test_a_deleted_video_with_metadata_and_two_formats_is_kept_once():
    for name, first in ("w", 0), ("x", 50):
        record(f"in/{name}.mp4", first, first + 50, created=f"2026-06-12T08:00:0{first // 10}Z")
    track("in", "out", format="txt")
    track("in", "out")
    before = results("out")
    Path("in/w.mp4").unlink()
    assert len(track("in", "out")) == 2 and results("out") == before


def test_places_follow_a_change_of_resolution_or_are_refused(capsys):
    record("in/20260612_080000.mp4", 0, 50)
    record("in/20260612_090000.mp4", 0, 50, zoom=2)
    track("in", "out")
    with pytest.raises(SystemExit):
        totals("out", *LINE)
    assert "are 256 x 192, and its camera's earlier ones 128 x 96" in capsys.readouterr().err
    Path("site.toml").write_text(
        '[cameras.in]\npoint = "centre"\nframe_size = [64, 48]\nlines.mid = [[31, 48], [31, 0]]'
    )
    main(["count", "out", "--site", "site.toml", "--out", "events.csv"])
    assert [round(float(row["x"]) / 62) for row in rows("events.csv")] == [1, 1, 2, 2]
    with pytest.raises(InputError, match="1 of the 2 videos"):
        track("in", "all.csv")
    assert "give a folder as --out" in capsys.readouterr().err


def test_an_emptied_file_is_no_quiet_hour(capsys):
    for hour in "89":
        record(f"in/20260612_0{hour}0000.mp4", 0, 30)
    track("in", "out")[0].write_bytes(b"")
    with pytest.raises(SystemExit):
        totals("out", *LINE)
    assert "is empty, without even its headings" in capsys.readouterr().err


def test_text_keeps_its_classes_and_skipped_frames_hide_nobody():
    record("in/20260612_080000.mp4", 0, 90)
    track("in", "text", format="txt")
    assert totals("text", *LINE, columns=("class", "count")) == [("bus", "2"), ("car", "2")]
    (path,) = track("in", "out", stride=3)
    assert any(row["filled"].lower() == "true" for row in rows(path))
    assert totals("out", *LINE, columns=("count", "hidden")) == [("2", "0")] * 2


def test_other_trackers_files_in_folders_for_days_are_one_camera():
    for day in ("12", "13"):
        record(f"in/a/2026-06-{day}/202606{day}_080000.mp4", 0, 50)
    for path in track("in", "out"):
        Path(f"{path}.observed.json").unlink()
        path.write_text(path.read_text().replace("clock", "Clock"))
    assert by_source("out", *LINE) == {"a": 4}
