"""What must work with only JAX, NumPy, chex and jaxtyping; .ci/installs runs it so."""

import jax
import numpy as np

import cuetrack_jax as ct

BOXES, SCORES = np.array([[10, 20, 50, 120], [200, 40, 260, 190]]), np.array([0.9, 0.8])


def test_the_pure_step():
    tracker = ct.generalist()
    detections = ct.Detections.pad(BOXES, SCORES, capacity=32)
    _, tracks = jax.jit(tracker.step)(tracker.init(max_tracks=64), detections)
    assert tracks.detection_ids[:2].tolist() == [1, 2]


def test_one_camera_saved_and_loaded(tmp_path):
    live = ct.LiveTracker(ct.generalist())
    live.update(BOXES, SCORES)
    live.save(tmp_path / "live.npz")
    loaded = ct.LiveTracker.load(tmp_path / "live.npz")
    assert loaded.update(BOXES[::-1], SCORES).ids.tolist() == [2, 1]


def test_many_cameras():
    batch = ct.StreamBatch(ct.generalist(), max_streams=8)
    batch.join("gate")
    assert batch.update({"gate": (BOXES, SCORES)})["gate"].ids.tolist() == [1, 2]


def test_a_recording_tracked_and_refined():
    rows = np.array([[frame, -1, 10 + frame, 20, 40, 100, 0.9] for frame in (1, 2, 3, 6, 7)])
    (tracks,) = ct.track_sequences(ct.generalist(), [rows], fps=30)
    assert ct.refine(tracks, rows, fps=30)[:, 0].tolist() == [1, 2, 3, 4, 5, 6, 7]
