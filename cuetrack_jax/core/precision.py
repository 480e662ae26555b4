"""Floating-point helpers: converting inputs, and a fast logarithm.

The public building blocks compute in float64 if they are given it, and otherwise in float32.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_BFLOAT16 = np.dtype(jnp.bfloat16).type
_MANTISSA_BITS = 23
# A minimax fit: log(1 + f) = f log(2) + f (1 - f) (c0 + c1 f + ...).
_CURVE = (0.306313527, -0.185194945, 0.102883516, -0.0312971957)

# True while the GPU kernel traces a cost. Mosaic cannot compile a custom gradient.
in_kernel = jax.make_user_context(False)


def on_host(values: Any) -> np.ndarray:
    """Converts any array to NumPy, even a torch tensor on a GPU, with a gradient or in bfloat16."""
    if type(values) is not np.ndarray:
        if hasattr(values, "detach"):
            values = values.detach().cpu()
            values = values.float() if "bfloat16" in str(values.dtype) else values
        values = np.asarray(jax.device_get(values) if isinstance(values, jax.Array) else values)
    return values.astype(np.float32) if values.dtype.type is _BFLOAT16 else values


def as_floats(values: Any) -> Array:
    """Keeps float64 and makes all else float32. Half precision cannot hold the area of a box."""
    values = jnp.asarray(values)
    return values.astype(jnp.float64 if values.dtype == jnp.float64 else jnp.float32)


def in_common(*arrays: Any) -> list[Array]:
    """Converts the arrays to one float type, the widest among them."""
    floats = list(map(as_floats, arrays))
    widest = max((array.dtype for array in floats), key=lambda dtype: dtype.itemsize)
    return [array.astype(widest) for array in floats]


def fast_log(values: Array) -> Array:
    """The natural logarithm of positive float32 numbers, within about 0.00001.

    A float's bits, read as an integer, are nearly its logarithm; a polynomial corrects the rest.
    The gradient is that of the exact logarithm.
    """
    return _log_from_bits(values) if in_kernel.value else _differentiable_log(values)


def _log_from_bits(values: Array) -> Array:
    steps = values.view(jnp.int32) - np.float32(1).view(np.int32)
    fraction = (steps & (2**_MANTISSA_BITS - 1)).astype(jnp.float32) * 2.0**-_MANTISSA_BITS
    curve = _CURVE[0] + fraction * (_CURVE[1] + fraction * (_CURVE[2] + fraction * _CURVE[3]))
    straight = steps.astype(jnp.float32) * (math.log(2) * 2.0**-_MANTISSA_BITS)
    return straight + (fraction - fraction * fraction) * curve


_differentiable_log = jax.custom_jvp(_log_from_bits)
_differentiable_log.defjvps(lambda tangent, _, values: tangent / values)
