"""Running a tracker's stages: which detection goes to which track."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Int

from cuetrack_jax.core.assignment.auction import Match
from cuetrack_jax.core.assignment.band import Candidates, among_neighbours
from cuetrack_jax.core.barriers import phase
from cuetrack_jax.core.indexing import NONE, take
from cuetrack_jax.core.rowwise import invert
from cuetrack_jax.core.varying import varying_like
from cuetrack_jax.trackers.solvers import Problem, Solver
from cuetrack_jax.trackers.stages import Comparison, Features, Stage, laid_out, pairs_of


class Association(NamedTuple):
    """The outcome of all stages, for D detection rows and T track slots."""

    slots: Int[Array, " D"]  # each row's track, or NONE
    rows: Int[Array, " T"]  # each slot's detection, or NONE
    recovered: Bool[Array, " T"]  # matched by a stage that overrules
    findings: Any  # what `review` returned
    rounds: Int[Array, ""]


@phase
def associate(
    stages: Sequence[Stage],
    detections: Features,
    tracks: Features,
    review: Callable[[Comparison, Match], Any],
    solver: Solver,
) -> Association:
    """Runs the stages in order, then calls `review` with the match and all pairs that touch."""
    match = varying_like(Match.empty(len(detections.kinds), len(tracks.kinds)), tracks)
    recovered = jnp.zeros_like(tracks.embedded)
    for overruled, run in itertools.groupby(stages, lambda stage: stage.overrules):
        if not overruled:
            match = Problem(list(run), detections, tracks, match).solve(solver)
            continue
        holds = (match.columns != NONE) & (take(tracks.kinds, match.columns) & overruled == 0)
        firm = match._replace(columns=jnp.where(holds, match.columns, NONE))
        after = Problem(list(run), detections, tracks, firm).solve(solver)
        recovered |= after.rows != match.rows
        slots = jnp.where(after.columns == NONE, match.columns, after.columns)
        match = Match(slots, invert(slots, len(recovered)), after.rounds)

    def reviewed(candidates: Candidates) -> Any:
        both = (features._replace(embeddings=None) for features in (detections, tracks))  # type: ignore[arg-type]
        return review(Comparison(pairs_of(*laid_out(candidates, *both)), candidates), match)

    findings = among_neighbours(reviewed, detections.used_reach, tracks.used_reach, jnp.bool_(True))
    return Association(match.columns, match.rows, recovered, findings, match.rounds)
