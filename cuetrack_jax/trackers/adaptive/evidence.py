"""A life cycle that weighs evidence, with scores judged against the detector's own best.

A detection's strength is its score over the stream's usual best score. A hit adds its strength,
less the strength that a birth needs, to its track's evidence, and a miss takes some away.
"""

import numbers
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from cuetrack_jax.core import lifecycle
from cuetrack_jax.core.indexing import NONE
from cuetrack_jax.core.lifecycle import CLOCK_TOLERANCE, Sighting
from cuetrack_jax.core.rowwise import map_rows
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.shapes.boxes import BOXES
from cuetrack_jax.core.state import State
from cuetrack_jax.trackers.adaptive import saturation
from cuetrack_jax.trackers.parts import Camera, LifeCycle
from cuetrack_jax.trackers.settings import fraction
from cuetrack_jax.trackers.stages import HIGH, LOW

MOST_EVIDENCE = 6.0
_MISS_EVIDENCE = 0.4
_STRAY_EVIDENCE = 0.2  # taken from a tentative track's hit that does not touch its prediction,
_STRAY_OVERLAP = 0.5  # and nothing from this overlap up
_DOUBLE_EVIDENCE = 0.35  # times a newborn's overlap with another object's detection
_MOST_DEBT = 0.45  # ends a tentative track; a hit forgives any other track the rest
_SURE_STRENGTH = 0.83  # a newborn above this gets its ID at once,
_FIRST_SURE_STRENGTH = 0.65  # or above this in the first frame, where all objects are new
_USUAL_STEP = (
    0.1  # seconds. Closer frames repeat each other's errors, so an ID takes more evidence,
)
_PACE_RANGE = (0.5, 2.0)  # by the root of the ratio
_LEAVE_SECONDS = 0.2  # the memory for a track whose centre is outside the frame

_LEAST_BEST_SCORE = 0.55  # so that clutter alone does not look strong
_CONFIDENT_SCORE = 0.85  # a detector whose best scores are lower has `birth_score` scaled down
_BEST_SCORE_RATE = 0.01  # per frame
_STRAY_HITS = 2  # a track with no more hits says nothing about the best score


