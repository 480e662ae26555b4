"""What every life cycle does with slots, statuses and IDs.

    FREE -> TENTATIVE -> TRACKED <-> LOST -> DORMANT -> FREE

Slots are reused; IDs are not.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from cuetrack_jax.core.barriers import barrier
from cuetrack_jax.core.indexing import NONE, count, indices
from cuetrack_jax.core.rowwise import pair_in_order, rank
from cuetrack_jax.core.state import DORMANT, FREE, LOST, TENTATIVE, TRACKED, State

CLOCK_TOLERANCE = 1.001  # a float32 sum of thirty 1/30 s may land on either side of 1
_STALL_STEPS = 10
_MOST_HITS = 2**30


class Sighting(NamedTuple):
    """Each slot's detection in one frame. Where `rows` is NONE, the rest means nothing."""

    rows: Int[Array, " T"]
    born: Bool[Array, " T"]  # the detection starts a track here
    missed: Bool[Array, " T"]  # the track has no detection; this one holds for every slot
    was_missing: Bool[Array, " T"]  # the track had no detection in the frame before
    recovered: Bool[Array, " T"]  # found by its appearance alone, which may be anywhere
    confident: Bool[Array, " T"]
    embedded: Bool[Array, " T"]
    geometry: Any
    scores: Float[Array, " T"]
    strengths: Float[Array, " T"]  # the scores as the life cycle weighs them
    classes: Int[Array, " T"]
    groups: Int[Array, " T"]  # equal for classes that count as one

    @property
    def seen(self) -> Bool[Array, " T"]:
        return self.rows != NONE

    def only_births(self, where: Any) -> "Sighting":
        """If `where` is true, it tells nothing about the older tracks: no hit, and no miss."""
        if where is False:
            return self
        rows = jnp.where(where & ~self.born, NONE, self.rows)
        missed, recovered = self.missed & ~where, self.recovered & ~where
        return self._replace(rows=rows, missed=missed, recovered=recovered)

    def is_confirmed(self, state: State) -> Bool[Array, " T"]:
        """Seen, and with an ID."""
        return self.seen & (state.ids != NONE)

    def is_steady(self, state: State) -> Bool[Array, " T"]:
        """Matches that are very likely right, and so fit to learn from."""
        return (
            self.is_confirmed(state)
            & (state.hits > 1)
            & self.confident
            & ~(self.was_missing | self.recovered)
        )


def age(state: State, dt: Array, memory: ArrayLike, dormancy: ArrayLike | None) -> State:
    """Lost tracks end after `memory` seconds, or lie dormant until `dormancy` if that is later."""
    missing = is_missing(state)
    seconds_lost = jnp.where(missing, state.seconds_lost + dt, 0)
    state = state._replace(seconds_lost=seconds_lost)
    if dormancy is not None:
        asleep = seconds_lost > memory * CLOCK_TOLERANCE
        state = remove(state, asleep & (state.ids == NONE))
        asleep &= state.ids != NONE
        state = state._replace(status=jnp.where(asleep, DORMANT, state.status))
        memory = jnp.maximum(memory, dormancy)
    # A long step may be a slow detector's usual one. After a stall, nobody is where they were.
    stalled = (dt > memory * CLOCK_TOLERANCE) & (dt > _STALL_STEPS * state.last_dt)
    return remove(state, stalled | (seconds_lost > memory * CLOCK_TOLERANCE))


def is_missing(state: State) -> Bool[Array, " T"]:
    """The tracks that had no detection in the last frame."""
    return state.status & (LOST | DORMANT) != 0


def remove(state: State, which: ArrayLike) -> State:
    """Frees these slots."""
    which = barrier(which)
    return state._replace(
        status=jnp.where(which, FREE, state.status), ids=jnp.where(which, NONE, state.ids)
    )


def mark_misses(state: State, matched: Bool[Array, " T"]) -> State:
    """A matched track is in sight, and any other is lost. A tentative one stays tentative."""
    in_sight = jnp.where(state.ids == NONE, TENTATIVE, TRACKED)
    missed = jnp.where(state.status == TENTATIVE, TENTATIVE | LOST, state.status)
    missed = jnp.where(state.status == TRACKED, LOST, missed)
    return state._replace(status=jnp.where(matched, in_sight, missed))


def find_slots(
    state: State, newborn: Bool[Array, " D"], scores: Array
) -> tuple[Int[Array, " D"], Int[Array, ""]]:
    """The lowest free slots, in row order, and the count of the weakest rows that get none."""
    free = state.status == FREE
    room = count(free)
    dropped = jnp.maximum(count(newborn) - room, 0)

    def strongest() -> Array:
        row = indices(len(scores))
        tied = (scores[None] == scores[:, None]) & (row[None] < row[:, None])
        ahead = newborn[None] & ((scores[None] > scores[:, None]) | tied)
        return newborn & (count(ahead) < room)

    admitted = lax.cond(dropped > 0, strongest, lambda: newborn)
    return pair_in_order(admitted, free), dropped


def record_hits(state: State, sighting: Sighting) -> State:
    """Counts each slot's detection and its class. A free slot becomes a tentative track."""
    seen, born = sighting.seen, sighting.born
    classes, lead = _vote(state.classes, jnp.where(born, 0, state.class_lead), sighting.classes)
    return state._replace(
        status=jnp.where(born, TENTATIVE, state.status),
        hits=jnp.where(born, 1, jnp.minimum(state.hits + seen.astype(jnp.int32), _MOST_HITS)),
        scores=jnp.where(seen, sighting.scores, state.scores),
        classes=jnp.where(seen, classes, state.classes),
        class_lead=jnp.where(seen, lead, state.class_lead),
    )


def confirm(state: State, ready: Bool[Array, " T"]) -> State:
    """Gives the tentative tracks that are ready the next IDs."""
    confirmed = ready & (state.status == TENTATIVE)
    ranks, given = rank(confirmed)
    return state._replace(
        status=jnp.where(confirmed, TRACKED, state.status),
        ids=jnp.where(confirmed, state.next_id + ranks, state.ids),
        next_id=state.next_id + given,
    )


def _vote(leader: Array, lead: Array, vote: Array) -> tuple[Array, Array]:
    """Boyer and Moore's count: a class that has most of a track's detections ends as leader."""
    leader = jnp.where(lead == 0, vote, leader)
    return leader, jnp.where(vote == leader, jnp.minimum(lead + 1, _MOST_HITS), lead - 1)
