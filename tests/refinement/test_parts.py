"""Hindsight's parts against plain references."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.cli.main import main
from cuetrack_jax.refinement import network
from cuetrack_jax.refinement.camera import Camera
from cuetrack_jax.refinement.hindsight import Limits, refine_window
from cuetrack_jax.refinement.linking import majority, matching_chances
from cuetrack_jax.refinement.pairing import overlapping
from cuetrack_jax.refinement.smoothing import HALF_WIDTHS, fit_lines
from cuetrack_jax.refinement.votes import vote
from cuetrack_jax.refinement.window import open_window
from cuetrack_jax.synthetic.detector import detected_scene


def test_overlapping_finds_the_pairs_that_comparing_all_does():
    rng = np.random.default_rng(0)
    frames, low = rng.integers(0, 5, 200), rng.uniform(-50, 50, (3, 200))
    high = low + rng.uniform(1, 40, (3, 200))
    sides = np.minimum(high[:, None], high[..., None]) - np.maximum(low[:, None], low[..., None])
    expected = np.triu(sides.clip(0).prod(axis=0) * (frames[:, None] == frames), 1)
    first, second, shared = overlapping(frames, low, high)
    found = np.zeros_like(expected)
    np.add.at(found, (np.minimum(first, second), np.maximum(first, second)), shared)
    np.testing.assert_allclose(found, expected)


def test_chances_are_those_of_the_sum_over_all_matchings_on_a_tree():
    earlier, later = np.array([0, 0, 1, 1, 2]), np.array([0, 1, 1, 2, 2])
    log_odds = np.random.default_rng(1).normal(0, 2, 5)
    subsets = np.array(list(itertools.product([False, True], repeat=5)))
    valid = [len(set(earlier[s])) == len(set(later[s])) == s.sum() for s in subsets]
    weights = np.exp(subsets @ log_odds) * valid
    expected = weights @ subsets / weights.sum()
    np.testing.assert_allclose(matching_chances(earlier, later, log_odds), expected)


def test_pulls_lead_to_numpys_weighted_lines():
    rng, tracks = np.random.default_rng(2), np.repeat([0, 1], [50, 9])
    times, weights = rng.uniform(0.02, 0.2, 59).cumsum(), rng.uniform(0.1, 1, 59)
    values = 5e6 + rng.normal(0, 3, (1, 59))
    pulls = fit_lines(tracks, times, values, np.full((1, 59), 40.0), weights).pulls
    for (at, half), row in itertools.product(enumerate(HALF_WIDTHS), [0, 20, 49, 50, 55]):
        near = (tracks == tracks[row]) & (np.abs(np.arange(59) - row) <= half)
        offsets = times[near] - times[row], values[0, near] - values[0, row]
        line = np.polyfit(*offsets, 1, w=np.sqrt(weights[near]))
        assert pulls[at, 0, row] == pytest.approx(line[1] / 40, abs=1e-5)


def test_a_fixed_place_stands_still_in_steady_coordinates():
    warps = np.eye(2, 3) + np.random.default_rng(3).normal(0, [0.01, 0.01, 5], (37, 2, 3))
    places = [np.array([100.0, 200.0])]
    for warp in warps[1:]:
        places.append(warp[:, :2] @ places[-1] + warp[:, 2])
    camera, frames, places = Camera(warps), np.arange(37), np.transpose(places)
    steady = camera.steady(frames, places)
    np.testing.assert_allclose(steady, np.tile([[100], [200]], 37))
    np.testing.assert_allclose(camera.in_picture(frames, steady), places)


def test_the_majority_of_each_label():
    assert majority(np.array([0, 1, 0, 1, 0, 1]), np.array([7, -1, 2, -1, 2, 7])).tolist() == [
        2,
        -1,
    ]


def test_generated_scenes_repeat_from_their_seed_and_differ_between_seeds():
    a, b, c = (detected_scene(seed).recording.detections for seed in (5, 5, 6))
    np.testing.assert_array_equal(a.boxes, b.boxes)
    assert len(a) != len(c)


def test_the_shipped_weights_are_small_and_have_a_version(tmp_path):
    shipped = Path(network.__file__).with_name("weights.npz")
    assert shipped.stat().st_size < 300_000
    np.savez(tmp_path / "later.npz", **dict(np.load(shipped)) | {"version": 2})
    with pytest.raises(ct.InputError, match=r"later\.npz: has format version 2"):
        network.load_weights(tmp_path / "later.npz")


def test_a_brief_training_gives_weights_that_refine(tmp_path, capsys):
    main(["train", "refiner", "--scenes", "20", "--steps", "400", "--out", f"{tmp_path}/w.npz"])
    lines = [line.split() for line in capsys.readouterr().out.splitlines() if " loss " in line]
    assert len(lines) == 3 and all(float(words[-1]) < float(words[-3]) for words in lines)
    tracker, frames = ct.generalist(), np.r_[1:20, 23:40]
    walker = ct.Table(np.add.outer(frames, [0, 0, 40, 100]), frames=frames, scores=0.9)
    window = open_window(tracker, ct.Recording(walker))
    weights = network.load_weights(tmp_path / "w.npz")
    tracks = refine_window(window, vote(tracker, [window])[0], weights, Limits())
    assert set(tracks.ids) == {1} and len(tracks) >= len(walker)
