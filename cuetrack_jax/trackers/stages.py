"""A stage of association, and what its cost is given."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from cuetrack_jax.core.assignment.auction import Match, integer_gains
from cuetrack_jax.core.assignment.band import AllColumns, Candidates
from cuetrack_jax.core.barriers import computed_once
from cuetrack_jax.core.corners import Corners
from cuetrack_jax.core.indexing import NONE

HIGH, LOW = 1, 2  # a detection's level, as bits; 0 takes no part


class Pairs(NamedTuple):
    """D detections, each beside K tracks. All arrays broadcast to [D, K]."""

    detection: Any  # the shape's geometry: for boxes, `Corners`
    track: Any  # predicted
    score: Array  # the detection's
    appearance: Array  # cosine distance; inf where either has no embedding
    same_class: Array = True  # type: ignore[assignment]
    detection_cues: Any = ()  # what `Tracker.cues` adds
    track_cues: Any = ()


class Cost(Protocol):
    """Any function of `Pairs`, in any unit. Optional attributes make it faster.

    `span` is the least and the most that it can be, which spares a search for them. It also
    promises that a pair's cost depends on that pair alone, so that pairs can come in any shape.
    With embeddings, that takes `reads_appearance_singly` too, which also promises that no distance
    costs less than one of 0.
    `least_apart(has_embeddings)` is the least for shapes whose bounds do not touch; if that is
    not below the stage's limit, crowds skip those pairs.
    """

    def __call__(self, pairs: Pairs, /) -> Float[Array, "D K"]: ...


class Stage(NamedTuple):
    """Matches what the earlier stages left of these detections and these tracks."""

    detections: int  # HIGH, LOW or HIGH | LOW
    tracks: int  # any of TENTATIVE, TRACKED, LOST and DORMANT, joined by |
    cost: Cost
    limit: ArrayLike  # a pair must cost less
    needs_embeddings: bool = False  # if so, only what has an embedding takes part
    dormancy: ArrayLike | None = None  # seconds for which it wants lost tracks kept as DORMANT
    across_classes: bool = False  # if so, the cost decides about pairs of different classes
    overrules: int = 0  # detections that went to tracks of these statuses take part again


def is_pairwise(cost: Cost, has_embeddings: bool) -> bool:
    singly = not has_embeddings or getattr(cost, "reads_appearance_singly", False)
    return singly and getattr(cost, "span", None) is not None


def least_apart(cost: Cost, has_embeddings: bool) -> ArrayLike:
    bound = getattr(cost, "least_apart", None)
    return -float("inf") if bound is None else bound(has_embeddings)


NO_DETECTION, NO_TRACK = -(2**31), 1 - 2**31  # equal to no class, nor to each other


class Features(NamedTuple):
    """The detections or the tracks, as association sees them."""

    geometry: Any
    reach: Corners  # where a partner's own reach must touch, unless a cost looks further
    kinds: Int[Array, " N"]  # the level or the status; 0 takes no part
    groups: Int[Array, " N"]  # of classes
    weights: Float[Array, " N"]  # a detection's strength, or the trust in a track
    embeddings: Float[Array, "N E"]
    embedded: Bool[Array, " N"]  # the other embeddings mean nothing
    cues: Any = ()


class Comparison(NamedTuple):
    """Pairs without their appearance, and how they are laid out."""

    pairs: Pairs
    candidates: Candidates


class StageInputs(NamedTuple):
    """What a stage reads of a side."""

    keys: Array  # equal for the pairs that the stage admits, so that each needs one comparison
    geometry: Any
    groups: Array
    weights: Array
    cues: Any


def stage_inputs(
    stage: Stage, detections: Features, tracks: Features, so_far: Match | None = None
) -> tuple[StageInputs, StageInputs]:
    def of_side(side: Features, kinds: int, partners: Any, otherwise: int) -> StageInputs:
        takes_part = (side.kinds & kinds != 0) & (partners == NONE)
        if stage.needs_embeddings:
            takes_part &= side.embedded
        groups = 0 if stage.across_classes else side.groups
        keys = computed_once(jnp.where(takes_part, groups, jnp.int32(otherwise)))
        return StageInputs(keys, side.geometry, side.groups, side.weights, side.cues)

    columns, rows = (NONE, NONE) if so_far is None else so_far[:2]
    return (
        of_side(detections, stage.detections, columns, NO_DETECTION),
        of_side(tracks, stage.tracks, rows, NO_TRACK),
    )


def laid_out(candidates: Candidates, rows: Any, columns: Any) -> tuple[Any, Any]:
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
    """inf for the pairs that the stage does not admit."""
    cost = jnp.asarray(stage.cost(pairs_of(rows, columns, distances)), jnp.float32)
    return jnp.where(rows.keys == columns.keys, cost, jnp.inf)


def gains(stage: Stage, rows: StageInputs, columns: StageInputs, distances: Any = None) -> Array:
    cost, span = costs(stage, rows, columns, distances), getattr(stage.cost, "span", None)
    return integer_gains(cost, stage.limit, columns.weights, span)


def appearance_distances(detections: Features, tracks: Features) -> Float[Array, "D T"] | None:
    """Cosine distances, or inf where either has no embedding; None for a state without any."""
    if not tracks.embeddings.size:
        return None
    similarity = jnp.matmul(detections.embeddings, tracks.embeddings.T, precision="highest")
    known = detections.embedded[:, None] & tracks.embedded[None]
    return jnp.where(known, jnp.maximum(1 - similarity, 0), jnp.inf)


def stage_costs(stage: Stage, detections: Features, tracks: Features) -> Float[Array, "D T"]:
    """The cost of every pair; inf where the stage does not admit it."""
    inputs = laid_out(AllColumns(len(tracks.kinds)), *stage_inputs(stage, detections, tracks))
    return costs(stage, *inputs, appearance_distances(detections, tracks))


def stage_gains(stage: Stage, detections: Features, tracks: Features) -> Float[Array, "D T"]:
    """The gain of every pair in the cost's own unit; -inf where the stage does not admit it."""
    return (stage.limit - stage_costs(stage, detections, tracks)) * tracks.weights[None]


Side, entrants = Features, stage_inputs
