"""Windows on a picture: laying them out, joining what is found in them, and seeing them change.

A window is x1, y1, x2, y2 in whole pixels of the picture.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from cuetrack_jax.detectors import FrameDetections
from cuetrack_jax.detectors.selection import DENSE_OVERLAP, ONE_OBJECT_OVERLAP, iou, pairwise_iou
from cuetrack_jax.io.masks import MASK, is_mask, moved_extras, united
from cuetrack_jax.io.oriented import outlines
from cuetrack_jax.io.pictures import MAX_IMAGE_SIDE, Picture

_EDGE_SHARE = 0.01  # of a window's longer side; a box that comes this near to its edge is cut
_SAME_CUT_OBJECT = 0.3  # IoU; a detector places the part of an object less well than the whole
_CELL, _CHANGE = 4, 12  # A square of so many pixels has changed if it differs by so many levels.


def grid(size: tuple[int, int], counts: Sequence[int], overlap: float) -> np.ndarray:
    """[columns * rows, 4] equal windows that cover a picture of this width and height.

    Neighbours share `overlap` of a window's side.
    """
    sides = [
        int(np.ceil(length / (count - (count - 1) * overlap)))
        for length, count in zip(size, counts, strict=True)
    ]
    starts = [
        np.linspace(0, length - side, count).astype(int)
        for length, side, count in zip(size, sides, counts, strict=True)
    ]
    corners = np.stack(np.meshgrid(*starts), axis=-1).reshape(-1, 2)
    return np.hstack([corners, corners + sides])


def in_picture(
    found: FrameDetections, window: np.ndarray, size: tuple[int, int]
) -> FrameDetections:
    """Moves boxes, masks and key points from a window's pixels to those of the whole picture."""
    left, top = window[:2]
    if window.tolist() == [0, 0, *size]:
        return found
    if found.extras:
        found = found._replace(extras=moved_extras(found.extras, left, top, size))
    shift = [left, top, left, top] if found.boxes.shape[1] == 4 else [left, top, 0, 0, 0]
    return found._replace(boxes=found.boxes + np.array(shift, found.boxes.dtype))


def hulls(found: FrameDetections) -> np.ndarray:
    """[N, 4] upright boxes, which for oriented ones lie around them."""
    if found.boxes.shape[1] == 4:
        return found.boxes
    corners = outlines(found.boxes)
    return np.hstack([corners.min(axis=1), corners.max(axis=1)])


def lengths(found: FrameDetections) -> np.ndarray:
    """[N] each box's longer side."""
    boxes = hulls(found)
    return (boxes[:, 2:] - boxes[:, :2]).max(axis=1)


def overlaps_any(boxes: np.ndarray, others: np.ndarray, least: float) -> np.ndarray:
    """[N] whether each box has an IoU above `least` with one of the `others`."""
    return pairwise_iou(boxes, others).max(axis=1, initial=0) > least


