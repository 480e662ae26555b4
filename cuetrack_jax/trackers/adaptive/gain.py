"""The gain of a pair: roughly the log of how much likelier the match is than a new object.

    gain = prior + overlap - weakness - other_class - centre_misfit - detail_misfit + likeness

    prior          base_gain - caution - crowd - vagueness - staleness - doubt, of the track alone
    overlap        grows with the IoU of the detection and the predicted track
    weakness       grows with 1 - the detection's strength
    other_class    is 0 within a class, and small where a track in sight covers the detection
    centre_misfit  sum of log(1 + residual^2 / (tail variance)), as for a Student-t likelihood
    detail_misfit  the same for sizes, lower edge, angle and strength
    likeness       grows as the embeddings agree, as far as the stream trusts them

A pair must touch or lie within the track's reach, and is worth matching if its gain is above 0.
"""

import dataclasses
import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from cuetrack_jax.core.barriers import barrier
from cuetrack_jax.core.corners import Corners
from cuetrack_jax.core.indexing import NONE
from cuetrack_jax.core.lifecycle import is_missing
from cuetrack_jax.core.precision import fast_log
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.state import TRACKED, State
from cuetrack_jax.trackers.adaptive import components
from cuetrack_jax.trackers.adaptive.appearance import Scale
from cuetrack_jax.trackers.adaptive.components import ByKind
from cuetrack_jax.trackers.adaptive.motion import Prediction
from cuetrack_jax.trackers.parts import Part
from cuetrack_jax.trackers.settings import constant
from cuetrack_jax.trackers.stages import Features, Pairs

_SURE_DEVIATION = 0.05  # in sizes: the vagueness of a track this exact is 0
_USUAL_CROWD = 10  # tracks in sight, at which the crowd term is 0
_MOST_CROWD = 64  # more tracks mean a wider view rather than a denser crowd
_RESCUE_SHARE = 0.01  # scales a rescued pair's gain, so that any ordinary pair outbids it


class DetectionCues(NamedTuple):
    components: list[Array]
    group: Array


class TrackCues(NamedTuple):
    """All of the gain that can be worked out for a track alone."""

    components: list[Array]
    precisions: list[Array]  # 1 / (tail variance), in the components' units
    strength: Array
    strength_precision: Array
    most_strength: Array  # of a detection that it may take
    rescue_strength: Array  # the least, of one that it takes as a last resort
    reach: Array  # squared
    prior: Array
    freshness: Array  # 1 in sight, falling towards 0 while it is lost
    last_group: Array
    has_id: Array
    scale: Scale | None  # None without embeddings


class Terms(NamedTuple):
    """The terms of the equation that need no embedding, each with its sign."""

    prior: Array
    overlap: Array
    weakness: Array
    other_class: Array
    centre_misfit: Array
    detail_misfit: Array

    def total(self, in_reach: Array) -> Array:
        """The sum, computed once for all that reads it."""
        return barrier(jnp.where(in_reach, functools.reduce(jnp.add, self), -jnp.inf))


