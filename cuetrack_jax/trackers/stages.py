"""A stage of association, the pairs that its cost is given, and the gains that result.

A stage matches some of the detections with some of the tracks. A pair gains `limit - cost`, times
the trust in its track, and the stage finds the matching with the largest total.
"""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from cuetrack_jax.core.assignment.auction import Match
from cuetrack_jax.core.assignment.band import AllColumns, Candidates
from cuetrack_jax.core.barriers import computed_once
from cuetrack_jax.core.corners import Corners
from cuetrack_jax.core.indexing import NONE

HIGH, LOW = 1, 2  # a detection's level, as bits; 0 takes no part
NO_DETECTION, NO_TRACK = -(2**31), 1 - 2**31  # keys that equal no class, nor each other
_LEAST_TRUST = 2.0**-10  # leaves 13 bits to tell apart the pairs of the least trusted track


class Pairs(NamedTuple):
    """What a cost is given: D detections, each paired with K tracks. Arrays broadcast to [D, K]."""

    detection: Any  # the shape's geometry: for boxes, `Corners`
    track: Any  # predicted
    score: Array  # the detection's
    appearance: Array  # cosine distance; inf where either has no embedding
    same_class: Array = True  # type: ignore[assignment]
    detection_cues: Any = ()  # what `Tracker.cues` adds
    track_cues: Any = ()


class Cost(Protocol):
    """Any function of `Pairs`, in any unit. Three optional attributes make it faster.

    Attributes:
        span: The least and the most that the cost can be. Having it also promises that each pair's
            cost depends on that pair alone, so that pairs may come in arrays of any shape.
        reads_appearance_singly: Extends that promise to trackers with embeddings, and promises
            that no appearance distance costs less than a distance of 0.
        least_apart: A function of `has_embeddings` that gives the least cost of a pair whose
            bounds do not touch. If that is not below the stage's limit, crowds skip such pairs.
    """

    def __call__(self, pairs: Pairs, /) -> Float[Array, "D K"]: ...


class Stage(NamedTuple):
    """Matches those of the given detections and tracks that earlier stages left unmatched.

    >>> def shift(pairs):
    ...     return abs(pairs.detection.x1 - pairs.track.x1)
    >>> from cuetrack_jax import LOST, TRACKED
    >>> within_30_pixels = Stage(HIGH, TRACKED | LOST, shift, limit=30)
    """

    detections: int  # HIGH, LOW or HIGH | LOW
    tracks: int  # any of TENTATIVE, TRACKED, LOST and DORMANT, joined by |
    cost: Cost
    limit: ArrayLike  # a pair must cost less
    needs_embeddings: bool = False  # if so, only what has an embedding takes part
    dormancy: ArrayLike | None = None  # seconds for which lost tracks are kept for it, as DORMANT
    across_classes: bool = False  # if so, the cost decides about pairs of different classes
    overrules: int = 0  # it may take detections away from tracks of these statuses


def is_pairwise(cost: Cost, has_embeddings: bool) -> bool:
    """Whether the cost promises that each pair depends on that pair alone."""
    singly = not has_embeddings or getattr(cost, "reads_appearance_singly", False)
    return singly and getattr(cost, "span", None) is not None


def least_apart(cost: Cost, has_embeddings: bool) -> ArrayLike:
    bound = getattr(cost, "least_apart", None)
    return -float("inf") if bound is None else bound(has_embeddings)


class Features(NamedTuple):
    """What association knows about each of N detections, or each of N tracks."""

    geometry: Any
    reach: Corners  # in a crowd, a pair is compared if these boxes touch
    kinds: Int[Array, " N"]  # a detection's level, or a track's status; 0 takes no part
    groups: Int[Array, " N"]  # equal for classes that count as one
    weights: Float[Array, " N"]  # a detection's strength, or the trust in a track
    embeddings: Float[Array, "N E"]
    embedded: Bool[Array, " N"]  # whether it has an embedding
    cues: Any = ()

    @property
    def used_reach(self) -> tuple[Corners, Array]:
        return self.reach, self.kinds != 0


class Comparison(NamedTuple):
    """Pairs without their appearance, and the layout of their matrix."""

    pairs: Pairs
    candidates: Candidates


class StageInputs(NamedTuple):
    """The `Features` that one stage needs for its costs."""

    keys: Array  # the stage admits a pair if its two keys are equal
    geometry: Any
    groups: Array
    weights: Array
    cues: Any


