"""Running a tracker's stages: which detection goes to which track."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Int

from cuetrack_jax.core import appearance
from cuetrack_jax.core.auction import Match, maximise_in_turn
from cuetrack_jax.core.band import among_neighbours
from cuetrack_jax.core.barriers import computed_once, phase
from cuetrack_jax.core.candidates import Candidates
from cuetrack_jax.core.corners import Corners
from cuetrack_jax.core.gains import integer_gains
from cuetrack_jax.trackers.stages import Pairs, Stage, least_apart

_NO_DETECTION, _NO_TRACK = -(2**31), 1 - 2**31  # equal to no class, nor to each other


class Side(NamedTuple):
    """The detections or the tracks, as association sees them."""

    geometry: Any
    reach: Corners  # where a partner's own reach must touch, unless a cost looks further
    kinds: Int[Array, " N"]  # the level or the status; 0 takes no part
    groups: Int[Array, " N"]  # of classes
    weights: Array  # a detection's score, or the trust in a track
    embeddings: Array
    cues: Any = ()


class Comparison(NamedTuple):
    """The pairs that were weighed, and how they are laid out."""

    pairs: Pairs
    candidates: Candidates


@phase
def associate(
    stages: Sequence[Stage],
    detections: Side,
    tracks: Side,
    review: Callable[[Comparison, Match], Any],
) -> tuple[Match, Any]:
    """The match, with detections as rows, and what `review` finds in the pairs afterwards."""

    def among(candidates: Candidates) -> tuple[Match, Any]:
        comparison = Comparison(_pairs(detections, tracks, candidates), candidates)
        gains = [
            functools.reduce(jnp.add, (_gains(s, detections, tracks, comparison) for s in group))
            for group in _independent_groups(stages)
        ]
        match = maximise_in_turn(gains, candidates)
        return match, review(comparison, match)

    has_embeddings = tracks.embeddings.size > 0
    local = [jnp.less_equal(s.limit, least_apart(s.cost, has_embeddings)) for s in stages]
    return among_neighbours(
        among,
        (detections.reach, detections.kinds != 0),
        (tracks.reach, tracks.kinds != 0),
        enough=functools.reduce(jnp.logical_and, local, jnp.bool_(True)),
    )


def _pairs(detections: Side, tracks: Side, candidates: Candidates) -> Pairs:
    distances = jnp.full((1, 1), jnp.inf, jnp.float32)
    if tracks.embeddings.size:
        every_pair = appearance.cosine_distances(detections.embeddings, tracks.embeddings)
        distances = candidates.narrow(every_pair)
    return Pairs(
        detection=jax.tree.map(candidates.of_rows, detections.geometry),
        track=jax.tree.map(candidates.of_columns, tracks.geometry),
        score=candidates.of_rows(detections.weights),
        appearance=distances,
        same_class=candidates.of_rows(detections.groups) == candidates.of_columns(tracks.groups),
        detection_cues=jax.tree.map(candidates.of_rows, detections.cues),
        track_cues=jax.tree.map(candidates.of_columns, tracks.cues),
    )


def _gains(stage: Stage, detections: Side, tracks: Side, comparison: Comparison) -> Array:
    def keys(side: Side, kinds: int, otherwise: int) -> Array:
        """Equal for the pairs that the stage admits, so that each needs one comparison."""
        groups = 0 if stage.across_classes else side.groups
        return jnp.where(side.kinds & kinds != 0, groups, jnp.int32(otherwise))

    pairs, candidates = comparison
    wanted, offered = computed_once(
        (keys(detections, stage.detections, _NO_DETECTION), keys(tracks, stage.tracks, _NO_TRACK))
    )
    admitted = candidates.of_rows(wanted) == candidates.of_columns(offered)
    cost = jnp.where(admitted, jnp.asarray(stage.cost(pairs), jnp.float32), jnp.inf)
    trust = candidates.of_columns(tracks.weights)
    return integer_gains(cost, stage.limit, trust, getattr(stage.cost, "span", None))


def _independent_groups(stages: Sequence[Stage]) -> list[list[Stage]]:
    """Neighbouring stages that share neither detections nor tracks can share one solve."""
    groups: list[list[Stage]] = []
    for stage in stages:
        if groups and not any(
            stage.detections & other.detections or stage.tracks & other.tracks
            for other in groups[-1]
        ):
            groups[-1].append(stage)
        else:
            groups.append([stage])
    return groups
