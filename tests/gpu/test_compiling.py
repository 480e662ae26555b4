"""The GPU paths compile for several cards, with no GPU. Skipped without the CUDA compiler."""

import jax
import pytest

import cuetrack_jax as ct
from benchmarks import gpu, h100

pytestmark = pytest.mark.skipif(not h100.is_available(), reason="needs JAX's CUDA plugin")


@pytest.mark.parametrize(("path", "megabytes"), [("update_arrays", 60), ("track_sequences", 75)])
def test_with_the_kernel_nothing_waits_for_the_host(path, megabytes):
    compiled = h100.compile_for_h100(*gpu.paths(ct.generalist(solver="kernel"), 1024)[path])
    found = h100.footprint(compiled)
    assert found.host_waits == 0 and found.launches > 10
    assert found.megabytes_of_scratch <= megabytes


@pytest.mark.parametrize("card", ["A100", "RTX 4090", "T4"])
def test_older_cards_get_the_kernel_only_where_it_compiles(card, caplog):
    tracker = ct.generalist(solver="kernel")
    frame = tracker.empty_state(32, 0), ct.Detections.pad([], [], 16)
    has_kernel = "mosaic" in h100.compile_for(h100.CARDS[card], tracker.step, *frame).as_text()
    assert has_kernel == (card != "T4" and jax.__version_info__ >= (0, 11, 2))
    assert sum(card in message for message in caplog.messages) == (not has_kernel)


def test_a_shape_that_the_kernel_lacks_operations_for_compiles_too():
    tracker = ct.generalist(solver="kernel", shape=ct.Points(size=1))
    frame = tracker.empty_state(32, 0), ct.Detections.pad([], [], 16, shape=tracker.shape)
    assert "mosaic" not in h100.compile_for_h100(tracker.step, *frame).as_text()
