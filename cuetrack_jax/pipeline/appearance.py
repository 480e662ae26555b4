"""Giving embeddings to the detections whose appearance a tracker will use."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from cuetrack_jax.detectors import FrameDetections
from cuetrack_jax.errors import InputError
from cuetrack_jax.trackers.costs import OverlapCost
from cuetrack_jax.trackers.tracker import Tracker

# Takes a frame and its detections, and replaces any embeddings that they have.
AddEmbeddings = Callable[[np.ndarray, FrameDetections], FrameDetections]


def load_appearance(weights: str | Path, tracker: Tracker) -> AddEmbeddings:
    """Only detections above the tracker's `high_score` are embedded; the others get zeros."""
    if all(isinstance(stage.cost, OverlapCost) for stage in tracker.stages()):
        raise InputError(f"{tracker.name} does not use appearance; leave out --reid")
    # Imported late, because tracking from detection files does not load Flax.
    from cuetrack_jax.pipeline.embedder import load_embedder

    embedder = load_embedder(weights)

    def add_embeddings(frame: np.ndarray, detections: FrameDetections) -> FrameDetections:
        used = detections.scores.astype(np.float32) > np.float32(tracker.high_score)
        embeddings = np.zeros((len(used), embedder.size), np.float32)
        embeddings[used] = embedder(frame, detections.boxes[used])
        return detections._replace(embeddings=embeddings)

    return add_embeddings
