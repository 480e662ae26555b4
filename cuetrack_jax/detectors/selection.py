"""From a network's candidates to one box an object.

This runs in NumPy, so that a detector on ONNX Runtime compiles nothing and leaves JAX's device
alone.
"""

import logging
from collections.abc import Callable

import numpy as np

from cuetrack_jax.detectors.protocol import MIN_SCORE, FrameDetections
from cuetrack_jax.io.oriented import outlines

logger = logging.getLogger(__name__)

# YOLOX's demo has this; the 0.65 of its evaluation leaves doubles to be tracked.
DENSE_OVERLAP = 0.45
# Across classes: a van seen as both car and truck is one object, but a rider and a horse are two.
ONE_OBJECT_OVERLAP = 0.75
_LOWEST_LIMIT = 100  # boxes a frame, which DETR has
_REAL_SCORE = 0.3  # Where even the weakest box that fits scores this, real objects are left out.


def select_boxes(
    candidates: FrameDetections, *, max_overlap: float, voting: bool
) -> FrameDetections:
    """Greedy non-maximum suppression of upright or oriented boxes. The best come first.

    A box is suppressed by a better one of its class above an IoU of `max_overlap`. With `voting`,
    an upright box becomes the score-weighted mean of the candidates that overlap it that much.
    Which of several near-equal boxes scores best changes from frame to frame; their mean is
    steadier.
    """
    usable = (candidates.scores >= MIN_SCORE) & np.isfinite(candidates.boxes).all(axis=1)
    order = np.flatnonzero(usable)[np.argsort(-candidates.scores[usable], kind="stable")]
    boxes, scores = (column[order].astype(np.float32) for column in candidates[:2])
    classes, is_upright = candidates.classes[order].astype(np.int32), boxes.shape[1] == 4
    overlaps_of = _upright_overlaps(boxes) if is_upright else _oriented_overlaps(boxes)
    suppressed, doubled = np.zeros((2, len(order)), bool)
    kept, voted = [], boxes.copy()
    for row in range(len(order)):
        if suppressed[row]:
            continue
        overlaps = overlaps_of(row)
        near = np.flatnonzero(overlaps > max_overlap)
        suppressed[near[classes[near] == classes[row]]] = True
        if doubled[row]:
            continue
        doubled |= overlaps > ONE_OBJECT_OVERLAP
        kept.append(row)
        if voting and is_upright and len(near):  # A box without area overlaps not even itself.
            voted[row] = scores[near] @ boxes[near] / scores[near].sum()
    extras = candidates.extras and candidates.select(order[kept]).extras
    return FrameDetections(voted[kept], scores[kept], classes[kept], extras=extras)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """SciPy's takes as long to import as twenty frames take to detect."""
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def pairwise_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[N, 4] and [M, 4] corners to [N, M]."""
    return iou(first[:, None], second[None])


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of corners [..., 4] that broadcast together."""
    low = np.maximum(first[..., :2], second[..., :2])
    shared = (np.minimum(first[..., 2:], second[..., 2:]) - low).clip(0).prod(axis=-1)
    areas = sum((boxes[..., 2:] - boxes[..., :2]).prod(axis=-1) for boxes in (first, second))
    return shared / (areas - shared + 1e-9)


def _upright_overlaps(boxes: np.ndarray) -> Callable[[int], np.ndarray]:
    """A function from a row to its IoU with every row. It is several times as fast as `iou`."""
    low, high = boxes.T.copy().reshape(2, 2, -1)
    areas = (high - low).prod(axis=0) + 1e-9

    def overlaps_of(row: int) -> np.ndarray:
        sides = np.minimum(high, high[:, row, None]) - np.maximum(low, low[:, row, None])
        width, height = np.maximum(sides, 0, out=sides)
        shared = width * height
        return shared / (areas + areas[row] - shared)

    return overlaps_of


def _oriented_overlaps(boxes: np.ndarray) -> Callable[[int], np.ndarray]:
    import shapely  # only for the few detectors that need it

    polygons = shapely.polygons(outlines(boxes))
    areas, tree = shapely.area(polygons) + 1e-9, shapely.STRtree(polygons)

    def overlaps_of(row: int) -> np.ndarray:
        shared, near = np.zeros(len(boxes)), tree.query(polygons[row])
        shared[near] = shapely.area(shapely.intersection(polygons[row], polygons[near]))
        return shared / (areas + areas[row] - shared)

    return overlaps_of


class BoxLimitWarning:
    """Call with the scores of all the rows that a network gave for a frame. It warns, once, if
    they all hold objects, since the network then had no room for more."""

    def __init__(self, name: object) -> None:
        self._name, self._warned = name, False

    def __call__(self, scores: np.ndarray) -> None:
        if not self._warned and len(scores) >= _LOWEST_LIMIT and scores.min() >= _REAL_SCORE:
            self._warned = True
            message = "%s: gives at most %d boxes a frame, and left out the weakest; see `tiles`"
            logger.warning(message, self._name, len(scores))
