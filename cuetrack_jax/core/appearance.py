"""Appearance embeddings. A row of zeros means that there is none."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from cuetrack_jax.errors import InputError


def normalise(embeddings: Float[Array, "*N E"]) -> Float[Array, "*N E"]:
    """Scales rows to length 1. A row that is zero or not finite becomes zero."""
    length, is_usable = _lengths(embeddings)
    return jnp.where(is_usable[..., None], embeddings / length[..., None], 0)


def distance(a: Float[Array, "... E"], b: Float[Array, "... E"]) -> Array:
    """The cosine distance between unit rows, element by element, in 0..2."""
    return jnp.maximum(1 - (a * b).sum(axis=-1), 0)


def of_detections(
    embeddings: Float[Array, "D _"], used: Bool[Array, " D"], size: int
) -> tuple[Float[Array, "D E"], Bool[Array, " D"]]:
    """The used detections' embeddings as unit rows of `size`, and which detections have one."""
    count, given = embeddings.shape
    if given not in (0, size):
        raise InputError(
            f"the detections have embeddings of size {given} and the state of size {size}; "
            f"use init(embedding_size={given})"
        )
    if not given:
        return jnp.zeros((count, size), jnp.float32), jnp.zeros_like(used)
    length, is_usable = _lengths(embeddings)
    used &= is_usable
    return jnp.where(used[:, None], embeddings * (1 / length)[:, None], 0), used


def _lengths(embeddings: Array) -> tuple[Array, Array]:
    """Each row's length, and whether it is usable. An unusable one gets 1, for finite gradients."""
    squared = (embeddings * embeddings).sum(axis=-1)
    is_usable = jnp.isfinite(squared) & (squared > 0)
    return jnp.sqrt(jnp.where(is_usable, squared, 1)), is_usable
