"""Three ways to run stages, which give the same match.

Matrices serve any cost on any device. Where a cost looks at one pair at a time, a CPU goes row by
row instead, and a GPU can use the kernel.
"""

import functools
from collections.abc import Sequence
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array, lax

from cuetrack_jax.core.assignment import kernel, row_auction
from cuetrack_jax.core.assignment.auction import Match, maximise_in_turn
from cuetrack_jax.core.assignment.band import Candidates, among_neighbours
from cuetrack_jax.core.assignment.row_auction import find_windows
from cuetrack_jax.core.barriers import natively
from cuetrack_jax.core.rowwise import row_of
from cuetrack_jax.core.varying import varying_axes
from cuetrack_jax.trackers.embedded_rows import RowsWithEmbeddings
from cuetrack_jax.trackers.stages import (
    NO_DETECTION,
    Features,
    Stage,
    gains,
    is_pairwise,
    laid_out,
    least_apart,
    stage_inputs,
)

_MOST_WITHOUT_WINDOWS = 128  # slots

Solver = Literal["auction", "kernel"]


def solve(
    stages: Sequence[Stage], detections: Features, tracks: Features, so_far: Match, solver: Solver
) -> Match:
    """`so_far`, with what the stages match of its leftovers. Rows are detections."""
    has_embeddings = tracks.embeddings.size > 0
    sizes = len(detections.kinds), len(tracks.kinds)
    ways = {"default": _by_matrices}
    if all(is_pairwise(stage.cost, has_embeddings) for stage in stages):
        is_modest = max(sizes) <= row_auction.MOST_COLUMNS
        # Only native code loops quickly over a crowd, but a stage that overrules has few rows.
        if is_modest or natively.value or all(stage.overrules for stage in stages):
            ways["cpu"] = _row_by_row
        # It passes settings as 32 bits, and has no types for `shard_map`.
        is_plain = not (jax.config.values["jax_enable_x64"] or varying_axes(so_far))
        if solver == "kernel" and is_modest and is_plain and not has_embeddings:
            ways = {"default": _in_kernel}
    problem = stages, detections, tracks, so_far
    return lax.platform_dependent(
        **{platform: functools.partial(way, *problem) for platform, way in ways.items()}
    )


def _by_matrices(
    stages: Sequence[Stage], detections: Features, tracks: Features, so_far: Match
) -> Match:
    def among(candidates: Candidates) -> Match:
        distances = None
        if has_embeddings:
            similarity = candidates.products(detections.embeddings, tracks.embeddings)
            known = jnp.logical_and(*laid_out(candidates, detections.embedded, tracks.embedded))
            distances = jnp.where(known, jnp.maximum(1 - similarity, 0), jnp.inf)

        def of_stage(stage: Stage) -> Array:
            sides = laid_out(candidates, *stage_inputs(stage, detections, tracks))
            return gains(stage, *sides, distances)

        sums = [functools.reduce(jnp.add, map(of_stage, group)) for group in _independent(stages)]
        return maximise_in_turn(sums, candidates, so_far)

    has_embeddings = tracks.embeddings.size > 0
    local = [jnp.less_equal(s.limit, least_apart(s.cost, has_embeddings)) for s in stages]
    return among_neighbours(
        among,
        (detections.reach, detections.kinds != 0),
        (tracks.reach, tracks.kinds != 0),
        enough=functools.reduce(jnp.logical_and, local),
    )


def _independent(stages: Sequence[Stage]) -> list[list[Stage]]:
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


def _row_by_row(
    stages: Sequence[Stage], detections: Features, tracks: Features, so_far: Match
) -> Match:
    has_embeddings, size = tracks.embeddings.size > 0, len(tracks.kinds)
    windows = None
    if natively.value and size > _MOST_WITHOUT_WINDOWS:
        windows = find_windows(detections.reach, tracks.reach, tracks.kinds != 0)

    def solve_one(stage: Stage, so_far: Match) -> Match:
        rows, columns = stage_inputs(stage, detections, tracks, so_far)
        among = row_auction.among_all
        if windows is not None and not stage.overrules:
            is_local = jnp.less_equal(stage.limit, least_apart(stage.cost, has_embeddings))
            among = windows.or_everything(is_local).rules
        if has_embeddings:
            rules = RowsWithEmbeddings(stage, rows, columns, detections, tracks).rules(among)
        else:
            rules = among(columns, lambda row, some: gains(stage, row_of(rows, row), some))
        return row_auction.maximise_row_by_row(rows.keys != NO_DETECTION, size, rules)

    for stage in stages:
        so_far = jax.tree.map(jnp.maximum, so_far, solve_one(stage, so_far))
    return so_far


def _in_kernel(
    stages: Sequence[Stage], detections: Features, tracks: Features, so_far: Match
) -> Match:
    for stage in stages:
        rows, columns = stage_inputs(stage, detections, tracks, so_far)
        gain, used = functools.partial(gains, stage), rows.keys != NO_DETECTION
        match = kernel.maximise_in_kernel(gain, rows, columns, used)
        so_far = jax.tree.map(jnp.maximum, so_far, match)
    return so_far
