"""Costs that are built on the overlap of boxes."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from cuetrack_jax.core.similarity import diou, giou, hmsiou, iou
from cuetrack_jax.trackers.stages import Pairs


@dataclasses.dataclass(frozen=True)
class OverlapCost:
    """1 - similarity; with `scored`, 1 - similarity * the detection's score.

    `needs_contact` promises that a similarity of your own lies in -1..1, and is above 0 only for
    boxes that touch. Crowds then compare neighbours only.

    >>> from cuetrack_jax import Corners
    >>> pairs = Pairs(Corners.of([0, 0, 4, 4]), Corners.of([0, 0, 4, 2]), 0.5, jnp.inf)
    >>> print(OverlapCost()(pairs), OverlapCost(scored=True)(pairs))
    0.5 0.75
    """

    similarity: Callable[[Any, Any], Array] = iou
    scored: bool = False
    needs_contact: bool = False

    def __call__(self, pairs: Pairs) -> Array:
        similarity = self.similarity(pairs.detection, pairs.track)
        return 1 - (similarity * pairs.score if self.scored else similarity)

    @property
    def span(self) -> tuple[ArrayLike, ArrayLike] | None:
        return (0.0, 2.0) if self._is_overlap else None

    def least_apart(self, has_embeddings: bool) -> ArrayLike:
        return 1.0 if self._is_overlap else -jnp.inf

    @property
    def _is_overlap(self) -> bool:
        return self.needs_contact or self.similarity in (iou, giou, diou, hmsiou)


@dataclasses.dataclass(frozen=True)
class EmbeddingGiouCost:
    """RGTrack's Eq. 8 as a distance: cosine distance + (1 - GIoU) / 2."""

    missing_distance: ArrayLike  # stands in where there is no embedding

    def __call__(self, pairs: Pairs) -> Array:
        distance = jnp.where(jnp.isinf(pairs.appearance), self.missing_distance, pairs.appearance)
        return distance + (1 - giou(pairs.detection, pairs.track)) / 2

    @property
    def span(self) -> tuple[ArrayLike, ArrayLike]:
        return 0.0, jnp.add(3, self.missing_distance)

    def least_apart(self, has_embeddings: bool) -> ArrayLike:
        return 0.5 if has_embeddings else jnp.add(0.5, self.missing_distance)
