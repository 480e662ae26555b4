"""Cue-Tracker's memory of appearance."""

import jax.numpy as jnp
from jax import Array

from cuetrack_jax.core.appearance import normalise
from cuetrack_jax.core.indexing import take
from cuetrack_jax.core.lifecycle import Sighting
from cuetrack_jax.core.state import FREE, State
from cuetrack_jax.trackers.parts import AppearanceModel
from cuetrack_jax.trackers.settings import fraction


class RunningAverage(AppearanceModel):
    """Eq. 5, renormalised.

    Attributes:
        embedding_momentum: The old average's share in a track's new embedding.
    """

    embedding_momentum: float = fraction(0.9)

    def is_known(self, state: State) -> Array:
        return (state.status != FREE) & (state.embeddings != 0).any(axis=1)

    def remember(self, state: State, sighting: Sighting, embeddings: Array) -> State:
        old, momentum = (
            jnp.where(sighting.born[:, None], 0, state.embeddings),
            self.embedding_momentum,
        )
        new = normalise(old * momentum + take(embeddings, sighting.rows) * (1 - momentum))
        return state._replace(embeddings=jnp.where(sighting.seen[:, None], new, state.embeddings))
