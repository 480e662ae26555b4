"""One stage's gains row by row, comparing as few embeddings as an exact result allows.

No pair gains more than it would with a perfect likeness, and that bound needs no embedding.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from cuetrack_jax.core import appearance
from cuetrack_jax.core.assignment.row_auction import Offer, Rules
from cuetrack_jax.core.barriers import barrier
from cuetrack_jax.core.indexing import NONE, indices, take
from cuetrack_jax.core.rowwise import map_rows, row_of
from cuetrack_jax.trackers.stages import Features, Stage, StageInputs, gains

Columns = tuple[StageInputs, Array]  # some tracks, and the slots of their embeddings or NONE


class RowsWithEmbeddings(NamedTuple):
    stage: Stage
    rows: StageInputs
    columns: StageInputs
    detections: Features
    tracks: Features

    def rules(self, among: Callable[..., Rules]) -> Rules:
        """`among` is `row_auction.among_all`, or its like for a crowd."""
        slots = jnp.where(self.tracks.embedded, indices(len(self.tracks.kinds)), NONE)
        columns = self.columns, slots
        bounds = among(columns, self._bounds)

        def offer_of(row: Array) -> Offer:
            """If its favourite beats every other bound, a row may bid as if those were reached.

            Otherwise it does not bid, and a search settles it.
            """
            bound = bounds.offer_of(row)
            track, slot = barrier(row_of(columns, bound.choice))
            distance = jnp.where(self._are_known(row, slot), self._distance(row, slot), jnp.inf)
            gain = gains(self.stage, row_of(self.rows, row), track, barrier(distance))
            is_clear = (bound.best > 0) & (gain >= bound.second)
            return bound._replace(best=jnp.where(is_clear, gain, 0))

        return Rules(among(columns, self._gains).gains_of, offer_of)

    def _bounds(self, row: Array, columns: Columns) -> Array:
        tracks, slots = columns
        perfect = jnp.where(self._are_known(row, slots), jnp.float32(0), jnp.inf)
        return gains(self.stage, row_of(self.rows, row), tracks, perfect)

    def _gains(self, row: Array, columns: Columns) -> Array:
        tracks, slots = columns
        known = self._are_known(row, slots)
        wanted = barrier(known & (self._bounds(row, columns) > 0))
        # The other known pairs get a distance of 0, at which they gain nothing.
        distances = map_rows(lambda slot: self._distance(row, slot), slots, wanted)
        distances = jnp.where(known, distances, jnp.inf)
        return gains(self.stage, row_of(self.rows, row), tracks, distances)

    def _are_known(self, row: Array, slots: Array) -> Array:
        return take(self.detections.embedded, row) & (slots != NONE)

    def _distance(self, row: Array, slot: Array) -> Array:
        own, theirs = take(self.detections.embeddings, row), take(self.tracks.embeddings, slot)
        return appearance.distance(own, theirs)
