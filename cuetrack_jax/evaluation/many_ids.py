"""TrackEval's HOTA, CLEAR and identity metrics, in memory and time that grow with the boxes.

TrackEval keeps about twenty matrices of true by reported IDs, which a day of traffic cannot afford.
These read the same preprocessed data, keep only the pairs of IDs that ever overlap, and give the
same fields for the scores that we report.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

_EPSILON = np.finfo(float).eps
_THRESHOLDS = np.arange(0.05, 0.99, 0.05) - _EPSILON  # HOTA's, of localisation
_HALF = 0.5
_KEEPING_BONUS = 1000  # a pair from the frame before goes before any better overlap

Data = dict[str, Any]  # each frame's `gt_ids`, `tracker_ids` and `similarity_scores`, and counts


def evaluate(data: Data) -> dict[str, Any]:
    """The fields of all three metrics, for data with boxes on both sides."""
    true_lengths, lengths = (
        np.bincount(np.concatenate(data[f"{side}_ids"]).astype(np.int64))
        for side in ("gt", "tracker")
    )
    return _hota(data, true_lengths, lengths) | _clear(data, true_lengths) | _identity(data)


def clear_matches(data: Data) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each frame, the true and the reported rows that CLEAR pairs."""
    holders, held = np.full(data["num_gt_ids"], -1), np.empty(0, int)  # by true ID
    for objects, tracks, overlaps in _frames(data):
        if not overlaps.size:  # such a frame leaves the pairs as they were
            yield np.empty(0, int), np.empty(0, int)
            continue
        worth = overlaps + _KEEPING_BONUS * (holders[objects, None] == tracks)
        worth[overlaps < _HALF - _EPSILON] = 0
        first, second = linear_sum_assignment(-worth)
        first, second = (side[worth[first, second] > 0] for side in (first, second))
        holders[held] = -1
        held = objects[first]
        holders[held] = tracks[second]
        yield first, second


def most_shared(first: np.ndarray, second: np.ndarray) -> int:
    """Of these pairs of IDs, the most that a one-to-one choice of IDs can keep."""
    if not len(first):
        return 0
    counts = csr_array((np.ones(len(first), np.int64), (first, second))).tocoo()
    first, second, worth = counts.row, counts.col, counts.data
    # A pair that is worth more than its two best rivals together can be taken at once. That
    # settles most IDs, and the solver's time grows with the square of those that are left.
    sure = worth > _best_rivals(first, worth) + _best_rivals(second, worth)
    left = ~(np.isin(first, first[sure]) | np.isin(second, second[sure]))
    return int(worth[sure].sum()) + _best_total(first[left], second[left], worth[left])


def _best_rivals(ids: np.ndarray, worth: np.ndarray) -> np.ndarray:
    """For each pair, the most that another pair with the same ID is worth."""
    order = np.lexsort((-worth, ids))
    is_best = np.zeros(len(ids), bool)
    is_best[order] = np.diff(ids[order], prepend=-1) != 0
    best, second = np.zeros((2, ids.max() + 1), np.int64)
    best[ids[is_best]] = worth[is_best]
    np.maximum.at(second, ids[~is_best], worth[~is_best])
    return np.where(is_best, second[ids], best[ids])


def _best_total(first: np.ndarray, second: np.ndarray, worth: np.ndarray) -> int:
    if not len(worth):
        return 0
    first, second = (np.unique(ids, return_inverse=True)[1] for ids in (first, second))
    # Each row gets a column of its own in which to stay unmatched. A weight of 0 would be no edge.
    rows = np.arange(first.max() + 1)
    places = np.r_[first, rows], np.r_[second, second.max() + 1 + rows]
    graph = csr_array((np.r_[worth + 1, np.ones(len(rows))], places))
    return int(graph[min_weight_full_bipartite_matching(graph, maximize=True)].sum()) - len(rows)


