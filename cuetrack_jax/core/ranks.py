"""Numbering and inverting. Native code visits the few entries that matter, and a GPU all pairs."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Int

from cuetrack_jax.core.barriers import natively
from cuetrack_jax.core.indexing import NONE, first, indices, largest_at, running_count, set_at, take
from cuetrack_jax.core.rowwise import fold_rows


def invert(index: Int[Array, " N"], size: int) -> Int[Array, " size"]:
    """For each place, the position in `index` that names it, or NONE."""
    if not natively.value:
        return largest_at(index, indices(len(index)), size)
    nothing = jnp.full(size, NONE, jnp.int32)
    chosen = (index != NONE) & (index < size)
    return fold_rows(lambda at, places: set_at(places, take(index, at), at), chosen, nothing)


def rank(mask: Bool[Array, " N"]) -> tuple[Int[Array, " N"], Int[Array, ""]]:
    """Numbers the true entries from 0, the rest NONE, and counts them."""
    if not natively.value:
        counts = running_count(mask)
        return jnp.where(mask, counts - 1, NONE), counts[-1]
    start = jnp.full(len(mask), NONE, jnp.int32), jnp.int32(0)
    return fold_rows(lambda at, held: (set_at(held[0], at, held[1]), held[1] + 1), mask, start)


def pair_in_order(rows: Bool[Array, " N"], places: Bool[Array, " M"]) -> Int[Array, " N"]:
    """The first true row gets the first true place, and so on. There must be enough places."""
    if not natively.value:
        return jnp.where(rows, take(invert(rank(places)[0], len(rows)), rank(rows)[0]), NONE)

    def give(row: Array, held: tuple[Array, Array]) -> tuple[Array, Array]:
        given, last = held
        place = first(places & (indices(len(places)) > last))
        return set_at(given, row, place), place

    return fold_rows(give, rows, (jnp.full(len(rows), NONE, jnp.int32), jnp.int32(NONE)))[0]
