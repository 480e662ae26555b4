"""Three ways to solve stages, which all give the same match.

Matrices serve any cost on any device. If a cost looks at one pair at a time, a CPU goes row by row
instead, and a GPU can use the kernel.
"""

import functools
import logging
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from cuetrack_jax.core import appearance
from cuetrack_jax.core.assignment import kernel, row_auction
from cuetrack_jax.core.assignment.auction import Match, maximise_in_turn
from cuetrack_jax.core.assignment.band import Candidates, among_neighbours
from cuetrack_jax.core.assignment.row_auction import MOST_COLUMNS, RowGains, TopTwo
from cuetrack_jax.core.barriers import barrier, natively
from cuetrack_jax.core.indexing import NONE, indices, take
from cuetrack_jax.core.rowwise import map_rows, row_of
from cuetrack_jax.core.varying import varying_axes
from cuetrack_jax.trackers.stages import (
    NO_DETECTION,
    Features,
    Stage,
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


class Problem(NamedTuple):
    """Stages whose matches are to be added to `so_far`. Rows are detections, and columns tracks."""

    stages: Sequence[Stage]
    detections: Features
    tracks: Features
    so_far: Match

    def solve(self, solver: Solver) -> Match:
        ways = {"default": self._by_matrices}
        # Only native code loops quickly over a crowd, but a stage that overrules has few rows.
        loops_quickly = natively.value or all(stage.overrules for stage in self.stages)
        are_pairwise = all(is_pairwise(s.cost, self._has_embeddings) for s in self.stages)
        if are_pairwise and (loops_quickly or not self._is_crowd):
            ways["cpu"] = self._row_by_row
        if solver == "kernel":
            if reason := self._why_not_in_kernel():
                _warn_once(f'the auction is used in place of solver="kernel": {reason}')
            elif kernel.interpreted.value:
                ways = {"default": self._in_kernel}
            else:
                ways["cuda"] = self._in_kernel
        return lax.platform_dependent(**ways)

    @property
    def _has_embeddings(self) -> bool:
        return self.tracks.embeddings.size > 0

    @property
    def _is_crowd(self) -> bool:
        return max(len(self.detections.kinds), len(self.tracks.kinds)) > MOST_COLUMNS

    def _by_matrices(self) -> Match:
        def among(candidates: Candidates) -> Match:
            distances = appearance_distances(candidates, detections, tracks)

            def gains(stage: Stage) -> Array:
                inputs = laid_out(candidates, *stage_inputs(stage, detections, tracks))
                return integer_gains(stage, *inputs, distances)

            sums = [functools.reduce(jnp.add, map(gains, group)) for group in _independent(stages)]
            return maximise_in_turn(sums, candidates, so_far)

        stages, detections, tracks, so_far = self
        are_local = functools.reduce(jnp.logical_and, list(map(self._is_local, stages)))
        return among_neighbours(among, detections.used_reach, tracks.used_reach, are_local)

    def _is_local(self, stage: Stage) -> Array:
        """Whether the stage admits only pairs whose reaches touch."""
        return jnp.less_equal(stage.limit, least_apart(stage.cost, self._has_embeddings))

    def _row_by_row(self) -> Match:
        stages, detections, tracks, so_far = self
        size, windows = len(tracks.kinds), None
        if natively.value and size > _MOST_WITHOUT_WINDOWS:
            windows = row_auction.find_windows(detections.reach, *tracks.used_reach)
        for stage in stages:
            rows, columns = stage_inputs(stage, detections, tracks, so_far)
            among = row_auction.over_all_columns
            if windows is not None and not stage.overrules:
                among = windows.or_all_columns(self._is_local(stage)).row_gains
            gains = self._row_gains(stage, rows, columns, among)
            match = row_auction.maximise_row_by_row(rows.keys != NO_DETECTION, size, gains)
            so_far = jax.tree.map(jnp.maximum, so_far, match)
        return so_far

    def _row_gains(self, stage: Stage, rows: Any, columns: Any, among: Any) -> RowGains:
        """One stage's gains, comparing as few embeddings as an exact result allows.

        A pair's gain at an appearance distance of 0 is an upper bound, and needs no embedding.
        """

        def gains(row: Array, tracks: Any, distances: Any = None) -> Array:
            return integer_gains(stage, row_of(rows, row), tracks, distances)

        def if_known(row: Array, slots: Array, distances: Array) -> Array:
            known = take(self.detections.embedded, row) & (slots != NONE)
            return jnp.where(known, distances, jnp.inf)

        def distance(row: Array, slot: Array) -> Array:
            own, theirs = take(self.detections.embeddings, row), take(self.tracks.embeddings, slot)
            return appearance.distance(own, theirs)

        def upper_bounds(row: Array, some: tuple[Any, Array]) -> Array:
            return gains(row, some[0], if_known(row, some[1], jnp.float32(0)))

        def exact_gains(row: Array, some: tuple[Any, Array]) -> Array:
            tracks, slots = some
            known = take(self.detections.embedded, row) & (slots != NONE)
            wanted = barrier(known & (upper_bounds(row, some) > 0))
            # The other known pairs get a distance of 0, at which they gain nothing.
            distances = map_rows(functools.partial(distance, row), slots, wanted)
            return gains(row, tracks, jnp.where(known, distances, jnp.inf))

        def top_two_of(row: Array) -> TopTwo:
            # Only the track with the best bound is compared. If it does not beat all other bounds,
            # the row does not bid, and a path search matches it.
            bound = bounds.top_two_of(row)
            track, slot = barrier(row_of(with_slots, bound.choice))
            gain = gains(row, track, barrier(if_known(row, slot, distance(row, slot))))
            is_clear = (bound.best > 0) & (gain >= bound.second)
            return bound._replace(best=jnp.where(is_clear, gain, 0))

        if not self._has_embeddings:
            return among(columns, gains)
        with_slots = columns, jnp.where(self.tracks.embedded, indices(len(columns.keys)), NONE)
        bounds = among(with_slots, upper_bounds)
        return RowGains(among(with_slots, exact_gains).gains_of, top_two_of)

    def _in_kernel(self) -> Match:
        stages, detections, tracks, so_far = self
        for stage in stages:
            rows, columns = stage_inputs(stage, detections, tracks, so_far)
            gain, used = functools.partial(integer_gains, stage), rows.keys != NO_DETECTION
            match = kernel.maximise_in_kernel(gain, rows, columns, used)
            so_far = jax.tree.map(jnp.maximum, so_far, match)
        return so_far

    def _why_not_in_kernel(self) -> str | None:
        if natively.value and not kernel.interpreted.value:
            return "this work runs on the CPU"
        if reason := kernel.why_not_on_this_device():
            return reason
        if self._has_embeddings or self._is_crowd:
            return f"the kernel takes no embeddings, and up to {MOST_COLUMNS} detections and tracks"
        if jax.config.values["jax_enable_x64"] or varying_axes(self.so_far):
            return "the kernel does not work with x64 or in a checked shard_map"
        for stage in self.stages:
            gain = functools.partial(integer_gains, stage)
            inputs = stage_inputs(stage, self.detections, self.tracks)
            if not (is_pairwise(stage.cost, False) and kernel.can_compute(gain, *inputs)):
                return "the kernel takes only simple costs without arrays, as for upright boxes"
        return None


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


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning("%s", message)
