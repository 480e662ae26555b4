"""Scores for more IDs than TrackEval's matrices can hold: the same, in little memory."""

import tracemalloc

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import cuetrack_jax as ct
from cuetrack_jax.analysis.mistakes import find_mistakes
from cuetrack_jax.evaluation import scoring
from cuetrack_jax.evaluation.many_ids import most_shared
from cuetrack_jax.evaluation.protocol import Case
from cuetrack_jax.evaluation.quick import QuickScorer, hota_and_idf1
from cuetrack_jax.evaluation.scoring import COMBINED, score


def jostling(seed, frames=60, objects=9):
    """Boxes that overlap often, with misses, false rows, switches and one-sided frames."""
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 90, (objects, 2)) + rng.normal(0, 3, (frames, objects, 2)).cumsum(0)
    boxes, (at, ids) = np.dstack([corners, corners + 40]), np.indices((frames, objects))
    truth = ct.Table(boxes.reshape(-1, 4), frames=at.ravel() + 1, ids=(ids + at // 25 * 9).ravel())
    truth = truth.replace(classes=np.where(truth.ids % 7, 1, 7), scored=truth.ids % 7 > 0)
    shuffled = (ids + (rng.random((frames, 1)) < 0.1).cumsum(0) * 4).ravel()
    results = truth.replace(boxes=truth.boxes + rng.normal(0, 4, truth.boxes.shape), ids=shuffled)
    keeps = rng.random((2, len(truth))) < [[0.9], [0.8]]
    return Case(
        truth[keeps[0] & (truth.frames % 17 > 0)],
        results[keeps[1] & (truth.frames % 13 > 0)].replace(classes=1, scored=True),
    )


@pytest.mark.parametrize("protocol", ["MOT15", "MOT17"])
@pytest.mark.parametrize("seed", range(4))
def test_scores_equal_trackevals(seed, protocol, monkeypatch):
    far = jostling(9, frames=5)
    far = Case(far.truth, far.results.replace(boxes=far.results.boxes + 999))
    cases = {"a": jostling(seed), "b": jostling(seed + 50, frames=20), "far": far}
    expected = score(cases, protocol)
    monkeypatch.setattr(scoring, "_MOST_IDS", 0)
    for name, scores in score(cases, protocol).items():
        assert scores == pytest.approx(expected[name], abs=1e-9)
    assert expected["a"]["IDSW"] > 5


@pytest.mark.parametrize("seed", range(30))
def test_the_choice_of_ids_is_scipys(seed):
    rng = np.random.default_rng(seed)
    counts = rng.geometric(0.3, (12, 15)) * (rng.random((12, 15)) < rng.uniform(0.02, 0.4))
    first, second = (np.repeat(ids.ravel(), counts.ravel()) for ids in np.indices(counts.shape))
    assert most_shared(first, second) == counts[linear_sum_assignment(counts, True)].sum()


def test_ten_thousand_ids_need_little_memory():
    """Each object lasts three frames, and every fourth changes its track for the last."""
    ids, ages = np.repeat(np.arange(10_000), 3), np.tile(np.arange(3), 10_000)
    corners = np.c_[ids % 50 * 30, ages]
    truth = ct.Table(np.c_[corners, corners + 20], frames=ids // 50 * 3 + ages + 1, ids=ids)
    results = truth.replace(ids=np.where((ids % 4 == 0) & (ages == 2), ids + 10_000, ids))
    tracemalloc.start()
    try:
        scores = score({"day": Case(truth, results)})[COMBINED]
        quick = hota_and_idf1([QuickScorer(truth, "MOT15").tally(results)])
        switches = find_mistakes(truth, results)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 60e6  # one matrix of IDs is 1,000 MB
    expected = 100 * np.sqrt(3 / 4 + 1 / 4 * 5 / 9), 100 * 11 / 12
    assert quick == pytest.approx(expected)
    assert pytest.approx(expected) == (scores["HOTA"], scores["IDF1"])
    assert scores["IDSW"] == len(switches) == 2_500
