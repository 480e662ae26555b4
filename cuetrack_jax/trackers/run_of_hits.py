"""ByteTrack's life cycle."""

import numbers

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from cuetrack_jax.core import lifecycle
from cuetrack_jax.core.auction import Match
from cuetrack_jax.core.lifecycle import Sighting
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.state import LOST, TENTATIVE, State
from cuetrack_jax.trackers.duplicates import find_duplicates
from cuetrack_jax.trackers.parts import Camera, LifeCycle
from cuetrack_jax.trackers.settings import fraction
from cuetrack_jax.trackers.sides import Comparison
from cuetrack_jax.trackers.stages import HIGH, LOW


class RunOfHits(LifeCycle):
    """A track gets its ID after some detections in a row. Before that, one miss ends it.

    Attributes:
        high_score: Detections above this score are confident.
        low_score: Detections below it are ignored; those between can only continue a track.
        birth_score: An unmatched confident detection starts a track from this score up.
        confirm_hits: Consecutive detections, the first included, before a track gets its ID.
        confirm_first_frame: Whether tracks born in the very first frame get their IDs at once.
        memory: Seconds for which a lost track can be found again.
        duplicate_iou: Two tracks that overlap more than this are one object.
    """

    high_score: float = fraction(0.6)
    low_score: float = fraction(0.1)
    birth_score: float = fraction(0.7)
    confirm_hits: int = 2
    confirm_first_frame: bool = True
    memory: float = 1.0
    duplicate_iou: float = fraction(0.85)

    def expire(
        self, shape: Shape, state: State, camera: Camera, dormancy: ArrayLike | None
    ) -> State:
        return lifecycle.age(state, camera.dt, self.memory, dormancy)

    def grade(self, state: State, scores: Array) -> tuple[State, Array, Array]:
        weak = jnp.where(scores >= self.low_score, LOW, 0)
        return state, jnp.where(scores > self.high_score, HIGH, weak).astype(jnp.int32), scores

    def review(self, shape: Shape, state: State, comparison: Comparison, match: Match) -> Array:
        return find_duplicates(shape, state, comparison, match, self.duplicate_iou)

    def miss(self, state: State, matched: Array) -> State:
        state = lifecycle.mark_misses(state, matched)
        return lifecycle.remove(state, state.status == TENTATIVE | LOST)

    def may_start(self, state: State, strengths: Array, levels: Array) -> Array:
        return (levels == HIGH) & (strengths >= self.birth_score)

    def judge(
        self, shape: Shape, state: State, sighting: Sighting, findings: Array, dt: Array
    ) -> State:
        state = lifecycle.remove(state, findings)
        at_once = (state.last_dt < 0) & self.confirm_first_frame
        return lifecycle.confirm(state, (state.hits >= self.confirm_hits) | at_once)

    def conflicts(self) -> list[str]:
        low, high, birth = scores = self.low_score, self.high_score, self.birth_score
        if not all(isinstance(score, numbers.Real) for score in scores):
            return []
        messages = []
        if birth < high:
            messages.append(f"birth_score = {birth:g} has no effect below high_score = {high:g}")
        if low > high:
            messages.append(f"low_score = {low:g} has no effect above high_score = {high:g}")
        return messages

    def why_no_tracks(self, best_score: float) -> str:
        if best_score < self.birth_score or best_score <= self.high_score:
            return (
                f"the best score is {best_score:.3g} and a track starts from "
                f"{max(self.birth_score, self.high_score):g}; lower birth_score and high_score"
            )
        return (
            f"no box was matched in {self.confirm_hits:g} frames in a row; "
            "for fast objects raise box_padding"
        )
