"""The building blocks compute in float64 if they are given it, and otherwise in float32."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_BFLOAT16 = np.dtype(jnp.bfloat16).type


def on_host(values: Any) -> np.ndarray:
    """Any library's array as NumPy's.

    NumPy cannot read a torch tensor that is on a GPU, has a gradient or is bfloat16.
    """
    if type(values) is not np.ndarray:
        if hasattr(values, "detach"):
            values = values.detach().cpu()
            values = values.float() if "bfloat16" in str(values.dtype) else values
        values = np.asarray(jax.device_get(values) if isinstance(values, jax.Array) else values)
    return values.astype(np.float32) if values.dtype.type is _BFLOAT16 else values


def as_floats(values: Any) -> Array:
    """Half precision is widened: it cannot hold the area of a box."""
    values = jnp.asarray(values)
    return values.astype(jnp.float64 if values.dtype == jnp.float64 else jnp.float32)


def in_common(*arrays: Any) -> list[Array]:
    """As floats, all in the highest precision that any has."""
    floats = list(map(as_floats, arrays))
    widest = max((array.dtype for array in floats), key=lambda dtype: dtype.itemsize)
    return [array.astype(widest) for array in floats]


_MANTISSA_BITS = 23
# Fitted for the least largest error: log(1 + f) = f log(2) + f (1 - f) (c0 + c1 f + ...).
_CURVE = (0.306313527, -0.185194945, 0.102883516, -0.0312971957)


def fast_log(values: Array) -> Array:
    """Of positive float32 numbers, within about 0.00001. It has no gradient.

    A float's bits, read as an integer, are already its logarithm but for a slight curve.
    """
    steps = values.view(jnp.int32) - np.float32(1).view(np.int32)
    fraction = (steps & (2**_MANTISSA_BITS - 1)).astype(jnp.float32) * 2.0**-_MANTISSA_BITS
    curve = _CURVE[0] + fraction * (_CURVE[1] + fraction * (_CURVE[2] + fraction * _CURVE[3]))
    straight = steps.astype(jnp.float32) * (math.log(2) * 2.0**-_MANTISSA_BITS)
    return straight + (fraction - fraction * fraction) * curve
