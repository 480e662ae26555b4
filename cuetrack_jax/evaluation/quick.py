"""HOTA and IDF1 for a whole sequence at once, quick enough to search settings with.

TrackEval solves an assignment in every frame. Here the best pairs are taken greedily across all
frames together, which moves HOTA by hundredths of a point. Reported scores come from TrackEval.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cuetrack_jax.evaluation.classes import in_classes_of
from cuetrack_jax.evaluation.many_ids import hits_by_threshold, most_shared
from cuetrack_jax.evaluation.protocol import (
    DISTRACTORS,
    KITTI_DISTRACTORS,
    KITTI_LEAST_HEIGHT,
    PEDESTRIAN,
    Rules,
)
from cuetrack_jax.evaluation.regions import are_regions, inside_regions
from cuetrack_jax.evaluation.shape_rules import ShapeRules
from cuetrack_jax.io.oriented import upright
from cuetrack_jax.refinement.pairing import best_first, paired_iou, spans
from cuetrack_jax.table import Table

_HALF = 0.5 - np.finfo(float).eps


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

    def __init__(self, truth: Table, rules: Rules) -> None:
        self._shape_rules = rules if isinstance(rules, ShapeRules) else None
        truth = truth[truth.scored] if self._shape_rules else upright(truth)
        protocol = "MOT15" if isinstance(rules, ShapeRules) else rules  # every scored row counts
        self._protocol, self._regions = protocol, truth[are_regions(truth)]
        truth = truth[~are_regions(truth)]
        truth = self._truth = truth[np.lexsort((truth.boxes[:, 0], truth.frames))]
        if not self._shape_rules:
            self._index_boxes()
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
        results = results if self._shape_rules else in_classes_of(self._truth, upright(results))
        if self._protocol == "KITTI":
            results = results[np.isin(results.classes, list(KITTI_DISTRACTORS))]
        pairs = self._overlaps(results)
        if self._labels is not None:
            pairs = pairs.where(self._labels[pairs.truth] == results.classes[pairs.result])
        close = pairs.where(pairs.iou >= _HALF)
        kept = ~self._forgiven_if_false(results)
        if self._distractor.any() or not kept.all():
            matched = close.where(best_first(close.truth, close.result, close.iou))
            kept[matched.result] = ~self._distractor[matched.truth]
        pairs = pairs.where(kept[pairs.result] & self._scored[pairs.truth])

        result_ids = np.unique(results.ids, return_inverse=True)[1]
        true_lengths, lengths = np.bincount(self._ids, self._scored), np.bincount(result_ids, kept)
        objects, tracks = self._ids[pairs.truth], result_ids[pairs.result]
        identity_hits = most_shared(objects[pairs.iou >= _HALF], tracks[pairs.iou >= _HALF])

        # Only the pairs of IDs that overlap somewhere are kept.
        keys, id_pairs = np.unique(objects * len(lengths) + tracks, return_inverse=True)
        both = true_lengths[keys // max(len(lengths), 1)] + lengths[keys % max(len(lengths), 1)]
        crowding = sum(np.bincount(side, pairs.iou)[side] for side in pairs[:2]) - pairs.iou
        together = np.bincount(id_pairs, pairs.iou / crowding)
        worth = (together / (both - together))[id_pairs] * pairs.iou
        chosen = best_first(pairs.truth, pairs.result, worth)
        hits, association = hits_by_threshold(id_pairs[chosen], pairs.iou[chosen], both)
        return Tally(int(self._scored.sum() + kept.sum()), identity_hits, hits, association)

    def _forgiven_if_false(self, results: Table) -> np.ndarray:
        forgiven = np.zeros(len(results), bool)
        if len(self._regions):
            forgiven |= inside_regions(self._regions, results)
        if self._protocol == "KITTI":
            forgiven |= results.boxes[:, 3] - results.boxes[:, 1] <= KITTI_LEAST_HEIGHT
        return forgiven

    def _index_boxes(self) -> None:
        """Frames are laid side by side on one line, so that one search finds a box's neighbours."""
        frames, self._boxes = (
            self._truth.frames,
            np.ascontiguousarray(self._truth.boxes, np.float64),
        )
        self._reach = np.abs(self._boxes).max(initial=1)
        self._lefts = self._on_line(frames, self._boxes[:, 0])
        self._rights = np.maximum.accumulate(self._on_line(frames, self._boxes[:, 2]))

    def _on_line(self, frames: np.ndarray, x: np.ndarray) -> np.ndarray:
        return frames * 4 * self._reach + x.clip(-self._reach, self._reach)

    def _overlaps(self, results: Table) -> _Overlaps:
        if self._shape_rules:
            return _Overlaps(*self._shape_rules.similar_pairs(self._truth, results))
        boxes, frames = np.ascontiguousarray(results.boxes, np.float64), results.frames
        starts = np.searchsorted(self._rights, self._on_line(frames, boxes[:, 0]))
        ends = np.searchsorted(self._lefts, self._on_line(frames, boxes[:, 2]))
        result, truth = spans(starts, ends)
        iou = paired_iou(self._boxes.take(truth, axis=0), boxes.take(result, axis=0))
        return _Overlaps(truth, result, iou).where(iou > 0)