class Gain(Part):
    """The weights of the gain's terms.

    Attributes:
        caution: Taken from the gain of every pair: fewer wrong matches, and more new IDs.
        appearance_weight: How much embeddings count beside geometry.
    """

    caution: float = 0.0
    appearance_weight: float = 1.0

    base_gain: float = constant(15.0)
    crowd_weight: float = constant(1.2)  # of the log of the tracks in sight
    centre_vagueness: float = constant(0.75)  # weights of a track's log deviations
    size_vagueness: float = constant(1.1)
    fresh_seconds: float = constant(0.15)  # freshness is 1/2 when lost for this long
    freshness_weight: float = constant(0.3)  # of its logarithm
    lost_penalty: float = constant(0.5)
    evidence_weight: float = constant(2.0)  # lost by a track without evidence
    tentative_penalty: float = constant(4.8)  # for a track without an ID,
    familiar_hits: float = constant(15.0)  # and all its doubt is halved after this many hits
    overlap_weight: float = constant(3.3)
    weakness_weight: float = constant(10.0)
    class_penalty: float = constant(30.0)
    centre_weight: float = constant(2.3)
    detail_weight: float = constant(0.8)
    centre_tail: float = constant(6.0)  # variances at which a residual costs log 2
    size_tail: float = constant(1.0)
    edge_tail: float = constant(0.6)
    likeness_weight: float = constant(25.0)  # for each unit of unlikeness below the neutral
    neutral_unlikeness: float = constant(0.35)
    most_unlikeness: float = constant(0.8)  # more costs no more
    # How far from a track a detection that does not touch it may lie.
    reach_deviations: float = constant(5.0)
    tracked_reach: float = constant(3.0)  # at least this many sizes, unless it is lost
    most_reach: float = constant(4.0)
    # A track without an ID, of weak detections, leaves a strong one to start a track of its own.
    weak_strength: float = constant(0.45)
    weak_leeway: float = constant(0.3)  # above its own strength
    # A last resort after a sudden change: a track in sight takes a detection that nobody wants,
    rescue_strength: float = constant(0.8)  # if it is this strong
    rescue_resize: float = constant(0.15)  # and the logarithms of their sizes are this near,
    rescue_overlap: float = constant(0.27)  # or if they overlap this much
    rescue_depth: float = constant(25.0)  # how far below 0 the gain may be

    def track_cues(
        self,
        shape: Shape,
        state: State,
        expected: Prediction,
        support: Array,
        last_group: Array,
        scale: Scale | None,
    ) -> TrackCues:
        """`support` is each track's evidence as a share of the most that it can have."""
        lost, extent = is_missing(state), expected.extent
        tails = ByKind(self.centre_tail, self.size_tail, self.edge_tail).each(shape)
        each = zip(expected.variances, components.along_axes(shape, extent, 1), tails, strict=True)
        precisions = [1 / (variance * unit**2 * tail) for variance, unit, tail in each]

        size = sum(extent) / len(extent)
        spread = (jnp.sqrt(expected.variances[axis]) * unit for axis, unit in enumerate(extent))
        reach = self.reach_deviations * functools.reduce(jnp.maximum, spread)
        reach = reach.clip(jnp.where(lost, 0, self.tracked_reach * size), self.most_reach * size)

        weights = {"centre": self.centre_vagueness, "size": self.size_vagueness}
        vagueness = sum(
            weights[kind] / 2 * fast_log(variance / _SURE_DEVIATION**2)
            for (kind, _), variance in zip(shape.components, expected.variances, strict=True)
            if kind in weights
        )
        freshness, tentative = 1 / (1 + state.seconds_lost / self.fresh_seconds), state.ids == NONE
        staleness = jnp.where(lost, self.lost_penalty, 0)
        staleness -= self.freshness_weight * fast_log(freshness)
        in_sight = (state.status == TRACKED).sum(dtype=jnp.float32)
        crowd = self.crowd_weight * fast_log(jnp.minimum(1 + in_sight, _MOST_CROWD) / _USUAL_CROWD)
        doubt = self.evidence_weight * (1 - support)
        familiarity = 1 + (state.float_hits / self.familiar_hits) ** 2
        doubt = jnp.where(tentative, (doubt + self.tentative_penalty) / familiarity, doubt)
        is_weak = tentative & (expected.strength < self.weak_strength)
        return TrackCues(
            components=components.as_followed(shape, state.motion.mean),
            precisions=precisions,
            strength=expected.strength,
            strength_precision=jnp.full_like(reach, expected.strength_precision),
            most_strength=jnp.where(is_weak, expected.strength + self.weak_leeway, jnp.inf),
            rescue_strength=jnp.where(lost, jnp.inf, jnp.float32(self.rescue_strength)),
            reach=reach**2,
            prior=self.base_gain - self.caution - crowd - vagueness - staleness - doubt,
            freshness=freshness,
            last_group=last_group,
            has_id=jnp.minimum(state.ids + 1, 1),
            scale=jax.tree.map(lambda x: jnp.full_like(reach, x), scale),
        )


def with_cues(
    shape: Shape, detections: Features, tracks: Features, cues: TrackCues
) -> tuple[Features, Features]:
    """Both sides, ready for `MatchCost` and `AppearanceCost`."""
    measured = components.as_followed(shape, shape.measure(detections.geometry))
    width = 2 * jnp.sqrt(cues.reach)
    around = Corners.around(cues.components[0], cues.components[1], width, width)
    return (
        detections._replace(cues=DetectionCues(measured, detections.groups)),
        tracks._replace(cues=cues, reach=tracks.reach.hull(around)),
    )


