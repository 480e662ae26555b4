"""Reading any detector's scores, on a scale that each stream learns for each class.

    strength = min(score^power / the class's best score, 1)

Both are learnt from detections that last for some frames, so one stray score changes nothing.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from cuetrack_jax.core.barriers import barrier
from cuetrack_jax.core.indexing import NONE, indices, take
from cuetrack_jax.core.lifecycle import Sighting
from cuetrack_jax.core.precision import fast_log
from cuetrack_jax.core.rowwise import map_rows
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.state import State, record
from cuetrack_jax.trackers.adaptive.motion import moves
from cuetrack_jax.trackers.parts import Part
from cuetrack_jax.trackers.settings import constant

CLASSES = 64  # classes whose numbers differ by a multiple of this share a scale


@record
class ClassScores(NamedTuple):
    """For each class, running averages over frames."""

    best: Float[Array, " 64"]
    mean: Float[Array, " 64"]
    frames: Float[Array, " 64"]  # that went into them


@record
class ScoreCounts(NamedTuple):
    """Counts of recent detections."""

    lasting_hits: Float[Array, ""]  # that continued a lasting track
    top_hits: Float[Array, ""]  # those among them with a top score
    middling_strays: Float[Array, ""]  # with a middling score, that continued no track


class ScoreScale(Part):
    """Learns each class's best score, and follows it when it changes, as at nightfall."""

    least_best_score: float = constant(0.55)  # so that clutter alone does not look strong
    best_over_mean: float = constant(1.23)  # caps the best, so that one sure object cannot set it
    score_seconds: float = constant(1.6)  # over which it is averaged
    moving_speed: float = constant(0.3)  # sizes a second
    still_weight: float = constant(0.1)  # in that mean, of a slower track with an ID

    def prepare(self, shape: Shape, state: State) -> State:
        return state.adding(per_stream=[ClassScores(*np.zeros((3, CLASSES), np.float32))])

    def learnt(self, state: State, groups: Int[Array, " N"]) -> Float[Array, " N"]:
        """The best score of each of these classes, or 0 if that is not known yet."""
        best, mean, _ = state.get(ClassScores)
        return barrier(take(jnp.minimum(best, self.best_over_mean * mean), groups & (CLASSES - 1)))

    def best(self, state: State, scores: Float[Array, " D"], groups: Int[Array, " D"]) -> Array:
        """For each detection, its class's best score; until that is learnt, the frame's."""

        def in_frame(group: Array) -> Array:
            best, mean = _best_and_mean((groups == group) & (scores > 0), scores, scores)
            return jnp.minimum(best, self.best_over_mean * mean)

        learnt = self.learnt(state, groups)
        unlearnt = map_rows(in_frame, groups, (learnt == 0) & (scores > 0))
        return jnp.maximum(learnt + unlearnt, self.least_best_score)

    def learn(self, state: State, sighting: Sighting, lasting: Array, dt: Array) -> State:
        """The mean is mostly that of moving objects, since what stands still may be false."""
        if_still = jnp.where(state.ids != NONE, jnp.float32(self.still_weight), 0)
        weights = barrier(jnp.where(moves(state, self.moving_speed), 1, if_still))
        classes = barrier(jnp.where(lasting, sighting.groups & (CLASSES - 1), NONE))

        def of_class(group: Array) -> tuple[Array, Array]:
            return _best_and_mean(classes == group, sighting.scores, weights)

        present = (
            barrier(
                jnp.where(classes[None] == indices(CLASSES)[:, None], jnp.int32(1), 0).max(axis=1)
            )
            > 0
        )
        best, mean = map_rows(of_class, indices(CLASSES), present)
        old = state.get(ClassScores)
        frames = old.frames + present.astype(jnp.float32)
        rate = jnp.where(present, jnp.clip(dt / self.score_seconds, 1 / frames.clip(1), 1), 0)
        best, mean = old.best + rate * (best - old.best), old.mean + rate * (mean - old.mean)
        return state.put(ClassScores(best, mean, frames))


def _best_and_mean(chosen: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    """Without any weight, the mean is the best."""
    scores, weights = (jnp.where(chosen, values, 0) for values in (scores, weights))
    best = scores.max()
    return best, ((weights * scores).sum() + 1e-6 * best) / (weights.sum() + 1e-6)


class Saturation(Part):
    """Spreads the scores of a detector that gives objects nearly 1, and clutter not much less.

    Lidar detectors often do. A stream shows it by two signs together: its lasting tracks' scores
    pile up at the top, and many of its middling detections continue no track.
    """

    saturation_power: float = constant(5.0)  # of the scores, once both signs are sure; 1 is off
    least_middling: float = constant(0.4)  # scores
    most_middling: float = constant(0.6)
    top_score: float = constant(0.98)
    top_share: float = constant(0.25)  # of the lasting hits, at which the first sign appears,
    top_ramp: float = constant(0.2)  # and how much more makes it sure
    stray_share: float = constant(0.06)  # likewise for the second
    stray_ramp: float = constant(0.04)
    prior_hits: float = constant(10.0)  # added to the lasting hits
    count_retention: float = constant(0.998)  # per frame

    def prepare(self, shape: Shape, state: State) -> State:
        zeros: Any = [np.zeros((), np.float32) for _ in ScoreCounts._fields]
        return state.adding(per_stream=[ScoreCounts(*zeros)])

    def spread(self, state: State, scores: Float[Array, " D"]) -> Float[Array, " D"]:
        """The scores to a power from 1 to `saturation_power`. Negative ones stay negative."""
        hits, tops, strays = state.get(ScoreCounts)
        piled = (tops / (hits + self.prior_hits) - self.top_share) / self.top_ramp
        cluttered = (strays / (hits + self.prior_hits) - self.stray_share) / self.stray_ramp
        extra = (self.saturation_power - 1) * piled.clip(0, 1) * cluttered.clip(0, 1)
        return scores * jnp.exp(barrier(extra) * fast_log(scores.clip(1e-3, 1)))

    def learn(self, state: State, sighting: Sighting, lasting: Bool[Array, " T"]) -> State:
        is_top = sighting.scores > self.top_score
        middling = (sighting.scores > self.least_middling) & (sighting.scores <= self.most_middling)
        strays = middling & sighting.born & (state.last_dt >= 0)  # at first, all are new
        new: Any = (x.sum(dtype=jnp.float32) for x in (lasting, lasting & is_top, strays))
        counts = zip(state.get(ScoreCounts), new, strict=True)
        return state.put(ScoreCounts(*(self.count_retention * (a + b) for a, b in counts)))
