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
from cuetrack_jax.core.row_auction import Bidders, Offer, best_of
from cuetrack_jax.core.rowwise import fold_rows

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

    def bidders(
        self, rows: Array, columns: Any, gains_of: Callable[[Array, Any], Array]
    ) -> Bidders:
        """`gains_of` takes a row and some of the `columns`, a pytree of [M] arrays."""
        size = len(self.order) - _WIDTH
        in_order = stored(jax.tree.map(lambda values: take(values, self.order), columns))

        def fold(row: Array, merge: Callable[[Any, Array, Array], Any], start: Any) -> Any:
            def visit(loop: tuple[Array, Any]) -> tuple[Array, Any]:
                place, held = loop
                numbers, near = jax.tree.map(
                    lambda values: lax.dynamic_slice_in_dim(
                        values, place, _WIDTH, allow_negative_indices=False
                    ),
                    (self.order, in_order),
                )
                gains = stored(jnp.where(numbers < size, gains_of(row, near), 0))
                return place + _WIDTH, merge(held, gains, numbers)

            end = take(self.ends, row)
            return lax.while_loop(
                lambda loop: loop[0] < end, visit, (take(self.starts, row), start)
            )[1]

        def better(offer: Offer, gains: Array, numbers: Array) -> Offer:
            return offer.merged(best_of(gains, numbers, size))

        def spread(whole: Array, gains: Array, numbers: Array) -> Array:
            return fold_rows(
                lambda at, whole: set_at(whole, take(numbers, at), take(gains, at)),
                gains > 0,
                whole,
            )

        return Bidders(
            rows,
            gains_of=lambda row: fold(row, spread, jnp.zeros(size, jnp.int32)),
            offer_of=lambda row: fold(row, better, Offer(*[jnp.int32(0)] * 3)),
        )


def find_windows(rows: Corners, columns: Corners, used: Bool[Array, " M"]) -> Windows:
    """By a counting sort of the columns' left edges, over M strips of equal width."""
    size = len(used)
    left = -jnp.where(used, -columns.x1, -jnp.inf).max()
    span = jnp.where(used, columns.x1 - left, 0).max()

    def strip(x: Array) -> Array:
        share = jnp.where(span > 0, (x - left) / span, 0)
        return stored((share * size).clip(0, size - 1).astype(jnp.int32))

    def add(counts: Array, at: Array, amount: Array | int) -> Array:
        return set_at(counts, at, stored(take(counts, at) + amount))

    def place(column: Array, held: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        order, cursors, firsts = held
        begins, ends = take(lefts, column), take(rights, column)
        at = stored(take(cursors, begins))
        first = stored(jnp.minimum(take(firsts, ends), at))
        return (
            set_at(order, at, column),
            set_at(cursors, begins, at + 1),
            set_at(firsts, ends, first),
        )

    lefts, rights = strip(columns.x1), strip(columns.x2)
    counts = fold_rows(
        lambda column, counts: add(counts, take(lefts, column), 1), used, jnp.zeros(size, jnp.int32)
    )
    cursors = lax.scan(lambda before, count: (before + count, before), jnp.int32(0), counts)[1]
    nothing = jnp.full(size + _WIDTH, size, jnp.int32)
    order, cursors, firsts = fold_rows(place, used, (nothing, cursors, nothing[:size]))
    # For each strip, the first place of any column that ends in it or further right.
    firsts = lax.scan(
        lambda *pair: (jnp.minimum(*pair),) * 2, jnp.int32(size), firsts, reverse=True
    )[1]
    return Windows(order, *stored((take(firsts, strip(rows.x1)), take(cursors, strip(rows.x2)))))
