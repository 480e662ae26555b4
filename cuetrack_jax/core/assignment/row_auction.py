"""The auction for a CPU: one row bids at a time, and no matrix is kept.

A row's gains are computed when it bids, and again if a search passes through it, which is rare.
In a crowd the columns are sorted from left to right, and a row visits only those near it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int

from cuetrack_jax.core.assignment.auction import Match, PricedMatch, search_outbid
from cuetrack_jax.core.barriers import barrier, computed_once
from cuetrack_jax.core.corners import Corners
from cuetrack_jax.core.indexing import NONE, indices, least, set_at, take
from cuetrack_jax.core.rowwise import fold_rows, row_of

COLUMN_BITS = 8  # with a gain's 23, a bid and its column are one int32
MOST_COLUMNS = 2**COLUMN_BITS
_WIDTH = 48  # of a window: the columns that a row in a crowd visits at once


class TopTwo(NamedTuple):
    best: Array  # a row's best gain,
    choice: Array  # the first column that has it,
    second: Array  # and its best gain in any other column

    def merged(self, other: "TopTwo") -> "TopTwo":
        """The top two over the columns of both."""
        is_tied = (other.best == self.best) & (other.choice < self.choice)
        second = jnp.maximum(
            jnp.minimum(self.best, other.best), jnp.maximum(self.second, other.second)
        )
        choice = jnp.where((other.best > self.best) | is_tied, other.choice, self.choice)
        return TopTwo(jnp.maximum(self.best, other.best), choice, second)


class RowGains(NamedTuple):
    """One assignment problem, as functions of a row's index."""

    gains_of: Callable[[Array], Int[Array, " M"]]  # below 2**23; 0 forbids a pair
    top_two_of: Callable[[Array], TopTwo]


def over_all_columns(columns: Any, gains_of: Callable[[Array, Any], Array]) -> RowGains:
    """Compares each row with all `columns`, a pytree of [M] arrays, by `gains_of(row, columns)`."""

    def top_two_of(row: Array) -> TopTwo:
        gains = computed_once(gains_of(row, columns))
        return find_top_two(gains, indices(len(gains)), len(gains))

    return RowGains(lambda row: gains_of(row, columns), top_two_of)


def find_top_two(gains: Int[Array, " K"], columns: Int[Array, " K"], size: int) -> TopTwo:
    """The best two of a row's gains. `columns` are their indices, all below `size`."""
    if size > MOST_COLUMNS:
        best = gains.max()
        choice = least(jnp.where(gains == best, columns, size))
    else:
        top = (gains * MOST_COLUMNS + (MOST_COLUMNS - 1 - columns)).max()
        best, choice = top >> COLUMN_BITS, MOST_COLUMNS - 1 - (top & (MOST_COLUMNS - 1))
    return TopTwo(best, choice, jnp.where(columns == choice, 0, gains).max())


class _Bidding(NamedTuple):
    choices: Int[Array, " N"]
    seconds: Int[Array, " N"]
    owners: Int[Array, " M"]
    prices: Int[Array, " M"]  # -1 without a bid


def maximise_row_by_row(rows: Bool[Array, " N"], size: int, row_gains: RowGains) -> Match:
    """Matches the true `rows` to `size` columns, with the same result as `auction.maximise`."""
    none = Match.empty(len(rows), size)
    start = _Bidding(none.columns, none.columns, none.rows, none.rows)
    held = fold_rows(lambda row, held: _bid(held, row, row_gains.top_two_of(row)), rows, start)
    won = take(held.owners, held.choices) == indices(len(rows))
    priced = PricedMatch(jnp.where(won, held.choices, NONE), held.owners, held.prices.clip(0))
    # With no second choice, a row has bid all that its column is worth to it.
    return search_outbid(priced, held.seconds > 0, row_gains.gains_of)


def _bid(held: _Bidding, row: Array, top_two: TopTwo) -> _Bidding:
    best, choice, second = top_two
    owner, price = take(held.owners, choice), take(held.prices, choice)
    wins = (best > 0) & (best - second > price)
    owner, price = barrier((jnp.where(wins, row, owner), jnp.where(wins, best - second, price)))
    return _Bidding(
        choices=set_at(held.choices, row, choice),
        seconds=set_at(held.seconds, row, second),
        owners=set_at(held.owners, choice, owner),
        prices=set_at(held.prices, choice, price),
    )


class Windows(NamedTuple):
    """For each row of a crowd, the range of the sorted columns that it can touch."""

    order: Int[Array, " padded"]  # the used columns from left to right, and then the number M
    starts: Int[Array, " N"]  # between these places lie all columns that a row touches
    ends: Int[Array, " N"]

    def or_all_columns(self, are_enough: Array) -> "Windows":
        size = len(self.order) - _WIDTH
        return self._replace(
            starts=jnp.where(are_enough, self.starts, 0),
            ends=jnp.where(are_enough, self.ends, size),
        )

    def row_gains(self, columns: Any, gains_of: Callable[[Array, Any], Array]) -> RowGains:
        """As `over_all_columns`, but `gains_of` is given one window of the columns at a time."""
        size = len(self.order) - _WIDTH
        in_order = barrier(row_of(columns, self.order))

        def fold(row: Array, merge: Callable[[Any, Array, Array], Any], start: Any) -> Any:
            def visit(loop: tuple[Array, Any]) -> tuple[Array, Any]:
                place, held = loop
                numbers, near = _window((self.order, in_order), place)
                gains = barrier(jnp.where(numbers < size, gains_of(row, near), 0))
                return place + _WIDTH, merge(held, gains, numbers)

            first, end = take(self.starts, row), take(self.ends, row)
            return lax.while_loop(lambda loop: loop[0] < end, visit, (first, start))[1]

        def improved(top_two: TopTwo, gains: Array, numbers: Array) -> TopTwo:
            return top_two.merged(find_top_two(gains, numbers, size))

        def spread(whole: Array, gains: Array, numbers: Array) -> Array:
            def write(at: Array, whole: Array) -> Array:
                return set_at(whole, take(numbers, at), take(gains, at))

            return fold_rows(write, gains > 0, whole)

        return RowGains(
            gains_of=lambda row: fold(row, spread, jnp.zeros(size, jnp.int32)),
            top_two_of=lambda row: fold(row, improved, TopTwo(*[jnp.int32(0)] * 3)),
        )


def find_windows(rows: Corners, columns: Corners, used: Bool[Array, " M"]) -> Windows:
    """Sorts the columns' left edges by counting, over M strips of equal width."""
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
    # A running minimum: the first place of a column that ends in this strip or further right.
    _, firsts = lax.scan(lambda *two: (jnp.minimum(*two),) * 2, nothing[0], firsts, reverse=True)
    return Windows(order, *barrier((take(firsts, strip(rows.x1)), take(cursors, strip(rows.x2)))))


class _Sorting(NamedTuple):
    order: Int[Array, " padded"]
    cursors: Int[Array, " M"]  # for each strip, the next place for a column that begins in it
    firsts: Int[Array, " M"]  # and the first place of a column that ends in it


def _window(tree: Any, start: Array) -> Any:
    options: Any = {"slice_size": _WIDTH, "allow_negative_indices": False}
    return jax.tree.map(lambda values: lax.dynamic_slice_in_dim(values, start, **options), tree)
