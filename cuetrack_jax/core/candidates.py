"""Which columns each row of a matrix is compared with: all of them, or a band of neighbours."""

from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Shaped

from cuetrack_jax.core.indexing import take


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
