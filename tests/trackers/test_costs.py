import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.core.corners import Corners
from cuetrack_jax.trackers.stages import Pairs
from tests.scenes import BOX


def first_stage_cost(tracker, shift, distance):
    pairs = Pairs(
        Corners.of(BOX + np.array([shift, 0, shift, 0])),
        Corners.of(BOX),
        1.0,
        np.full((1, 1), distance),
    )
    return tracker.stages()[0].cost(pairs).item()


@pytest.mark.parametrize(
    ("fusion", "shift", "distance", "expected"),
    [
        ("min", 10, 0.2, 0.1),  # IoU 0.6
        ("min", 10, 0.6, 0.4),  # too unlike
        ("min", 24, 0.2, 0.75),  # too far: IoU 0.25
        ("min", 10, np.inf, 0.4),
        ("sum", 10, 0.2, 0.5),
        ("sum", 10, np.inf, 0.4),
        ("product", 10, 0.2, 0.04),
        ("product", 24, 0.2, 0.75),
    ],
)
def test_fusion_and_its_gate(fusion, shift, distance, expected):
    cost = first_stage_cost(ct.cuetrack(fusion=fusion, relative_gate=False), shift, distance)
    assert cost == pytest.approx(expected, abs=1e-6)


def test_eg_adds_half_the_giou_distance():
    # Side by side with a gap of one width: GIoU is -1/3.
    assert first_stage_cost(ct.rgtrack(), 80, 0.1) == pytest.approx(0.1 + 2 / 3)
