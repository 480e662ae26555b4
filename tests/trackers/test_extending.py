"""Trackers of one's own, written as their authors would."""

from __future__ import annotations

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.io.tracker_config import load_tracker
from cuetrack_jax.trackers.classic_parts import RunOfHits
from tests.scenes import BOX

EVERY = ct.TENTATIVE | ct.TRACKED | ct.LOST


def pixels(pairs):
    return jnp.hypot(pairs.detection.x1 - pairs.track.x1, pairs.detection.y1 - pairs.track.y1)


class Nearest(ct.Tracker):
    limit: float = 30

    def stages(self):
        return [ct.Stage(ct.HIGH, EVERY, pixels, self.limit)]


class Reaching(ct.Tracker):
    def stages(self):
        def closeness(a, b):
            return jnp.exp(-jnp.hypot(a.x1 - b.x1, a.y1 - b.y1) / 400)

        return [ct.Stage(ct.HIGH, EVERY, ct.OverlapCost(closeness), 0.9)]


def second_ids(tracker, first, second, capacity=4):
    state = tracker.init(capacity)
    for boxes in first, second:
        frame = ct.Detections.pad(boxes, np.full(len(boxes), 0.9), capacity)
        state, tracks = tracker.step(state, frame)
    return tracks.detection_ids[: len(second)].tolist()


def at(*lefts):
    return BOX + np.outer(lefts, [1, 0, 1, 0])


@pytest.mark.parametrize(("move", "expected"), [(3.9, 1), (4.1, 1), (29, 1), (31, -1)])
def test_a_cost_may_be_in_any_unit(move, expected):
    assert second_ids(Nearest(), at(0), at(move)) == [expected]


@pytest.mark.parametrize("limit", [30, 1e9, np.inf])
def test_the_cheapest_matching_wins_under_any_limit(limit):
    assert second_ids(Nearest(limit=limit), at(0, 10, 20), at(20.1, 10.1, 0.1)) == [3, 2, 1]


@pytest.mark.parametrize("tracker", [Nearest(limit=500), Reaching()], ids=lambda t: t.name)
def test_a_crowd_heeds_a_cost_that_reaches_beyond_touching_boxes(tracker):
    boxes = BOX + np.outer(np.arange(200), [0, 1000, 0, 1000])
    moved = boxes + np.array([300, 0, 300, 0])
    assert second_ids(tracker, boxes, moved, capacity=320) == list(range(1, 201))


def test_the_public_measures_serve_as_similarities():
    class Giou(ct.Tracker):
        def stages(self):
            return [ct.Stage(ct.HIGH, EVERY, ct.OverlapCost(ct.giou), 1.3)]

    assert second_ids(Giou(), at(0, 500), at(550, 50)) == [2, 1]


def test_any_jax_code_runs_live(capfd):
    class Elaborate(Nearest):
        def trust(self, state):
            jax.debug.print("weighed")
            ranks = jnp.zeros_like(state.scores).at[jnp.argsort(state.hits)].set(state.scores)
            return jax.nn.sigmoid(ranks * jnp.linalg.inv(jnp.eye(2) + state.last_dt**2)[0, 0])

    live = ct.LiveTracker(Elaborate())
    assert [live.update(at(left), [0.9]).ids.tolist() for left in (0, 20)] == [[1], [1]]
    assert "weighed" in capfd.readouterr().out


def test_numbers_are_leaves_under_postponed_annotations():
    assert jax.tree.structure(Nearest(limit=5)) == jax.tree.structure(Nearest())
    with pytest.raises(ct.InputError, match="must be a number"):
        Nearest(limit="far")


def test_a_parts_setting_is_the_trackers_own():
    class Patient(Nearest):
        memory: float = 9.0

    assert (Patient().life.memory, Patient().replace(memory=3).life.memory) == (9, 3)
    assert ct.bytetrack(life=RunOfHits(memory=4.0), low_score=0.2).settings["memory"] == 4
    assert {"memory", "recovery_limit", "footing"} < set(
        inspect.signature(ct.cuetrack_plus).parameters
    )


@pytest.mark.parametrize("body", [{}, {"name": "cuetrack"}], ids=["inherited", "taken"])
def test_a_subclass_does_not_reload_as_its_parent(body, tmp_path):
    mine, path = type("Mine", (ct.cuetrack,), body)(), tmp_path / "mine.npz"
    ct.LiveTracker(mine).save(path)
    assert ct.LiveTracker.load(path, mine).tracker == mine
    with pytest.raises(ct.InputError, match="of your own"):
        ct.LiveTracker.load(path)
    with pytest.raises(ct.InputError, match="was saved by"):
        ct.LiveTracker.load(path, ct.cuetrack())


@pytest.mark.parametrize("setting", ["birth_score=.3", "low_score = 0.65"])
def test_a_setting_that_another_disables_brings_a_warning(setting, caplog):
    load_tracker("bytetrack", [setting, "match_classes=False", "class_groups=[[2, 7]]"])
    assert [message.split()[0] in setting for message in caplog.messages] == [True]
