"""A long recording's embeddings, of which most rows are zeros."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_MOST_NUMBERS = 2**26  # in all rows together: 256 MB
_LEAST_SIZE = 16


class SparseEmbeddings(NamedTuple):
    length: int
    rows: np.ndarray  # [M] those that are not zeros
    vectors: np.ndarray  # [M, E]

    @classmethod
    def of(cls, embeddings: np.ndarray) -> "SparseEmbeddings":
        rows = np.flatnonzero(embeddings.any(axis=1))
        return cls(len(embeddings), rows, embeddings[rows])

    def dense(self) -> np.ndarray:
        embeddings = np.zeros((self.length, self.vectors.shape[1]), np.float32)
        embeddings[self.rows] = self.vectors
        return embeddings


def stack(parts: Sequence[SparseEmbeddings], most_numbers: int = _MOST_NUMBERS) -> np.ndarray:
    """All rows as [N, E]. If that is too large, only the directions in which they mostly lie."""
    starts = np.cumsum([0, *(part.length for part in parts)])
    filled = [(start, part) for start, part in zip(starts, parts, strict=False) if len(part.rows)]
    size = max((part.vectors.shape[1] for _, part in filled), default=0)
    kept, axes = min(size, max(most_numbers // max(starts[-1], 1), _LEAST_SIZE)), None
    if kept < size:
        sample = np.concatenate([part.vectors for _, part in filled[:: len(filled) // 2000 + 1]])
        sample = np.nan_to_num(sample, posinf=0, neginf=0)
        axes = np.linalg.eigh(sample.T @ sample)[1][:, -kept:]
    embeddings = np.zeros((starts[-1], kept), np.float32)
    for start, (_, rows, vectors) in filled:
        embeddings[start + rows] = vectors if axes is None else vectors @ axes
    return embeddings
