import jax
import numpy as np
import pytest
import tyro

import cuetrack_jax as ct
from benchmarks import constants
from cuetrack_jax.io.tracker_config import load_tracker, write_tracker
from cuetrack_jax.synthetic.benchmark import write_sequence
from cuetrack_jax.synthetic.scene import generate_scene

TRACKER = ct.generalist()


def test_a_constant_is_a_leaf_and_is_stored_only_once_it_is_given(tmp_path):
    changed = load_tracker("generalist", ["patience=0.2"])
    assert len(jax.tree.leaves(changed)) == len(jax.tree.leaves(TRACKER)) + 1
    assert changed.settings == TRACKER.settings | {"patience": 0.2}
    write_tracker(tmp_path / "tracker.toml", changed)
    assert load_tracker(str(tmp_path / "tracker.toml")) == changed
    ct.LiveTracker(changed).save(tmp_path / "live.npz")
    assert ct.LiveTracker.load(tmp_path / "live.npz").tracker == changed
    with pytest.raises(ct.InputError, match=r"saved with patience = 0\.2"):
        ct.LiveTracker.load(tmp_path / "live.npz", TRACKER)


def test_no_two_parts_share_a_name():
    def names(part):
        inner = [name for one in part.parts.values() for name in names(one)]
        return inner + [name for name in part._types if name not in part.parts]

    assert len(set(names(TRACKER))) == len(names(TRACKER))


def test_the_search_climbs_but_breaks_no_small_input(monkeypatch):
    def score(trackers):
        return np.array([-abs(np.log(t.overlap_weight / 5)) + np.log(t.patience) for t in trackers])

    monkeypatch.setattr(constants, "broken_stories", lambda t: {"a"} if t.patience > 0.2 else set())
    steps = constants.climb(TRACKER, ["overlap_weight", "patience"], score, trials=8, seed=0)
    best, _ = [next(steps) for _ in range(10)][-1]
    assert 0.18 < best.patience <= 0.2 and 4.5 < best.overlap_weight < 5.5


def test_the_command_never_searches_on_a_family_that_is_left_out(tmp_path, monkeypatch, capsys):
    for seed, name in enumerate(["cars", "kerb", "fish"]):
        write_sequence(tmp_path / "sets" / name / name, generate_scene(seed, frames=30, people=6))
    tried, mean_hota = {}, constants.mean_hota

    def counted(sets, trackers):
        for name in (one.examples[0].name for one in sets):
            tried[name] = tried.get(name, 0) + len(trackers)
        return mean_hota(sets, trackers)

    monkeypatch.setattr(constants, "mean_hota", counted)
    monkeypatch.setattr(constants, "broken_stories", lambda tracker: set())
    options = f"--leave-out kitti --only gain --rounds 1 --trials 4 --out {tmp_path}/best.toml"
    tyro.cli(constants.main, args=[str(tmp_path / "sets"), *options.split()])
    assert tried == {"cars": 2, "kerb": 2, "fish": 4 + 6 + 2}  # the 2 are before and after
    rows = [line.split("|")[1:3] for line in capsys.readouterr().out.splitlines()[2:]]
    assert rows == [[" kitti ", " yes "], [" fish ", " no "]]
    assert "base_gain" in load_tracker(str(tmp_path / "best.toml")).settings
