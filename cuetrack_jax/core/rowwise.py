"""Working through the chosen rows of a matrix one at a time, so that time follows their number.

This suits a CPU, where most of a padded matrix would be computed for nothing. An accelerator would
wait for the host after every row.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int

from cuetrack_jax.core.auction import Match, settle
from cuetrack_jax.core.augment import Market
from cuetrack_jax.core.barriers import computed_once
from cuetrack_jax.core.candidates import AllColumns
from cuetrack_jax.core.indexing import NONE, indices, set_at, take
from cuetrack_jax.core.varying import varying_like

Carry = TypeVar("Carry")

COLUMN_BITS = 8  # with a gain's 23, a bid and its column are one int32
MOST_COLUMNS = 2**COLUMN_BITS
_SHORTEST_VECTORISED = 64  # LLVM unrolls a shorter loop into scalar code


class Bidders(NamedTuple):
    """One assignment problem, given as a rule for its rows."""

    rows: Bool[Array, " N"]  # that take part
    gains_of: Callable[[Array], Int[Array, " M"]]  # below 2**23; 0 forbids a pair


def fold_rows(step: Callable[[Array, Carry], Carry], chosen: Array, start: Carry) -> Carry:
    """`lax.fori_loop` over the true positions of `chosen`."""

    def take_step(loop: tuple[Array, Carry]) -> tuple[Array, Carry]:
        row, carry = loop
        return jnp.where(places > row, places, count).min(), step(row, carry)

    count = len(chosen)
    chosen = jnp.pad(chosen, (0, max(_SHORTEST_VECTORISED - count, 0)))
    places = jnp.where(chosen, indices(len(chosen)), count)
    first = varying_like((places.min(), start))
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

    if are_many and len(chosen) > MOST_COLUMNS:  # a crowd's step schedules each turn of a loop
        return all_at_once()
    # A loop of unknown length cannot be differentiated in reverse.
    return lax.stop_gradient(lax.platform_dependent(cpu=in_turn, default=all_at_once))


def change_rows(
    function: Callable[[Array, Any], Array], table: Array, values: Any, chosen: Bool[Array, " N"]
) -> Array:
    """`table`, with each chosen row replaced by `function` of it and of its `values`."""

    def all_at_once() -> Array:
        return jnp.where(chosen[:, None], jax.vmap(function)(table, values), table)

    def change(row: Array, table: Array) -> Array:
        return set_at(table, row, computed_once(function(take(table, row), row_of(values, row))))

    if len(chosen) > MOST_COLUMNS:
        return all_at_once()
    in_turn = functools.partial(fold_rows, change, chosen, table)
    return lax.stop_gradient(lax.platform_dependent(cpu=in_turn, default=all_at_once))


def row_of(values: Any, row: Array) -> Any:
    return jax.tree.map(lambda column: take(column, row), values)


def best_of(gains: Int[Array, " M"], columns: Int[Array, " M"]) -> tuple[Array, Array, Array]:
    """A row's best gain, the first column that has it, and its best gain in any other column."""
    if len(gains) > MOST_COLUMNS:
        best = gains.max()
        choice = jnp.where(gains == best, columns, len(gains)).min()
    else:
        top = (gains * MOST_COLUMNS + (MOST_COLUMNS - 1 - columns)).max()
        best, choice = top >> COLUMN_BITS, MOST_COLUMNS - 1 - (top & (MOST_COLUMNS - 1))
    return best, choice, jnp.where(columns == choice, 0, gains).max()


class _Bidding(NamedTuple):
    gain: Int[Array, "N M"]
    choices: Int[Array, " N"]
    seconds: Int[Array, " N"]
    owners: Int[Array, " M"]
    prices: Int[Array, " M"]  # -1 without a bid


def maximise_row_by_row(problems: Sequence[Callable[[Match], Bidders]], so_far: Match) -> Match:
    """As `auction.maximise_in_turn`, with the same result. A problem sees the match so far."""
    count, size = len(so_far.columns), len(so_far.rows)

    def bidding_of(problem: Callable[[Match], Bidders]) -> Callable[[Match], _Bidding]:
        def collect(so_far: Match) -> _Bidding:
            rows, gains_of = problem(so_far)
            none = Match.empty(count, size)
            gain = jnp.zeros((count, size), jnp.int32)
            start = _Bidding(gain, none.columns, none.columns, none.rows, none.rows)
            return fold_rows(lambda row, held: _bid(held, row, gains_of(row)), rows, start)

        return collect

    def solve(turn: Array | int, so_far: Match) -> Match:
        gain, choices, seconds, owners, prices = lax.switch(turn, biddings, so_far)
        columns = jnp.where(take(owners, choices) == indices(count), choices, NONE)
        market = Market(columns, owners, jnp.maximum(prices, 0))
        # With no second choice, a row has bid all that its column is worth to it.
        return jax.tree.map(
            jnp.maximum, so_far, settle(market, seconds > 0, gain, AllColumns(size))
        )

    biddings = list(map(bidding_of, problems))
    return (
        solve(0, so_far) if len(problems) == 1 else lax.fori_loop(0, len(problems), solve, so_far)
    )


def _bid(held: _Bidding, row: Array, gains: Array) -> _Bidding:
    gain = set_at(held.gain, row, gains)
    best, choice, second = best_of(take(gain, row), indices(len(gains)))
    owner, price = take(held.owners, choice), take(held.prices, choice)
    wins = (best > 0) & (best - second > price)
    return _Bidding(
        gain,
        choices=set_at(held.choices, row, choice),
        seconds=set_at(held.seconds, row, second),
        owners=set_at(held.owners, choice, jnp.where(wins, row, owner)),
        prices=set_at(held.prices, choice, jnp.where(wins, best - second, price)),
    )
