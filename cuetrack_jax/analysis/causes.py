"""The likely causes of mistakes, judged from the boxes alone."""

from collections.abc import Callable

import numpy as np

from cuetrack_jax.analysis.matching import UNMATCHED, Matching
from cuetrack_jax.refinement.pairing import paired_iou, same_frame
from cuetrack_jax.table import Table

_MATCHING, _NEAR = 0.5, 0.25  # overlaps of two boxes, over their union
_HIDDEN, _TOUCHING = 0.5, 0.3  # shares of a box that another covers
_BLOCK = 4096  # rows whose pairs are held at once


def of_lost_rows(matching: Matching, rows: np.ndarray) -> np.ndarray:
    truth, lost = matching.truth, matching.truth[rows]
    spare = _most(paired_iou, lost, matching.results[matching.found == UNMATCHED])
    hidden = _most(_covered_from_the_front, lost, truth[truth.ids >= 0]) >= _HIDDEN
    return _first_that_holds(
        {
            "wrong class": spare >= _MATCHING,
            "loose box": spare >= _NEAR,
            "overlap": hidden | (lost.visibility < _HIDDEN),
            "jump": _jumps(truth)[rows],
        },
        otherwise="missed detection",
    )


def of_false_rows(matching: Matching, rows: np.ndarray) -> np.ndarray:
    truth, false = matching.truth, matching.results[rows]
    wanting = _most(paired_iou, false, truth[matching.found_by == UNMATCHED])
    return _first_that_holds(
        {
            "wrong class": wanting >= _MATCHING,
            "loose box": wanting >= _NEAR,
            "duplicate": _most(paired_iou, false, truth[matching.found_by >= 0]) >= _NEAR,
        },
        otherwise="false detection",
    )


def of_switches(matching: Matching, after: np.ndarray) -> np.ndarray:
    """`after` are the true rows at which another track has taken over."""
    truth, results, before = matching.truth, matching.results, matching.earlier[after]
    jumps, objects = _jumps(truth).cumsum(), truth[truth.ids >= 0]
    touching = [
        _most(_covered_either_way, truth[rows], objects, own_id=False) >= _TOUCHING
        for rows in (before, (before + after) // 2, after)
    ]
    old = matching.found_by[before]
    onward = np.minimum(old + 1, len(results) - 1)
    goes_on = (onward > old) & (results.ids[onward] == results.ids[old])
    goes_on &= results.frames[onward] == truth.frames[after]
    return _first_that_holds(
        {
            "out of view": truth.frames[after] - truth.frames[before]
            > (after - before) * _usual_step(truth),
            "jump": jumps[after] > jumps[before],
            "overlap": np.any(touching, axis=0),
            "missed detection": after - before > 1,
            "new track": ~goes_on,
            "duplicate": paired_iou(results.boxes[onward], truth.boxes[after]) >= _NEAR,
        },
        otherwise="jump",  # of the old track, to somewhere else
    )


def _first_that_holds(causes: dict[str, np.ndarray], otherwise: str) -> np.ndarray:
    return np.select(list(causes.values()), list(causes), otherwise)


def _usual_step(truth: Table) -> float:
    """Some ground truth labels only every Nth frame."""
    steps = np.diff(np.unique(truth.frames))
    return float(np.median(steps)) if len(steps) else 1


def _jumps(truth: Table) -> np.ndarray:
    """Whether each box is far from its object's box before it."""
    far = paired_iou(truth.boxes[1:], truth.boxes[:-1]) < _NEAR
    return np.r_[False, far & (np.diff(truth.ids) == 0)][: len(truth)]


def _most(
    measure: Callable[[np.ndarray, np.ndarray], np.ndarray],
    table: Table,
    others: Table,
    own_id: bool = True,
) -> np.ndarray:
    """For each row, the largest measure against the others in its frame."""
    others, most = others.in_frame_order(), np.zeros(len(table))
    for start in range(0, len(table), _BLOCK):
        block = table[start : start + _BLOCK]
        rows, other_rows = same_frame(block.frames, others.frames)
        values = measure(block.boxes[rows], others.boxes[other_rows])
        np.maximum.at(
            most, start + rows, values * (own_id | (block.ids[rows] != others.ids[other_rows]))
        )
    return most


def _covered(boxes: np.ndarray, by: np.ndarray) -> np.ndarray:
    shared = (np.minimum(boxes[:, 2:], by[:, 2:]) - np.maximum(boxes[:, :2], by[:, :2])).clip(0)
    return shared.prod(axis=1) / (boxes[:, 2:] - boxes[:, :2]).prod(axis=1).clip(1e-12)


def _covered_from_the_front(boxes: np.ndarray, by: np.ndarray) -> np.ndarray:
    """What stands lower in the picture is nearer."""
    return _covered(boxes, by) * (by[:, 3] > boxes[:, 3])


def _covered_either_way(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.maximum(_covered(boxes, others), _covered(others, boxes))
