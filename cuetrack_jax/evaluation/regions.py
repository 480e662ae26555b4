"""Parts of the picture that nobody labelled, where a box is neither right nor wrong."""

import numpy as np

from cuetrack_jax.refinement.pairing import best_first, paired_iou, same_frame
from cuetrack_jax.table import Table

_HALF = 0.5 - np.finfo(float).eps


def are_regions(truth: Table) -> np.ndarray:
    """Unscored rows without an ID (KITTI's DontCare, COCO's crowds), or of VisDrone's class 0."""
    class_0_is_scored = (truth.scored & (truth.classes == 0)).any()
    return ~truth.scored & ((truth.ids < 0) | ((truth.classes == 0) & ~class_0_is_scored))


def inside_regions(regions: Table, results: Table) -> np.ndarray:
    """Whether more than half of each result lies in one region."""
    regions = regions.in_frame_order()
    rows, region_rows = same_frame(results.frames, regions.frames)
    boxes, around = results.boxes[rows], regions.boxes[region_rows]
    shared = np.minimum(boxes[:, 2:], around[:, 2:]) - np.maximum(boxes[:, :2], around[:, :2])
    inside = np.zeros(len(results), bool)
    inside[rows[2 * shared.clip(0).prod(axis=1) > (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)]] = (
        True
    )
    return inside


def matching_rows(truth: Table, results: Table) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows that overlap by half or more, one to one, whatever their classes."""
    order = np.argsort(truth.frames, kind="stable")
    frames, pairs = truth.frames[order], [np.zeros((3, 0))]
    for block in np.array_split(np.arange(len(results)), len(results) // 4096 + 1):
        rows, places = same_frame(results.frames[block], frames)
        overlap = paired_iou(truth.boxes[order[places]], results.boxes[block[rows]])
        pairs.append(np.array([order[places], block[rows], overlap])[:, overlap >= _HALF])
    *sides, overlap = np.hstack(pairs)
    true_rows, rows = (side.astype(np.int64) for side in sides)
    chosen = best_first(true_rows, rows, overlap)
    return true_rows[chosen], rows[chosen]


def without_regions(truth: Table, results: Table) -> tuple[Table, Table]:
    """Takes out the regions, and the results in them that match no labelled object."""
    if not (regions := are_regions(truth)).any():
        return truth, results
    forgiven = inside_regions(truth[regions], results)
    forgiven[matching_rows(truth[truth.scored], results)[1]] = False
    return truth[~regions], results[~forgiven]