def stage_inputs(
    stage: Stage, detections: Features, tracks: Features, so_far: Match | None = None
) -> tuple[StageInputs, StageInputs]:
    def inputs(features: Features, kinds: int, partners: Any, otherwise: int) -> StageInputs:
        takes_part = (features.kinds & kinds != 0) & (partners == NONE)
        if stage.needs_embeddings:
            takes_part &= features.embedded
        groups = 0 if stage.across_classes else features.groups
        keys = computed_once(jnp.where(takes_part, groups, jnp.int32(otherwise)))
        return StageInputs(
            keys, features.geometry, features.groups, features.weights, features.cues
        )

    columns, rows = (NONE, NONE) if so_far is None else so_far[:2]
    return (
        inputs(detections, stage.detections, columns, NO_DETECTION),
        inputs(tracks, stage.tracks, rows, NO_TRACK),
    )


def laid_out(candidates: Candidates, rows: Any, columns: Any) -> tuple[Any, Any]:
    """Broadcasts a pytree of the rows' values and one of the columns' against each other."""
    return jax.tree.map(candidates.of_rows, rows), jax.tree.map(candidates.of_columns, columns)


def pairs_of(
    rows: StageInputs | Features, columns: StageInputs | Features, distances: Any = None
) -> Pairs:
    if distances is None:
        distances = jnp.full([1] * rows.groups.ndim, jnp.inf, jnp.float32)
    return Pairs(
        detection=rows.geometry,
        track=columns.geometry,
        score=rows.weights,
        appearance=distances,
        same_class=rows.groups == columns.groups,
        detection_cues=rows.cues,
        track_cues=columns.cues,
    )


def costs(stage: Stage, rows: StageInputs, columns: StageInputs, distances: Any = None) -> Array:
    """The stage's costs, with inf for the pairs that it does not admit."""
    cost = jnp.asarray(stage.cost(pairs_of(rows, columns, distances)), jnp.float32)
    return jnp.where(rows.keys == columns.keys, cost, jnp.inf)


def integer_gains(
    stage: Stage, rows: StageInputs, columns: StageInputs, distances: Any = None
) -> Array:
    """The gains for a solver: scaled to 1..2**23 - 1 for a cost below the limit, and else 0."""
    cost = costs(stage, rows, columns, distances)
    allowed, least, limit = _cost_range(stage, cost)
    share = (limit - cost) * (columns.weights.clip(_LEAST_TRUST, 1) / (limit - least))
    # The floats from 1 to 2 are evenly spaced, so their bits count steps of 2**-23.
    steps = (share + 1).view(jnp.int32) - np.float32(1).view(np.int32)
    return jnp.where(allowed, steps.clip(1, 2**23 - 1), 0)


def _cost_range(stage: Stage, cost: Array) -> tuple[Array, Array, Array]:
    """Which pairs are below the limit, the least cost, and the limit that the solver uses."""
    allowed, span = cost < stage.limit, getattr(stage.cost, "span", None)
    if span is None:
        allowed &= cost > -jnp.inf
        least = cost.min(where=allowed, initial=jnp.inf)
        most = cost.max(where=allowed, initial=-jnp.inf)
        rows = allowed.any(axis=1).sum(dtype=jnp.float32)
        margin = jnp.where(most > least, rows * (most - least), 1 + jnp.abs(most))
    else:
        least, most = map(jnp.float32, span)
        margin = most - least
    # A limit far above every cost would take the precision that tells the costs apart.
    return allowed, least, jnp.minimum(stage.limit, most + margin)


def appearance_distances(candidates: Candidates, detections: Features, tracks: Features) -> Any:
    """Cosine distances, or inf where either has no embedding; None for a state without any."""
    if not tracks.embeddings.size:
        return None
    similarity = candidates.products(detections.embeddings, tracks.embeddings)
    known = jnp.logical_and(*laid_out(candidates, detections.embedded, tracks.embedded))
    return jnp.where(known, jnp.maximum(1 - similarity, 0), jnp.inf)


def stage_costs(stage: Stage, detections: Features, tracks: Features) -> Float[Array, "D T"]:
    """The cost of every pair; inf where the stage does not admit it."""
    everything = AllColumns(len(tracks.kinds))
    inputs = laid_out(everything, *stage_inputs(stage, detections, tracks))
    return costs(stage, *inputs, appearance_distances(everything, detections, tracks))


def stage_gains(stage: Stage, detections: Features, tracks: Features) -> Float[Array, "D T"]:
    """The gain of every pair in the cost's own unit; -inf where the stage does not admit it."""
    cost = stage_costs(stage, detections, tracks)
    admitted, capped = jnp.isfinite(cost), _cost_range(stage, jax.lax.stop_gradient(cost))[2]
    limit = jnp.where(jnp.isinf(stage.limit), capped, stage.limit).astype(jnp.float32)
    margin = jnp.where(admitted, limit - cost, 0)
    return jnp.where(admitted, margin * tracks.weights.clip(_LEAST_TRUST, 1)[None], -jnp.inf)
