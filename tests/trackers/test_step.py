"""The pure step under JAX's transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.trackers.registry import TRACKERS
from tests.scenes import BOX, frames_of, live_ids, padded, scan, scene_table, unpadded_ids

FRAMES = frames_of(scene_table(0)[0])
TRACKER = ct.cuetrack()


def test_results_depend_on_neither_capacity_nor_padding():
    expected = live_ids(TRACKER, FRAMES)
    tight = scan(TRACKER, TRACKER.init(24), padded(FRAMES, 17))[1]
    assert tight.dropped_tracks.sum() == tight.dropped_detections.sum() == 0
    assert unpadded_ids(tight, FRAMES) == expected
    clean = padded(FRAMES, 17)
    for junk in (np.nan, np.inf, BOX):
        dirty = clean._replace(
            boxes=np.where(clean.valid[..., None], clean.boxes, junk).astype(np.float32),
            scores=np.where(clean.valid, clean.scores, np.float32(0.99)),
        )
        tracks = scan(TRACKER, TRACKER.init(24), dirty)[1]
        np.testing.assert_array_equal(tracks.detection_ids, tight.detection_ids)
        np.testing.assert_array_equal(tracks.boxes, tight.boxes)
        assert tracks.invalid_detections.sum() == 0


def test_overflow_drops_the_weakest_and_counts_them():
    boxes = BOX + 100 * np.arange(5)[:, None]
    detections = ct.Detections.pad(boxes, [0.8, 0.95, 0.75, 0.9, 0.85], capacity=4)
    np.testing.assert_array_equal(detections.boxes, boxes[[0, 1, 3, 4]])
    _, tracks = TRACKER.step(TRACKER.init(max_tracks=2), detections)
    assert tracks.detection_ids.tolist() == [-1, 1, 2, -1]
    assert (tracks.dropped_detections, tracks.dropped_tracks) == (1, 2)


def test_slots_are_reused_and_ids_are_not():
    tracker, state, seen = TRACKER.replace(memory=0.0), TRACKER.init(max_tracks=2), []
    for frame in range(12):
        detections = ct.Detections.pad([BOX + 200 * (frame // 3)], [0.9], capacity=4)
        state, tracks = tracker.step(state, detections)
        seen.append(int(tracks.detection_ids[0]))
    assert seen == [1, 1, 1, -1, 2, 2, -1, 3, 3, -1, 4, 4]
    assert state.next_id == 5


def test_pad_works_under_jit():
    boxes, scores, _ = FRAMES[0]
    for capacity in (3, 20):
        traced = jax.jit(ct.Detections.pad, static_argnums=2)(boxes, scores, capacity)
        plain = ct.Detections.pad(boxes, scores, capacity)
        jax.tree.map(np.testing.assert_array_equal, traced, plain)


def test_vmap_sweeps_settings_and_streams():
    thresholds, streams = [0.3, 0.6, 0.85], [frames_of(scene_table(seed)[0]) for seed in range(3)]
    stacked = jax.tree.map(lambda *parts: np.stack(parts), *(padded(s, 17) for s in streams))

    def run(threshold, detections):
        return scan(ct.cuetrack(high_score=threshold), TRACKER.init(24), detections)[1]

    together = jax.vmap(run)(jnp.array(thresholds), stacked)
    for at, (threshold, frames) in enumerate(zip(thresholds, streams, strict=True)):
        tracks = jax.tree.map(lambda leaf, at=at: leaf[at], together)
        assert unpadded_ids(tracks, frames) == live_ids(ct.cuetrack(high_score=threshold), frames)


def test_thresholds_are_leaves_and_choices_are_structure():
    structure = jax.tree.structure
    assert structure(ct.cuetrack(alpha=1.0, memory=2.0)) == structure(TRACKER)
    assert structure(ct.cuetrack(fusion="sum")) != structure(TRACKER)


@pytest.mark.parametrize("kind", TRACKERS.values())
def test_lowers_for_cuda_with_no_callback_and_no_tf32(kind):
    tracker, frame = kind(), ct.Detections.pad([BOX], [0.9], 512, embeddings=np.ones((1, 8)))
    exported = jax.export.export(
        jax.jit(
            lambda: jax.tree.leaves(tracker.step(tracker.init(512, 8), frame, 0.1, np.eye(2, 3)))
        ),
        platforms=["cuda"],
    )()
    text = exported.mlir_module()
    assert "stablehlo.while" in text
    assert "stablehlo.custom_call" not in text  # which is what a callback lowers to
    products = [line for line in text.splitlines() if "dot_general %" in line]
    assert all("HIGHEST" in line for line in products)


def test_traces_under_strict_promotion_and_with_x64():
    def shapes():
        state, frame = TRACKER.init(300, 4), ct.Detections.pad([BOX], [0.9], 300)
        return jax.eval_shape(scan, TRACKER, state, jax.tree.map(lambda leaf: leaf[None], frame))[0]

    with jax.enable_x64(True), jax.numpy_rank_promotion("raise"):
        wide = shapes()
    assert [leaf.dtype.itemsize for leaf in jax.tree.leaves(wide)] == [4] * len(
        jax.tree.leaves(wide)
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"high_score": 60}, "high_score is 60"),
        ({"memory": "1s"}, "must be a number"),
        ({"memory": None}, "must be a number"),
        ({"motion": 3}, "must be a part"),
        ({"fusion": "minimum"}, "did you mean 'min'"),
        ({"high_scor": 0.5}, "did you mean 'high_score'"),
        ({"class_groups": [2, 7]}, r"\[\[2, 7\]\]"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ct.InputError, match=message):
        TRACKER.replace(**settings)
