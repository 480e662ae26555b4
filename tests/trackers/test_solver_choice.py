"""When `solver="kernel"` is used, and what is said when it is not."""

import jax
import numpy as np
import pytest
from jax.sharding import AbstractDevice, AbstractMesh

import cuetrack_jax as ct
from cuetrack_jax.core.assignment import kernel
from cuetrack_jax.trackers import solvers
from tests.scenes import frames_of, padded, scan, scene_table


class InKernel(ct.bytetrack):
    solver = "kernel"


class Weighted(InKernel):
    weights: np.ndarray = np.ones(2, np.float32)

    def stages(self):
        def similarity(a, b):
            return ct.iou(a, b) * self.weights.mean()

        return [ct.Stage(ct.HIGH, ct.TRACKED, ct.OverlapCost(similarity, needs_contact=True), 0.9)]


def on_card(name, capability):
    members = {"compute_capability": capability} if capability else {}
    device = type("Device", (AbstractDevice,), members)(name, 1, "cuda")
    return jax.sharding.use_abstract_mesh(AbstractMesh((1,), ("gpu",), abstract_device=device))


def has_kernel(tracker, slots=8, embedding=0):
    given = tracker.empty_state(slots, embedding), ct.Detections.pad([], [], 4, shape=tracker.shape)
    return "pallas_call" in str(jax.make_jaxpr(tracker.step)(*given))


@pytest.fixture(autouse=True)
def nothing_said_yet():
    solvers._warn_once.cache_clear()


@pytest.mark.parametrize(
    ("name", "capability", "on_0_10", "on_0_11"),
    [
        ("NVIDIA H100 80GB HBM3", "9.0", True, True),
        ("NVIDIA H200", None, True, True),
        ("NVIDIA A100-SXM4-80GB", "8.0", False, True),
        ("NVIDIA GeForce RTX 4090", "8.9", False, True),
        ("NVIDIA GeForce RTX 4090", None, False, False),
        ("Tesla T4", "7.5", False, False),
        ("NVIDIA B200", "10.0", False, False),
        ("AMD Instinct MI300X", "gfx942", False, False),
    ],
)
def test_the_card_and_the_jax_release_decide(name, capability, on_0_10, on_0_11, monkeypatch):
    for version, runs in ((0, 10, 2), on_0_10), ((0, 11, 2), on_0_11):
        monkeypatch.setattr(jax, "__version_info__", version)
        with on_card(name, capability):
            reason = kernel.why_not_on_this_device()
        assert reason is None if runs else name in reason


def test_it_is_said_once_that_the_auction_is_used(caplog):
    with on_card("Tesla T4", "7.5"):
        assert not has_kernel(InKernel()) and not has_kernel(InKernel(), slots=9)
        assert not has_kernel(ct.bytetrack())
    assert ["Tesla T4" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("tracker", "slots", "embedding", "reason"),
    [
        (InKernel(), 8, 3, "embeddings"),
        (InKernel(), 264, 0, "256"),
        (Weighted(), 8, 0, "arrays"),
        (ct.generalist(solver="kernel", shape=ct.Points(size=1)), 8, 0, "upright"),
    ],
)
def test_what_the_kernel_cannot_take_goes_to_the_auction(tracker, slots, embedding, reason, caplog):
    with kernel.interpreted(True):
        assert not has_kernel(tracker, slots, embedding)
    assert [reason in message for message in caplog.messages] == [True]


def test_the_interpreted_kernel_gives_the_default_trackers_ids(caplog):
    tracker, frames = ct.generalist(), padded(frames_of(scene_table(0)[0]), 16)
    expected = scan(tracker, tracker.init(32), frames)[1].detection_ids
    with kernel.interpreted(True):
        assert has_kernel(InKernel())
        found = scan(tracker.replace(solver="kernel"), tracker.init(32), frames)[1].detection_ids
    np.testing.assert_array_equal(found, expected)
    assert not caplog.messages
