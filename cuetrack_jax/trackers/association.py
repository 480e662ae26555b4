"""Running a tracker's stages: which detection goes to which track.

There are three ways, which give the same match. Matrices serve any cost on any device. Where a
cost looks at one pair at a time, a CPU goes row by row instead, and a GPU can use the kernel.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Int

from cuetrack_jax.core import appearance, kernel, rowwise
from cuetrack_jax.core.auction import Match, maximise_in_turn
from cuetrack_jax.core.band import among_neighbours
from cuetrack_jax.core.barriers import computed_once, phase
from cuetrack_jax.core.candidates import AllColumns, Candidates
from cuetrack_jax.core.corners import Corners
from cuetrack_jax.core.gains import integer_gains
from cuetrack_jax.core.indexing import NONE
from cuetrack_jax.trackers.stages import Pairs, Stage, least_apart

Solver = Literal["auto", "auction", "kernel"]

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


class _Entrants(NamedTuple):
    """What a stage reads of a side."""

    keys: Array  # equal for the pairs that the stage admits, so that each needs one comparison
    geometry: Any
    groups: Array
    weights: Array
    cues: Any


@phase
def associate(
    stages: Sequence[Stage],
    detections: Side,
    tracks: Side,
    review: Callable[[Comparison, Match], Any],
    solver: Solver,
) -> tuple[Match, Any]:
    """The match, with detections as rows, and what `review` finds in the pairs afterwards."""
    count, size, has_embeddings = len(detections.kinds), len(tracks.kinds), tracks.embeddings.size
    nothing = Match.empty(count, size)
    is_pairwise = not has_embeddings and all(getattr(s.cost, "span", None) for s in stages)

    def among(candidates: Candidates) -> tuple[Match, Any]:
        distances = _distances(detections, tracks, candidates)

        def laid_out(rows: _Entrants, columns: _Entrants) -> tuple[_Entrants, _Entrants]:
            return jax.tree.map(candidates.of_rows, rows), jax.tree.map(
                candidates.of_columns, columns
            )

        def by_matrices() -> Match:
            def gains(stage: Stage) -> Array:
                return _gains(stage, *laid_out(*_entrants(stage, detections, tracks)), distances)

            groups = _independent_groups(stages)
            sums = [functools.reduce(jnp.add, map(gains, group)) for group in groups]
            return maximise_in_turn(sums, candidates, nothing)

        ways = {"default": by_matrices}
        if is_pairwise and isinstance(candidates, AllColumns) and 0 < max(count, size) <= 256:
            problems = [functools.partial(_bidders, stage, detections, tracks) for stage in stages]
            ways["cpu"] = lambda: rowwise.maximise_row_by_row(problems, nothing)
            in_kernel = functools.partial(_in_kernel, stages, detections, tracks, nothing)
            if solver == "kernel":
                ways = {"default": in_kernel}
            elif solver == "auto" and kernel.is_confirmed_here():
                ways["cuda"] = in_kernel
        match = lax.platform_dependent(**ways)
        pairs = _pairs(*laid_out(*_entrants(stages[0], detections, tracks)), distances)
        return match, review(Comparison(pairs, candidates), match)

    local = [jnp.less_equal(s.limit, least_apart(s.cost, has_embeddings > 0)) for s in stages]
    return among_neighbours(
        among,
        (detections.reach, detections.kinds != 0),
        (tracks.reach, tracks.kinds != 0),
        enough=functools.reduce(jnp.logical_and, local),
    )


def _bidders(stage: Stage, detections: Side, tracks: Side, so_far: Match) -> rowwise.Bidders:
    rows, columns = _entrants(stage, detections, tracks, so_far)
    return rowwise.Bidders(
        rows.keys != _NO_DETECTION, lambda row: _gains(stage, rowwise.row_of(rows, row), columns)
    )


def _in_kernel(stages: Sequence[Stage], detections: Side, tracks: Side, so_far: Match) -> Match:
    for stage in stages:
        rows, columns = _entrants(stage, detections, tracks, so_far)
        gain, used = functools.partial(_gains, stage), rows.keys != _NO_DETECTION
        match = kernel.maximise_in_kernel(gain, rows, columns, used)
        so_far = jax.tree.map(jnp.maximum, so_far, match)
    return so_far


def _entrants(
    stage: Stage, detections: Side, tracks: Side, so_far: Match | None = None
) -> tuple[_Entrants, _Entrants]:
    def entrants(side: Side, kinds: int, partners: Any, otherwise: int) -> _Entrants:
        takes_part = (side.kinds & kinds != 0) & (partners == NONE)
        keys = jnp.where(
            takes_part, 0 if stage.across_classes else side.groups, jnp.int32(otherwise)
        )
        return _Entrants(computed_once(keys), side.geometry, side.groups, side.weights, side.cues)

    columns, rows = (NONE, NONE) if so_far is None else so_far[:2]
    return (
        entrants(detections, stage.detections, columns, _NO_DETECTION),
        entrants(tracks, stage.tracks, rows, _NO_TRACK),
    )


def _gains(stage: Stage, rows: _Entrants, columns: _Entrants, distances: Any = None) -> Array:
    cost = jnp.asarray(stage.cost(_pairs(rows, columns, distances)), jnp.float32)
    cost = jnp.where(rows.keys == columns.keys, cost, jnp.inf)
    return integer_gains(cost, stage.limit, columns.weights, getattr(stage.cost, "span", None))


def _pairs(rows: _Entrants, columns: _Entrants, distances: Array | None) -> Pairs:
    return Pairs(
        detection=rows.geometry,
        track=columns.geometry,
        score=rows.weights,
        appearance=jnp.full([1] * rows.keys.ndim, jnp.inf, "f4")
        if distances is None
        else distances,
        same_class=rows.groups == columns.groups,
        detection_cues=rows.cues,
        track_cues=columns.cues,
    )


def _distances(detections: Side, tracks: Side, candidates: Candidates) -> Array | None:
    if not tracks.embeddings.size:
        return None
    return candidates.narrow(appearance.cosine_distances(detections.embeddings, tracks.embeddings))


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
