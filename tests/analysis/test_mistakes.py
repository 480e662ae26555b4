import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.analysis.matching import match
from cuetrack_jax.analysis.mistakes import are_shared, find_mistakes, list_mistakes
from cuetrack_jax.evaluation.protocol import Case
from cuetrack_jax.evaluation.scoring import COMBINED, score
from cuetrack_jax.synthetic.scene import generate_scene


def spoiled(truth, seed):
    """With shaky boxes, misses, empty frames, doubles, and IDs that change and change back."""
    rng, truth = np.random.default_rng(seed), truth[truth.ids >= 0]
    sizes = np.tile(truth.boxes[:, 2:] - truth.boxes[:, :2], 2)
    ids = 4 * truth.ids + (truth.frames + truth.ids) // 17 % 2
    copies = [
        truth.replace(
            boxes=truth.boxes + sizes * rng.normal(0, 0.09, sizes.shape), ids=ids + extra
        )[(rng.random(len(truth)) < share) & (truth.frames % 11 > 0)]
        for extra, share in ((0, 0.9), (2, 0.2))
    ]
    return ct.Table.concatenate(copies).replace(scored=True)


def assert_totals_are_trackevals(truth, tracks, protocol):
    mistakes = find_mistakes(truth, tracks, protocol)
    scores = score({"a": Case(truth, tracks)}, protocol)[COMBINED]
    assert sum(one.kind == "switch" for one in mistakes) == scores["IDSW"] > 0
    assert sum(one.harm for one in mistakes if one.kind == "lost") == scores["FN"]
    assert sum(one.harm for one in mistakes if one.kind == "false") == scores["FP"]
    assert [one.harm for one in mistakes] == sorted((one.harm for one in mistakes), reverse=True)


@pytest.mark.parametrize("protocol", ["MOT15", "MOT17", "classes"])
@pytest.mark.parametrize("seed", range(3))
def test_totals_are_trackevals(protocol, seed):
    truth = generate_scene(seed, frames=60).ground_truth()
    unusual = (truth.ids % 4 == 0) | (truth.frames > 50)  # so some objects change their class
    truth = truth.replace(classes=np.where(unusual, 7, 1), scored=truth.frames % 13 > 0)
    assert_totals_are_trackevals(truth, spoiled(truth, seed), protocol)


@pytest.mark.parametrize(
    ("pattern", "protocol"),
    [("MOT17/train/MOT17-09*/gt/gt.txt", "MOT17"), ("KITTI/label_02/*.txt", "KITTI")],
)
def test_totals_are_trackevals_on_real_ground_truth(real_data, pattern, protocol):
    truth = ct.read_table(min(real_data.glob(pattern)), tracks=True)
    truth = truth[truth.frames < 200]
    assert_totals_are_trackevals(truth, spoiled(truth, 0), protocol)


def mover(xs, track, first=1, feet=200):
    boxes = np.add([0, feet - 100, 40, feet], np.outer(xs, [1, 0, 1, 0]))
    return ct.Table(boxes, frames=first + np.arange(len(boxes)), ids=track)


def story(truth, tracks):
    mistakes = find_mistakes(ct.Table.concatenate(truth), ct.Table.concatenate(tracks), "MOT15")
    return [(one.kind, one.first, one.harm, one.cause) for one in mistakes]


def test_a_gap_is_a_missed_detection():
    truth, tracks = mover([0] * 20, 7), [mover([0] * 5, 1), mover([0] * 12, 2, first=9)]
    assert story([truth], tracks) == [
        ("switch", 9, 5, "missed detection"),
        ("lost", 6, 3, "missed detection"),
    ]
    switch, lost = find_mistakes(truth, ct.Table.concatenate(tracks))
    assert (switch.object, switch.old_track, switch.track) == (7, 1, 2)
    assert (switch.before.frame, switch.after.frame, lost.last, lost.old_track) == (5, 9, 8, 1)


def test_an_exchange_in_passing_is_an_overlap():
    right, left = 10 * np.arange(20), 190 - 10 * np.arange(20)
    tracks = [mover([*right[:10], *left[10:]], 1), mover([*left[:10], *right[10:]], 2)]
    found = story([mover(right, 1), mover(left, 2)], tracks)
    assert [(kind, cause) for kind, _, _, cause in found] == [("switch", "overlap")] * 2


def test_the_other_causes():
    still = mover([0] * 6, 1)
    leap = [mover([0, 0, 0], 1), mover([90, 90, 90], 2, first=4)]
    assert story([mover([0, 0, 0, 90, 90, 90], 1)], leap) == [("switch", 4, 3, "jump")]
    assert story([still], [still, mover([300] * 4, 2)]) == [("false", 1, 4, "false detection")]
    assert story([still], [still, mover([8] * 4, 2)]) == [("false", 1, 4, "duplicate")]
    assert {cause for *_, cause in story([still], [mover([18] * 6, 1)])} == {"loose box"}
    front = mover([10] * 6, 2, feet=220)
    assert story([still, front], [front]) == [("lost", 1, 6, "overlap")]
    away = [mover([0] * 3, 1), mover([300] * 3, 1, first=20)]
    assert story(away, [away[0], away[1].replace(ids=2)]) == [("switch", 20, 3, "out of view")]


def test_perfect_and_empty_results():
    still = mover([0] * 6, 1)
    assert story([still], [still]) == []
    assert story([still], [ct.Table()]) == [("lost", 1, 6, "missed detection")]


def test_a_mistake_is_shared_if_the_other_result_makes_it_too():
    frames = np.arange(1, 41)
    truth = ct.Table([[0, 0, 20, 50]] * 40, frames=frames, ids=1)

    def result(switch, lost, left):
        own = truth.replace(ids=1 + (frames >= switch))[~np.isin(frames, lost)]
        false = ct.Table([[left, 0, left + 20, 50]] * 3, frames=[5, 6, 7], ids=9)
        return match(Case(truth, ct.Table.concatenate([own, false])), "MOT15")

    mistakes = list_mistakes(result(20, [30, 31], 100))
    for other, shared in ((result(23, [31, 32], 104), True), (result(10, [35], 200), False)):
        assert are_shared(mistakes, list_mistakes(other), other, fps=10) == [shared] * 3
