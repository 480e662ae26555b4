import numpy as np
import pytest
import trackeval

import cuetrack_jax as ct
from cuetrack_jax.evaluation.classes import in_classes_of
from cuetrack_jax.evaluation.protocol import Case, check_ranges, choose_protocol
from cuetrack_jax.evaluation.quick import QuickScorer, hota_and_idf1
from cuetrack_jax.evaluation.scoring import COMBINED, score
from cuetrack_jax.io.track_files import write_table
from cuetrack_jax.synthetic.scene import generate_scene


@pytest.fixture(scope="module")
def cases():
    """Two scenes in which some people are distractors: of MOT17 (7) or of MOT20 only (6)."""
    made = {}
    for seed in range(2):
        scene = generate_scene(seed, frames=100, people=16)
        truth = scene.ground_truth()
        for label in (6, 7):
            classes = np.where(truth.ids % 8 == label, label, truth.classes)
            truth = truth.replace(classes=classes, scored=classes == 1)
        made[f"scene{seed}"] = Case(truth, *ct.track_sequences(ct.cuetrack(), [scene.detections()]))
    return made


@pytest.mark.parametrize("protocol", ["MOT15", "MOT17", "MOT20"])
def test_scores_equal_trackeval_run_on_files(cases, protocol, tmp_path):
    (tmp_path / "ours" / "data").mkdir(parents=True)
    for name, case in cases.items():
        write_table(tmp_path / f"{name}.txt", case.truth)
        write_table(tmp_path / "ours" / "data" / f"{name}.txt", case.results)
    dataset = trackeval.datasets.MotChallenge2DBox(
        {
            "GT_FOLDER": str(tmp_path),
            "GT_LOC_FORMAT": "{gt_folder}/{seq}.txt",
            "TRACKERS_FOLDER": str(tmp_path),
            "TRACKERS_TO_EVAL": ["ours"],
            "SKIP_SPLIT_FOL": True,
            "SEQ_INFO": dict.fromkeys(cases, 100),
            "BENCHMARK": protocol,
        }
    )
    metrics = [trackeval.metrics.HOTA(), trackeval.metrics.CLEAR(), trackeval.metrics.Identity()]
    evaluator = trackeval.Evaluator({"PLOT_CURVES": False, "LOG_ON_ERROR": None})
    found = evaluator.evaluate([dataset], metrics)[0]["MotChallenge2DBox"]["ours"]
    official, ours = found["COMBINED_SEQ"]["pedestrian"], score(cases, protocol)[COMBINED]
    assert ours["HOTA"] == pytest.approx(100 * official["HOTA"]["HOTA"].mean(), abs=1e-3)
    assert ours["IDF1"] == pytest.approx(100 * official["Identity"]["IDF1"])
    assert [ours[key] for key in ("FP", "FN", "IDSW", "MT")] == [
        official["CLEAR"][key] for key in ("CLR_FP", "CLR_FN", "IDSW", "MT")
    ]
    quick = hota_and_idf1(QuickScorer(c.truth, protocol).tally(c.results) for c in cases.values())
    assert quick == pytest.approx((ours["HOTA"], ours["IDF1"]), abs=0.15)


def test_the_protocol_follows_the_ground_truth(cases):
    truth, results = cases["scene0"]
    assert choose_protocol(cases) == "MOT17"
    assert choose_protocol({"MOT20-01": Case(truth, results)}) == "MOT20"
    world = truth.replace(classes=-1)
    assert choose_protocol({"a": Case(world, results)}) == "MOT15"


def test_custom_classes_are_scored_one_by_one():
    truth = generate_scene(0, frames=20).ground_truth()
    truth = truth.replace(classes=truth.ids % 2 * 40)
    results = truth.replace(classes=truth.ids % 2 * 3)
    with pytest.raises(ct.InputError, match="`class_map` 3=40"):
        score({"a": Case(truth, results)})
    assert (
        score({"a": Case(truth, in_classes_of(truth, results, {"3": "40"}))})[COMBINED]["FP"] == 0
    )
    lines = score({"a": Case(truth, results)}, "classes")
    assert [lines[f"class {label}"]["HOTA"] for label in (0, 3, 40)] == [100, 0, 0]
    assert lines[COMBINED]["FP"] == lines[COMBINED]["FN"] == (truth.classes == 40).sum()
    results = results.replace(classes=-1)
    with pytest.raises(ct.InputError, match="needs a class in column 8"):
        score({"a": Case(truth, results)})


def test_named_classes_are_matched_by_name_across_sequences():
    truth = generate_scene(0, frames=20).ground_truth()
    named = truth.replace(classes=truth.ids % 2, class_names=["Bus", "Car"])
    swapped = truth.replace(classes=1 - truth.ids % 2, class_names=["car", "bus"])
    lines = score({"a": Case(named, swapped), "b": Case(swapped, named)})
    assert [lines[name]["HOTA"] for name in ("class Bus", "class Car", COMBINED)] == [100] * 3
    with pytest.raises(ct.InputError, match="`class_map` coach=Bus"):
        score({"a": Case(named, swapped.replace(class_names=["car", "coach"]))})


def test_a_detector_that_often_mistakes_a_class_is_scored_as_it_is():
    truth = generate_scene(0, frames=20).ground_truth()
    truth = truth.replace(classes=truth.ids % 3)
    results = truth.replace(classes=np.where(truth.classes == 2, 0, truth.classes))
    assert score({"a": Case(truth, results)})[COMBINED]["FN"] == (truth.classes == 2).sum()


@pytest.mark.parametrize("kinds", [1, 2])
def test_boxes_in_visdrones_ignored_regions_are_not_false(kinds, tmp_path):
    objects = [[1, at, 30 * at, 0, 20, 20, 1, 4 + at % kinds, 0, 0] for at in (1, 2)]
    regions = [[1, 0, left, 0, 100, 100, 0, 0, 0, 0] for left in (50, 300)]
    np.savetxt(tmp_path / "gt.txt", objects + regions, delimiter=",")
    truth = ct.read_table(tmp_path / "gt.txt", tracks=True)
    strays = ct.Table([[x, 50, x + 20, 70] for x in (100, 320, 395)], ids=[7, 8, 9], classes=4)
    case = Case(truth, ct.Table.concatenate([truth[:2], strays]))
    found = score({"a": case})[COMBINED]
    assert (found["FP"], found["FN"]) == (1, 0)
    tally = QuickScorer(truth, choose_protocol({"a": case})).tally(case.results)
    assert hota_and_idf1([tally]) == pytest.approx((found["HOTA"], found["IDF1"]))


def test_no_results_score_zero(cases):
    truth = cases["scene0"].truth
    assert score({"a": Case(truth, truth[:0])})[COMBINED]["HOTA"] == 0
    assert hota_and_idf1([QuickScorer(truth, "MOT17").tally(truth[:0])]) == (0, 0)


@pytest.mark.parametrize(("first", "last"), [(0, 99), (2, 101), (1, 49), (52, 100), (1, 200)])
def test_ranges_that_disagree_are_named(cases, first, last):
    truth, frames = cases["scene0"].truth, ct.Table(np.full((2, 4), 9), frames=[first, last])
    with pytest.raises(ct.InputError, match=f"frames {first}-{last} and the ground truth 1-100"):
        check_ranges(Case(truth, frames), "results.txt")


def test_a_late_start_and_an_early_end_are_no_mistake(cases):
    truth, results = cases["scene0"]
    assert (
        check_ranges(Case(truth, results[(results.frames > 3) & (results.frames < 90)]), "") is None
    )
