"""Linear assignment: one round of an auction, finished exactly by shortest augmenting paths.

It maximises the total gain, `limit - cost`, where staying unmatched is worth 0. All N rows bid at
once for their best of M columns, which settles most frames. Each row that was outbid then gets one
search by Dijkstra's algorithm. Bids have no epsilon, so the result is optimal; the searches resolve
the ties on which such an auction would stall. Gains are integers, so the same gains give the same
matching on every device.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Int

from cuetrack_jax.core.assignment.band import AllColumns, Candidates
from cuetrack_jax.core.barriers import computed_once
from cuetrack_jax.core.indexing import NONE, first, indices, largest_at, least, put, take
from cuetrack_jax.core.precision import as_floats
from cuetrack_jax.core.varying import varying_like

GAIN_BITS = 28  # leaves room in int32 for the sums of a path search


class Match(NamedTuple):
    """A matching between N rows and M columns, as `auction` returns it."""

    columns: Int[Array, " N"]  # each row's column, or -1
    rows: Int[Array, " M"]  # each column's row, or -1
    rounds: Int[Array, ""]  # 1 for the bidding, and 1 for each search

    @staticmethod
    def empty(count: int, size: int) -> "Match":
        columns, rows = (jnp.full(length, NONE, jnp.int32) for length in (count, size))
        return Match(columns, rows, jnp.int32(0))


class PricedMatch(NamedTuple):
    """A matching with its dual prices: each matched row has its best column at these prices."""

    columns: Int[Array, " N"]
    rows: Int[Array, " M"]
    prices: Int[Array, " M"]  # 0 for a free column


def auction(
    cost: ArrayLike,
    limit: ArrayLike,
    *,
    row_mask: ArrayLike | None = None,
    column_mask: ArrayLike | None = None,
) -> Match:
    """Finds the matching of an [N, M] cost matrix with the largest sum of `limit - cost`.

    A pair is forbidden if its cost is inf, NaN or not below `limit`, or if a mask is false for
    its row or column. With `limit=inf`, the result is the cheapest of the largest matchings.

    >>> match = auction([[0.6, 0.1], [0.9, 0.3]], limit=0.5)
    >>> match.columns.tolist(), match.rows.tolist()
    ([1, -1], [-1, 0])
    """
    cost = as_floats(cost)
    chex.assert_rank(cost, 2)
    if cost.size == 0:
        return Match.empty(*cost.shape)
    limit = jnp.asarray(limit, cost.dtype)
    allowed = allowed_pairs(cost, row_mask, column_mask) & (cost < limit)
    gain = _integer_gains(cost, limit, allowed)
    return maximise(gain, AllColumns(cost.shape[1]), allowed.any(axis=1), allowed.any(axis=0))


def _integer_gains(cost: Array, limit: Array, allowed: Array) -> Array:
    """Scales `limit - cost` to 1..2**GAIN_BITS for the allowed pairs, and gives the others 0."""
    low, high = cost.min(where=allowed, initial=jnp.inf), cost.max(where=allowed, initial=-jnp.inf)
    spread = jnp.where(high > low, high - low, 1)
    # Past this margin one more pair outweighs any change of costs, so a larger limit decides
    # nothing and would only cost precision.
    most_pairs = jnp.minimum(allowed.any(axis=0).sum(), allowed.any(axis=1).sum())
    margin = jnp.minimum(limit - high, most_pairs.astype(cost.dtype) * spread)
    scale = 0.999 * 2**GAIN_BITS / (high - low + margin)
    gain = sum(jnp.round(part * scale).astype(jnp.int32) for part in (high - cost, margin))
    return jnp.where(allowed, jnp.maximum(gain, 1), 0)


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
    """Matches the open rows and columns. Gains lie in 0..2**GAIN_BITS, and 0 forbids a pair."""
    closed = computed_once(jnp.where(open_columns, 0, 2**GAIN_BITS).astype(jnp.int32))
    priced = _bid(gain - candidates.of_columns(closed), candidates, open_rows)
    priced = computed_once(priced._replace(prices=priced.prices + closed))
    profit = (gain - candidates.of_columns(priced.prices)).max(axis=1)
    could_gain = open_rows & (candidates.by_row(profit) > 0)
    return search_outbid(priced, could_gain, functools.partial(candidates.full_row, gain))


def search_outbid(
    priced: PricedMatch, could_gain: Array, gains_of: Callable[[Array], Array]
) -> Match:
    """Runs a path search from each unmatched row that `could_gain`. `gains_of(row)` is [M]."""

    def search_next(loop: tuple[Array, PricedMatch, Array]) -> tuple[Array, PricedMatch, Array]:
        row, priced, rounds = loop
        # Under vmap this also runs for problems that are done, while others are not.
        priced = _augment(priced, jnp.where(row < count, row, NONE), gains_of)
        return first(waiting & (indices(count) > row)), priced, rounds + 1

    count, waiting = len(could_gain), could_gain & (priced.columns == NONE)
    start = varying_like((first(waiting), priced, jnp.int32(1)))
    _, priced, rounds = lax.while_loop(lambda loop: loop[0] < count, search_next, start)
    return Match(priced.columns, priced.rows, rounds)


def _bid(gain: Array, candidates: Candidates, open_rows: Array) -> PricedMatch:
    """Every row bids at once for its best column, by its margin over the second best."""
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
    return PricedMatch(jnp.where(won, choice, NONE), rows, jnp.maximum(prices, 0))


class _Search(NamedTuple):
    """Dijkstra's state. A path's length is its loss: the gain net of prices that it gives up."""

    losses: Int[Array, " M"]  # of the best path found to each column
    previous_rows: Int[Array, " M"]  # the last row on that path
    visited: Bool[Array, " M"]
    row: Array  # the row just pushed off its column, or NONE once the search is over
    column: Array  # that column; in the end the free column that closes the path, or NONE
    loss: Array  # of the path to `column`
    dropped_row: Array  # the row that loses least by going unmatched,
    drop_loss: Array  # and that loss


def _augment(priced: PricedMatch, root: Array, gains_of: Callable[[Array], Array]) -> PricedMatch:
    """Gives the unmatched row `root` a column if that raises the total gain. NONE does nothing."""
    size = len(priced.rows)

    def visit(search: _Search) -> _Search:
        profits = computed_once(gains_of(search.row) - priced.prices)
        held = jnp.where(search.column == NONE, 0, take(profits, search.column))
        unmatched_loss = search.loss + held
        dropped_row = jnp.where(unmatched_loss < search.drop_loss, search.row, search.dropped_row)
        drop_loss = jnp.minimum(unmatched_loss, search.drop_loss)
        better = (unmatched_loss - profits < search.losses) & ~search.visited
        losses = jnp.where(better, unmatched_loss - profits, search.losses)
        # Among equal losses a free column comes first, which ends the search at once on ties.
        keys = jnp.where(search.visited, 0, 2 * losses + (priced.rows != NONE).astype(jnp.int32))
        loss = jnp.minimum(least(keys) >> 1, drop_loss)
        column = jnp.where(loss < drop_loss, first(keys == least(keys)), NONE)
        return _Search(
            losses,
            previous_rows=jnp.where(better, search.row, search.previous_rows),
            visited=put(search.visited, column, True),
            row=jnp.where(column == NONE, NONE, take(priced.rows, column)),
            column=column,
            loss=loss,
            dropped_row=dropped_row,
            drop_loss=drop_loss,
        )

    zeros, zero = jnp.zeros(size, jnp.int32), jnp.int32(0)
    start = _Search(zeros, zeros, zeros != 0, root, jnp.int32(NONE), zero, root, zero)
    search = lax.while_loop(lambda search: search.row != NONE, visit, varying_like(start))
    prices = priced.prices + jnp.where(search.visited, search.loss - search.losses, 0)
    return _follow_path(priced._replace(prices=prices), search)


def _follow_path(priced: PricedMatch, search: _Search) -> PricedMatch:
    """Walks back to the root, moving each row on the path to the column that it reached."""

    def move(loop: tuple[PricedMatch, Array]) -> tuple[PricedMatch, Array]:
        priced, column = loop
        row = take(search.previous_rows, column)
        moved = PricedMatch(
            put(priced.columns, row, column), put(priced.rows, column, row), priced.prices
        )
        return moved, take(priced.columns, row)

    drops = (search.column == NONE) & (search.dropped_row != NONE)
    vacant = jnp.where(drops, take(priced.columns, search.dropped_row), search.column)
    columns = put(priced.columns, jnp.where(drops, search.dropped_row, NONE), NONE)
    start = (priced._replace(columns=columns), vacant)
    return lax.while_loop(lambda loop: loop[1] != NONE, move, start)[0]
