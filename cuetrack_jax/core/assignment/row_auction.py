"""The auction for a CPU: one row bids at a time, and no matrix is kept.

A row's gains are computed when it bids, and again if a search passes through it, which is rare.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int

from cuetrack_jax.core.assignment.auction import Match, settle
from cuetrack_jax.core.assignment.augment import Market
from cuetrack_jax.core.barriers import barrier, computed_once
from cuetrack_jax.core.corners import Corners
from cuetrack_jax.core.indexing import NONE, indices, least, set_at, take
from cuetrack_jax.core.rowwise import fold_rows, row_of

COLUMN_BITS = 8  # with a gain's 23, a bid and its column are one int32
MOST_COLUMNS = 2**COLUMN_BITS


class Offer(NamedTuple):
    best: Array  # a row's best gain,
    choice: Array  # the first column that has it,
    second: Array  # and its best gain in any other column

    def merged(self, other: "Offer") -> "Offer":
        """Over the columns of both."""
        is_tied = (other.best == self.best) & (other.choice < self.choice)
        second = jnp.maximum(
            jnp.minimum(self.best, other.best), jnp.maximum(self.second, other.second)
        )
        choice = jnp.where((other.best > self.best) | is_tied, other.choice, self.choice)
        return Offer(jnp.maximum(self.best, other.best), choice, second)


class Rules(NamedTuple):
    """One assignment problem, as functions of a row's number."""

    gains_of: Callable[[Array], Int[Array, " M"]]  # below 2**23; 0 forbids a pair
    offer_of: Callable[[Array], Offer]


def among_all(columns: Any, gains_of: Callable[[Array, Any], Array]) -> Rules:
    """`gains_of` takes a row and the `columns`, a pytree of [M] arrays."""

    def offer_of(row: Array) -> Offer:
        gains = computed_once(gains_of(row, columns))
        return best_of(gains, indices(len(gains)), len(gains))

    return Rules(lambda row: gains_of(row, columns), offer_of)


def best_of(gains: Int[Array, " K"], columns: Int[Array, " K"], size: int) -> Offer:
    """Of a row's gains in these columns, which are numbered below `size`."""
    if size > MOST_COLUMNS:
        best = gains.max()
        choice = least(jnp.where(gains == best, columns, size))
    else:
        top = (gains * MOST_COLUMNS + (MOST_COLUMNS - 1 - columns)).max()
        best, choice = top >> COLUMN_BITS, MOST_COLUMNS - 1 - (top & (MOST_COLUMNS - 1))
    return Offer(best, choice, jnp.where(columns == choice, 0, gains).max())


class _Bidding(NamedTuple):
    choices: Int[Array, " N"]
    seconds: Int[Array, " N"]
    owners: Int[Array, " M"]
    prices: Int[Array, " M"]  # -1 without a bid


def maximise_row_by_row(rows: Bool[Array, " N"], size: int, rules: Rules) -> Match:
    """As `auction.maximise` of these rows and `size` columns, with the same result."""
    none = Match.empty(len(rows), size)
    start = _Bidding(none.columns, none.columns, none.rows, none.rows)
    held = fold_rows(lambda row, held: _bid(held, row, rules.offer_of(row)), rows, start)
    won = take(held.owners, held.choices) == indices(len(rows))
    market = Market(jnp.where(won, held.choices, NONE), held.owners, held.prices.clip(0))
    # With no second choice, a row has bid all that its column is worth to it.
    return settle(market, held.seconds > 0, rules.gains_of)


def _bid(held: _Bidding, row: Array, offer: Offer) -> _Bidding:
    best, choice, second = offer
    owner, price = take(held.owners, choice), take(held.prices, choice)
    wins = (best > 0) & (best - second > price)
    owner, price = barrier((jnp.where(wins, row, owner), jnp.where(wins, best - second, price)))
    return _Bidding(
        choices=set_at(held.choices, row, choice),
        seconds=set_at(held.seconds, row, second),
        owners=set_at(held.owners, choice, owner),
        prices=set_at(held.prices, choice, price),
    )


_WIDTH = 48  # columns that a row visits at once


