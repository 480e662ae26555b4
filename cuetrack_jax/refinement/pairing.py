"""Pairs of rows from two tables, without building a full matrix."""

import numpy as np


def same_frame(frames: np.ndarray, sorted_frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every (i, j) with `frames[i] == sorted_frames[j]`."""
    starts, ends = (sorted_frames.searchsorted(frames, side) for side in ("left", "right"))
    return spans(starts, ends)


def spans(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every (i, j) with `starts[i] <= j < ends[i]`."""
    counts = (ends - starts).clip(0)
    first = np.repeat(np.arange(len(starts)), counts)
    return first, np.arange(len(first)) + np.repeat(starts + counts - counts.cumsum(), counts)


def paired_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of [N, 4] boxes, row by row."""
    sides = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).clip(0)
    shared = sides[:, 0] * sides[:, 1]
    areas = sum((box[:, 2] - box[:, 0]) * (box[:, 3] - box[:, 1]) for box in (a, b))
    return np.divide(shared, areas - shared, out=np.zeros(len(a)), where=shared > 0)


def best_first(first: np.ndarray, second: np.ndarray, worth: np.ndarray) -> np.ndarray:
    """A greedy one-to-one choice among the pairs, as a mask.

    Each round takes all the pairs that are the best for both their members.
    """
    worth = worth - worth.min(initial=0) + 1 + np.arange(len(worth))[::-1] * 1e-14  # no ties
    left, taken = np.arange(len(worth)), np.zeros(len(worth), bool)
    size = int(max(first.max(initial=0), second.max(initial=0))) + 1
    while len(left):
        a, b, values = first[left], second[left], worth[left]
        best, used = np.zeros((2, size)), np.zeros((2, size), bool)
        np.maximum.at(best[0], a, values)
        np.maximum.at(best[1], b, values)
        mutual = (values == best[0][a]) & (values == best[1][b])
        taken[left[mutual]] = used[0][a[mutual]] = used[1][b[mutual]] = True
        left = left[~(used[0][a] | used[1][b])]
    return taken


def overlapping(
    frames: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs of upright boxes that overlap within a frame, each once, and their shared volume.

    `low` and `high` are [A, N] corners. Frames are laid side by side on one line, so that one
    search finds a box's neighbours.
    """
    least, most = low[0].min(initial=np.inf), high[0].max(initial=-np.inf)
    lefts, rights = (frames + 0.5 * (side[0] - least) / (most - least) for side in (low, high))
    order = np.argsort(lefts)
    first, second = spans(np.arange(1, len(order) + 1), lefts[order].searchsorted(rights[order]))
    first, second, shared = order[first], order[second], np.ones(len(first))
    for starts, ends in zip(low[::-1], high[::-1], strict=True):
        length = np.minimum(ends[first], ends[second]) - np.maximum(starts[first], starts[second])
        touch = np.flatnonzero(length > 0)
        first, second, shared = first[touch], second[touch], shared[touch] * length[touch]
    return first, second, shared


def largest(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """[count]: the largest of each group's values, or 0 if that is more."""
    result = np.zeros(count, values.dtype)
    np.maximum.at(result, groups, values)
    return result
