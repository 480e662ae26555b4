"""Reading, writing, finding and stacking entries, in forms that compile well.

XLA compiles a loop into a single CPU kernel only if it holds no scatter and no sort.
"""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int

from cuetrack_jax.core.barriers import barrier, computed_once, natively

NONE = -1
_MOST_PAIRS_COMPARED = 256 * 256


def is_small(rows: int, columns: int) -> bool:
    """Whether it is cheaper to visit every pair than to sort and scatter."""
    return rows * columns <= _MOST_PAIRS_COMPARED


def indices(size: int) -> Int[Array, " size"]:
    return jnp.arange(size, dtype=jnp.int32)


def take(values: Array, index: Array) -> Array:
    """`values[index]`. NONE, or any index out of range, reads an arbitrary row: mask the result."""
    if natively.value:  # LLVM then drops one of the two checks of each index, or both
        index = index & (2 ** (len(values) - 1).bit_length() - 1)
    return values.at[index].get(mode="clip", wrap_negative_indices=False)


def largest_at(index: Int[Array, " N"], values: Int[Array, " N"], size: int) -> Int[Array, " size"]:
    """A scatter-max: for each place, the largest of the `values` with that `index`, or NONE."""
    if is_small(len(index), size):
        axis = _axis_to_reduce(len(index))
        named = jnp.expand_dims(index, 1 - axis) == jnp.expand_dims(indices(size), axis)
        return jnp.where(named, jnp.expand_dims(values, 1 - axis), NONE).max(axis)
    empty = jnp.full(size, NONE, jnp.int32)
    return empty.at[index].max(values, mode="drop", wrap_negative_indices=False)


# Each kind of reduction in a program costs every call three buffers, so the step keeps to three:
# the largest integer, the largest float and the sum of floats.


def least(values: Int[Array, " N"]) -> Int[Array, ""]:
    return ~(~values).max()


def count(mask: Bool[Array, "*axes N"]) -> Int[Array, " *axes"]:
    return jnp.where(mask, jnp.float32(1), 0).sum(axis=-1).astype(jnp.int32)


def first(mask: Bool[Array, " N"]) -> Int[Array, ""]:
    """The first true position, or N. Unlike `argmax`, this vectorises on CPU."""
    return least(jnp.where(mask, indices(len(mask)), len(mask)))


def running_count(mask: Bool[Array, " N"]) -> Int[Array, " N"]:
    """The cumulative sum of a mask."""
    size, ones = len(mask), mask.astype(jnp.int32)
    if not is_small(size, size):
        return jnp.cumsum(ones, dtype=jnp.int32)
    axis = _axis_to_reduce(size)
    up_to = jnp.expand_dims(indices(size), 1 - axis) <= jnp.expand_dims(indices(size), axis)
    ones = jnp.expand_dims(computed_once(ones), 1 - axis)
    return jnp.where(up_to, ones, 0).sum(axis, dtype=jnp.int32)


def put(values: Array, index: Array, value: Array | int) -> Array:
    """`values.at[index].set(value)` for one index; NONE changes nothing."""
    return jnp.where(indices(len(values)) == index, value, values)


def stack(*parts: Array) -> Array:
    """`jnp.stack` by selection: on CPU a concatenation keeps its whole loop from vectorising."""
    place = indices(len(parts)).reshape(-1, *[1] * parts[0].ndim)
    stacked = parts[0][None]
    for index, part in enumerate(parts[1:], start=1):
        stacked = jnp.where(place == index, part[None], stacked)
    return stacked


def joined(parts: Sequence[Array]) -> Array:
    """Stacks [N] vectors. In native code, each is computed in its own loop and then copied."""
    if not natively.value:
        return stack(*parts)
    return barrier(jnp.concatenate(barrier(list(parts)))).reshape(len(parts), len(parts[0]))


def set_at(values: Array, index: Array, value: Array) -> Array:
    """`values.at[index].set(value)` in place, for one index that is known to be in range."""
    return lax.dynamic_update_index_in_dim(values, value, index, 0, allow_negative_indices=False)


def _axis_to_reduce(length: int) -> int:
    """LLVM vectorises a long reduction along its own axis, and a short one across the other."""
    return int(length > 32)
