"""The costs at which a stage pairs detections with tracks."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from cuetrack_jax.core import overlap, similarity
from cuetrack_jax.trackers.stages import Pairs

_LEAST_DISTANCE = 1e-5  # cosine distances below this are rounding noise
_OUR_MEASURES = [
    getattr(module, name)
    for module in (overlap, similarity)
    for name in ("iou", "giou", "diou", "hmsiou")
]


@dataclasses.dataclass(frozen=True)
class OverlapCost:
    """1 - similarity; with `scored`, 1 - similarity * the detection's score.

    `needs_contact` promises that a similarity of your own lies in -1..1, and is above 0 only for
    boxes that touch. Crowds then compare neighbours only.
    """

    similarity: Callable[[Any, Any], Array] = overlap.iou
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
        return self.needs_contact or self.similarity in _OUR_MEASURES


@dataclasses.dataclass(frozen=True)
class EmbeddingGiouCost:
    """RGTrack's Eq. 8 as a distance: cosine distance + (1 - GIoU) / 2."""

    missing_distance: ArrayLike  # stands in where there is no embedding

    def __call__(self, pairs: Pairs) -> Array:
        distance = jnp.where(jnp.isinf(pairs.appearance), self.missing_distance, pairs.appearance)
        return distance + (1 - overlap.giou(pairs.detection, pairs.track)) / 2

    @property
    def span(self) -> tuple[ArrayLike, ArrayLike]:
        return 0.0, jnp.add(3, self.missing_distance)

    def least_apart(self, has_embeddings: bool) -> ArrayLike:
        return 0.5 if has_embeddings else jnp.add(0.5, self.missing_distance)


def relative_distances(distances: Float[Array, "D T"]) -> Float[Array, "D T"]:
    """Each cosine distance over the mean of the others in its row and column.

    Those are nearly all between different people, so whatever the embedder's scale, the same
    person is well below 1, and an embedder that tells nobody apart gives about 1 throughout.
    """
    known = jnp.isfinite(distances)

    def over_others(values: Array) -> Array:
        return values.sum(axis=0, keepdims=True) + values.sum(axis=1, keepdims=True) - 2 * values

    total, count = over_others(jnp.where(known, distances, 0)), over_others(known.astype("float32"))
    usual = jnp.where(count > 0, total / jnp.maximum(count, 1), 1)  # alone: as if orthogonal
    return jnp.maximum(distances, _LEAST_DISTANCE) / jnp.maximum(usual, _LEAST_DISTANCE)
