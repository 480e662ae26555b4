"""Assignment with a cost limit: a parallel auction, finished exactly by augmenting paths.

It maximises the total gain, `limit - cost`, where staying unmatched is worth 0. Gains are
integers, so prices are exact and the same gains give the same matching on every device. Bids
carry no epsilon: that keeps the result optimal, and the ties on which such an auction would stall
are left to the path search.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from cuetrack_jax.core.assignment.augment import Market, augment
from cuetrack_jax.core.assignment.band import AllColumns, Candidates
from cuetrack_jax.core.barriers import computed_once
from cuetrack_jax.core.indexing import NONE, first, indices, largest_at, take
from cuetrack_jax.core.precision import as_floats
from cuetrack_jax.core.varying import varying_like

GAIN_BITS = 28  # leaves room in int32 for the sums of a path search


class Match(NamedTuple):
    columns: Int[Array, " N"]  # each row's column, or -1
    rows: Int[Array, " M"]  # each column's row, or -1
    rounds: Int[Array, ""]  # the bidding and each search: all read the matrix at most once over

    @staticmethod
    def empty(count: int, size: int) -> "Match":
        columns, rows = (jnp.full(length, NONE, jnp.int32) for length in (count, size))
        return Match(columns, rows, jnp.int32(0))


def auction(
    cost: ArrayLike,
    limit: ArrayLike,
    *,
    row_mask: ArrayLike | None = None,
    column_mask: ArrayLike | None = None,
) -> Match:
    """The matching of an [N, M] cost matrix with the largest sum of `limit - cost`.

    A pair is forbidden if its cost is inf, NaN or not below `limit`, or if a mask is false for
    its row or column. With `limit=inf`, it is the cheapest of the largest matchings.
    """
    cost = as_floats(cost)
    chex.assert_rank(cost, 2)
    if cost.size == 0:
        return Match.empty(*cost.shape)
    limit = jnp.asarray(limit, cost.dtype)
    allowed = allowed_pairs(cost, row_mask, column_mask) & (cost < limit)
    gain = _integer_gains(cost, limit, allowed)
    return maximise(gain, AllColumns(cost.shape[1]), allowed.any(axis=1), allowed.any(axis=0))


def allowed_pairs(matrix: Array, row_mask: Any, column_mask: Any) -> Bool[Array, "N M"]:
    """The finite entries whose row and column no mask excludes."""
    allowed = jnp.isfinite(matrix)
    if row_mask is not None:
        allowed &= jnp.asarray(row_mask, bool)[:, None]
    if column_mask is not None:
        allowed &= jnp.asarray(column_mask, bool)[None]
    return allowed


def maximise_in_turn(
    gains: Sequence[Int[Array, "N K"]], candidates: Candidates, so_far: Match
) -> Match:
    """Solves each matrix for the rows and columns that the earlier ones left unmatched."""

    def solve(turn: Array, so_far: Match) -> Match:
        chosen = computed_once((indices(len(gains)) == turn).astype(jnp.int32))
        # Multiplied, because selecting on a scalar would not be vectorised.
        gain = functools.reduce(jnp.add, (chosen[at] * one for at, one in enumerate(gains)))
        match = maximise(gain, candidates, so_far.columns == NONE, so_far.rows == NONE)
        return jax.tree.map(jnp.maximum, so_far, match)

    if len(gains) == 1:
        gains = [computed_once(gains[0])]
    # A loop, so that the solver is compiled once.
    return lax.fori_loop(0, len(gains), solve, varying_like(so_far, gains))


def maximise(
    gain: Int[Array, "N K"],
    candidates: Candidates,
    open_rows: Bool[Array, " N"],
    open_columns: Bool[Array, " M"],
) -> Match:
    """The matching with the largest total of gains in 0..2**GAIN_BITS; 0 forbids a pair."""
    prohibitive = computed_once(jnp.where(open_columns, 0, 2**GAIN_BITS).astype(jnp.int32))
    market = _bid(gain - candidates.of_columns(prohibitive), candidates, open_rows)
    market = computed_once(market._replace(prices=market.prices + prohibitive))
    profit = (gain - candidates.of_columns(market.prices)).max(axis=1)
    tempted = open_rows & (candidates.by_row(profit) > 0)
    return settle(market, tempted, functools.partial(candidates.full_row, gain))


def settle(market: Market, tempted: Array, gains_of: Callable[[Array], Array]) -> Match:
    """After the bidding, searches for each row that was outbid and is `tempted` by some column."""

    def settle_next(loop: tuple[Array, Market, Array]) -> tuple[Array, Market, Array]:
        row, market, rounds = loop
        # Under vmap this also runs for problems that are done, while others are not.
        market = augment(market, jnp.where(row < count, row, NONE), gains_of)
        return first(waiting & (indices(count) > row)), market, rounds + 1

    count, waiting = len(tempted), tempted & (market.columns == NONE)
    start = varying_like((first(waiting), market, jnp.int32(1)))
    _, market, rounds = lax.while_loop(lambda loop: loop[0] < count, settle_next, start)
    return Match(market.columns, market.rows, rounds)


def _bid(gain: Array, candidates: Candidates, open_rows: Array) -> Market:
    """Every row bids at once for its best column: as much as it prefers it to the second best."""
    count, size = len(gain), candidates.size
    columns = candidates.of_columns(indices(size))
    best = gain.max(axis=1)
    choice = jnp.where(gain == best[:, None], columns, size).min(axis=1)
    second = jnp.where(columns == choice[:, None], 0, gain).max(axis=1).clip(0)
    best, choice, second = map(candidates.by_row, (best, choice, second))
    choice, bid = jnp.where(open_rows & (best > 0), choice, NONE), best - second
    prices = largest_at(choice, bid, size)
    # Equal bids go to the first row, so rows are counted backwards here.
    highest = jnp.where(bid == take(prices, choice), choice, NONE)
    from_end = largest_at(highest, count - 1 - indices(count), size)
    rows = jnp.where(from_end == NONE, NONE, count - 1 - from_end)
    won = take(rows, choice) == indices(count)
    return Market(jnp.where(won, choice, NONE), rows, jnp.maximum(prices, 0))


def _integer_gains(cost: Array, limit: Array, allowed: Array) -> Array:
    low, high = cost.min(where=allowed, initial=jnp.inf), cost.max(where=allowed, initial=-jnp.inf)
    spread = jnp.where(high > low, high - low, 1)
    # Past this margin one more pair outweighs any change of costs, so a larger limit decides
    # nothing and would only cost precision.
    most_pairs = jnp.minimum(allowed.any(axis=0).sum(), allowed.any(axis=1).sum())
    margin = jnp.minimum(limit - high, most_pairs.astype(cost.dtype) * spread)
    scale = 0.999 * 2**GAIN_BITS / (high - low + margin)
    gain = sum(jnp.round(part * scale).astype(jnp.int32) for part in (high - cost, margin))
    return jnp.where(allowed, jnp.maximum(gain, 1), 0)


Span = tuple[ArrayLike, ArrayLike]  # the least and the most that a cost can be

_LEAST_WEIGHT = 2.0**-10  # leaves 13 bits to tell apart the pairs of the least trusted track


def integer_gains(
    cost: Float[Array, " *pairs"], limit: ArrayLike, weights: Array, span: Span | None
) -> Int[Array, " *pairs"]:
    """`(limit - cost) * weights` from 1 to below 2**23 for a cost below the limit, and otherwise 0.

    Without a `span`, the costs are searched for theirs.
    """
    allowed = cost < limit
    if span is None:
        allowed &= cost > -jnp.inf
        least = cost.min(where=allowed, initial=jnp.inf)
        most = cost.max(where=allowed, initial=-jnp.inf)
        rows = allowed.any(axis=1).sum(dtype=jnp.float32)
        margin = jnp.where(most > least, rows * (most - least), 1 + jnp.abs(most))
    else:
        least, most = map(jnp.float32, span)
        margin = most - least
    # A limit far above every cost would take the precision that tells the costs apart.
    limit = jnp.minimum(limit, most + margin)
    share = (limit - cost) * (weights.clip(_LEAST_WEIGHT, 1) / (limit - least))
    # The floats from 1 to 2 are evenly spaced, so their bits count steps of 2**-23.
    steps = (share + 1).view(jnp.int32) - np.float32(1).view(np.int32)
    return jnp.where(allowed, steps.clip(1, 2**23 - 1), 0)
