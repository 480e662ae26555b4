"""The auction for a CPU: one row bids at a time, and no matrix is kept.

A row's gains are computed when it bids, and again if a search passes through it, which is rare.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Int

from cuetrack_jax.core.auction import Match, settle
from cuetrack_jax.core.augment import Market
from cuetrack_jax.core.barriers import computed_once, stored
from cuetrack_jax.core.indexing import NONE, indices, least, set_at, take
from cuetrack_jax.core.rowwise import fold_rows

COLUMN_BITS = 8  # with a gain's 23, a bid and its column are one int32
MOST_COLUMNS = 2**COLUMN_BITS


class Offer(NamedTuple):
    best: Array  # a row's best gain,
    choice: Array  # the first column that has it,
    second: Array  # and its best gain in any other column

    def merged(self, other: "Offer") -> "Offer":
        """Over the columns of both."""
        is_tied = (other.best == self.best) & (other.choice < self.choice)
        second = jnp.maximum(
            jnp.minimum(self.best, other.best), jnp.maximum(self.second, other.second)
        )
        choice = jnp.where((other.best > self.best) | is_tied, other.choice, self.choice)
        return Offer(jnp.maximum(self.best, other.best), choice, second)


class Rules(NamedTuple):
    """One assignment problem, as functions of a row's number."""

    gains_of: Callable[[Array], Int[Array, " M"]]  # below 2**23; 0 forbids a pair
    offer_of: Callable[[Array], Offer]


def among_all(columns: Any, gains_of: Callable[[Array, Any], Array]) -> Rules:
    """`gains_of` takes a row and the `columns`, a pytree of [M] arrays."""

    def offer_of(row: Array) -> Offer:
        gains = computed_once(gains_of(row, columns))
        return best_of(gains, indices(len(gains)), len(gains))

    return Rules(lambda row: gains_of(row, columns), offer_of)


def best_of(gains: Int[Array, " K"], columns: Int[Array, " K"], size: int) -> Offer:
    """Of a row's gains in these columns, which are numbered below `size`."""
    if size > MOST_COLUMNS:
        best = gains.max()
        choice = least(jnp.where(gains == best, columns, size))
    else:
        top = (gains * MOST_COLUMNS + (MOST_COLUMNS - 1 - columns)).max()
        best, choice = top >> COLUMN_BITS, MOST_COLUMNS - 1 - (top & (MOST_COLUMNS - 1))
    return Offer(best, choice, jnp.where(columns == choice, 0, gains).max())


class _Bidding(NamedTuple):
    choices: Int[Array, " N"]
    seconds: Int[Array, " N"]
    owners: Int[Array, " M"]
    prices: Int[Array, " M"]  # -1 without a bid


def maximise_row_by_row(rows: Bool[Array, " N"], size: int, rules: Rules) -> Match:
    """As `auction.maximise` of these rows and `size` columns, with the same result."""
    none = Match.empty(len(rows), size)
    start = _Bidding(none.columns, none.columns, none.rows, none.rows)
    held = fold_rows(lambda row, held: _bid(held, row, rules.offer_of(row)), rows, start)
    won = take(held.owners, held.choices) == indices(len(rows))
    market = Market(jnp.where(won, held.choices, NONE), held.owners, held.prices.clip(0))
    # With no second choice, a row has bid all that its column is worth to it.
    return settle(market, held.seconds > 0, rules.gains_of)


def _bid(held: _Bidding, row: Array, offer: Offer) -> _Bidding:
    best, choice, second = offer
    owner, price = take(held.owners, choice), take(held.prices, choice)
    wins = (best > 0) & (best - second > price)
    owner, price = stored((jnp.where(wins, row, owner), jnp.where(wins, best - second, price)))
    return _Bidding(
        choices=set_at(held.choices, row, choice),
        seconds=set_at(held.seconds, row, second),
        owners=set_at(held.owners, choice, owner),
        prices=set_at(held.prices, choice, price),
    )