class Windows(NamedTuple):
    order: Int[Array, " padded"]  # the used columns from left to right, and then the number M
    starts: Int[Array, " N"]  # between these places lie all columns that a row touches
    ends: Int[Array, " N"]

    def or_everything(self, are_enough: Array) -> "Windows":
        size = len(self.order) - _WIDTH
        return self._replace(
            starts=jnp.where(are_enough, self.starts, 0),
            ends=jnp.where(are_enough, self.ends, size),
        )

    def rules(self, columns: Any, gains_of: Callable[[Array, Any], Array]) -> Rules:
        """As `row_auction.among_all`, but `gains_of` gets a window of the columns at a time."""
        size = len(self.order) - _WIDTH
        in_order = barrier(row_of(columns, self.order))

        def fold(row: Array, merge: Callable[[Any, Array, Array], Any], start: Any) -> Any:
            def visit(loop: tuple[Array, Any]) -> tuple[Array, Any]:
                place, held = loop
                numbers, near = jax.tree.map(
                    lambda whole: _window(whole, place), (self.order, in_order)
                )
                gains = barrier(jnp.where(numbers < size, gains_of(row, near), 0))
                return place + _WIDTH, merge(held, gains, numbers)

            first, end = take(self.starts, row), take(self.ends, row)
            return lax.while_loop(lambda loop: loop[0] < end, visit, (first, start))[1]

        def improved(offer: Offer, gains: Array, numbers: Array) -> Offer:
            return offer.merged(best_of(gains, numbers, size))

        def spread(whole: Array, gains: Array, numbers: Array) -> Array:
            def write(at: Array, whole: Array) -> Array:
                return set_at(whole, take(numbers, at), take(gains, at))

            return fold_rows(write, gains > 0, whole)

        return Rules(
            gains_of=lambda row: fold(row, spread, jnp.zeros(size, jnp.int32)),
            offer_of=lambda row: fold(row, improved, Offer(*[jnp.int32(0)] * 3)),
        )


def find_windows(rows: Corners, columns: Corners, used: Bool[Array, " M"]) -> Windows:
    """By a counting sort of the columns' left edges, over M strips of equal width."""
    size = len(used)
    left = -jnp.where(used, -columns.x1, -jnp.inf).max()
    span = jnp.where(used, columns.x1 - left, 0).max()

    def strip(x: Array) -> Array:
        share = jnp.where(span > 0, (x - left) / span, 0)
        return barrier((share * size).clip(0, size - 1).astype(jnp.int32))

    def count(column: Array, counts: Array) -> Array:
        begins = take(lefts, column)
        return set_at(counts, begins, barrier(take(counts, begins) + 1))

    def place(column: Array, held: _Sorting) -> _Sorting:
        begins, ends = take(lefts, column), take(rights, column)
        at = barrier(take(held.cursors, begins))
        return _Sorting(
            set_at(held.order, at, column),
            set_at(held.cursors, begins, at + 1),
            set_at(held.firsts, ends, barrier(jnp.minimum(take(held.firsts, ends), at))),
        )

    lefts, rights = strip(columns.x1), strip(columns.x2)
    counts = fold_rows(count, used, jnp.zeros(size, jnp.int32))
    _, before = lax.scan(lambda total, count: (total + count, total), jnp.int32(0), counts)
    nothing = jnp.full(size + _WIDTH, size, jnp.int32)
    order, cursors, firsts = fold_rows(place, used, _Sorting(nothing, before, nothing[:size]))
    # From here on, also of the columns that end further right.
    _, firsts = lax.scan(lambda *two: (jnp.minimum(*two),) * 2, nothing[0], firsts, reverse=True)
    return Windows(order, *barrier((take(firsts, strip(rows.x1)), take(cursors, strip(rows.x2)))))


class _Sorting(NamedTuple):
    order: Int[Array, " padded"]
    cursors: Int[Array, " M"]  # for each strip, the next place for a column that begins in it
    firsts: Int[Array, " M"]  # and the first place of a column that ends in it


def _window(values: Array, start: Array) -> Array:
    return lax.dynamic_slice_in_dim(values, start, _WIDTH, allow_negative_indices=False)
