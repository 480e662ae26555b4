"""The building blocks compute in float64 if they are given it, and otherwise in float32."""

from typing import Any

import jax.numpy as jnp
from jax import Array


def as_floats(values: Any) -> Array:
    """Half precision is widened: it cannot hold the area of a box."""
    values = jnp.asarray(values)
    return values.astype(jnp.float64 if values.dtype == jnp.float64 else jnp.float32)


def in_common(*arrays: Any) -> list[Array]:
    """As floats, all in the highest precision that any has."""
    floats = list(map(as_floats, arrays))
    widest = max((array.dtype for array in floats), key=lambda dtype: dtype.itemsize)
    return [array.astype(widest) for array in floats]
