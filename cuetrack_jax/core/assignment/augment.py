"""Settling one row that the auction left over, by Dijkstra's search for the cheapest reshuffle."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int

from cuetrack_jax.core.barriers import computed_once
from cuetrack_jax.core.indexing import NONE, first, least, put, take
from cuetrack_jax.core.varying import varying_like


class Market(NamedTuple):
    """Every matched row holds a column that is best for it at these prices; free columns cost 0."""

    columns: Int[Array, " N"]
    rows: Int[Array, " M"]
    prices: Int[Array, " M"]


class _Search(NamedTuple):
    """A loss is what the rows on a path lose together, net of prices. The root can lose 0."""

    losses: Int[Array, " M"]  # of the best path found to each column
    takers: Int[Array, " M"]  # the last row on that path
    visited: Bool[Array, " M"]
    row: Array  # the row just pushed off its column, or NONE once the search is over
    column: Array  # that column; in the end the free column that closes the path, or NONE
    loss: Array  # of the path to `column`
    quitter: Array  # the row that can best go unmatched
    quit_loss: Array


def augment(market: Market, root: Array, gains_of: Callable[[Array], Array]) -> Market:
    """Gives the unmatched row `root` a column if that raises the total gain. NONE does nothing."""
    size = len(market.rows)

    def visit(search: _Search) -> _Search:
        profits = computed_once(gains_of(search.row) - market.prices)
        held = jnp.where(search.column == NONE, 0, take(profits, search.column))
        homeless_loss = search.loss + held
        quitter = jnp.where(homeless_loss < search.quit_loss, search.row, search.quitter)
        quit_loss = jnp.minimum(homeless_loss, search.quit_loss)
        better = (homeless_loss - profits < search.losses) & ~search.visited
        losses = jnp.where(better, homeless_loss - profits, search.losses)
        # Among equal losses a free column comes first, which ends the search at once on ties.
        keys = jnp.where(search.visited, 0, 2 * losses + (market.rows != NONE).astype(jnp.int32))
        loss = jnp.minimum(least(keys) >> 1, quit_loss)
        column = jnp.where(loss < quit_loss, first(keys == least(keys)), NONE)
        return _Search(
            losses,
            takers=jnp.where(better, search.row, search.takers),
            visited=put(search.visited, column, True),
            row=jnp.where(column == NONE, NONE, take(market.rows, column)),
            column=column,
            loss=loss,
            quitter=quitter,
            quit_loss=quit_loss,
        )

    zeros, zero = jnp.zeros(size, jnp.int32), jnp.int32(0)
    start = _Search(zeros, zeros, zeros != 0, root, jnp.int32(NONE), zero, root, zero)
    search = lax.while_loop(lambda search: search.row != NONE, visit, varying_like(start))
    prices = market.prices + jnp.where(search.visited, search.loss - search.losses, 0)
    return _follow_path(market._replace(prices=prices), search)


def _follow_path(market: Market, search: _Search) -> Market:
    """Walks back to the root, moving each row on the path to the column that it reached."""

    def move(loop: tuple[Market, Array]) -> tuple[Market, Array]:
        market, column = loop
        row = take(search.takers, column)
        moved = Market(
            put(market.columns, row, column), put(market.rows, column, row), market.prices
        )
        return moved, take(market.columns, row)

    quits = (search.column == NONE) & (search.quitter != NONE)
    vacant = jnp.where(quits, take(market.columns, search.quitter), search.column)
    columns = put(market.columns, jnp.where(quits, search.quitter, NONE), NONE)
    start = (market._replace(columns=columns), vacant)
    return lax.while_loop(lambda loop: loop[1] != NONE, move, start)[0]
