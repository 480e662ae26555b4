"""Bidding in a crowd: columns are sorted from left to right, and a row visits those near it.

The loops here take one number at a time, so they suit native code only.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int

from cuetrack_jax.core.barriers import stored
from cuetrack_jax.core.corners import Corners
from cuetrack_jax.core.indexing import set_at, take
from cuetrack_jax.core.row_auction import Offer, Rules, best_of
from cuetrack_jax.core.rowwise import fold_rows, row_of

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
        in_order = stored(row_of(columns, self.order))

        def fold(row: Array, merge: Callable[[Any, Array, Array], Any], start: Any) -> Any:
            def visit(loop: tuple[Array, Any]) -> tuple[Array, Any]:
                place, held = loop
                numbers, near = jax.tree.map(
                    lambda whole: _window(whole, place), (self.order, in_order)
                )
                gains = stored(jnp.where(numbers < size, gains_of(row, near), 0))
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
        return stored((share * size).clip(0, size - 1).astype(jnp.int32))

    def count(column: Array, counts: Array) -> Array:
        begins = take(lefts, column)
        return set_at(counts, begins, stored(take(counts, begins) + 1))

    def place(column: Array, held: _Sorting) -> _Sorting:
        begins, ends = take(lefts, column), take(rights, column)
        at = stored(take(held.cursors, begins))
        return _Sorting(
            set_at(held.order, at, column),
            set_at(held.cursors, begins, at + 1),
            set_at(held.firsts, ends, stored(jnp.minimum(take(held.firsts, ends), at))),
        )

    lefts, rights = strip(columns.x1), strip(columns.x2)
    counts = fold_rows(count, used, jnp.zeros(size, jnp.int32))
    _, before = lax.scan(lambda total, count: (total + count, total), jnp.int32(0), counts)
    nothing = jnp.full(size + _WIDTH, size, jnp.int32)
    order, cursors, firsts = fold_rows(place, used, _Sorting(nothing, before, nothing[:size]))
    # From here on, also of the columns that end further right.
    _, firsts = lax.scan(lambda *two: (jnp.minimum(*two),) * 2, nothing[0], firsts, reverse=True)
    return Windows(order, *stored((take(firsts, strip(rows.x1)), take(cursors, strip(rows.x2)))))


class _Sorting(NamedTuple):
    order: Int[Array, " padded"]
    cursors: Int[Array, " M"]  # for each strip, the next place for a column that begins in it
    firsts: Int[Array, " M"]  # and the first place of a column that ends in it


def _window(values: Array, start: Array) -> Array:
    return lax.dynamic_slice_in_dim(values, start, _WIDTH, allow_negative_indices=False)
