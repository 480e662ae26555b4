"""A logarithm that is exact enough for weighing pairs, in a quarter of the operations."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

_MANTISSA_BITS = 23
# Fitted for the least largest error: log(1 + f) = f log(2) + f (1 - f) (c0 + c1 f + ...).
_CURVE = (0.306313527, -0.185194945, 0.102883516, -0.0312971957)


def rough_log(values: Array) -> Array:
    """Of positive float32 numbers, within about 0.00001. It has no gradient.

    A float's bits, read as an integer, are already its logarithm but for a slight curve.
    """
    steps = values.view(jnp.int32) - np.float32(1).view(np.int32)
    fraction = (steps & (2**_MANTISSA_BITS - 1)).astype(jnp.float32) * 2.0**-_MANTISSA_BITS
    curve = _CURVE[0] + fraction * (_CURVE[1] + fraction * (_CURVE[2] + fraction * _CURVE[3]))
    straight = steps.astype(jnp.float32) * (math.log(2) * 2.0**-_MANTISSA_BITS)
    return straight + (fraction - fraction * fraction) * curve
