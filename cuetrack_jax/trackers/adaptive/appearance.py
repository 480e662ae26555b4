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
from cuetrack_jax.core.state import FREE, TRACKED, State
from cuetrack_jax.trackers.parts import AppearanceModel
from cuetrack_jax.trackers.settings import fraction

_UNSEEN_DISTANCE = 0.3  # taken as usual for different objects until two have been compared
_DOUBT = 0.2  # added to the spread of distances, over the root of their number
_SAMPLES = 200  # the usual distances are averages over about this many matches
_RIVALS = 3  # other tracks with which each match's embedding is compared
_CONTEST_MARGIN = 4.0  # a pair is contested if a rival's gain comes this near
_REFRESH_HITS = 6  # a track asks for a new embedding after this many hits without


class Scale(NamedTuple):
    same: Array
    gap: Array
    trust: Array  # 0 until the usual distances lie one deviation apart, and 1 from two on

    def unlikeness(self, distances: Array) -> Array:
        return jnp.maximum(distances - self.same, 0) / self.gap


class LearntAppearance(AppearanceModel):
    """Without embeddings it does nothing.

    Attributes:
        embedding_momentum: The old average's share in a track's new embedding.
    """

    embedding_momentum: float = fraction(0.85)

    def prepare(self, shape: Shape, state: State) -> State:
        own: Any = {
            name: np.zeros(len(state.status), np.int32) for name in ("embedded", "unembedded")
        }  # how many embeddings a track has had, and how many hits since the last
        start = {"same": 0, "same_samples": 0, "different_samples": 0}
        learnt: Any = {name: np.array(value, np.float32) for name, value in start.items()}
        learnt["different"] = np.array([_UNSEEN_DISTANCE, _UNSEEN_DISTANCE**2], np.float32)
        return state._replace(per_track=state.per_track | own, per_stream=state.per_stream | learnt)

    def is_known(self, state: State) -> Array:
        return (state.status != FREE) & (state.per_track["embedded"] > 0)

    def remember(self, state: State, sighting: Sighting, embeddings: Array) -> State:
        fresh, held = sighting.seen & sighting.embedded, state.per_track
        state = _learn_scale(
            state, sighting, embeddings, self.is_known(state) & (state.ids != NONE)
        )
        count = jnp.where(sighting.born, 0, held["embedded"]) + fresh.astype(jnp.int32)
        rates = jnp.maximum(1 / count.clip(1).astype(jnp.float32), 1 - self.embedding_momentum)

        def blend(average: Array, values: tuple[Array, Array]) -> Array:
            row, rate = values
            return normalise(average * (1 - rate) + take(embeddings, row) * rate)

        # Only once nothing more reads the table can it change in place.
        table, _ = lax.optimization_barrier((state.embeddings, state.per_stream))
        averages = change_rows(blend, table, (sighting.rows, rates), fresh)
        since = held["unembedded"] + sighting.seen.astype(jnp.int32)
        return state._replace(embeddings=averages).with_arrays(
            embedded=count.clip(max=2**30), unembedded=jnp.where(fresh, 0, since.clip(max=2**30))
        )


def scale(state: State) -> Scale:
    learnt = state.per_stream
    (different, squared), samples = learnt["different"], learnt["same_samples"]
    variance = jnp.maximum(squared - different**2, 0) + _DOUBT**2 / jnp.maximum(samples, 1)
    gap = different - learnt["same"]
    trust = jnp.where(samples > 0, jnp.clip(gap / jnp.sqrt(variance) - 1, 0, 1), 0)
    return Scale(learnt["same"], jnp.where(trust > 0, gap, 1), trust)


def is_in_doubt(state: State, gains: Float[Array, "D T"]) -> Bool[Array, " D"]:
    """False only where a detection clearly continues a track whose embedding is recent."""
    best, slots = gains.max(axis=1), gains.argmax(axis=1)
    near = gains > (best - _CONTEST_MARGIN)[:, None]
    rivals = take(gains.T, slots) > (best - _CONTEST_MARGIN)[:, None]  # [D, D]
    contested = (near.sum(axis=1, dtype=jnp.int32) > 1) | (rivals.sum(axis=1, dtype=jnp.int32) > 1)
    stale = (state.per_track["embedded"] == 0) | (state.per_track["unembedded"] >= _REFRESH_HITS)
    return (best <= 0) | contested | take(stale | (state.status != TRACKED), slots)


def _learn_scale(state: State, sighting: Sighting, embeddings: Array, known: Array) -> State:
    """From the tracks that stayed in sight: each one's detection against it and against rivals."""
    steady = known & sighting.seen & sighting.embedded & ~sighting.was_missing
    rivals, are_others = _rivals(known, state.hits)

    def compare(values: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        row, slot, others = values
        own = take(embeddings, row)
        apart = [distance(own, take(state.embeddings, other)) for other in others]
        return distance(own, take(state.embeddings, slot)), apart  # type: ignore[return-value]

    slots = indices(len(known))
    same, apart = map_rows(compare, (sighting.rows, slots, rivals), steady, are_many=True)
    learnt, count = state.per_stream, steady.sum(dtype=jnp.float32)

    def averaged(name: str, total: Array, count: Array) -> dict[str, Array]:
        samples = jnp.minimum(learnt[f"{name}_samples"] + count, _SAMPLES)
        step = (total - count * learnt[name]) / jnp.maximum(samples, count).clip(1)
        return {name: learnt[name] + step, f"{name}_samples": samples}

    moments = jnp.stack([sum((one**power).sum() for one in apart) for power in (1, 2)]) / _RIVALS
    share = are_others.astype(jnp.float32)
    return state.with_arrays(
        **averaged("same", same.sum(), count),
        **averaged("different", moments * share, count * share),
    )


def _rivals(known: Array, hits: Array) -> tuple[list[Int[Array, " T"]], Bool[Array, ""]]:
    """For each known track some others, which change from hit to hit; and whether there are any."""
    ranks, count = rank(known)
    slots, others = invert(ranks, len(known)), jnp.maximum(count - 1, 1)
    steps = [1 + (hits % others * _RIVALS + turn) % others for turn in range(_RIVALS)]
    return [take(slots, (ranks + step) % (others + 1)) for step in steps], count > 1
