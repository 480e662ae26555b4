"""The parts of the papers' trackers: motion, appearance and life cycle."""

import numbers

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool

from cuetrack_jax.core import kalman, lifecycle
from cuetrack_jax.core.appearance import normalise
from cuetrack_jax.core.assignment.auction import Match
from cuetrack_jax.core.barriers import computed_once
from cuetrack_jax.core.corners import Corners
from cuetrack_jax.core.indexing import NONE, take
from cuetrack_jax.core.lifecycle import Sighting, is_missing
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.shapes.boxes import Boxes
from cuetrack_jax.core.state import FREE, LOST, TENTATIVE, TRACKED, State
from cuetrack_jax.errors import InputError
from cuetrack_jax.trackers.parts import AppearanceModel, Camera, LifeCycle, MotionModel
from cuetrack_jax.trackers.settings import fraction
from cuetrack_jax.trackers.stages import HIGH, LOW, Comparison

_JUMP_SIZES = 3


class FrameNoise(MotionModel):
    """ByteTrack's Kalman filter: constant velocity, and a fixed process noise for each frame.

    Attributes:
        box_padding: Boxes are compared grown by this share of their size on every side, which
            helps objects that move further than their own size between frames.
    """

    box_padding: float = 0.0

    def prepare(self, shape: Shape, state: State) -> State:
        if not isinstance(shape, Boxes):
            raise InputError(f"this tracker follows only boxes; for {shape.name}, use generalist")
        return state

    def predict(self, shape: Shape, state: State, camera: Camera, agility: kalman.Agility) -> State:
        motion = kalman.hold_size(state.motion, is_missing(state))
        motion = kalman.predict(motion, camera.dt, camera.warp, agility)
        return state._replace(motion=kalman.select(state.status != FREE, motion, state.motion))

    def update(
        self, shape: Shape, state: State, sighting: Sighting, dt: Array, *, may_jump: bool
    ) -> State:
        boxes, restart = sighting.geometry, sighting.born
        if may_jump:
            restart |= _has_jumped(state.motion.corners, boxes)
        motion = kalman.select(restart, kalman.initiate(boxes), kalman.update(state.motion, boxes))
        return state._replace(motion=kalman.select(sighting.seen, motion, state.motion))

    def widen(self, geometry: Corners) -> Corners:
        return geometry.padded(self.box_padding)


def _has_jumped(expected: Corners, found: Corners) -> Array:
    """Whether the boxes are too far apart for one to be a noisy measurement of the other."""
    dx = abs(expected.x1 + expected.x2 - found.x1 - found.x2) / (expected.width + found.width)
    dy = abs(expected.y1 + expected.y2 - found.y1 - found.y2) / (expected.height + found.height)
    return (dx > _JUMP_SIZES) | (dy > _JUMP_SIZES)


class RunningAverage(AppearanceModel):
    """A track's embedding is a moving average of its detections' (Cue-Tracker's Eq. 5).

    Attributes:
        embedding_momentum: The old average's share in a track's new embedding.
    """

    embedding_momentum: float = fraction(0.9)

    def is_known(self, state: State) -> Array:
        return (state.status != FREE) & (state.embeddings != 0).any(axis=1)

    def remember(self, state: State, sighting: Sighting, embeddings: Array) -> State:
        old = jnp.where(sighting.born[:, None], 0, state.embeddings)
        momentum = self.embedding_momentum
        new = normalise(old * momentum + take(embeddings, sighting.rows) * (1 - momentum))
        return state._replace(embeddings=jnp.where(sighting.seen[:, None], new, state.embeddings))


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
    confirm_hits: float = 2
    confirm_first_frame: bool = True
    memory: float = 1.0
    duplicate_iou: float = fraction(0.85)

    def expire(
        self, shape: Shape, state: State, camera: Camera, dormancy: ArrayLike | None
    ) -> State:
        return lifecycle.age(state, camera.dt, self.memory, dormancy)

    def grade(self, state: State, scores: Array, *_: Array) -> tuple[State, Array, Array]:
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
        return lifecycle.confirm(
            state, (state.hits.astype(jnp.float32) >= self.confirm_hits) | at_once
        )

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


def find_duplicates(
    shape: Shape, state: State, comparison: Comparison, match: Match, threshold: ArrayLike
) -> Bool[Array, " T"]:
    """Flags the younger of two tracks that follow one object.

    A missed track duplicates a matched one if it overlaps both that track and its detection.
    Asking for both spares most people who merely pass behind somebody. Dormant tracks are left
    out, because their boxes have drifted for seconds.
    """
    (pairs, candidates), slots, rows = comparison, match.columns, match.rows
    missed = (rows == NONE) & (state.status & (TRACKED | LOST) != 0)
    missed_hits = computed_once(jnp.where(missed, state.hits, 0))
    on_detection = pairs.same_class & (shape.overlap(pairs.detection, pairs.track) > threshold)
    suspects = jnp.where(
        on_detection & candidates.of_rows(slots != NONE), candidates.of_columns(missed_hits), 0
    )

    def younger() -> Array:
        tracks = shape.geometry(state.motion.mean)
        matched = jax.tree.map(lambda values: candidates.of_rows(take(values, slots)), tracks)
        on_track = shape.overlap(matched, jax.tree.map(candidates.of_columns, tracks)) > threshold
        rival_hits, hits = jnp.where(on_track, suspects, 0), take(state.hits, slots)
        is_outlived = candidates.any_row(
            (rival_hits > 0) & (rival_hits <= candidates.of_rows(hits))
        )
        is_younger = candidates.by_row(rival_hits.max(axis=1)) > hits
        return is_outlived | ((rows != NONE) & take(is_younger, rows))

    return lax.cond(suspects.max() > 0, younger, lambda: jnp.zeros_like(missed))