def hits_by_threshold(
    pairs: np.ndarray, similarity: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each of HOTA's thresholds, the matches that pass it and their summed association.

    Args:
        pairs: For each match, the index of its pair of IDs.
        similarity: Of each match.
        lengths: For each pair of IDs, their boxes together.
    """
    matched, pair = np.unique(pairs, return_inverse=True)
    levels = len(_THRESHOLDS) + 1
    passed = np.searchsorted(_THRESHOLDS, similarity, side="right")
    counts = np.bincount(pair * levels + passed, minlength=len(matched) * levels)
    hits = counts.reshape(-1, levels)[:, :0:-1].cumsum(axis=1)[:, ::-1]  # [pairs, thresholds]
    return hits.sum(axis=0), (hits**2 / (lengths[matched, None] - hits)).sum(axis=0)


def _frames(data: Data) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    return zip(data["gt_ids"], data["tracker_ids"], data["similarity_scores"], strict=True)


def _hota(data: Data, true_lengths: np.ndarray, lengths: np.ndarray) -> dict[str, Any]:
    keys, shares = [], []  # of each overlap; a key stands for its pair of IDs
    for objects, tracks, similarity in _frames(data):
        rows, columns = similarity.nonzero()
        own = similarity[rows, columns]
        crowding = similarity.sum(axis=0)[columns] + similarity.sum(axis=1)[rows] - own
        keys.append(
            objects[rows].astype(np.int64) * len(lengths) + tracks[columns].astype(np.int64)
        )
        shares.append(np.where(crowding > _EPSILON, own / crowding, 0))
    distinct, pairs = np.unique(np.concatenate(keys), return_inverse=True)
    both = true_lengths[distinct // len(lengths)] + lengths[distinct % len(lengths)]
    together = np.bincount(pairs, np.concatenate(shares))
    alignment = together / (both - together)

    matches, similarities = [], []
    by_frame = np.split(pairs, np.cumsum([len(own) for own in keys])[:-1])
    for similarity, own in zip(data["similarity_scores"], by_frame, strict=True):
        overlapping = similarity != 0
        worth, pair = np.zeros(similarity.shape), np.zeros(similarity.shape, np.int64)
        worth[overlapping], pair[overlapping] = alignment[own] * similarity[overlapping], own
        chosen = linear_sum_assignment(-worth)
        matches.append(pair[chosen][overlapping[chosen]])
        similarities.append(similarity[chosen][overlapping[chosen]])
    hits, association = hits_by_threshold(
        np.concatenate(matches), np.concatenate(similarities), both
    )
    return {
        "HOTA_TP": hits,
        "HOTA_FN": data["num_gt_dets"] - hits,
        "HOTA_FP": data["num_tracker_dets"] - hits,
        "AssA": association / np.maximum(hits, 1),
    }


def _clear(data: Data, true_lengths: np.ndarray) -> dict[str, Any]:
    latest, found = np.full(len(true_lengths), -1), np.zeros(len(true_lengths), np.int64)
    switches = 0
    for (objects, tracks, _), (first, second) in zip(
        _frames(data), clear_matches(data), strict=True
    ):
        if len(first):
            objects, tracks = objects[first], tracks[second]
            switches += int(((latest[objects] >= 0) & (latest[objects] != tracks)).sum())
            latest[objects] = tracks
            found[objects] += 1
    shares = found / true_lengths
    return {
        "CLR_TP": found.sum(),
        "CLR_FN": data["num_gt_dets"] - found.sum(),
        "CLR_FP": data["num_tracker_dets"] - found.sum(),
        "IDSW": switches,
        "MT": np.count_nonzero(shares > 0.8),
        "ML": np.count_nonzero(shares < 0.2),
    }


def _identity(data: Data) -> dict[str, Any]:
    first, second = [], []
    for objects, tracks, similarity in _frames(data):
        rows, columns = (similarity >= _HALF).nonzero()
        first.append(objects[rows])
        second.append(tracks[columns])
    hits = most_shared(*(np.concatenate(ids).astype(np.int64) for ids in (first, second)))
    return {
        "IDTP": hits,
        "IDFN": data["num_gt_dets"] - hits,
        "IDFP": data["num_tracker_dets"] - hits,
    }
