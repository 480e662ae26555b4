"""Appearance on a scale that the stream learns, so that any embedder will do.

A pair's unlikeness is its cosine distance, rescaled to be 0 at the usual distance for one object
and 1 at that for different ones. It is trusted as far as those two lie apart.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from cuetrack_jax.core.appearance import distance, normalise
from cuetrack_jax.core.indexing import NONE, indices, take
from cuetrack_jax.core.lifecycle import Sighting
from cuetrack_jax.core.rowwise import change_rows, invert, map_rows, rank
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.state import FREE, TRACKED, State, record
from cuetrack_jax.trackers.parts import AppearanceModel
from cuetrack_jax.trackers.settings import constant, fraction

_UNSEEN_DISTANCE = 0.3  # taken as usual for different objects until two have been compared
_RIVALS = 3  # other tracks with which each match's embedding is compared


@record
class TrackEmbeddings(NamedTuple):
    embedded: Int[Array, " T"]  # how many embeddings a track has had
    unembedded: Int[Array, " T"]  # and how many hits since the last


@record
class Distances(NamedTuple):
    """The stream's usual cosine distances, and the matches that each was averaged over."""

    same: Float[Array, ""]  # for one object
    same_samples: Float[Array, ""]
    different: Float[Array, " 2"]  # for different ones: the mean, and the mean square
    different_samples: Float[Array, ""]


class Scale(NamedTuple):
    same: Array
    gap: Array  # from there to the distance of different objects
    trust: Array  # 0 until the usual distances lie one deviation apart, and 1 from two on

    def unlikeness(self, distances: Array) -> Array:
        return jnp.maximum(distances - self.same, 0) / self.gap


class LearntAppearance(AppearanceModel):
    """Without embeddings it does nothing.

    Attributes:
        embedding_momentum: The old average's share in a track's new embedding.
    """

    embedding_momentum: float = fraction(0.85)

    distance_doubt: float = constant(0.2)  # more spread of distances, over the root of their number
    distance_samples: float = constant(200.0)  # the matches that the usual distances average over
    contest_margin: float = constant(4.0)  # a pair is contested if a rival's gain comes this near
    refresh_hits: float = constant(6.0)  # a track asks for an embedding after this many without

    def prepare(self, shape: Shape, state: State) -> State:
        start = 0, 0, [_UNSEEN_DISTANCE, _UNSEEN_DISTANCE**2], 0
        learnt: Any = [np.array(value, np.float32) for value in start]
        own = TrackEmbeddings(*np.zeros((2, len(state.status)), np.int32))
        return state.adding([own], [Distances(*learnt)])

    def is_known(self, state: State) -> Array:
        return (state.status != FREE) & (state.get(TrackEmbeddings).embedded > 0)

    def remember(self, state: State, sighting: Sighting, embeddings: Array) -> State:
        fresh, old = sighting.seen & sighting.embedded, state.get(TrackEmbeddings)
        state = state.put(self._learn_distances(state, sighting, embeddings))
        count = jnp.where(sighting.born, 0, old.embedded) + fresh.astype(jnp.int32)
        rates = jnp.maximum(1 / count.clip(1).astype(jnp.float32), 1 - self.embedding_momentum)

        def blend(average: Array, values: tuple[Array, Array]) -> Array:
            row, rate = values
            return normalise(average * (1 - rate) + take(embeddings, row) * rate)

        # Only once nothing more reads the table can it change in place.
        table, _ = lax.optimization_barrier((state.embeddings, state.get(Distances)))
        averages = change_rows(blend, table, (sighting.rows, rates), fresh)
        since = jnp.where(fresh, 0, old.unembedded + sighting.seen.astype(jnp.int32))
        counts = TrackEmbeddings(count.clip(max=2**30), since.clip(max=2**30))
        return state._replace(embeddings=averages).put(counts)

    def scale(self, state: State) -> Scale:
        same, samples, (different, squared), _ = state.get(Distances)
        doubt = self.distance_doubt**2 / jnp.maximum(samples, 1)
        deviation, gap = jnp.sqrt(jnp.maximum(squared - different**2, 0) + doubt), different - same
        trust = jnp.where(samples > 0, jnp.clip(gap / deviation - 1, 0, 1), 0)
        return Scale(same, jnp.where(trust > 0, gap, 1), trust)

    def is_in_doubt(self, state: State, gains: Float[Array, "D T"]) -> Bool[Array, " D"]:
        """False only where a detection clearly continues a track whose embedding is recent."""
        best, slots = gains.max(axis=1), gains.argmax(axis=1)
        near = (best - self.contest_margin)[:, None]
        tracks, rows = ((x > near).sum(1, dtype=jnp.int32) for x in (gains, take(gains.T, slots)))
        embedded, since = state.get(TrackEmbeddings)
        stale = (embedded == 0) | (since.astype(jnp.float32) >= self.refresh_hits)
        return (
            (best <= 0) | (tracks > 1) | (rows > 1) | take(stale | (state.status != TRACKED), slots)
        )

    def _learn_distances(self, state: State, sighting: Sighting, embeddings: Array) -> Distances:
        """From the tracks that stayed in sight: each one's detection against it and rivals."""
        known = self.is_known(state) & (state.ids != NONE)
        steady = known & sighting.seen & sighting.embedded & ~sighting.was_missing
        rivals, are_others = _rivals(known, state.hits)

        def compare(values: tuple[Array, Array, Array]) -> tuple[Array, list[Array]]:
            row, slot, others = values
            own = take(embeddings, row)
            apart = [distance(own, take(state.embeddings, other)) for other in others]
            return distance(own, take(state.embeddings, slot)), apart

        def averaged(mean: Array, samples: Array, total: Array, count: Array) -> tuple:
            samples = jnp.minimum(samples + count, self.distance_samples)
            return mean + (total - count * mean) / jnp.maximum(samples, count).clip(1), samples

        slots = indices(len(known))
        same, apart = map_rows(compare, (sighting.rows, slots, rivals), steady, are_many=True)
        old, count = state.get(Distances), steady.sum(dtype=jnp.float32)
        moments = jnp.stack([sum((one**power).sum() for one in apart) for power in (1, 2)])
        share = are_others.astype(jnp.float32)
        return Distances(
            *averaged(old.same, old.same_samples, same.sum(), count),
            *averaged(
                old.different, old.different_samples, moments / _RIVALS * share, count * share
            ),
        )


def _rivals(known: Array, hits: Array) -> tuple[list[Int[Array, " T"]], Bool[Array, ""]]:
    """For each known track some others, which change from hit to hit; and whether there are any."""
    ranks, count = rank(known)
    slots, others = invert(ranks, len(known)), jnp.maximum(count - 1, 1)
    steps = [1 + (hits % others * _RIVALS + turn) % others for turn in range(_RIVALS)]
    return [take(slots, (ranks + step) % (others + 1)) for step in steps], count > 1
