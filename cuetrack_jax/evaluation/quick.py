"""HOTA and IDF1 for a whole sequence at once, quick enough to search settings with.

TrackEval solves an assignment in every frame. Here the best pairs are taken greedily across all
frames together, which moves HOTA by hundredths of a point. Reported scores come from TrackEval.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from cuetrack_jax.evaluation.classes import in_classes_of
from cuetrack_jax.evaluation.protocol import (
    DISTRACTORS,
    KITTI_DISTRACTORS,
    KITTI_LEAST_HEIGHT,
    PEDESTRIAN,
    ScoringRules,
)
from cuetrack_jax.evaluation.regions import are_regions, inside_regions
from cuetrack_jax.refinement.pairing import best_first, paired_iou, spans
from cuetrack_jax.table import Table

_THRESHOLDS = np.arange(1, 20) / 20 - np.finfo(float).eps  # HOTA's localisation thresholds
_HALF = _THRESHOLDS[9]


class Tally(NamedTuple):
    """Sums that add up over sequences."""

    boxes: int  # true and reported together
    identity_hits: float
    hits: np.ndarray  # for each threshold
    association: np.ndarray  # for each threshold, the hits' summed association accuracy


def hota_and_idf1(tallies: Iterable[Tally]) -> tuple[float, float]:
    """In percent."""
    boxes, identity_hits, hits, association = map(sum, zip(*tallies, strict=True))
    hota = np.sqrt(association / np.maximum(boxes - hits, 1)).mean()
    return 100 * float(hota), 200 * identity_hits / max(boxes, 1)


class _Overlaps(NamedTuple):
    truth: np.ndarray  # row numbers
    result: np.ndarray
    iou: np.ndarray

    def where(self, chosen: np.ndarray) -> "_Overlaps":
        return _Overlaps(*(column[chosen] for column in self))


class QuickScorer:
    """One sequence's ground truth, indexed to score many results."""

    def __init__(self, truth: Table, protocol: ScoringRules) -> None:
        self._protocol, self._regions = protocol, truth[are_regions(truth)]
        truth = truth[~are_regions(truth)]
        truth = self._truth = truth[np.lexsort((truth.boxes[:, 0], truth.frames))]
        self._boxes = np.ascontiguousarray(truth.boxes, np.float64)
        # Frames are laid side by side on one line, so that one search finds a box's neighbours.
        self._reach = np.abs(self._boxes).max(initial=1)
        self._lefts = self._on_line(truth.frames, self._boxes[:, 0])
        self._rights = np.maximum.accumulate(self._on_line(truth.frames, self._boxes[:, 2]))
        self._ids = np.unique(truth.ids, return_inverse=True)[1]
        self._labels = truth.classes if protocol == "classes" else None
        self._distractor = np.isin(truth.classes, DISTRACTORS.get(protocol, ()))
        self._scored = truth.scored.copy()
        if protocol in DISTRACTORS:
            self._scored &= truth.classes == PEDESTRIAN
        if protocol == "KITTI":
            self._labels = truth.classes.copy()
            for label, distractor in KITTI_DISTRACTORS.items():
                self._labels[truth.classes == distractor] = label
            self._scored &= np.isin(truth.classes, list(KITTI_DISTRACTORS))
            self._distractor = ~self._scored

    def tally(self, results: Table) -> Tally:
        results = in_classes_of(self._truth, results)
        if self._protocol == "KITTI":
            results = results[np.isin(results.classes, list(KITTI_DISTRACTORS))]
        pairs = self._overlaps(results)
        if self._labels is not None:
            pairs = pairs.where(self._labels[pairs.truth] == results.classes[pairs.result])
        close = pairs.where(pairs.iou >= _HALF)
        kept = ~self._forgiven_if_false(results)
        if self._distractor.any() or not kept.all():
            matched = _greedy(close, close.iou)
            kept[matched.result] = ~self._distractor[matched.truth]
        pairs = pairs.where(kept[pairs.result] & self._scored[pairs.truth])

        result_ids = np.unique(results.ids, return_inverse=True)[1]
        lengths = np.bincount(self._ids, self._scored), np.bincount(result_ids, kept)
        both = np.add.outer(*lengths)  # [true IDs, reported IDs]

        def id_pairs(some: _Overlaps) -> np.ndarray:
            return self._ids[some.truth] * both.shape[1] + result_ids[some.result]

        cells = id_pairs(pairs)
        shared = np.bincount(cells, pairs.iou >= _HALF, both.size).reshape(both.shape)
        identity_hits = shared[linear_sum_assignment(shared, maximize=True)].sum()

        crowding = sum(np.bincount(side, pairs.iou)[side] for side in pairs[:2]) - pairs.iou
        together = np.bincount(cells, pairs.iou / crowding, both.size)[cells]
        matched = _greedy(pairs, together / (both.ravel()[cells] - together) * pairs.iou)
        hits, association = _by_threshold(id_pairs(matched), matched.iou, both.ravel())
        return Tally(int(self._scored.sum() + kept.sum()), identity_hits, hits, association)

    def _forgiven_if_false(self, results: Table) -> np.ndarray:
        forgiven = np.zeros(len(results), bool)
        if len(self._regions):
            forgiven |= inside_regions(self._regions, results)
        if self._protocol == "KITTI":
            forgiven |= results.boxes[:, 3] - results.boxes[:, 1] <= KITTI_LEAST_HEIGHT
        return forgiven

    def _on_line(self, frames: np.ndarray, x: np.ndarray) -> np.ndarray:
        return frames * 4 * self._reach + x.clip(-self._reach, self._reach)

    def _overlaps(self, results: Table) -> _Overlaps:
        boxes, frames = np.ascontiguousarray(results.boxes, np.float64), results.frames
        starts = np.searchsorted(self._rights, self._on_line(frames, boxes[:, 0]))
        ends = np.searchsorted(self._lefts, self._on_line(frames, boxes[:, 2]))
        result, truth = spans(starts, ends)
        iou = paired_iou(self._boxes.take(truth, axis=0), boxes.take(result, axis=0))
        return _Overlaps(truth, result, iou).where(iou > 0)


def _greedy(pairs: _Overlaps, worth: np.ndarray) -> _Overlaps:
    return pairs.where(best_first(pairs.truth, pairs.result, worth))


def _by_threshold(
    id_pairs: np.ndarray, iou: np.ndarray, both: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    cells, cell = np.unique(id_pairs, return_inverse=True)
    levels = len(_THRESHOLDS) + 1
    passed = np.searchsorted(_THRESHOLDS, iou, side="right")
    counts = np.bincount(cell * levels + passed, minlength=len(cells) * levels).reshape(-1, levels)
    hits = counts[:, :0:-1].cumsum(axis=1)[:, ::-1]  # [ID pairs, thresholds]
    return hits.sum(axis=0), (hits**2 / (both[cells, None] - hits)).sum(axis=0)
