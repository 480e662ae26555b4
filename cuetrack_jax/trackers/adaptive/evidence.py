"""A life cycle that weighs evidence.

    a hit:   evidence += the detection's strength - the strength that a birth needs
    a miss:  evidence -= miss_evidence

Enough evidence earns a track its ID. Detections too weak for that start tracks as well: so a false
box that stays has a track of its own, without an ID, and does not take over somebody else's.
"""

import math
import numbers
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from cuetrack_jax.core import lifecycle
from cuetrack_jax.core.barriers import barrier, natively, phase
from cuetrack_jax.core.indexing import NONE, indices, stack
from cuetrack_jax.core.lifecycle import CLOCK_TOLERANCE, Sighting
from cuetrack_jax.core.rowwise import map_rows
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.state import State, record
from cuetrack_jax.trackers.adaptive.motion import moves
from cuetrack_jax.trackers.adaptive.scores import Saturation, ScoreScale
from cuetrack_jax.trackers.parts import Camera, LifeCycle
from cuetrack_jax.trackers.settings import constant, fraction
from cuetrack_jax.trackers.stages import HIGH, LOW

_TRACE = 1e-3  # of evidence: enough to be reported
_MAY_START = 4  # beside LOW: the detection would be confident if its class's best score were low


@record
class TrackEvidence(NamedTuple):
    evidence: Float[Array, " T"]
    last_class: Int[Array, " T"]  # of its latest detection


@record
class Births(NamedTuple):
    """Counts of the recent tracks that began with a very strong detection."""

    born: Float[Array, ""]
    seen_again: Float[Array, ""]  # in the next frame


