import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import cuetrack_jax as ct
from tests import reference
from tests.scenes import BOX

ROOT = Path(__file__).parents[2]


def run_python(*arguments, folder=ROOT, **variables):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", ["iou", "giou", "diou", "hmsiou"])
def test_padding_on_both_sides_leaves_the_gradient_of_real_pairs_alone(name):
    other, formula = BOX + np.array([7, 11, 19, 5]), getattr(reference, name)
    a, b = np.array([BOX, [0] * 4]), np.array([other, [0] * 4])
    gradient = jax.jit(jax.grad(lambda a: getattr(ct, name)(a, b)[0, 0]))(a)
    steps = np.eye(4) * 1e-4
    slopes = [(formula(BOX + step, other) - formula(BOX - step, other)) / 2e-4 for step in steps]
    np.testing.assert_allclose(gradient, [slopes, [0] * 4], atol=1e-6)


def test_annotations_hold_and_nothing_is_promoted_implicitly():
    assert "annotations are enforced" in run_python("-m", "tests.manners.strictly")


def test_the_examples_run_on_two_devices_and_the_export_without_the_package(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/jax.md").read_text(), re.DOTALL)
    (alone,) = (example for example in examples if "deserialize" in example)
    ours = "\n".join(example for example in examples if example != alone)
    run_python("-c", ours, folder=tmp_path, PYTHONPATH=str(ROOT), JAX_NUM_CPU_DEVICES="2")
    run_python("-c", f"import sys; sys.modules['cuetrack_jax'] = None\n{alone}", folder=tmp_path)


def test_an_export_keeps_our_named_tuples():
    tracker = ct.bytetrack()
    given = tracker.init(8), ct.Detections.pad([BOX], [0.9], 4)
    stored = jax.export.export(jax.jit(tracker.step))(*given).serialize()
    state, tracks = jax.eval_shape(jax.export.deserialize(stored).call, *given)
    assert (type(state), type(tracks), tracks.detection_ids.shape) == (ct.State, ct.Tracks, (4,))


@pytest.mark.parametrize(
    ("tracker", "size", "embedding"),
    [(ct.generalist(solver="kernel"), 8, 0), (ct.cuetrack_plus(), 264, 3), (ct.bytetrack(), 8, 0)],
)
def test_shard_map_takes_a_shared_state_and_gives_one_for_each_device(tracker, size, embedding):
    def run(boxes):
        detections = ct.Detections.pad(boxes, [0.9], size, embeddings=np.ones((1, embedding)))
        state, tracks = tracker.step(tracker.init(size, embedding), detections)
        state = jax.lax.fori_loop(0, 2, lambda _, state: tracker.predict(state)[0], state)
        return state.ids, tracks.detection_ids, ct.auction(boxes, 1.0).rows

    # The outputs must not vary along the second axis, along which the inputs do not.
    kinds = (jax.sharding.AxisType.Auto,) * 2
    mesh, spec = jax.sharding.AbstractMesh((2, 3), ("cameras", "other"), kinds), jax.P("cameras")
    sharded = jax.shard_map(run, mesh=mesh, in_specs=spec, out_specs=spec)
    shapes = [leaf.shape for leaf in jax.eval_shape(sharded, np.float32([BOX, BOX]))]
    assert shapes == [(2 * size,), (2 * size,), (8,)]


def test_a_batch_makes_no_implicit_transfer():
    frames = jax.device_put((np.float32([[BOX]]), np.float32([[0.9]]), np.int32([1])))
    with jax.transfer_guard("disallow"):
        batch = ct.StreamBatch(ct.generalist(), 2)
        assert jax.device_get(batch.update_arrays(*frames).ids).tolist() == [[1]]
        assert batch.update({0: ([BOX], [0.9])})[0].ids.tolist() == [1]


def test_the_gradient_through_the_step_is_its_slope_across_an_empty_frame():
    tracker, present = ct.generalist(), np.array([True, True, False, True])

    def last_left_edge(boxes):
        def step(state, frame):
            box, is_present = frame
            detections = ct.Detections.pad(box[None] * is_present, [0.9], 2)
            state, tracks = tracker.step(state, detections)
            return state, tracks.detection_boxes[0, 0]

        return jax.lax.scan(step, tracker.init(2), (boxes, present))[1][-1]

    both = jax.jit(jax.value_and_grad(last_left_edge))
    boxes = np.float32(BOX + np.arange(4)[:, None] * [3, 1, 4, 2])
    nudges = 0.25 * np.eye(16, dtype=np.float32).reshape(16, 4, 4)
    slopes = [2 * (both(boxes + nudge)[0] - both(boxes - nudge)[0]) for nudge in nudges]
    gradient = both(boxes)[1]
    assert abs(gradient[1, 0]) > 0.01
    np.testing.assert_allclose(gradient.ravel(), slopes, atol=2e-3)
