"""Inputs and runners that many tests share."""

import jax
import numpy as np

import cuetrack_jax as ct
from cuetrack_jax.io.mot_arrays import to_mot
from cuetrack_jax.synthetic.scene import generate_scene
from tests import mot

BOX = np.array([100.0, 100.0, 140.0, 200.0])


def scene_table(seed, frames=60, people=12, embedding=0):
    """A generated scene's detections and warps. Embeddings follow each box's height, noisily."""
    scene, rng = generate_scene(seed, frames=frames, people=people), np.random.default_rng(seed)
    table = to_mot(scene.detections())
    table[:, mot.SCORE] += 1e-4  # off the thresholds, where float32 and float64 disagree
    looks = np.sin(np.outer(table[:, 5] / 30, np.arange(1, embedding + 1)))
    return np.hstack([table, looks + rng.normal(0, 0.3, looks.shape)]), scene.warps()


def frames_of(table):
    """(boxes, scores, embeddings) for each frame."""
    frames = mot.by_frame(table, np.arange(1, table[:, mot.FRAME].max() + 1))
    return [(mot.corners(rows), rows[:, mot.SCORE], rows[:, mot.COLUMNS :]) for rows in frames]


def live_ids(tracker, frames, fps=30, warps=None):
    live = ct.LiveTracker(tracker, fps)
    warps = [None] * len(frames) if warps is None else warps
    return [
        live.update(boxes, scores, None, *embeddings, warp=warp).ids.tolist()
        for (boxes, scores, *embeddings), warp in zip(frames, warps, strict=True)
    ]


def padded(frames, capacity):
    each = [ct.Detections.pad(boxes, scores, capacity) for boxes, scores, *_ in frames]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *each)


@jax.jit
def scan(tracker, state, detections):
    return jax.lax.scan(tracker.step, state, detections)


def unpadded_ids(tracks, frames):
    ids = np.asarray(tracks.detection_ids)
    return [row[: len(frame[1])].tolist() for row, frame in zip(ids, frames, strict=True)]