class Evidence(LifeCycle):
    """A track survives misses before it has an ID, and is not reported while it has no evidence.

    Attributes:
        low_score: Detections below this score are ignored.
        birth_score: Detections above it add to a track's evidence. It is lowered in proportion
            for a class whose best scores stay below 0.85.
        confirmation: The evidence that earns an ID at ten frames a second. Raising it gives
            fewer and later IDs.
        memory: Seconds for which a lost track can be found again.
    """

    low_score: float = fraction(0.1)
    birth_score: float = fraction(0.4)
    confirmation: float = 0.6
    memory: float = 6.0
    score_scale: ScoreScale = ScoreScale()
    saturation: Saturation = Saturation()

    confident_score: float = constant(0.85)  # below this best score, `birth_score` is lowered
    lasting_hits: float = constant(2.0)  # a track with more hits teaches the scale of scores
    most_evidence: float = constant(5.4)
    miss_evidence: float = constant(0.45)
    crowding_evidence: float = constant(0.3)  # lost by a newborn, times its overlap with another
    most_debt: float = constant(0.53)  # a tentative track ends this far below 0,
    patience: float = constant(0.1)  # and this much further for each hit
    established_hits: float = constant(100.0)  # from here on, a weak hit is still reported
    parked_speed: float = constant(0.1)  # if the track is slower than this, in sizes a second
    sure_strength: float = constant(0.81)  # a newborn above this gets its ID at once,
    first_sure_strength: float = constant(0.55)  # or above this in the first frame,
    sure_chance: float = constant(0.55)  # if it is this likely to be seen again
    prior_births: float = constant(2.0)  # the weight of its score in that chance
    birth_retention: float = constant(0.95)  # of the counts, per birth
    clutter_chance: float = constant(0.3)  # below this chance, as in rain, an ID takes
    clutter_confirmation: float = constant(4.0)  # more evidence: this share for each unit below
    usual_step: float = constant(0.1)  # seconds. Closer frames repeat their errors, so an ID takes
    most_pace: float = constant(2.0)  # more evidence, by the root of the ratio, up to this factor
    double_overlap: float = constant(0.7)  # two detections that overlap more are one object;
    part_share: float = constant(0.85)  # so is one that lies this far within another and spans it,
    part_score: float = constant(0.8)  # with less than this share of its score
    leave_seconds: float = constant(0.15)  # the memory for a track whose centre is off the picture

    @property
    def high_score(self) -> Any:
        """No detection up to this score is ever confident."""
        return self.birth_score * self.least_best_score / self.confident_score

    def prepare(self, shape: Shape, state: State) -> State:
        own: Any = [np.zeros(len(state.status), dtype) for dtype in (np.float32, np.int32)]
        births: Any = [np.zeros((), np.float32) for _ in Births._fields]
        state = self.saturation.prepare(shape, self.score_scale.prepare(shape, state))
        return state.adding([TrackEvidence(*own)], [Births(*births)])

    def expire(
        self, shape: Shape, state: State, camera: Camera, dormancy: ArrayLike | None
    ) -> State:
        state = lifecycle.age(state, camera.dt, self.memory, dormancy)
        if camera.frame_size is None:
            return state
        (x, y), (width, height) = state.motion.mean[:2], camera.frame_size
        outside = (width > 0) & ((x < 0) | (x > width) | (y < 0) | (y > height))
        has_left = outside & (state.seconds_lost > self.leave_seconds * CLOCK_TOLERANCE)
        return lifecycle.remove(state, has_left)

    def grade(self, state: State, scores: Array, groups: Array) -> tuple[State, Array, Array]:
        scores = jnp.where(scores >= self.low_score, scores, -1)
        best = self.score_scale.best(state, scores, groups)
        weak = jnp.where(scores > self.high_score, LOW | _MAY_START, LOW)
        scores = self.saturation.spread(state, scores)
        levels = jnp.where(scores > self._needed_score(best), HIGH, weak)
        levels = jnp.where(scores < 0, 0, levels).astype(jnp.int32)
        return state, levels, jnp.minimum(scores / best, 1)

    def miss(self, state: State, matched: Array) -> State:
        return lifecycle.mark_misses(state, matched)

    def may_start(self, state: State, strengths: Array, levels: Array) -> Array:
        return levels & (HIGH | _MAY_START) != 0

    def judge(
        self, shape: Shape, state: State, sighting: Sighting, findings: Any, dt: Array
    ) -> State:
        crowding, is_double = self._neighbours(shape, state, sighting)
        strengths = sighting.strengths - jnp.where(sighting.born, crowding, 0)
        state = self._weigh(state, sighting, strengths, is_double)
        debt = self.most_debt + self.patience * (state.float_hits - 1)
        in_debt = state.get(TrackEvidence).evidence < -debt
        state = lifecycle.remove(state, in_debt & (state.ids == NONE))

        sighting = sighting._replace(rows=barrier(jnp.where(is_double, NONE, sighting.rows)))
        state, chance = self._chance_of_lasting(state, sighting)
        state = lifecycle.confirm(state, self._is_ready(state, sighting, strengths, chance, dt))

        lasting = sighting.seen & (state.float_hits > self.lasting_hits)
        state = self.saturation.learn(state, sighting, lasting & self.is_shown(state))
        return self.score_scale.learn(state, sighting, lasting, dt)

    def is_shown(self, state: State) -> Array:
        return super().is_shown(state) & (state.get(TrackEvidence).evidence > 0)

    def conflicts(self) -> list[str]:
        low, birth, needed = self.low_score, self.birth_score, self.confirmation
        if not all(isinstance(value, numbers.Real) for value in jax.tree.leaves(self)):
            return []
        messages = []
        if birth < low:
            messages.append(f"birth_score = {birth:g} starts no track below low_score = {low:g}")
        if needed * self.most_pace >= self.most_evidence:
            messages.append(f"confirmation = {needed:g} is never reached at a high frame rate")
        return messages

    def why_no_tracks(self, best_score: float) -> str:
        needed = float(self._needed_score(max(best_score, self.least_best_score)))
        if best_score < self.low_score or best_score < 1.5 * needed:
            return (
                f"the best score is {best_score:.3g} and a track needs scores well above "
                f"{max(needed, self.low_score):.2g}; lower birth_score, and low_score with it"
            )
        return "few boxes were matched twice; check their format, their scores and the frame rate"

    def _needed_score(self, best: Any) -> Array:
        return self.birth_score * jnp.minimum(best / self.confident_score, 1)

    @phase
    def _weigh(self, state: State, sighting: Sighting, strengths: Array, is_double: Array) -> State:
        """Adds the frame's evidence. A hit forgives most of what misses have taken."""
        held, last_class = state.get(TrackEvidence)
        best = self.score_scale.learnt(state, sighting.groups)
        of_frame = jnp.minimum(sighting.scores / sighting.strengths.clip(1e-3), 1)
        best = jnp.where(best > 0, best, of_frame)
        support = strengths - self.birth_score / jnp.maximum(best, self.confident_score)
        at_hit = jnp.where(sighting.born, 0, jnp.maximum(held, -self.most_debt)) + support
        is_established = (state.ids != NONE) & (state.float_hits >= self.established_hits)
        is_established &= (sighting.scores > self.high_score) & ~moves(state, self.parked_speed)
        least = jnp.where(is_established, _TRACE, -self.most_debt)
        at_hit = jnp.where(is_double, -1, at_hit.clip(least, self.most_evidence))
        otherwise = jnp.where(sighting.missed, held - self.miss_evidence, held)
        evidence = jnp.where(sighting.seen, at_hit, otherwise)
        last_class = jnp.where(sighting.seen, sighting.classes, last_class)
        return state.put(TrackEvidence(evidence, last_class))

    def _is_ready(
        self, state: State, sighting: Sighting, strengths: Array, chance: Array, dt: Array
    ) -> Array:
        """The tracks that have earned an ID: by their evidence, or by one sure detection."""
        sure = jnp.where(state.last_dt < 0, self.first_sure_strength, self.sure_strength)
        is_sure = sighting.confident & (strengths > sure) & (chance > self.sure_chance)
        pace = jnp.sqrt(self.usual_step / jnp.where(dt > 0, dt, self.usual_step))
        needed = self.confirmation * pace.clip(1 / self.most_pace, self.most_pace)
        needed *= 1 + self.clutter_confirmation * jnp.maximum(self.clutter_chance - chance, 0)
        is_proven = state.get(TrackEvidence).evidence > needed
        return sighting.seen & jnp.where(sighting.born, is_sure, is_proven)

    def _neighbours(self, shape: Shape, state: State, sighting: Sighting) -> tuple[Array, Array]:
        """For each tentative track, the evidence that overlap costs, and whether it is a double.

        A double is a second box for an object that a track with an ID or a higher score follows.
        """
        known, slots = sighting.is_confirmed(state), indices(len(state.ids))
        extents = list(shape.extent(sighting.geometry))
        ranks = jnp.where(known, 2, jnp.where(sighting.seen, sighting.scores.clip(0, 1), -1))
        ranks, extents = barrier((ranks, extents))

        def of_one(own: Any) -> tuple[Array, Array]:
            geometry, extent, score, group, rank, slot = barrier(own)
            overlap = barrier(shape.overlap(geometry, sighting.geometry))
            ratios = [theirs * (1 / ours) for ours, theirs in zip(extent, extents, strict=True)]
            size, share = math.prod(ratios), self.part_share
            as_wide, as_high = ((x > share) & (x * share < 1) for x in ratios[:2])
            is_within = (overlap * size > share) & (score < self.part_score * sighting.scores)
            is_around = (overlap > share * size) & (sighting.scores < self.part_score * score)
            is_part = (is_within | is_around) & (as_wide | as_high) & (group == sighting.groups)
            outranks = (ranks > rank) | ((ranks == rank) & (slots < slot))
            same = jnp.where(outranks & (is_part | (overlap > self.double_overlap)), overlap, 0)
            if not natively.value:  # a GPU would store overlaps that two reductions share
                overlap = shape.overlap(lax.optimization_barrier(geometry), sighting.geometry)
            return jnp.where(ranks > 1, overlap, 0).max(), barrier(same).max()

        own = sighting.geometry, extents, sighting.scores, sighting.groups, ranks, slots
        crowding, same = map_rows(of_one, own, sighting.seen & sighting.confident & ~known)
        return self.crowding_evidence * crowding, same > 0

    def _chance_of_lasting(self, state: State, sighting: Sighting) -> tuple[State, Array]:
        """For each detection, the chance that a track it started would be seen in the next frame.

        It is the detection's score at first, and then the share of the stream's strong newborns.
        """
        strong = sighting.seen & (sighting.strengths > self.sure_strength)
        again = strong & (state.hits == 2) & ~sighting.was_missing
        new, again = stack(strong & sighting.born, again).sum(axis=1, dtype=jnp.float32)
        born, seen_again = state.get(Births)
        chance = (seen_again + again + self.prior_births * sighting.scores) / (
            born + self.prior_births
        )
        kept = self.birth_retention**new
        return state.put(Births(kept * born + new, kept * (seen_again + again))), chance