@dataclasses.dataclass(frozen=True)
class MatchCost:
    """Minus the gain, for a stage with a limit of 0."""

    shape: Shape
    weights: Gain

    span = (-64.0, 0.0)
    reads_appearance_singly = True

    def __call__(self, pairs: Pairs) -> Array:
        weights, track, strength = self.weights, pairs.track_cues, pairs.score
        overlap = self.shape.overlap(pairs.detection, pairs.track)
        squares = self._squared_residuals(pairs)
        misfits = [1 + square * p for square, p in zip(squares, track.precisions, strict=True)]
        centre = functools.reduce(jnp.multiply, self._of_kind(misfits, "centre"))
        details = math.prod(self._of_kind(misfits, "size", "edge", "angle"))
        details *= 1 + (strength - track.strength) ** 2 * track.strength_precision
        covered, same_class = overlap * track.freshness**4, _is_same_class(pairs)
        terms = Terms(
            prior=track.prior,
            overlap=weights.overlap_weight * overlap,
            weakness=-weights.weakness_weight * (1 - strength),
            other_class=-jnp.where(same_class, 0, weights.class_penalty * (1 - covered)),
            centre_misfit=-weights.centre_weight * fast_log(centre),
            detail_misfit=-weights.detail_weight * fast_log(details),
        )
        in_reach = (overlap > 0) | (sum(self._of_kind(squares, "centre")) < track.reach)
        gain = terms.total(in_reach & (strength < track.most_strength))

        is_alike = sum(self._of_kind(squares, "size")) < weights.rescue_resize**2
        is_alike |= same_class & (overlap > weights.rescue_overlap)
        rescued = is_alike & (strength > track.rescue_strength)
        last_resort = _RESCUE_SHARE * (gain + weights.rescue_depth)
        gain = jnp.where(rescued, jnp.maximum(gain, last_resort), gain)
        return -gain if track.scale is None else -(gain + self._likeness(pairs))

    def least_apart(self, has_embeddings: bool) -> ArrayLike:
        return jnp.inf

    def _squared_residuals(self, pairs: Pairs) -> list[Array]:
        found = pairs.detection_cues.components
        aligned = self.shape.align(pairs.detection, pairs.track)
        if aligned is not pairs.detection:  # then each track has its own reading of a detection
            found = components.as_followed(self.shape, self.shape.measure(aligned))
        return [(a - b) ** 2 for a, b in zip(found, pairs.track_cues.components, strict=True)]

    def _of_kind(self, values: list[Array], *kinds: str) -> list[Array]:
        each = zip(values, self.shape.components, strict=True)
        return [value for value, component in each if component.kind in kinds]

    def _likeness(self, pairs: Pairs) -> Array:
        weights, scale, known = self.weights, pairs.track_cues.scale, pairs.appearance < jnp.inf
        unlikeness = scale.unlikeness(jnp.where(known, pairs.appearance, 0))
        likeness = weights.neutral_unlikeness - jnp.minimum(unlikeness, weights.most_unlikeness)
        weight = weights.appearance_weight * weights.likeness_weight * scale.trust
        return jnp.where(known, weight * likeness, 0)


@dataclasses.dataclass(frozen=True)
class AppearanceCost:
    """For recovery anywhere in the picture, in a stage with a limit of 0."""

    limit: ArrayLike

    span = (-2.0, 0.0)
    reads_appearance_singly = True

    def __call__(self, pairs: Pairs) -> Array:
        scale = pairs.track_cues.scale
        cost = scale.unlikeness(pairs.appearance) - scale.trust * self.limit
        return jnp.where(_is_same_class(pairs) & (pairs.track_cues.has_id > 0), cost, jnp.inf)


def _is_same_class(pairs: Pairs) -> Array:
    """The track's majority class counts, and so does that of its latest detection."""
    return pairs.same_class | (pairs.detection_cues.group == pairs.track_cues.last_group)
