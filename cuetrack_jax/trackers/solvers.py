"""Three ways to solve stages, which all give the same match.

Matrices serve any cost on any device. If a cost looks at one pair at a time, a CPU goes row by row
instead, and a GPU can use the kernel.
"""

import functools
import logging
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from cuetrack_jax.core import appearance
from cuetrack_jax.core.assignment import kernel, row_auction
from cuetrack_jax.core.assignment.auction import Match, maximise_in_turn
from cuetrack_jax.core.assignment.band import Candidates, among_neighbours
from cuetrack_jax.core.assignment.row_auction import MOST_COLUMNS, RowGains, TopTwo, find_windows
from cuetrack_jax.core.barriers import barrier, natively
from cuetrack_jax.core.indexing import NONE, indices, take
from cuetrack_jax.core.rowwise import map_rows, row_of
from cuetrack_jax.core.varying import varying_axes
from cuetrack_jax.trackers.stages import (
    NO_DETECTION,
    Features,
    Stage,
    StageInputs,
    appearance_distances,
    integer_gains,
    is_pairwise,
    laid_out,
    least_apart,
    stage_inputs,
)

logger = logging.getLogger(__name__)

_MOST_WITHOUT_WINDOWS = 128  # slots

Solver = Literal["auction", "kernel"]
Columns = tuple[StageInputs, Array]  # some tracks, and the slots of their embeddings or NONE


def solve(
    stages: Sequence[Stage], detections: Features, tracks: Features, so_far: Match, solver: Solver
) -> Match:
    """Adds the stages' matches to `so_far`. Rows are detections, and columns are tracks."""
    problem, ways = (stages, detections, tracks, so_far), {"default": _by_matrices}
    # Only native code loops quickly over a crowd, but a stage that overrules has few rows.
    loops_quickly = natively.value or all(stage.overrules for stage in stages)
    if all(is_pairwise(stage.cost, tracks.embeddings.size > 0) for stage in stages) and (
        loops_quickly or max(len(detections.kinds), len(tracks.kinds)) <= MOST_COLUMNS
    ):
        ways["cpu"] = _row_by_row
    if solver == "kernel":
        if reason := _why_not_in_kernel(*problem):
            _warn_once(f'solver="kernel" is not used, and the auction takes its place: {reason}')
        elif kernel.interpreted.value:
            ways = {"default": _in_kernel}
        else:
            ways["cuda"] = _in_kernel
    return lax.platform_dependent(
        **{platform: functools.partial(way, *problem) for platform, way in ways.items()}
    )


def _by_matrices(
    stages: Sequence[Stage], detections: Features, tracks: Features, so_far: Match
) -> Match:
    def among(candidates: Candidates) -> Match:
        distances = appearance_distances(candidates, detections, tracks)

        def of_stage(stage: Stage) -> Array:
            inputs = laid_out(candidates, *stage_inputs(stage, detections, tracks))
            return integer_gains(stage, *inputs, distances)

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
    """Groups consecutive stages that share no detections or tracks, and so can share one solve."""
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
        among = row_auction.over_all_columns
        if windows is not None and not stage.overrules:
            is_local = jnp.less_equal(stage.limit, least_apart(stage.cost, has_embeddings))
            among = windows.or_all_columns(is_local).row_gains
        if has_embeddings:
            row_gains = _WithEmbeddings(stage, rows, columns, detections, tracks).row_gains(among)
        else:
            row_gains = among(
                columns, lambda row, some: integer_gains(stage, row_of(rows, row), some)
            )
        return row_auction.maximise_row_by_row(rows.keys != NO_DETECTION, size, row_gains)

    for stage in stages:
        so_far = jax.tree.map(jnp.maximum, so_far, solve_one(stage, so_far))
    return so_far


