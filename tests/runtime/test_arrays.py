"""Padded arrays in and out of a batch."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cuetrack_jax as ct
from tests.scenes import BOX, frames_of, scene_table

TRACKER = ct.cuetrack()
ROWS = 20


def check_against_live_trackers(tracker, cameras, convert, devices=None):
    scenes = [scene_table(seed % 6, frames=30) for seed in range(cameras)]
    videos = [frames_of(table) for table, _ in scenes]
    batch = ct.StreamBatch(tracker, cameras, devices=devices)
    alone = [ct.LiveTracker(tracker) for _ in videos]
    rng, compared = np.random.default_rng(0), 0
    for at in range(30):
        boxes, scores = np.full((cameras, ROWS, 4), np.nan), np.full((cameras, ROWS), 7.0)
        counts = np.array([len(video[at][1]) for video in videos])
        for camera, count in enumerate(counts):
            boxes[camera, :count], scores[camera, :count], _ = videos[camera][at]
        counts[rng.random(cameras) < 0.15] = -1
        warps, time = np.array([warps[at] for _, warps in scenes]), 1.8e9 + at / 20
        arrays = map(convert, (boxes, scores, counts))
        found = batch.update_arrays(*arrays, timestamps=time, warps=convert(warps))
        assert isinstance(found.ids, jax.Array) == (convert is jnp.asarray) and not found.errors
        found = jax.device_get(found)
        for camera, count in enumerate(counts):
            assert (found.ids[camera, max(count, 0) :] == -1).all()
            if count >= 0:
                frame = videos[camera][at][:2]
                expected = alone[camera].update(*frame, timestamp=time, warp=warps[camera])
                ids, ended = found.ids[camera], found.ended[camera]
                assert ids[:count].tolist() == expected.ids.tolist()
                assert sorted(ids[found.began[camera]]) == expected.began.tolist()
                assert sorted(ended[ended > 0]) == expected.ended.tolist()
                np.testing.assert_allclose(found.boxes[camera, :count], expected.boxes, atol=0.02)
                compared += (ids > 0).sum()
    assert compared > 100 * cameras


@pytest.mark.parametrize(
    ("cameras", "convert", "on_jaxs_device"),
    [(17, np.asarray, False), (5, jnp.asarray, False), (5, jnp.asarray, True)],
)
def test_each_row_equals_its_own_live_tracker(cameras, convert, on_jaxs_device):
    devices = jax.local_devices()[:1] if on_jaxs_device else None
    check_against_live_trackers(TRACKER, cameras, convert, devices)


@pytest.mark.parametrize("devices", [None, jax.local_devices()[:1]])
def test_each_fault_fails_its_camera_alone(devices):
    batch = ct.StreamBatch(TRACKER, 5, devices=devices)
    boxes, scores, counts = np.tile(BOX, (5, ROWS, 1)), np.full((5, ROWS), 0.9), np.ones(5, int)
    warps, odd = np.tile(np.eye(2, 3), (5, 1, 1)), scores.copy()
    odd[1], counts[2], warps[3] = 90, ROWS + 1, np.nan
    arrays = map(jnp.asarray, (boxes, odd, counts))
    found = batch.update_arrays(*arrays, timestamps=[0, 0, 0, 0, np.inf], warps=warps)
    assert found.ids[:, 0].tolist() == [1, -1, -1, -1, -1]
    for camera, cause in {1: "0..1", 2: "count is 21", 3: "warp", 4: "finite"}.items():
        assert cause in str(found.errors[camera])
    found = batch.update_arrays(boxes + 500, scores, np.ones(5, int))
    assert found.ids[:, 0].tolist() == [-1, 1, 1, 1, 1]


def test_counts_may_be_unsigned_but_not_flags_or_fractions():
    batch = ct.StreamBatch(TRACKER, 5)
    frames = np.tile(BOX, (2, ROWS, 1)), np.full((2, ROWS), 0.9)
    for counts in [True, True], [1, np.nan], [1, 0.5]:
        with pytest.raises(ct.InputError, match="number of rows"):
            batch.update_arrays(*frames, counts)
    assert batch.update_arrays(*frames, np.uint8([1, 0])).ids[:, 0].tolist() == [1, -1]


def test_arrays_that_do_not_fit_are_refused():
    batch = ct.StreamBatch(TRACKER, 5)
    with pytest.raises(ct.InputError, match="1 to 5 cameras"):
        batch.update_arrays(np.zeros((6, 2, 4)), np.zeros((6, 2)), np.zeros(6))
    with pytest.raises(ct.InputError, match=r"boxes \[2, 3, 4\]"):
        batch.update_arrays(np.zeros((2, 4, 3)), np.zeros((2, 3)), np.zeros(2))
    batch.join("gate")
    with pytest.raises(ct.InputError, match="another has its place"):
        batch.update_arrays(np.zeros((5, 2, 4)), np.zeros((5, 2)), np.zeros(5))


def test_a_camera_that_gets_no_ids_is_named(caplog):
    batch, scores = ct.StreamBatch(TRACKER, 5), np.repeat([[0.9], [0.45]], ROWS, axis=1)
    for _ in range(200):
        batch.update_arrays(np.tile(BOX, (2, ROWS, 1)), scores, [1, 1])
    (message,) = caplog.messages
    assert message.startswith("camera 1: ") and "best score is 0.45" in message


def test_a_class_too_large_for_float32_fails_its_camera_and_padding_does_not():
    batch, classes = ct.StreamBatch(TRACKER, 5), np.full((2, ROWS), 2**24 + 1)
    frames, classes[0, 0] = (np.tile(BOX, (2, ROWS, 1)), np.full((2, ROWS), 0.9), [1, 1]), 7
    found = batch.update_arrays(*frames, classes)
    assert found.classes[0, 0] == 7 and list(found.errors) == [1]
    assert "at most 16,777,215" in str(found.errors[1])


@pytest.mark.parametrize("max_streams", [1, 5])
def test_no_track_ends_while_its_camera_waits(max_streams):
    batch, frame = ct.StreamBatch(TRACKER, max_streams), ([[BOX]], [[0.9]])
    batch.update_arrays(*frame, [1], timestamps=0)
    assert (batch.update_arrays(*frame, [-1], timestamps=99).ended == -1).all()
    assert batch.update_arrays(*frame, [1], timestamps=0.1).ids.tolist() == [[1]]
