"""Which columns each row is compared with: all of them, or in a crowd a band of neighbours.

Both layouts give an [N, K] matrix that holds K of the M columns for each of N rows. The band also
reorders the matrix's rows. Vectors of size N or M are always in the caller's order.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int

from cuetrack_jax.core.barriers import computed_once
from cuetrack_jax.core.corners import Corners
from cuetrack_jax.core.indexing import indices, is_small, take
from cuetrack_jax.core.rowwise import invert

Outcome = TypeVar("Outcome")

_BLOCK = 8  # rows that share their candidates, which saves most of the gathering


class AllColumns(NamedTuple):
    """The full matrix. `size` is M."""

    size: int

    def of_columns(self, values: Array) -> Array:
        """Broadcasts [M] values, one for each column, against the matrix."""
        return values[None]

    def of_rows(self, values: Array) -> Array:
        """Broadcasts [N] values, one for each row, against the matrix."""
        return values[:, None]

    def by_row(self, reduced: Array) -> Array:
        """Puts a reduction of each row into the caller's order."""
        return reduced

    def products(self, rows: Array, columns: Array) -> Array:
        """The dot products of [N, E] and [M, E] vectors. A GPU's default would round to TF32."""
        return jnp.matmul(rows, columns.T, precision="highest")

    def full_row(self, matrix: Array, row: Array) -> Array:
        """One row as [M] values, with 0 for the columns that it does not hold."""
        return take(matrix, row)

    def any_row(self, mask: Array) -> Array:
        """[M]: whether `mask` is true in any row of each column."""
        return mask.any(axis=0)


class Band(NamedTuple):
    """Each of B blocks of neighbouring rows meets K columns. The methods are as in `AllColumns`."""

    size: int
    rows: Int[Array, " N"]  # the row at each place in the matrix
    places: Int[Array, " N"]  # and the reverse
    columns: Int[Array, "B K"]

    @property
    def _block(self) -> int:
        return len(self.rows) // len(self.columns)

    def of_columns(self, values: Array) -> Array:
        return jnp.repeat(computed_once(take(values, self.columns)), self._block, axis=0)

    def of_rows(self, values: Array) -> Array:
        return take(values, self.rows)[:, None]

    def by_row(self, reduced: Array) -> Array:
        return take(reduced, self.places)

    def products(self, rows: Array, columns: Array) -> Array:
        blocks = take(rows, self.rows).reshape(len(self.columns), self._block, -1)
        products = jnp.einsum(
            "bne,bke->bnk", blocks, take(columns, self.columns), precision="highest"
        )
        return products.reshape(len(rows), -1)

    def full_row(self, matrix: Array, row: Array) -> Array:
        place = take(self.places, row)
        columns = take(self.columns, place // self._block)
        return jnp.zeros(self.size, matrix.dtype).at[columns].set(take(matrix, place))

    def any_row(self, mask: Array) -> Array:
        in_block = mask.reshape(len(self.columns), self._block, -1).any(axis=1)
        return jnp.zeros(self.size, bool).at[self.columns].max(in_block)


Candidates = AllColumns | Band


def among_neighbours(
    compare: Callable[[Candidates], Outcome],
    rows: tuple[Corners, Array],
    columns: tuple[Corners, Array],
    enough: Bool[Array, ""],
) -> Outcome:
    """Calls `compare` with a band where that gives the same result, and otherwise with all columns.

    `rows` and `columns` are each boxes, and a mask of the used ones. `enough` says that pairs
    whose boxes do not touch can be skipped.
    """
    everything = AllColumns(len(columns[1]))
    if is_small(len(rows[1]), everything.size):
        return compare(everything)
    band, complete = find_band(*rows, *columns)
    return lax.cond(complete & enough, lambda: compare(band), lambda: compare(everything))


def find_band(
    rows: Corners, used_rows: Array, columns: Corners, used_columns: Array
) -> tuple[Band, Bool[Array, ""]]:
    """The band, and whether it holds every pair of used boxes that touch."""
    count, size = len(used_rows), len(used_columns)
    # In a crowd that fills a picture, a box shares its stretch of x with about sqrt(M) others.
    width = min(size, 32 * math.ceil(max(math.sqrt(size) / 20, 2)))
    row_order, row_left, row_right = _left_to_right(rows, used_rows)
    order, left, right = _left_to_right(columns, used_columns)
    block = math.gcd(count, _BLOCK)
    starts = jnp.searchsorted(lax.cummax(right), row_left.reshape(-1, block).min(axis=1))
    starts = jnp.minimum(starts.astype(jnp.int32), size - width)
    beyond = lax.cummin(left, reverse=True).at[starts + width].get(mode="fill", fill_value=jnp.inf)
    complete = beyond > row_right.reshape(-1, block).max(axis=1)
    windows = take(order, starts[:, None] + indices(width)[None])
    return Band(size, row_order, invert(row_order, count), windows), complete.all()


def _left_to_right(boxes: Corners, used: Array) -> tuple[Int[Array, " N"], Array, Array]:
    """Sorts boxes roughly by left edge, unused ones last: the order, left edges, right edges."""
    size = len(used)
    left, right = jnp.where(used, boxes.x1, jnp.inf), jnp.where(used, boxes.x2, -jnp.inf)
    # Position and index sort as one integer, ten times faster on CPU than `argsort`.
    steps, span = 2**30 // size, right.max() - left.min()
    position = jnp.where(used, (left - left.min()) / span * (steps - 1), steps).astype(jnp.int32)
    order = jnp.sort(position * size + indices(size), stable=False) % size
    return order, take(left, order), take(right, order)
