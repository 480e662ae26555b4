import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.cli.main import main
from cuetrack_jax.synthetic.benchmark import write_sequence
from cuetrack_jax.synthetic.scene import generate_scene


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["[b]quai à", "walk"]):
        write_sequence(tmp_path / "data" / "train" / name, generate_scene(seed, frames=40))
    return tmp_path / "data"


def evaluate(*arguments):
    main(["eval", "--out", "out", *map(str, arguments)])
    return json.loads(Path("out/metrics.json").read_bytes())


def test_without_data_it_says_synthetic_and_needs_no_opencv_or_flax(tmp_path):
    script = (
        "import runpy, sys; sys.modules.update(cv2=None, flax=None, orbax=None)\n"
        f"sys.argv[1:] = ['--split', 'val_half', '--out', {str(tmp_path)!r}]\n"
        "runpy.run_module('eval.mot', run_name='__main__')"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "SYNTHETIC" in printed.splitlines()[0]
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["settings"]["synthetic"] and metrics["combined"]["HOTA"] > 60


def test_results_are_numbered_within_the_split_and_score_the_same_from_file(data, capsys):
    tracked = evaluate("--data", data, "--tracker", "bytetrack")
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("val_half", "motion file", "device", "[b]quai à"))
    assert tracked["settings"]["tracker"]["high_limit"] == 0.9
    frames = np.loadtxt("out/walk.txt", delimiter=",")[:, 0]
    assert (frames.min(), frames.max()) == (1, 19)
    del tracked["combined"]["FPS"]
    rescored = evaluate("--data", data, "--results", "out")
    assert rescored["combined"] == pytest.approx(tracked["combined"])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf_8(data):
    folder = (data / "train/walk").rename(data / "train/caf\udce9")
    assert folder.name in evaluate("--data", folder)["sequences"]
    shutil.rmtree(folder / "gt")
    evaluate("--data", folder)
    with zipfile.ZipFile("out/submission.zip") as archive:
        assert len(archive.namelist()) == 1


def test_two_files_are_enough(data):
    truth = data / "train/walk/gt/gt.txt"
    assert evaluate("--ground-truth", truth, "--results", truth)["combined"]["HOTA"] == 100


def test_without_ground_truth_it_writes_a_submission_for_every_copy(data):
    for copy in ("DPM", "FRCNN", "SDP"):
        folder = data / "test" / f"MOT17-01-{copy}"
        shutil.copytree(data / "train/walk", folder, ignore=shutil.ignore_patterns("gt"))
    shutil.copy(folder / "det/det.txt", data / "test/MOT17-01-FRCNN/det/mine.txt")
    for detections in ("det", "mine"):
        assert "combined" not in evaluate(
            "--data", data, "--split", "test", "--detections", detections
        )
        with zipfile.ZipFile("out/submission.zip") as archive:
            assert len({archive.read(name) for name in archive.namelist()}) == 1
            assert sorted(archive.namelist()) == [
                f"MOT17-01-{c}.txt" for c in ("DPM", "FRCNN", "SDP")
            ]


def test_a_submission_holds_the_training_sequences_too(data):
    for part, number in (("test", "01"), ("train", "02")):
        for copy in ("DPM", "FRCNN", "SDP"):
            left_out = shutil.ignore_patterns("gt") if part == "test" else None
            folder = data / part / f"MOT17-{number}-{copy}"
            shutil.copytree(data / "train/walk", folder, ignore=left_out)
    evaluate("--data", data, "--split", "test")
    with zipfile.ZipFile("out/submission.zip") as archive:
        assert len(archive.namelist()) == 6
        assert archive.read("MOT17-02-SDP.txt") == archive.read("MOT17-01-DPM.txt") != b""