def share_inside(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[N, M] the share of each box's area that lies inside each of the `others`."""
    inside = boxes[:, None].clip(np.tile(others[:, :2], 2), np.tile(others[:, 2:], 2))
    return iou(inside, boxes[:, None])


def join(
    parts: Sequence[FrameDetections], windows: np.ndarray, size: tuple[int, int]
) -> FrameDetections:
    """One box for each object, from what each of the `windows` found, in the picture's pixels.

    Boxes from two windows are one object if they agree where the windows overlap. The best box
    that no seam cuts stands for the object. Where all are cut, it is the box around them.
    """
    found = FrameDetections.concatenate(parts)
    view = np.repeat(np.arange(len(parts)), [len(part.scores) for part in parts])
    boxes = hulls(found)
    cut = _is_cut(boxes, windows[view], size)
    rows = np.flatnonzero(~_is_sliver(boxes, cut, windows, size))
    rows = rows[np.lexsort((-found.scores[rows], cut[rows]))]
    found, view, boxes, cut = found.select(rows), view[rows], boxes[rows], cut[rows]

    # Each group is named by its first row, and holds at most one box of each window.
    group = np.arange(len(rows))
    views = [{one} for one in view.tolist()]
    for pair in _pairs(boxes, found.classes, cut, windows[view]):
        first, second = sorted(group[pair])
        if views[first].isdisjoint(views[second]):
            group[group == second] = first
            views[first] |= views[second]
    leaders, joined = np.unique(group), found.boxes.copy()
    if joined.shape[1] == 4:
        for leader in leaders[cut[leaders]]:
            pieces = boxes[group == leader]
            joined[leader] = [*pieces[:, :2].min(axis=0), *pieces[:, 2:].max(axis=0)]
            if (masks := (found.extras or {}).get(MASK)) is not None and is_mask(masks[leader]):
                masks[leader] = united(masks[group == leader])
    return found._replace(boxes=joined).select(leaders)


def _is_cut(boxes: np.ndarray, windows: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Whether each box reaches an edge of its window that is not the picture's. They broadcast."""
    margin = _EDGE_SHARE * (windows[..., 2:] - windows[..., :2]).max(axis=-1, keepdims=True)
    room = (boxes - windows) * [1, 1, -1, -1]
    return ((room < margin) & (windows != [0, 0, *size])).any(axis=-1)


def _is_sliver(
    boxes: np.ndarray, cut: np.ndarray, windows: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """Whether a box is cut although it lies inside another tile, which sees more of the object."""
    tiles = windows[(windows != [0, 0, *size]).any(axis=1)]
    slivers = cut.copy()
    slivers[cut] = ~_is_cut(boxes[cut, None], tiles[None], size).all(axis=1)
    return slivers


def _pairs(
    boxes: np.ndarray, classes: np.ndarray, cut: np.ndarray, windows: np.ndarray
) -> np.ndarray:
    """[P, 2] rows that may be one object, the likeliest first. `windows` has each row's own."""
    pairs = np.argwhere(np.triu(pairwise_iou(boxes, boxes) > 0, 1))
    low, high = windows[pairs, :2].max(axis=1), windows[pairs, 2:].min(axis=1)
    shared = boxes[pairs].clip(np.tile(low, 2)[:, None], np.tile(high, 2)[:, None])
    overlaps = iou(shared[:, 0], shared[:, 1])
    same_class = classes[pairs[:, 0]] == classes[pairs[:, 1]]
    limit = np.where(cut[pairs].any(axis=1), _SAME_CUT_OBJECT, DENSE_OVERLAP)
    same = overlaps > np.where(same_class, limit, ONE_OBJECT_OVERLAP)
    return pairs[same][np.argsort(-overlaps[same], kind="stable")]


class Changes:
    """What has changed in each of some windows since the detector last saw it."""

    def __init__(self, windows: np.ndarray) -> None:
        self.windows = windows
        self.ages = np.zeros(len(windows), int)  # calls of `note` that passed each one over
        self._seen: dict[int, np.ndarray] = {}

    def note(self, picture: Picture, indices: np.ndarray) -> None:
        """The detector sees these windows of the picture."""
        self.ages += 1
        self.ages[indices] = 0
        for index in indices:
            self._seen[index] = _cells_of(picture)[_span(self.windows[index])].copy()

    def changed_cells(
        self, picture: Picture, indices: np.ndarray, apart_from: Iterable[np.ndarray] = ()
    ) -> np.ndarray:
        """How many in each of these windows, outside the boxes `apart_from`."""
        counted = np.ones(_cells_of(picture).shape, bool)
        for box in apart_from:
            counted[_span(box)] = False
        masks = (self._mask(picture, n) & counted[_span(self.windows[n])] for n in indices)
        return np.array([np.count_nonzero(mask) for mask in masks], int)

    def has_changed_in(self, picture: Picture, index: int, boxes: np.ndarray) -> bool:
        """Whether one of these boxes in a window is known to have changed."""
        if index not in self._seen:
            return False
        mask, corner = self._mask(picture, index), np.tile(self.windows[index, :2], 2)
        return any(mask[_span(box - corner)].any() for box in boxes)

    def _mask(self, picture: Picture, index: int) -> np.ndarray:
        cells = _cells_of(picture)[_span(self.windows[index])]
        if index not in self._seen:
            return np.ones(cells.shape, bool)
        return np.abs(cells.astype(np.int16) - self._seen[index]) > _CHANGE


def _cells_of(picture: Picture) -> np.ndarray:
    return picture.grey(max(max(picture.size) // _CELL, 1))


def _span(box: np.ndarray) -> tuple[slice, slice]:
    """The cells that a box touches."""
    left, top, right, bottom = (np.nan_to_num(box).clip(0, MAX_IMAGE_SIDE) // _CELL).astype(int)
    return slice(top, bottom + 1), slice(left, right + 1)
