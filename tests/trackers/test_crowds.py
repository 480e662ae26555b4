"""The band, and the runtime's windows, must give exactly what comparing all pairs gives."""

import jax
import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.core.assignment import band
from cuetrack_jax.core.assignment.band import find_band
from cuetrack_jax.core.corners import Corners
from cuetrack_jax.trackers.stages import laid_out
from tests import mot
from tests.scenes import frames_of, padded, scan, scene_table, unpadded_ids

CAPACITY = 320


def crowd(spacing):
    tables = [scene_table(seed, frames=30)[0] for seed in range(20)]
    for at, table in enumerate(tables):
        table[:, 2] += spacing * at
    return np.concatenate(tables)


def with_giant(table):
    giant = mot.make_rows(np.arange(1, 31), -1, np.tile([-500, -500, 15000, 900], (30, 1)), 0.9)
    return np.concatenate([table, giant])


def with_twins(table):
    return np.concatenate([table, table[::5]])


CROWDS = {
    "spread": crowd(500),
    "dense": crowd(100),
    "tied": with_twins(crowd(500)),
    "all overlapping": crowd(0) * [1, 1, 0.1, 0.1, 1, 1, 1, 1, 1, 1],
    "one box over all": with_giant(crowd(500)),
}


@pytest.fixture(scope="module")
def dense_scan():
    def run(tracker, state, detections):
        step = type(tracker).step.__wrapped__
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(band, "is_small", lambda *_: True)
            return jax.lax.scan(lambda *frame: step(tracker, *frame), state, detections)

    return jax.jit(run)


@pytest.mark.parametrize(("name", "limit"), [*((name, 0.9) for name in CROWDS), ("spread", 1.05)])
def test_band_equals_dense(name, limit, dense_scan):
    tracker = ct.cuetrack(high_limit=limit)
    arguments = tracker, tracker.init(CAPACITY), padded(frames_of(CROWDS[name]), CAPACITY)
    banded, dense = scan(*arguments)[1], dense_scan(*arguments)[1]
    assert dense.detection_ids.max() > 100
    np.testing.assert_array_equal(banded.detection_ids, dense.detection_ids)
    np.testing.assert_allclose(banded.boxes, dense.boxes, atol=0.01)


@pytest.mark.parametrize("name", CROWDS)
def test_band_knows_whether_it_holds_every_touching_pair(name):
    frame = ct.Detections.pad(*frames_of(CROWDS[name])[5][:2], CAPACITY)
    boxes = Corners.of(frame.boxes)

    @jax.jit
    def held_pairs():
        band, complete = find_band(boxes, frame.valid, boxes, frame.valid)
        return (ct.iou(*laid_out(band, boxes, boxes)) > 0).sum(), complete

    held, complete = held_pairs()
    assert complete == (name in ("spread", "dense", "tied"))
    assert complete == (held == (ct.iou(frame.boxes, frame.boxes) > 0).sum())


def test_the_runtime_grows_into_a_crowd():
    tracker, frames = ct.cuetrack(), frames_of(CROWDS["spread"])
    expected = unpadded_ids(
        scan(tracker, tracker.init(CAPACITY), padded(frames, CAPACITY))[1], frames
    )
    (rows,) = ct.track_sequences(tracker, [CROWDS["spread"]])
    assert rows[:, mot.ID].tolist() == [at for frame in expected for at in frame if at > 0]


@pytest.mark.parametrize("name", [*CROWDS, "one far away"])
def test_windows_equal_dense(name, dense_scan):
    stray = mot.make_rows(np.arange(1, 31), -1, np.tile([3e6, 0, 3e6 + 400, 900], (30, 1)), 0.9)
    table = CROWDS[name] if name in CROWDS else np.concatenate([CROWDS["spread"], stray])
    tracker, frames = ct.generalist(), frames_of(table)
    dense = dense_scan(tracker, tracker.init(2 * CAPACITY), padded(frames, CAPACITY))[1]
    live = ct.LiveTracker(tracker, capacity=512)
    assert [live.update(*frame[:2]).ids.tolist() for frame in frames] == unpadded_ids(dense, frames)


def test_windows_give_way_to_a_limit_that_allows_any_pair(dense_scan):
    tracker, frames = ct.cuetrack(high_limit=1.05), frames_of(CROWDS["spread"])
    dense = dense_scan(tracker, tracker.init(CAPACITY), padded(frames, CAPACITY))[1]
    (rows,) = ct.track_sequences(tracker, [CROWDS["spread"]])
    assert rows[:, mot.ID].tolist() == [at for at in dense.detection_ids.ravel().tolist() if at > 0]


def test_windows_equal_the_band_with_embeddings():
    tables = [scene_table(seed, frames=30, embedding=8)[0] for seed in range(20)]
    frames = frames_of(
        np.concatenate([t + 300 * at * np.eye(18)[2] for at, t in enumerate(tables)])
    )
    tracker, live = ct.generalist(), ct.LiveTracker(ct.generalist(), capacity=CAPACITY)
    state = tracker.init(2 * CAPACITY, 8)
    for boxes, scores, looks in frames:
        frame = ct.Detections.pad(boxes, scores, CAPACITY, embeddings=looks)
        state, tracks = tracker.step(state, frame)
        ids = live.update(boxes, scores, embeddings=looks).ids
        np.testing.assert_array_equal(ids, tracks.detection_ids[: len(ids)])
