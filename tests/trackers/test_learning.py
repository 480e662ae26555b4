import dataclasses
import re
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import linen

import cuetrack_jax as ct
from tests.scenes import BOX

PAGE = Path(__file__).parents[2] / "docs/learning.md"
DENSE = linen.Dense(1, use_bias=False)


def test_the_worked_examples_run_and_training_raises_idf1():
    examples, names = (
        re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL),
        {"__name__": __name__},
    )
    exec(compile("\n".join(examples), PAGE.name, "exec"), names)
    assert names["before"] + 20 < names["after"] <= 100


class Metric(ct.Tracker):
    """Its cost is a Linen network on the two embeddings."""

    parameters: dict
    limit: float = np.inf

    def cues(self, state, detections, tracks):
        return tuple(one._replace(cues=one.embeddings) for one in (detections, tracks))

    def stages(self):
        def cost(pairs):
            return DENSE.apply(self.parameters, abs(pairs.detection_cues - pairs.track_cues))[
                ..., 0
            ]

        return [ct.Stage(ct.HIGH, ct.TRACKED, cost, self.limit)]


def metric(*weights):
    return Metric(parameters={"params": {"kernel": np.float32(weights)[:, None]}})


def test_a_cost_may_run_a_linen_network_on_embeddings():
    boxes, looks = [BOX, BOX + 500], np.eye(2)
    live = ct.LiveTracker(metric(1, 1))
    ids = [live.update(boxes, [0.9] * 2, embeddings=e).ids.tolist() for e in (looks, looks[::-1])]
    assert ids == [[1, 2], [2, 1]]

    frame = ct.Detections.pad(boxes, [0.9] * 2, 2, embeddings=looks)
    state, _ = metric(1, 1).step(metric(1, 1).init(2, 2), frame)
    gains = metric(1, 2).gains(state, frame)  # finite, although the limit is not
    assert gains.min() > 0 and gains[0, 0] - gains[0, 1] == 3


def test_trackers_compare_their_arrays_by_value():
    assert metric(1, 2) == metric(1, 2) != metric(1, 3)
    assert jax.tree.structure(metric(1, 2)) == jax.tree.structure(metric(1, 3))


def test_arrays_that_jax_cannot_reach_are_refused():
    hidden = dataclasses.make_dataclass("Hidden", ["weights"])(np.ones(2))
    with pytest.raises(ct.InputError, match="parameters holds arrays in a Hidden"):
        Metric(parameters=hidden)
