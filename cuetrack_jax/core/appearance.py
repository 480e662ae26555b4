"""Appearance embeddings. A row of zeros means that there is none."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from cuetrack_jax.core.indexing import NONE, take
from cuetrack_jax.errors import InputError


def normalise(embeddings: Float[Array, "N E"]) -> Float[Array, "N E"]:
    """Unit rows; one that is zero or not finite becomes zero."""
    length = jnp.linalg.norm(embeddings, axis=1, keepdims=True)
    return jnp.where(jnp.isfinite(length) & (length > 0), embeddings / length, 0)


def cosine_distances(a: Float[Array, "N E"], b: Float[Array, "M E"]) -> Float[Array, "N M"]:
    """Between unit rows, in 0..2; inf where either has no embedding."""
    # The default precision would round to TF32 on a GPU.
    similarity = jnp.matmul(a, b.T, precision=lax.Precision.HIGHEST)
    known = (a != 0).any(axis=1)[:, None] & (b != 0).any(axis=1)[None]
    return jnp.where(known, jnp.maximum(1 - similarity, 0), jnp.inf)


def of_rows(embeddings: Float[Array, "D _"], used: Bool[Array, " D"], size: int) -> Array:
    """Unit rows of a state's `size` for the used detections, if they have any."""
    count, given = embeddings.shape
    if given not in (0, size):
        raise InputError(
            f"the detections have embeddings of size {given} and the state of size {size}; "
            f"use init(embedding_size={given})"
        )
    if not given:
        return jnp.zeros((count, size), jnp.float32)
    return jnp.where(used[:, None], normalise(embeddings), 0)


def remember(
    averages: Float[Array, "T E"],
    embeddings: Float[Array, "D E"],
    rows: Int[Array, " T"],
    born: Bool[Array, " T"],
    momentum: ArrayLike,
) -> Float[Array, "T E"]:
    """Blends each track's row into its average: Cue-Tracker's Eq. 5, renormalised."""
    old = jnp.where(born[:, None], 0, averages)
    blended = normalise(old * momentum + take(embeddings, rows) * (1 - momentum))
    return jnp.where((rows != NONE)[:, None], blended, averages)
