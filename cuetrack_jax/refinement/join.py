"""Joining a track that ends to one that starts soon after, where it was heading."""

import numpy as np

from cuetrack_jax.refinement.footage import Footage, ends_of_tracks, moved
from cuetrack_jax.refinement.pairing import best_first, same_frame
from cuetrack_jax.refinement.smooth import SmoothPaths

# How far a start may lie from where the end was heading, in box heights: at once, and per second.
_REACH, _REACH_GROWTH = 0.25, 0.15
_HEIGHT_TOLERANCE = 0.3  # as the logarithm of the ratio
_APPEARANCE_WEIGHT = 1.0


def join_tracks(
    footage: Footage, ids: np.ndarray, paths: SmoothPaths, seconds: float
) -> np.ndarray:
    """The IDs with each joined track under its first part's. Parts never overlap in time."""
    first, last = ends_of_tracks(paths.ids)
    earlier, later, cost = _motion_costs(footage, paths, first, last, seconds)
    labels = majority_classes(footage, ids)
    cost = np.where(labels[earlier] == labels[later], cost, np.inf)
    cost += _APPEARANCE_WEIGHT * _appearance_costs(footage, ids, earlier, later)
    earlier, later, cost = earlier[cost < 1], later[cost < 1], cost[cost < 1]
    chosen = best_first(earlier, later, -cost)
    root = np.arange(len(first))
    root[later[chosen]] = earlier[chosen]
    while (root != root[root]).any():
        root = root[root]
    names = paths.ids[first]
    return np.where(ids > 0, names[root][names.searchsorted(ids)], -1)


def _motion_costs(
    footage: Footage, paths: SmoothPaths, first: np.ndarray, last: np.ndarray, seconds: float
) -> tuple[np.ndarray, ...]:
    """Candidate pairs of tracks, and a cost that is 1 at the edge of what is believable."""
    centres = (paths.boxes[:, :2] + paths.boxes[:, 2:]) / 2
    heights = paths.boxes[:, 3] - paths.boxes[:, 1]
    by_start = np.argsort(paths.frames[first])
    start_frames = paths.frames[first[by_start]]
    found = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    # Each end is carried along with the camera, a frame at a time, until its time is up.
    ended, frames, anchors = np.arange(len(last)), paths.frames[last], centres[last]
    while len(ended):
        frames = frames + 1
        waited = footage.times.take(frames, mode="clip") - footage.times[paths.frames[last[ended]]]
        alive = (frames < len(footage.times)) & (waited <= seconds + 1e-9)
        ended, frames, anchors, waited = (part[alive] for part in (ended, frames, anchors, waited))
        anchors = moved(anchors, footage.warps[frames])
        which, place = same_frame(frames, start_frames)
        earlier, elapsed = ended[which], waited[which]
        end, start = last[earlier], first[by_start[place]]
        velocity = (paths.velocities[end] + paths.velocities[start]) / 2
        expected = anchors[which] + elapsed[:, None] * velocity
        reach = (_REACH + _REACH_GROWTH * elapsed) * np.minimum(heights[end], heights[start])
        miss = np.linalg.norm(centres[start] - expected, axis=1) / reach
        growth = np.log(heights[start] / heights[end]) / _HEIGHT_TOLERANCE
        found.append((earlier, by_start[place], np.hypot(miss, growth)))
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def majority_classes(footage: Footage, ids: np.ndarray) -> np.ndarray:
    """Of each track, in order of ID."""
    votes = np.c_[ids, footage.detections.classes][ids > 0]
    votes, counts = np.unique(votes, axis=0, return_counts=True)
    votes = votes[np.argsort(-counts, kind="stable")]
    return votes[np.unique(votes[:, 0], return_index=True)[1], 1]


def _appearance_costs(
    footage: Footage, ids: np.ndarray, earlier: np.ndarray, later: np.ndarray
) -> np.ndarray:
    """From -0.5 for tracks that look the same to 0.5 and more for strangers; 0 if unknown.

    The yardstick is the usual distance between tracks here, so any embedder's scale will do.
    """
    embeddings = _unit(np.nan_to_num(footage.detections.embeddings[ids > 0].astype(np.float64)))
    track = np.unique(ids[ids > 0], return_inverse=True)[1]
    means = np.zeros((track.max() + 1, embeddings.shape[1]))
    np.add.at(means, track, embeddings)
    means, known = _unit(means), np.count_nonzero(means, axis=1) > 0
    if (count := known.sum()) < 3:
        return np.zeros(len(earlier))
    usual = 1 - (np.square(means.sum(axis=0)).sum() - count) / (count * (count - 1))
    distance = 1 - (means[earlier] * means[later]).sum(axis=1)
    informative = known[earlier] & known[later] & (usual > 1e-6)
    return np.where(informative, distance / max(usual, 1e-6) - 0.5, 0)


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
