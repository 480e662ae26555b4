"""How alike two points, oriented boxes or 3D boxes are, for scoring."""

import dataclasses
import functools
import math

import jax
import numpy as np

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.errors import InputError
from cuetrack_jax.refinement.pairing import same_frame
from cuetrack_jax.table import Table

_BLOCK = 2048  # pairs in one call, always as many, so that one program is compiled
_ROWS = 1024  # results whose pairs are held at once


@dataclasses.dataclass(frozen=True)
class ShapeRules:
    """Every scored row counts, whatever its class.

    Attributes:
        shape: Whose overlap is the similarity of two rows.
        reach: If given, the similarity is `max(0, 1 - distance of centres / reach)` instead.
    """

    shape: Shape
    reach: float | None = None

    def __post_init__(self) -> None:
        if self.reach is not None and not 0 < self.reach < math.inf:
            raise InputError(f"`reach` is {self.reach}; it must be above 0")

    def __str__(self) -> str:
        measure = "overlap" if self.reach is None else f"distance within {self.reach:g}"
        return f"{self.shape.name} by {measure}"

    def similar_pairs(self, truth: Table, results: Table) -> tuple[np.ndarray, ...]:
        """True rows, result rows of the same frames, and their similarities, where above 0.

        The truth must be in frame order. The pairs are in the order of the results.
        """
        parts = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
        frames = np.ascontiguousarray(truth.frames)
        for start in range(0, len(results) if len(truth) else 0, _ROWS):
            rows, true_rows = same_frame(results.frames[start : start + _ROWS], frames)
            rows = rows + start
            values = self._similarity(truth.boxes[true_rows], results.boxes[rows])
            parts.append((true_rows[values > 0], rows[values > 0], values[values > 0]))
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    def _similarity(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Of [N, K] rows, pair by pair."""
        shape, rows = self.shape, np.stack([a, b], dtype=np.float64)
        if self.reach is not None:
            axes = sum(component.kind == "centre" for component in shape.components)
            here, there = (np.array(shape.measure(shape.split(side))[:axes]) for side in rows)
            return np.maximum(1 - np.linalg.norm(here - there, axis=0) / self.reach, 0)
        rows = np.pad(rows, [(0, 0), (0, _BLOCK - len(a) % _BLOCK), (0, 0)])
        with jax.enable_x64():
            blocks = np.split(rows, rows.shape[1] // _BLOCK, axis=1)
            return np.concatenate([_overlap(shape, *block) for block in blocks])[: len(a)]


@functools.partial(jax.jit, static_argnums=0)
def _overlap(shape: Shape, a: jax.Array, b: jax.Array) -> jax.Array:
    return shape.overlap(shape.split(a), shape.split(b))