class _WithEmbeddings(NamedTuple):
    """One stage's gains row by row, comparing as few embeddings as an exact result allows.

    A pair's gain at an appearance distance of 0 is an upper bound, and needs no embedding.
    """

    stage: Stage
    rows: StageInputs
    columns: StageInputs
    detections: Features
    tracks: Features

    def row_gains(self, among: Callable[..., RowGains]) -> RowGains:
        """`among` is `row_auction.over_all_columns`, or `Windows.row_gains` in a crowd."""
        slots = jnp.where(self.tracks.embedded, indices(len(self.tracks.kinds)), NONE)
        columns = self.columns, slots
        bounds = among(columns, self._bounds)

        def top_two_of(row: Array) -> TopTwo:
            """Compares only the track with the best bound, and bids if it beats all other bounds.

            Otherwise the row does not bid, and a path search matches it.
            """
            bound = bounds.top_two_of(row)
            track, slot = barrier(row_of(columns, bound.choice))
            distance = jnp.where(self._are_known(row, slot), self._distance(row, slot), jnp.inf)
            gain = integer_gains(self.stage, row_of(self.rows, row), track, barrier(distance))
            is_clear = (bound.best > 0) & (gain >= bound.second)
            return bound._replace(best=jnp.where(is_clear, gain, 0))

        return RowGains(among(columns, self._gains).gains_of, top_two_of)

    def _bounds(self, row: Array, columns: Columns) -> Array:
        tracks, slots = columns
        perfect = jnp.where(self._are_known(row, slots), jnp.float32(0), jnp.inf)
        return integer_gains(self.stage, row_of(self.rows, row), tracks, perfect)

    def _gains(self, row: Array, columns: Columns) -> Array:
        tracks, slots = columns
        known = self._are_known(row, slots)
        wanted = barrier(known & (self._bounds(row, columns) > 0))
        # The other known pairs get a distance of 0, at which they gain nothing.
        distances = map_rows(lambda slot: self._distance(row, slot), slots, wanted)
        distances = jnp.where(known, distances, jnp.inf)
        return integer_gains(self.stage, row_of(self.rows, row), tracks, distances)

    def _are_known(self, row: Array, slots: Array) -> Array:
        return take(self.detections.embedded, row) & (slots != NONE)

    def _distance(self, row: Array, slot: Array) -> Array:
        own, theirs = take(self.detections.embeddings, row), take(self.tracks.embeddings, slot)
        return appearance.distance(own, theirs)


def _in_kernel(
    stages: Sequence[Stage], detections: Features, tracks: Features, so_far: Match
) -> Match:
    for stage in stages:
        rows, columns = stage_inputs(stage, detections, tracks, so_far)
        gain, used = functools.partial(integer_gains, stage), rows.keys != NO_DETECTION
        match = kernel.maximise_in_kernel(gain, rows, columns, used)
        so_far = jax.tree.map(jnp.maximum, so_far, match)
    return so_far


def _why_not_in_kernel(
    stages: Sequence[Stage], detections: Features, tracks: Features, so_far: Match
) -> str | None:
    """What keeps the kernel from solving this problem, or None."""

    def fits(stage: Stage) -> bool:
        inputs = stage_inputs(stage, detections, tracks)
        gain = functools.partial(integer_gains, stage)
        return is_pairwise(stage.cost, False) and kernel.can_compute(gain, *inputs)

    if natively.value and not kernel.interpreted.value:
        return "this work runs on the CPU"
    if reason := kernel.why_not_on_this_device():
        return reason
    if tracks.embeddings.size:
        return "it cannot compare embeddings"
    if max(len(detections.kinds), len(tracks.kinds)) > MOST_COLUMNS:
        return f"it takes at most {MOST_COLUMNS} detections and tracks"
    if jax.config.values["jax_enable_x64"] or varying_axes(so_far):
        return "it does not work with x64 or in a checked shard_map"
    if not all(map(fits, stages)):
        return "it takes only simple costs, such as those of upright boxes, and none with arrays"
    return None


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning("%s", message)
