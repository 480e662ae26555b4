"""A differentiable assignment: each pair's probability of being matched.

Summing over all matchings takes time exponential in the shorter side, so it is done only for small
matrices. In a larger one, each row gets that exact sum over its nearest rivals and their columns,
and belief propagation (Williams and Lau, 2014) stands in for the rest. Belief propagation alone
would be all but certain about a near-tie between two rows and two columns.
"""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import logsumexp
from jax.typing import ArrayLike

from cuetrack_jax.core.assignment.auction import allowed_pairs
from cuetrack_jax.core.indexing import indices
from cuetrack_jax.core.precision import as_floats

_MOST_EXACT = 10  # rows or columns
_LOCAL_ROWS, _LOCAL_COLUMNS = 6, 10  # the size of a row's neighbourhood
_ITERATIONS = 50  # of belief propagation


@jax.jit
def soft_assignment(
    gains: ArrayLike, *, row_mask: ArrayLike | None = None, column_mask: ArrayLike | None = None
) -> Array:
    """[N, M] gains -> [N, M] probabilities that each pair is matched.

    A matching has a probability proportional to exp(its total gain). A row or column may stay
    unmatched, which gains 0, so each sums to at most 1. A pair is forbidden if its gain is not
    finite or a mask is false. Divide the gains by a temperature to make the result softer.

    The result is exact if N or M is at most 10, or if the allowed pairs lie in at most 6 rows and
    10 columns. Otherwise it is approximate.

    >>> print(soft_assignment(np.log([[2.0, 1.0]])).round(3))  # the empty matching has weight 1
    [[0.5  0.25]]
    """
    gains = as_floats(gains)
    chex.assert_rank(gains, 2)
    if gains.size == 0:
        return gains
    gains = jnp.where(allowed_pairs(gains, row_mask, column_mask), gains, -jnp.inf)
    if min(gains.shape) > _MOST_EXACT:
        return _approximate(gains)
    return _exact(gains) if gains.shape[0] <= gains.shape[1] else _exact(gains.T).T


@jax.grad
def _exact(gains: Array) -> Array:
    """The probabilities are the gradient of this: the log of the total weight of all matchings.

    For every subset of the rows, as a bit mask, `totals` holds that of the matchings between
    those rows and the columns so far.
    """
    subsets, bits = np.arange(2 ** len(gains))[None], 2 ** np.arange(len(gains))[:, None]

    def add_column(totals: Array, column: Array) -> tuple[Array, None]:
        matched = jnp.where(subsets & bits > 0, totals[subsets ^ bits] + column[:, None], -jnp.inf)
        return logsumexp(jnp.concatenate([totals[None], matched]), axis=0), None

    return lax.scan(add_column, jnp.zeros_like(gains, shape=subsets.size), gains.T)[0][-1]


def _approximate(gains: Array) -> Array:
    def propagate(_: Array, to_rows: Array) -> Array:
        to_columns = gains - _total_of_others(to_rows)
        return gains - _total_of_others(to_columns.T).T

    def of_row(rows: Array, columns: Array) -> Array:
        """For `rows[0]`. To go outside the neighbourhood counts as a way to stay unmatched."""
        outside = to_rows[rows].at[:, columns].set(-jnp.inf)
        row_rest = _total(outside)
        column_rest = _total(to_columns.T[columns].at[:, rows].set(-jnp.inf))
        inside = _exact(gains[rows][:, columns] - row_rest - column_rest.T)[0]
        leaves = jnp.maximum(1 - inside.sum(), 0)
        return (leaves * jnp.exp(outside[0] - row_rest[0])).at[columns].set(inside)

    # A message is a pair's gain, less what its column (or row) is worth to the others.
    to_rows = lax.fori_loop(0, _ITERATIONS, jax.checkpoint(propagate), gains)
    to_columns = gains - _total_of_others(to_rows)
    chances = jax.vmap(of_row)(*_neighbourhoods(*lax.stop_gradient((gains, to_rows))))
    return chances / jnp.maximum(chances.sum(axis=0, keepdims=True), 1)


def _neighbourhoods(gains: Array, to_rows: Array) -> tuple[Array, Array]:
    """For each row: itself and the rows that most compete with it, and the columns they want."""
    wanted = jnp.exp(gains - (_total(gains) + _total(gains.T).T) / 2)
    wanted += jnp.exp(to_rows - _total(to_rows)) + jnp.where(gains > -jnp.inf, 1e-9, 0)
    rivalry = wanted @ wanted.T
    # Rivals' rivals count too, and any row with a pair comes before padding.
    rivalry = rivalry @ rivalry + jnp.where(wanted.max(axis=1) > 0, 1e-36, 0)[None]
    rows = lax.top_k(jnp.fill_diagonal(rivalry, jnp.inf, inplace=False), _LOCAL_ROWS)[1]
    return rows, lax.top_k(wanted + wanted[rows].sum(axis=1), _LOCAL_COLUMNS)[1]


def _total(values: Array) -> Array:
    """[N, 1]: log(1 + the sum of exp(values) along each row). The 1 is for staying unmatched."""
    return logsumexp(jnp.pad(values, [(0, 0), (0, 1)]), axis=1, keepdims=True)


def _total_of_others(values: Array) -> Array:
    """For each entry, `_total` of its row without it."""
    is_best = indices(values.shape[1])[None] == values.argmax(axis=1, keepdims=True)
    others, total = jnp.where(is_best, -jnp.inf, values), _total(values)
    # Subtracting the best entry from the total would cancel all digits.
    return jnp.where(is_best, _total(others), total + jnp.log1p(-jnp.exp(others - total)))