class Evidence(LifeCycle):
    """A track survives misses before it has an ID, and is not reported while its evidence is spent.

    Attributes:
        low_score: Detections below this score are ignored.
        birth_score: Detections above it can start a track, and add to its evidence. It is lowered
            in proportion for a detector whose best scores stay below 0.85.
        confirmation: The evidence that earns an ID at ten frames a second. Raising it gives
            fewer and later IDs.
        memory: Seconds for which a lost track can be found again.
    """

    low_score: float = fraction(0.1)
    birth_score: float = fraction(0.4)
    confirmation: float = 0.6
    memory: float = 6.0

    @property
    def high_score(self) -> Any:
        """No detection up to this score is ever confident."""
        return self.birth_score * _LEAST_BEST_SCORE / _CONFIDENT_SCORE

    def prepare(self, shape: Shape, state: State) -> State:
        slots = len(state.status)
        state = state if shape == BOXES else saturation.prepare(state)
        own: Any = {"evidence": np.zeros(slots, "f4"), "last_class": np.zeros(slots, "i4")}
        learnt: Any = {name: np.zeros((), "f4") for name in ("best_score", "scored_frames")}
        return state._replace(per_track=state.per_track | own, per_stream=state.per_stream | learnt)

    def expire(
        self, shape: Shape, state: State, camera: Camera, dormancy: ArrayLike | None
    ) -> State:
        state = lifecycle.age(state, camera.dt, self.memory, dormancy)
        if camera.frame_size is None:
            return state
        (x, y), (width, height) = state.motion.mean[:2], camera.frame_size
        outside = (width > 0) & ((x < 0) | (x > width) | (y < 0) | (y > height))
        has_left = outside & (state.seconds_lost > _LEAVE_SECONDS * CLOCK_TOLERANCE)
        return lifecycle.remove(state, has_left)

    def grade(self, state: State, scores: Array) -> tuple[State, Array, Array]:
        scores, learnt = jnp.where(scores >= self.low_score, scores, -1), state.per_stream
        best = jnp.where(learnt["scored_frames"] > 0, learnt["best_score"], scores.max(initial=0))
        state = state.with_arrays(best_score=best)
        if saturation.is_watched(state):
            state, scores = saturation.sharpened(state, scores)
        strengths = jnp.minimum(scores / jnp.maximum(best, _LEAST_BEST_SCORE), 1)
        levels = jnp.where(scores > self._needed_score(best), HIGH, LOW)
        return state, jnp.where(scores < 0, 0, levels).astype(jnp.int32), strengths

    def miss(self, state: State, matched: Array) -> State:
        evidence = state.per_track["evidence"] - jnp.where(matched, 0, _MISS_EVIDENCE)
        state = lifecycle.mark_misses(state, matched).with_arrays(
            evidence=jnp.maximum(evidence, -1)
        )
        return _without_debtors(state)

    def may_start(self, state: State, strengths: Array, levels: Array) -> Array:
        return levels == HIGH

    def judge(
        self, shape: Shape, state: State, sighting: Sighting, findings: Any, dt: Array
    ) -> State:
        seen, born, held = sighting.seen, sighting.born, state.per_track["evidence"]
        known = sighting.is_confirmed(state)

        def most_overlap(newborn: Any) -> Array:
            return jnp.where(known, shape.overlap(newborn, sighting.geometry), 0).max()

        doubles = _DOUBLE_EVIDENCE * map_rows(most_overlap, sighting.geometry, born)
        strays = _STRAY_EVIDENCE * jnp.maximum(1 - sighting.overlaps / _STRAY_OVERLAP, 0)
        strengths = sighting.strengths - jnp.where(born, doubles, jnp.where(known, 0, strays))
        evidence = jnp.where(born, 0, jnp.maximum(held, -_MOST_DEBT))
        evidence = jnp.minimum(evidence + strengths - self._birth_strength(state), MOST_EVIDENCE)
        state = state.with_arrays(
            evidence=jnp.where(seen, evidence, held),
            last_class=jnp.where(seen, sighting.classes, state.per_track["last_class"]),
        )
        sure = strengths > jnp.where(state.last_dt < 0, _FIRST_SURE_STRENGTH, _SURE_STRENGTH)
        pace = jnp.sqrt(_USUAL_STEP / jnp.where(dt > 0, dt, _USUAL_STEP)).clip(*_PACE_RANGE)
        ready = seen & jnp.where(born, sure, evidence > self.confirmation * pace)
        state = lifecycle.confirm(_without_debtors(state), ready)
        lasting = seen & self.is_shown(state) & (state.hits > _STRAY_HITS)
        if saturation.is_watched(state):
            state = saturation.learn(state, sighting, lasting)
        return _learn_scores(state, lasting, sighting.scores)

    def is_shown(self, state: State) -> Array:
        return super().is_shown(state) & (state.per_track["evidence"] > 0)

    def conflicts(self) -> list[str]:
        low, birth, needed = settings = self.low_score, self.birth_score, self.confirmation
        if not all(isinstance(setting, numbers.Real) for setting in settings):
            return []
        messages = []
        if birth < low:
            messages.append(f"birth_score = {birth:g} starts no track below low_score = {low:g}")
        if needed * _PACE_RANGE[1] >= MOST_EVIDENCE:
            messages.append(f"confirmation = {needed:g} is never reached at a high frame rate")
        return messages

    def why_no_tracks(self, best_score: float) -> str:
        needed = float(self._needed_score(best_score))
        if best_score < self.low_score or best_score < 1.5 * needed:
            return (
                f"the best score is {best_score:.3g} and a track needs scores well above "
                f"{max(needed, self.low_score):.2g}; lower birth_score, and low_score with it"
            )
        return "few boxes were matched twice; check their format, their scores and the frame rate"

    def _needed_score(self, best: Any) -> Array:
        timidity = jnp.maximum(best, _LEAST_BEST_SCORE) / _CONFIDENT_SCORE
        return self.birth_score * jnp.minimum(timidity, 1)

    def _birth_strength(self, state: State) -> Array:
        return self.birth_score / jnp.maximum(state.per_stream["best_score"], _CONFIDENT_SCORE)


def _without_debtors(state: State) -> State:
    in_debt = state.per_track["evidence"] < -_MOST_DEBT
    return lifecycle.remove(state, in_debt & (state.ids == NONE))


def _learn_scores(state: State, lasting: Array, scores: Array) -> State:
    """Only lasting tracks count, so one stray score changes nothing."""
    learnt, best = state.per_stream, jnp.where(lasting, scores, -1).max()
    frames = learnt["scored_frames"] + (best >= 0).astype(jnp.float32)
    rate = jnp.where(best >= 0, jnp.maximum(1 / jnp.maximum(frames, 1), _BEST_SCORE_RATE), 0)
    best = learnt["best_score"] + rate * (best - learnt["best_score"])
    return state.with_arrays(best_score=best, scored_frames=frames)
