import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cuetrack_jax as ct
from cuetrack_jax.analysis.report import pictures
from cuetrack_jax.cli.main import main
from cuetrack_jax.io.masks import encode_mask
from cuetrack_jax.io.observed import Observed, Span, write_observed
from cuetrack_jax.io.video import open_video
from cuetrack_jax.synthetic.benchmark import write_sequence
from cuetrack_jax.synthetic.scene import generate_scene
from tests.pipeline.media import write_video

REPORT = ["report", "tracks.txt", "--fps", "10", "--out", "out"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ct.write_table("tracks.txt", ct.Table([[10, 10, 30, 50]] * 8, frames=range(1, 9), ids=1))


def content_of(folder):
    text = Path(folder, "report-files", "data.js").read_text()
    return json.loads(text.removeprefix("const report = ").removesuffix(";\n"))


def grey_video(frames, size=(64, 64)):
    return str(write_video("in.mp4", [np.full((*size, 3), 90, np.uint8)] * frames))


def test_a_report_replaces_all_of_an_earlier_one_and_nothing_else():
    main([*REPORT, "--video", grey_video(10, (100, 2000))])
    copy = open_video(Path("out/report-files/video.mp4"))
    assert [picture.image.shape for picture in copy.read()] == [(64, 1280, 3)] * 10
    assert (content_of("out")["size"], content_of("out")["last"]) == ([2000, 100], 10)
    Path("out/notes.txt").write_text("mine")
    main(REPORT)
    assert not Path("out/report-files/video.mp4").exists()
    assert {path.name for path in Path("out").iterdir()} == {
        "index.html",
        "notes.txt",
        "report-files",
    }


def test_somebody_elses_page_is_not_replaced():
    Path("out").mkdir()
    Path("out/index.html").write_text("mine")
    with pytest.raises(SystemExit, match="is not a report"):
        main(REPORT)
    assert Path("out/index.html").read_text() == "mine"


def test_no_path_of_the_writers_machine_is_in_a_report(tmp_path):
    tracks, video = str(tmp_path / "tracks.txt"), str(tmp_path / grey_video(8))
    main(["report", tracks, "--video", video, "--ground-truth", tracks, "--out", "out"])
    files = list(filter(Path.is_file, Path("out").rglob("*")))
    assert not [path for path in files if tmp_path.name.encode() in path.read_bytes()]


def test_mistakes_are_named_and_leave_the_earlier_report():
    main(REPORT)
    with pytest.raises(SystemExit, match="reach frame 8, but the video has 3"):
        main([*REPORT, "--video", grey_video(3)])
    with pytest.raises(SystemExit, match="outside the picture, which is 64 x 64"):
        main([*REPORT, "--video", grey_video(8), "--line", "a=0,0,70,9"])
    with pytest.raises(SystemExit, match="No such file"):
        main([*REPORT, "--video", "0"])
    assert content_of("out")["last"] == 8


def test_eval_reports_each_sequence_with_its_own_scores():
    scene, name = generate_scene(0, frames=30), "a&b #1"
    write_sequence(Path("data", "train", name), scene)
    truth = scene.ground_truth()
    Path("results").mkdir()
    ct.write_table(f"results/{name}.txt", truth.replace(ids=truth.ids + 50 * (truth.frames > 9)))
    main(["eval", "--data", "data", "--split", "train", "--results", "results", "--report"])
    metrics = json.loads(Path("runs/eval/metrics.json").read_text())
    (result,) = content_of(f"runs/eval/report/{name}")["results"]
    assert result["scores"] == metrics["sequences"][name]
    assert len(result["mistakes"]) == result["scores"]["IDSW"] > 0
    link = '<a href="./a%26b%20%231/index.html">a&amp;b #1</a>'
    overview, about = (
        Path("runs/eval/report/index.html").read_text("utf-8"),
        "Data: data · Split: train",
    )
    assert link in overview and about in overview
    assert about in content_of(f"runs/eval/report/{name}")["about"]


def files_in(folder):
    return [path for path in Path(folder).rglob("*") if path.is_file()]


def test_a_later_report_takes_away_what_a_killed_one_left(monkeypatch):
    def killed(folder, *_):
        shutil.copytree("out", "as it was")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(pictures, "write_heat_map", killed)
        main([*REPORT, "--video", grey_video(8)])
    shutil.copytree("as it was", "out", dirs_exist_ok=True)
    (video,) = Path("out").rglob("*.mp4")
    assert not any(part.startswith(".") for part in video.parts)
    shutil.copytree(video.parent, "out/.report-files.x1y2/report-files")  # the first release's
    main(REPORT)
    assert not list(Path("out").rglob("*.mp4"))


def test_a_second_eval_or_a_report_in_its_place_keeps_no_other_sequence():
    truth = ct.read_table("tracks.txt", tracks=True)
    for name in "abc":
        Path("truth").mkdir(exist_ok=True)
        ct.write_table(f"truth/{name}.txt", truth)
    scoring = ["eval", "--ground-truth", "truth", "--results", "truth", "--out", ".", "--report"]
    main(scoring)
    Path("report/b/notes.txt").write_text("mine")
    main([*scoring, "--sequences", "a"])
    assert files_in("report/b") == [Path("report/b/notes.txt")] and not Path("report/c").exists()
    assert content_of("report/a")["last"] == 8
    main([*REPORT[:-1], "report"])
    assert not Path("report/a").exists() and Path("report/b/notes.txt").exists()


@pytest.mark.parametrize("method", ["write_bytes", "write_text"])
def test_a_full_disk_names_the_report_and_leaves_the_earlier_one(method, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    main(REPORT)
    before = files_in("out")
    monkeypatch.setattr(Path, method, full)
    with pytest.raises(SystemExit, match="out: cannot be written: No space"):
        main(REPORT)
    assert files_in("out") == before


def test_frame_indices_meet_their_pictures_though_frame_0_is_empty():
    Path("tracks.csv").write_text("frame_index,id,x1,y1,x2,y2\n2,1,5,5,30,30\n3,1,5,5,30,30\n")
    main(["report", "tracks.csv", "--video", grey_video(8), "--out", "out"])
    content = content_of("out")
    assert content["results"][0]["tracks"][0]["first"] - content["first"] == 2


@pytest.mark.parametrize("other_id", [2, -1])
def test_blurring_leaves_no_sharp_copy_even_of_a_gap_or_of_rows_that_are_not_shown(other_id):
    """The tracks were made at half the video's size, and the first misses frame 4."""
    stripes = np.tile(np.repeat(np.uint8([0, 240]), 4)[:, None], (120, 20, 3))
    video = ["--video", str(write_video("in.mp4", [stripes] * 8)), "--frame-size", "80x60"]
    one = ct.Table([[10, 10, 30, 50]] * 7, frames=[1, 2, 3, 5, 6, 7, 8], ids=1, classes=0)
    two = ct.Table([[40, 10, 60, 50]] * 8, frames=range(1, 9), ids=other_id, classes=1)
    ct.write_table("tracks.csv", ct.Table.concatenate([one, two]))
    main(["report", "tracks.csv", "--out", "out", *video])
    main(["report", "tracks.csv", "--out", "out", *video, "--blur", "--only-classes", "0"])
    (copy,), (still,) = (list(Path("out").rglob(pattern)) for pattern in ("*.mp4", "*.jpg"))
    images = [picture.image for picture in open_video(copy).read()]
    for image in [*images, np.asarray(Image.open(still))]:
        contrasts = [image[20:100, left : left + 24].std() for left in (28, 88, 132)]
        assert max(contrasts[:2]) < 15 and contrasts[2] > 100
    assert len(images) == 8


def test_tracks_of_a_larger_picture_are_drawn_in_it_with_a_note_and_not_blurred():
    ct.write_table("tracks.txt", ct.Table([[90, 80, 110, 120]] * 8, frames=range(1, 9), ids=1))
    main([*REPORT, "--video", grey_video(8)])
    assert content_of("out")["size"] == [128, 128]
    assert "outside the picture of 64 x 64" in content_of("out")["notes"][0]
    with pytest.raises(SystemExit, match="blurring could miss"):
        main([*REPORT, "--video", "in.mp4", "--blur"])


def test_masks_or_a_cutting_edge_show_that_tracks_are_of_a_smaller_picture():
    lefts = np.arange(20, 44, 3)
    boxes = np.c_[lefts, lefts * 0 + 10, np.minimum(lefts + 16, 48), lefts * 0 + 40]
    tracks = ct.Table(boxes, frames=range(1, 9), ids=1)
    ct.write_table("tracks.txt", tracks)
    with pytest.raises(SystemExit, match="blurring could miss"):
        main([*REPORT, "--video", grey_video(8), "--blur"])
    ct.write_table("masks.csv", tracks.with_extras(mask=encode_mask(np.ones((48, 48), bool))))
    main(["report", "masks.csv", "--video", "in.mp4", "--blur", "--out", "out"])
    assert content_of("out")["size"] == [48, 48] and not content_of("out")["notes"]


def test_a_file_that_the_page_cannot_save_says_how_to_mend_it():
    ct.write_table("own.parquet", ct.Table([[0, 0, 9, 9]], ids=1, extras={"plate": ["007"]}))
    main(["report", "own.parquet", "--out", "out"])
    assert "cuetrack convert" in content_of("out")["notes"][0]


def test_a_sites_classes_and_ignored_regions_count_as_in_count():
    frames, ids = np.divmod(np.arange(30), 3)
    boxes = np.add([0, 0, 10, 10], np.c_[10 * frames, 30 * ids, 10 * frames, 30 * ids])
    tracks = ct.Table(boxes, frames=frames + 1, ids=ids, classes=ids // 2, class_names=["Car", "b"])
    ct.write_table("tracks.csv", tracks)
    Path("site.toml").write_text(
        "[cameras.gate]\nclasses = ['car']\nignore = [[[0, 0], [99, 0], [99, 20], [0, 20]]]\n"
        "lines.a = [[50, 0], [50, 70]]"
    )
    main(["report", "tracks.csv", "--site", "site.toml", "--out", "out"])
    main(["count", "tracks.csv", "--site", "site.toml", "--out", "events.csv"])
    content = content_of("out")
    assert [event["id"] for event in content["events"]] == [1] and content["site"][
        "camera"
    ] == "gate"
    assert len(Path("events.csv").read_text().splitlines()) == 2


def test_many_files_get_their_joined_videos_and_a_bad_one_stops_none():
    Path("tracks/a").mkdir(parents=True)
    Path("videos").mkdir()
    for name in "12":
        shutil.copy(grey_video(4), f"videos/{name}.mp4")
    spans = tuple(Span(None, 0.4 * at, 0.4, 1 + 4 * at, 4, f"{at + 1}.mp4") for at in range(2))
    write_observed(Path(shutil.copy("tracks.txt", "tracks/a")), Observed("a", None, None, spans))
    Path("tracks/bad.txt").write_text("1,1,x\n")
    with pytest.raises(SystemExit, match="1 of the files could not be shown"):
        main(["report", "tracks", "--video", "videos", "--out", "out"])
    assert open_video(Path("out/a-tracks/report-files/video.mp4")).length == 8
    assert content_of("out/a-tracks")["hasOverview"]
    main(REPORT)
    assert not list(Path("out").rglob("*.mp4"))
