"""Loops over only the chosen rows of an array, so that time follows their number.

This suits a CPU, where most of a padded array would be computed for nothing. An accelerator would
wait for the host after every row, so there the same functions take all rows at once.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int

from cuetrack_jax.core.barriers import barrier, computed_once, natively
from cuetrack_jax.core.indexing import NONE, first, indices, largest_at, running_count, set_at, take
from cuetrack_jax.core.varying import varying_like

Carry = TypeVar("Carry")

_SHORTEST_VECTORISED = 32  # LLVM unrolls a shorter loop into scalar code
_CROWD = 256  # rows


def fold_rows(step: Callable[[Array, Carry], Carry], chosen: Array, start: Carry) -> Carry:
    """`lax.fori_loop` over the true positions of `chosen`."""
    count = len(chosen)
    # Each chosen row's distance from the end, so that a maximum finds the next one.
    left = jnp.where(chosen, count - indices(count), 0)
    left = barrier(jnp.pad(left, (0, max(_SHORTEST_VECTORISED - count, 0))))

    def next_after(row: Array | int) -> Array:
        if count <= _CROWD or not natively.value:
            return count - jnp.where(left < count - row, left, 0).max()
        return lax.while_loop(  # walking is then quicker than a search of all
            lambda at: (at < count) & (take(left, at) == 0), lambda at: at + 1, jnp.int32(row + 1)
        )

    def take_step(loop: tuple[Array, Carry]) -> tuple[Array, Carry]:
        row, carry = loop
        return next_after(row), step(row, carry)

    first = varying_like((next_after(NONE), start))
    return lax.while_loop(lambda loop: loop[0] < count, take_step, first)[1]


def map_rows(
    function: Callable[[Any], Any], values: Any, chosen: Bool[Array, " N"], are_many: bool = False
) -> Any:
    """`vmap(function)(values)` for the chosen rows, and zeros for the others."""

    def all_at_once() -> Any:
        def masked(result: Array) -> Array:
            return jnp.where(chosen.reshape(-1, *[1] * (result.ndim - 1)), result, 0)

        return jax.tree.map(masked, jax.vmap(function)(values))

    def write(row: Array, results: Any) -> Any:
        own = function(row_of(values, row))
        return jax.tree.map(lambda whole, value: set_at(whole, row, value), results, own)

    def in_turn() -> Any:
        return fold_rows(write, chosen, jax.tree.map(jnp.zeros_like, jax.eval_shape(all_at_once)))

    return all_at_once() if are_many and _is_slow_loop(chosen) else _by_device(in_turn, all_at_once)


def change_rows(
    function: Callable[[Array, Any], Array], table: Array, values: Any, chosen: Bool[Array, " N"]
) -> Array:
    """`table`, with each chosen row replaced by `function` of it and of its `values`."""

    def all_at_once() -> Array:
        return jnp.where(chosen[:, None], jax.vmap(function)(table, values), table)

    def change(row: Array, table: Array) -> Array:
        return set_at(table, row, computed_once(function(take(table, row), row_of(values, row))))

    in_turn = functools.partial(fold_rows, change, chosen, table)
    return all_at_once() if _is_slow_loop(chosen) else _by_device(in_turn, all_at_once)


def row_of(values: Any, row: Array) -> Any:
    return jax.tree.map(lambda column: take(column, row), values)


def invert(index: Int[Array, " N"], size: int) -> Int[Array, " size"]:
    """Inverts a mapping: for each place, the position in `index` that holds it, or NONE."""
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


def _is_slow_loop(chosen: Array) -> bool:
    """Outside native code, XLA schedules each turn of a loop, which is too slow for a crowd."""
    return len(chosen) > _CROWD and not natively.value


def _by_device(in_turn: Callable[[], Any], all_at_once: Callable[[], Any]) -> Any:
    """Loops on a CPU. A loop of unknown length has no reverse gradient, so it takes the other's."""
    result = lax.stop_gradient(lax.platform_dependent(cpu=in_turn, default=all_at_once))
    return result if natively.value else _with_gradient_of(result, all_at_once())


@jax.custom_jvp
def _with_gradient_of(value: Any, equal_value: Any) -> Any:
    return value


_with_gradient_of.defjvp(lambda values, tangents: (values[1], tangents[1]))
