"""Appearance embeddings. A row of zeros means that there is none."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from cuetrack_jax.errors import InputError


def normalise(embeddings: Float[Array, "*N E"]) -> Float[Array, "*N E"]:
    """Unit rows; one that is zero or not finite becomes zero."""
    length = jnp.linalg.norm(embeddings, axis=-1, keepdims=True)
    return jnp.where(jnp.isfinite(length) & (length > 0), embeddings / length, 0)


def distance(a: Float[Array, "... E"], b: Float[Array, "... E"]) -> Array:
    """The cosine distance between unit rows, in 0..2, without a library's matrix product."""
    return jnp.maximum(1 - (a * b).sum(axis=-1), 0)


def of_detections(
    embeddings: Float[Array, "D _"], used: Bool[Array, " D"], size: int
) -> tuple[Float[Array, "D E"], Bool[Array, " D"]]:
    """Unit rows of a state's `size` for the used detections, and which of them have one."""
    count, given = embeddings.shape
    if given not in (0, size):
        raise InputError(
            f"the detections have embeddings of size {given} and the state of size {size}; "
            f"use init(embedding_size={given})"
        )
    if not given:
        return jnp.zeros((count, size), jnp.float32), jnp.zeros_like(used)
    length = jnp.linalg.norm(embeddings, axis=1)
    used &= jnp.isfinite(length) & (length > 0)
    return jnp.where(used[:, None], embeddings * (1 / length)[:, None], 0), used
