"""Points, oriented boxes and 3D boxes through the commands."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cuetrack_jax as ct
from cuetrack_jax.cli.main import main
from cuetrack_jax.evaluation.protocol import Case
from cuetrack_jax.evaluation.quick import QuickScorer, hota_and_idf1
from cuetrack_jax.evaluation.scoring import COMBINED, score
from cuetrack_jax.evaluation.shape_rules import ShapeRules
from cuetrack_jax.io.oriented import upright
from cuetrack_jax.io.tables import open_detections
from cuetrack_jax.io.track_files import write_recording
from cuetrack_jax.io.tracker_config import load_tracker

AFTER_X_AND_Y = {
    "points": [],
    "points_3d": [5],
    "oriented_boxes": [40, 16, 0.5],
    "boxes_3d": [5, 40, 16, 15, 0.5],
}
POINTS = ["--shape", "points", "--point-size", "40"]
EVAL = ["eval", "--data", "tank", "--split", "train", "--out", "out"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tank(shape):
    """A sequence of plain rows: two objects that go right, 5 units a frame for 20 frames."""
    rest = AFTER_X_AND_Y[shape]
    rows = np.array(
        [[at, one, 50 + 5 * at, 100 * one, *rest, 1] for at in range(1, 21) for one in (1, 2)]
    )
    Path("tank").mkdir()
    Path("tank/seqinfo.ini").write_text("[Sequence]\nframeRate=10\nseqLength=20\n")
    np.savetxt("tank/gt.txt", rows, "%g", ",")
    np.savetxt("tank/det.txt", np.c_[rows[:, 0], [-1] * 40, rows[:, 2:-1], [0.9] * 40], "%g", ",")
    return ct.read_table("tank/gt.txt", tracks=True, shape=shape)


def metrics():
    return json.loads(Path("out/metrics.json").read_text())


def test_eval_tracks_points_and_saves_what_reads_back_unnamed():
    truth = tank("points")
    main([*EVAL, *POINTS, "--reach", "20", "--save-detections", "saved"])
    assert metrics()["combined"]["IDF1"] == 100
    assert metrics()["settings"]["protocol"] == "points by distance within 20"
    np.testing.assert_allclose(ct.read_table("out/tank.txt").boxes, truth.boxes, atol=2)
    np.testing.assert_allclose(open_detections("saved/tank.parquet").table.boxes, truth.boxes)


def test_track_follows_and_counts_points_in_plain_rows_or_under_headings():
    truth = tank("points")
    ct.write_table("det.csv", ct.read_table("tank/det.txt", shape="points").with_extras(tag="07"))
    online = ["--fps", "10", "--no-refine", "--line", "gate=102,90,102,110", "--events", "e.csv"]
    main(["track", "tank/det.txt", *POINTS, *online, "--out", "plain.txt"])
    main(["track", "det.csv", "--point-size", "40", *online, "--out", "headed.csv"])
    plain, headed = (ct.read_table(name, tracks=True) for name in ("plain.txt", "headed.csv"))
    for tracks in (plain, headed):
        assert tracks.ids.tolist() == truth.ids.tolist()
        np.testing.assert_allclose(tracks.boxes, truth.boxes, atol=2)
    assert set(headed.extras["tag"]) == {"07"}
    assert pd.read_csv("e.csv")["frame"].tolist() == [11]


def test_tune_searches_on_points_and_writes_a_tracker_that_knows_them():
    tank("points")
    main(["tune", *EVAL[1:], *POINTS, "--reach", "20", "--trials", "2"])
    assert metrics()["scores"]["held out, before"]["IDF1"] == 100
    assert load_tracker("out/tracker.toml").shape == ct.Points(size=40)


def test_eval_replays_and_saves_the_seen_frames_and_cuts():
    detections, seen = tank("points").as_detections(), [1, 2, 3, 7, 8, 12, 13, 15, 16, 19, 20]
    rows = detections[np.isin(detections.frames, seen) & (detections.frames != 15)]
    write_recording(Path("tank/own.csv"), ct.Recording(rows, seen=seen, cuts=(16,)))
    half = ["--split", "val_half", "--detections", "own", "--save-detections", "saved"]
    main(["eval", "--data", "tank", "--out", "out", *POINTS, *half])
    saved = open_detections("saved/tank.parquet")
    assert (saved.seen.tolist(), saved.cuts) == (seen[5:], (16,))
    tracks = ct.read_table("out/tank.txt", tracks=True)  # frame 16 is the half's fifth
    assert not set(tracks.ids[tracks.frames < 5]) & set(tracks.ids[tracks.frames >= 5])
    assert len(set(tracks.ids)) == 4


@pytest.mark.parametrize("shape", AFTER_X_AND_Y)
def test_eval_scores_results_by_distance_or_overlap(shape):
    truth = tank(shape)
    moved = truth.boxes + np.eye(1, truth.boxes.shape[1]) * 4.9
    ct.write_table("tank.csv", truth.replace(boxes=moved))
    main([*EVAL, "--results", "tank.csv", "--shape", shape, "--reach", "10"])
    assert metrics()["combined"]["HOTA"] == pytest.approx(100 * 10 / 19)  # of the thresholds
    if shape == "points":
        main([*EVAL, "--results", "tank.csv", *POINTS])
        assert metrics()["combined"]["HOTA"] == pytest.approx(100 * 15 / 19)  # (40-4.9)/(40+4.9)


def test_oriented_results_meet_upright_ground_truth_upright():
    truth = tank("oriented_boxes")
    ct.write_table("gt.txt", upright(truth))
    ct.write_table("own.csv", truth)
    main(["eval", "--ground-truth", "gt.txt", "--results", "own.csv", "--out", "out"])
    assert metrics()["combined"]["HOTA"] == 100


@pytest.mark.parametrize("reach", [None, 30])
def test_the_quick_scores_of_a_shape_are_trackevals(reach):
    truth, rng = tank("points"), np.random.default_rng(0)
    results = truth.replace(
        boxes=truth.boxes + rng.normal(0, 6, (40, 2)), ids=truth.ids + 5 * (truth.frames > 13)
    )[rng.random(40) < 0.9]
    rules = ShapeRules(ct.Points(size=40), reach)
    scores = score({"a": Case(truth, results)}, rules)[COMBINED]
    quick = hota_and_idf1([QuickScorer(truth, rules).tally(results)])
    assert quick == pytest.approx((scores["HOTA"], scores["IDF1"])) and 20 < quick[0] < 80


def test_points_are_counted_where_they_are_and_shown_as_squares(capsys):
    tank("points")
    places = ["--line", "gate=102,90,102,110", "--fps", "10"]
    main(["count", "tank/gt.txt", *POINTS, *places, "--out", "events.csv"])
    assert pd.read_csv("events.csv")[["frame", "id", "x", "y"]].values.tolist() == [
        [11, 1, 105, 100]
    ]
    main(["report", "tank/gt.txt", *POINTS, *places, "--out", "out"])
    assert "[1,1,35,80,75,120,0," in Path("out/report-files/boxes-0.js").read_text()
    assert '"frame":11,"id":1' in Path("out/report-files/data.js").read_text()


@pytest.mark.parametrize(
    ("shape", "line", "message"),
    [
        ("points", " ".join(EVAL), "has 5 columns.*see --shape"),
        ("points", " ".join(EVAL) + " --shape points", "tracking points needs.*--point-size"),
        ("points", " ".join([*EVAL, *POINTS]) + " --tracker bytetrack", "use generalist"),
        ("points", " ".join([*EVAL, *POINTS]) + " --report", "upright boxes"),
        (
            "points",
            " ".join(EVAL) + " --shape points --results tank/gt.txt",
            "--reach.*--point-size",
        ),
        ("points", " ".join(EVAL) + " --shape points --results boxes.csv", "cannot be compared"),
        ("points", "count tank/gt.txt --shape points --line a=9,9,99,99", "counting.*--point-size"),
        ("points", "report tank/gt.txt --shape points --out out", "drawing.*--point-size"),
        (
            "points",
            "report tank/gt.txt --shape points --out out --ground-truth tank/gt.txt",
            "score points with eval",
        ),
        ("boxes_3d", "count tank/gt.txt --shape boxes_3d --line a=9,9,99,99", "holds boxes_3d"),
        ("points_3d", "report tank/gt.txt --shape points_3d --out out", "holds points_3d"),
    ],
)
def test_what_is_missing_or_makes_no_sense_is_said(shape, line, message):
    truth = tank(shape)
    ct.write_table("boxes.csv", truth.replace(boxes=[[5, 5, 20, 20]] * 40))
    with pytest.raises(SystemExit, match=message):
        main(line.split())
