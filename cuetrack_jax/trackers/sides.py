"""The two sides of an association, and the gains of their pairs in one stage."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from cuetrack_jax.core.auction import Match
from cuetrack_jax.core.barriers import computed_once
from cuetrack_jax.core.candidates import Candidates
from cuetrack_jax.core.corners import Corners
from cuetrack_jax.core.gains import integer_gains
from cuetrack_jax.core.indexing import NONE
from cuetrack_jax.trackers.stages import Pairs, Stage

NO_DETECTION, NO_TRACK = -(2**31), 1 - 2**31  # equal to no class, nor to each other


class Side(NamedTuple):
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


class Entrants(NamedTuple):
    """What a stage reads of a side."""

    keys: Array  # equal for the pairs that the stage admits, so that each needs one comparison
    geometry: Any
    groups: Array
    weights: Array
    cues: Any


def entrants(
    stage: Stage, detections: Side, tracks: Side, so_far: Match | None = None
) -> tuple[Entrants, Entrants]:
    def of_side(side: Side, kinds: int, partners: Any, otherwise: int) -> Entrants:
        takes_part = (side.kinds & kinds != 0) & (partners == NONE)
        if stage.needs_embeddings:
            takes_part &= side.embedded
        groups = 0 if stage.across_classes else side.groups
        keys = computed_once(jnp.where(takes_part, groups, jnp.int32(otherwise)))
        return Entrants(keys, side.geometry, side.groups, side.weights, side.cues)

    columns, rows = (NONE, NONE) if so_far is None else so_far[:2]
    return (
        of_side(detections, stage.detections, columns, NO_DETECTION),
        of_side(tracks, stage.tracks, rows, NO_TRACK),
    )


def laid_out(candidates: Candidates, rows: Any, columns: Any) -> tuple[Any, Any]:
    return jax.tree.map(candidates.of_rows, rows), jax.tree.map(candidates.of_columns, columns)


def pairs_of(rows: Entrants | Side, columns: Entrants | Side, distances: Any = None) -> Pairs:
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


def costs(stage: Stage, rows: Entrants, columns: Entrants, distances: Any = None) -> Array:
    """inf for the pairs that the stage does not admit."""
    cost = jnp.asarray(stage.cost(pairs_of(rows, columns, distances)), jnp.float32)
    return jnp.where(rows.keys == columns.keys, cost, jnp.inf)


def gains(stage: Stage, rows: Entrants, columns: Entrants, distances: Any = None) -> Array:
    cost, span = costs(stage, rows, columns, distances), getattr(stage.cost, "span", None)
    return integer_gains(cost, stage.limit, columns.weights, span)
