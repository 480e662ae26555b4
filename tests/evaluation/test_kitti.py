import json

import numpy as np
import pytest
import trackeval

import cuetrack_jax as ct
from cuetrack_jax.cli.main import main
from cuetrack_jax.evaluation.quick import QuickScorer, hota_and_idf1
from cuetrack_jax.synthetic.scene import generate_scene

KINDS = ["Car", "Pedestrian", "Car", "Van", "Person", "Cyclist"]


def line(frame, track, kind, box, truncated=0, occluded=0):
    corners = " ".join(f"{value:.2f}" for value in box)
    return f"{frame} {track} {kind} {truncated} {occluded} 0 {corners} 1 1 1 0 0 9 0\n"


def generated_labels(seed):
    truth, rng = generate_scene(seed, frames=40, people=12).ground_truth(), np.random.default_rng(0)
    lines = [
        line(frame - 1, track, KINDS[track % 6], box, int(rng.random() < 0.1), rng.integers(4))
        for frame, track, box in zip(truth.frames, truth.ids, truth.boxes, strict=True)
    ]
    return lines + [line(frame, -1, "DontCare", [0, 0, 300, 200]) for frame in range(40)]


def results_for(labels):
    """A tracker that wavers, takes vans for cars, and sees small things in ignored regions."""
    rng, lines = np.random.default_rng(1), []
    for at, (frame, track, kind, _, _, _, *numbers) in enumerate(map(str.split, labels)):
        box = np.array(numbers[:4], float) + rng.normal(0, 2, 4)
        if kind == "DontCare":
            low = box[:2] + rng.uniform(0, 1, 2) * (box[2:] - box[:2])
            lines.append(line(frame, 900 + at, "Car", np.r_[low, low + rng.uniform(10, 40, 2)]))
        elif rng.random() < 0.9:
            kind = {"Van": "Car", "Person": "Pedestrian"}.get(kind, kind)
            lines.append(line(frame, 2 * int(track) + int(frame) // 25 % 2, kind, box))
    return lines


@pytest.mark.parametrize("real", [False, True])
def test_scores_equal_trackevals_own_run(real, request, tmp_path):
    if real:
        paths = (request.getfixturevalue("real_data") / "KITTI/label_02").iterdir()
        labels = {path.stem: path.read_text().splitlines(True) for path in paths}
    else:
        labels = {f"000{seed}": generated_labels(seed) for seed in range(2)}
    truths, results = tmp_path / "label_02", tmp_path / "ours/data"
    for folder, make in ((truths, list), (results, results_for)):
        folder.mkdir(parents=True)
        for name, lines in labels.items():
            (folder / f"{name}.txt").write_text("".join(make(lines)))
    listing = "".join(f"{name} empty 0 400\n" for name in labels)
    (tmp_path / "evaluate_tracking.seqmap.training").write_text(listing)
    dataset = trackeval.datasets.Kitti2DBox(
        {"GT_FOLDER": str(tmp_path), "TRACKERS_FOLDER": str(tmp_path), "TRACKERS_TO_EVAL": ["ours"]}
    )
    evaluator = trackeval.Evaluator({"PLOT_CURVES": False, "LOG_ON_ERROR": None})
    metrics = [trackeval.metrics.HOTA(), trackeval.metrics.CLEAR()]
    official = evaluator.evaluate([dataset], metrics)[0]["Kitti2DBox"]["ours"]["COMBINED_SEQ"]

    def evaluate(folder):
        main(
            ["eval", *map(str, ("--ground-truth", truths, "--results", folder, "--out", tmp_path))]
        )
        return json.loads((tmp_path / "metrics.json").read_text())

    ours = evaluate(results)
    for name in ("Car", "Pedestrian"):
        found, expected = ours["classes"][f"class {name}"], official[name.lower()]
        assert found["HOTA"] == pytest.approx(100 * expected["HOTA"]["HOTA"].mean())
        assert [found["FP"], found["IDSW"]] == [
            expected["CLEAR"][key] for key in ("CLR_FP", "IDSW")
        ]

    tallies = []
    (tmp_path / "coco").mkdir()
    for name in labels:
        truth, tracks = (ct.read_table(at / f"{name}.txt", tracks=True) for at in (truths, results))
        tallies.append(QuickScorer(truth, "KITTI").tally(tracks))
        names = [{"Pedestrian": "person"}.get(kind, kind.lower()) for kind in tracks.class_names]
        ct.write_table(tmp_path / f"coco/{name}.csv", tracks.replace(class_names=names))
    assert hota_and_idf1(tallies)[0] == pytest.approx(ours["combined"]["HOTA"], abs=0.3)
    assert evaluate(tmp_path / "coco")["combined"] == pytest.approx(ours["combined"])
