"""Giving tracks the detections from before they were confirmed."""

import numpy as np

from cuetrack_jax.refinement.footage import Footage, ends_of_tracks, moved
from cuetrack_jax.refinement.pairing import best_first, paired_iou, same_frame

_LEAST_IOU = 0.5  # between a track's earliest box and a spare detection in the frame before
_LEAST_SCORE = 0.3


def restore_starts(footage: Footage, ids: np.ndarray, seconds: float) -> np.ndarray:
    """Follows each track backwards through detections that have no ID, for at most `seconds`."""
    ids, boxes, classes = ids.copy(), footage.boxes, footage.detections.classes
    strong, (seen, times, warps) = footage.detections.scores >= _LEAST_SCORE, footage.seen
    assert warps is not None
    steps = seen.searchsorted(footage.frames)
    heads = ends_of_tracks(ids)[0]
    earliest = np.zeros(len(ids))  # for each track's head, the time that it may go back to
    earliest[heads] = times[steps[heads]] - seconds
    while len(heads):
        head, earlier = same_frame(steps[heads] - 1, steps)
        spare = (ids[earlier] < 0) & strong[earlier] & (classes[earlier] == classes[heads[head]])
        spare &= times[steps[earlier]] >= earliest[heads[head]]
        head, earlier = heads[head[spare]], earlier[spare]
        centres = (boxes[earlier, :2] + boxes[earlier, 2:]) / 2
        camera = np.tile(moved(centres, warps[steps[head]]) - centres, 2)
        overlap = paired_iou(boxes[earlier] + camera, boxes[head])
        chosen = best_first(head, earlier, overlap) & (overlap >= _LEAST_IOU)
        heads = earlier[chosen]
        ids[heads], earliest[heads] = ids[head[chosen]], earliest[head[chosen]]
    return ids
