"""From costs in any unit to the integer gains that the auction maximises."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int

Span = tuple[ArrayLike, ArrayLike]  # the least and the most that a cost can be

_LEAST_WEIGHT = 2.0**-10  # leaves 13 bits to tell apart the pairs of the least trusted track


def integer_gains(
    cost: Float[Array, " *pairs"], limit: ArrayLike, weights: Array, span: Span | None
) -> Int[Array, " *pairs"]:
    """`(limit - cost) * weights` from 1 to below 2**23 for a cost below the limit, and otherwise 0.

    Without a `span`, the costs are searched for theirs.
    """
    allowed = cost < limit
    if span is None:
        allowed &= cost > -jnp.inf
        least = cost.min(where=allowed, initial=jnp.inf)
        most = cost.max(where=allowed, initial=-jnp.inf)
        rows = allowed.any(axis=1).sum(dtype=jnp.float32)
        margin = jnp.where(most > least, rows * (most - least), 1 + jnp.abs(most))
    else:
        least, most = map(jnp.float32, span)
        margin = most - least
    # A limit far above every cost would take the precision that tells the costs apart.
    limit = jnp.minimum(limit, most + margin)
    share = (limit - cost) * (weights.clip(_LEAST_WEIGHT, 1) / (limit - least))
    # The floats from 1 to 2 are evenly spaced, so their bits count steps of 2**-23.
    steps = (share + 1).view(jnp.int32) - np.float32(1).view(np.int32)
    return jnp.where(allowed, steps.clip(1, 2**23 - 1), 0)
