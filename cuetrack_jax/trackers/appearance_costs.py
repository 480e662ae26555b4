"""Cue-Tracker's use of appearance: fused with a geometric cost, and to recover lost tracks."""

import dataclasses
from typing import Literal

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from cuetrack_jax.core.similarity import iou
from cuetrack_jax.core.state import DORMANT, LOST, TRACKED
from cuetrack_jax.trackers.settings import Settings, fraction
from cuetrack_jax.trackers.stages import HIGH, Cost, Pairs, Stage, least_apart

Fusion = Literal["min", "sum", "product"]

_LEAST_DISTANCE = 1e-5  # cosine distances below this are rounding noise


class AppearanceFusion(Settings):
    """Combines two costs by the paper's Eq. 6. Outside its gates, geometry decides alone.

    Attributes:
        fusion: How the geometry and appearance costs combine.
        appearance_weight: Lambda, which multiplies the cosine distance.
        appearance_max_distance: Appearance counts only up to this cosine distance.
        appearance_min_iou: Appearance counts only from this IoU up.
        relative_gate: Whether it also counts only below `appearance_max_ratio`, which keeps a poor
            embedder from overruling geometry. Not in the paper.
        appearance_max_ratio: The limit for a pair's distance over the usual one between people.
    """

    fusion: Fusion = "min"
    appearance_weight: float = 0.5
    appearance_max_distance: float = 0.5
    appearance_min_iou: float = fraction(0.5)
    relative_gate: bool = True
    appearance_max_ratio: float = 0.35

    def added_to(self, geometry: Cost) -> Cost:
        return _FusedCost(geometry, self)


@dataclasses.dataclass(frozen=True)
class _FusedCost:
    geometry: Cost
    rule: AppearanceFusion

    def __call__(self, pairs: Pairs) -> Array:
        rule, geometry = self.rule, self.geometry(pairs)
        if jnp.ndim(pairs.appearance) < 2:  # pairs come singly only where there are no embeddings
            return geometry
        known = jnp.isfinite(pairs.appearance)  # a product with inf would have no gradient
        appearance = jnp.where(known, pairs.appearance, 0) * rule.appearance_weight
        if rule.fusion == "sum":  # can only raise a cost, so it needs no gate
            return geometry + appearance
        counts = known & (iou(pairs.detection, pairs.track) >= rule.appearance_min_iou)
        counts &= pairs.appearance <= rule.appearance_max_distance
        if rule.relative_gate:
            counts &= relative_distances(pairs.appearance) < rule.appearance_max_ratio
        fused = jnp.minimum(geometry, appearance) if rule.fusion == "min" else geometry * appearance
        return jnp.where(counts, fused, geometry)

    @property
    def span(self) -> tuple[ArrayLike, ArrayLike] | None:
        span = getattr(self.geometry, "span", None)
        return span and (min(span[0], 0), span[1] * (1 + 2 * self.rule.appearance_weight))

    def least_apart(self, has_embeddings: bool) -> ArrayLike:
        geometry = least_apart(self.geometry, has_embeddings)
        if not has_embeddings or self.rule.fusion == "sum":
            return geometry
        if self.rule.relative_gate:
            return -jnp.inf  # the usual distance is a mean over all pairs
        return jnp.where(jnp.greater(self.rule.appearance_min_iou, 0), geometry, 0)


class Recovery(Settings):
    """A stage that finds lost tracks by appearance. List it before that for tentative tracks.

    Attributes:
        recovery: Whether the stage is used.
        recovery_limit: The limit for `RecoveryCost`. Raising it brings back more people, and more
            wrong ones.
        recovery_geometry_weight: The penalty for returning far away or at another size.
        recovery_memory: Seconds for which a lost track can be brought back.
    """

    recovery: bool = True
    recovery_limit: float = 0.55
    recovery_geometry_weight: float = 0.3
    recovery_memory: float = 5.0

    def stages(self) -> list[Stage]:
        stage = Stage(
            HIGH,
            TRACKED | LOST | DORMANT,
            RecoveryCost(self.recovery_geometry_weight),
            self.recovery_limit,
            needs_embeddings=True,
            dormancy=self.recovery_memory,
        )
        return [stage] if self.recovery else []


@dataclasses.dataclass(frozen=True)
class RecoveryCost:
    """The relative appearance distance, plus penalties for a jump in place or in height.

    Both penalties are bounded, so a close enough appearance matches anywhere in the picture.
    """

    geometry_weight: ArrayLike

    def __call__(self, pairs: Pairs) -> Array:
        a, b = pairs.detection, pairs.track
        heights = a.height + b.height
        apart = jnp.hypot(a.x1 + a.x2 - b.x1 - b.x2, a.y1 + a.y2 - b.y1 - b.y2) / heights
        resized = 1 - jnp.minimum(a.height, b.height) / jnp.maximum(a.height, b.height)
        jump = apart / (1 + apart) + resized
        return relative_distances(pairs.appearance) + self.geometry_weight * jump


def relative_distances(distances: Float[Array, "D T"]) -> Float[Array, "D T"]:
    """Divides each cosine distance by the mean of the others in its row and column.

    Those are nearly all between different people, so whatever the embedder's scale, the same
    person is well below 1, and an embedder that tells nobody apart gives about 1 throughout.
    """
    known = jnp.isfinite(distances)

    def over_others(values: Array) -> Array:
        return values.sum(axis=0, keepdims=True) + values.sum(axis=1, keepdims=True) - 2 * values

    total, count = over_others(jnp.where(known, distances, 0)), over_others(known.astype("float32"))
    usual = jnp.where(count > 0, total / jnp.maximum(count, 1), 1)  # alone: as if orthogonal
    return jnp.maximum(distances, _LEAST_DISTANCE) / jnp.maximum(usual, _LEAST_DISTANCE)