def test_other_formats_and_options_give_the_same_scores(data):
    folder, walk = data / "train/walk", ["--data", data, "--sequences", "walk", "--split", "train"]
    expected = evaluate(*walk, "--set", "memory=0.5", "--set", "low_score=0.2", "birth_score=0.5")
    assert {"memory": 0.5, "birth_score": 0.5}.items() <= expected["settings"]["tracker"].items()
    tracks = ct.read_table("out/walk.txt", tracks=True)
    Path("mine").mkdir()
    ct.write_table("mine/walk.jsonl", tracks.replace(frames=tracks.frames - 1))
    np.savetxt("corners.txt", np.c_[tracks.frames, tracks.ids, tracks.boxes])
    with pytest.raises(SystemExit, match="--box-format xyxy"):
        evaluate(*walk, "--results", "corners.txt")
    for results in (["mine"], ["corners.txt", "--box-format", "xyxy"]):
        found = evaluate(*walk, "--results", *results)["combined"]
        assert found["HOTA"] == pytest.approx(expected["combined"]["HOTA"])
    chairs = tracks.replace(ids=tracks.ids + 1000, classes=1, class_names=["Person", "chair"])
    ct.write_table("both.csv", ct.Table.concatenate([tracks.replace(classes=0), chairs]))
    with pytest.raises(SystemExit, match=r"Person, chair .* --only-classes"):
        evaluate(*walk, "--results", "both.csv")
    found = evaluate(*walk, "--results", "both.csv", "--only-classes", "person")["combined"]
    assert found["HOTA"] == pytest.approx(expected["combined"]["HOTA"])
    before = evaluate(*walk)["combined"]["HOTA"]
    detections = ct.read_table(folder / "det/det.txt")
    shares = detections.replace(boxes=detections.boxes / [640, 360, 640, 360])
    ct.write_table(folder / "det/shares.parquet", shares.replace(scores=100 * shares.scores))
    assert evaluate(*walk, "--detections", "shares")["combined"]["HOTA"] == pytest.approx(before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--detections yolo", r"yolo\.txt: no such detections.*holds det\.txt"),
        ("--sequences wlak", "did you mean 'walk'"),
        ("--tracker cuetrak", "did you mean 'cuetrack'"),
        ("--tracker gone.toml", r"gone\.toml: No such file"),
        ("--results whole", r"no results for \[b\]quai à"),
        ("--results whole --sequences walk", "frames 1-40 and the ground truth 1-19"),
        ("--detections whole --sequences walk --out whole", "is also an input"),
        ("--out whole/walk.txt/out", "cannot be written"),
    ],
)
def test_mistakes_end_in_one_line(data, arguments, message):
    (data.parent / "whole").mkdir()
    shutil.copy(data / "train/walk/gt/gt.txt", "whole/walk.txt")
    with pytest.raises(SystemExit, match=f"^error: .*{message}") as exit_:
        evaluate("--data", data, *arguments.split())
    assert "\n" not in str(exit_.value)


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize(
    ("frame", "count", "message"), [(2_000_000_000, 1, "10,000,000"), (1, 1_000_000, "8,192")]
)
def test_input_past_the_limits_is_refused_within_caps(data, frame, count, message):
    (data / "train/walk/det/det.txt").write_text(f"{frame},-1,5,5,9,9,0.9\n" * count)
    script = (
        "import resource as r; r.setrlimit(r.RLIMIT_DATA, (3 << 30,) * 2)\n"
        "r.setrlimit(r.RLIMIT_CPU, (40, 40))\n"
        "from cuetrack_jax.cli.main import main; main(['eval', '--data', 'data'])"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode == 1 and message in run.stderr and run.stderr.count("\n") == 1


def test_refined_and_online_scores_are_kept_apart(data, capsys):
    online = evaluate("--data", data)
    both = evaluate("--data", data, "--refine")
    assert (online["kind"], both["kind"]) == ("online", "refined")
    assert (
        both["online"]["combined"]["HOTA"] == online["combined"]["HOTA"] < both["combined"]["HOTA"]
    )
    assert capsys.readouterr().out.count(", refined\n") == 1
    from_files = evaluate("--data", data, "--results", "out")
    assert from_files["combined"] == pytest.approx(both["combined"])
