"""Which columns each row of a matrix is compared with: all of them, or a band of neighbours."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int, Shaped

from cuetrack_jax.core.barriers import computed_once
from cuetrack_jax.core.corners import Corners
from cuetrack_jax.core.indexing import indices, is_small, take
from cuetrack_jax.core.rowwise import invert


class Candidates(Protocol):
    """The layout of an [N, K] matrix that holds K of the M columns for each of N rows.

    Its rows may be in any order. Vectors of size N or M are always in the caller's order.
    """

    @property
    def size(self) -> int:
        """M."""

    def of_columns(self, values: Shaped[Array, " M"]) -> Shaped[Array, "#N K"]:
        """Lays out a value for each column."""

    def of_rows(self, values: Shaped[Array, " N"]) -> Shaped[Array, "N 1"]:
        """Lays out a value for each row."""

    def by_row(self, reduced: Shaped[Array, " N"]) -> Shaped[Array, " N"]:
        """Puts a reduction along the matrix's rows into the caller's order."""

    def products(
        self, rows: Float[Array, "N E"], columns: Float[Array, "M E"]
    ) -> Float[Array, "N K"]:
        """Each pair's dot product, at full precision: a GPU's default would round to TF32."""

    def full_row(self, matrix: Shaped[Array, "N K"], row: Array) -> Shaped[Array, " M"]:
        """One row over all columns; zero where a column is no candidate."""

    def any_row(self, mask: Bool[Array, "N K"]) -> Bool[Array, " M"]:
        """For each column, whether some row has it set."""


class AllColumns(NamedTuple):
    size: int

    def of_columns(self, values: Array) -> Array:
        return values[None]

    def of_rows(self, values: Array) -> Array:
        return values[:, None]

    def by_row(self, reduced: Array) -> Array:
        return reduced

    def products(self, rows: Array, columns: Array) -> Array:
        return jnp.matmul(rows, columns.T, precision="highest")

    def full_row(self, matrix: Array, row: Array) -> Array:
        return take(matrix, row)

    def any_row(self, mask: Array) -> Array:
        return mask.any(axis=0)


Outcome = TypeVar("Outcome")

_BLOCK = 8  # rows that share their candidates, which spares most of the gathering


class Band(NamedTuple):
    """`Candidates` in which each of B blocks of neighbouring rows meets K neighbouring columns."""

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


def among_neighbours(
    compare: Callable[[Candidates], Outcome],
    rows: tuple[Corners, Array],
    columns: tuple[Corners, Array],
    enough: Bool[Array, ""],
) -> Outcome:
    """In a crowd, compares neighbours only, if that is `enough` and the band holds them all.

    `rows` and `columns` are boxes, and which of them are used.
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
    left_of_rest = lax.cummin(left, reverse=True).at[starts + width]
    complete = left_of_rest.get(mode="fill", fill_value=jnp.inf) > row_right.reshape(-1, block).max(
        1
    )
    windows = take(order, starts[:, None] + indices(width)[None])
    return Band(size, row_order, invert(row_order, count), windows), complete.all()


def _left_to_right(boxes: Corners, used: Array) -> tuple[Int[Array, " N"], Array, Array]:
    """A rough order, unused boxes last, and the left and right edges in that order."""
    size = len(used)
    left, right = jnp.where(used, boxes.x1, jnp.inf), jnp.where(used, boxes.x2, -jnp.inf)
    # Position and index sort as one integer, ten times faster on CPU than `argsort`.
    steps, span = 2**30 // size, right.max() - left.min()
    position = jnp.where(used, (left - left.min()) / span * (steps - 1), steps).astype(jnp.int32)
    order = jnp.sort(position * size + indices(size), stable=False) % size
    return order, take(left, order), take(right, order)
