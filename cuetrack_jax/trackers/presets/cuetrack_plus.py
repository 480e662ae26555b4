"""Cue-Tracker's stages with further cues for upright people."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from cuetrack_jax.core.corners import Corners
from cuetrack_jax.core.kalman import Agility
from cuetrack_jax.core.similarity import iou
from cuetrack_jax.core.state import LOST, TENTATIVE, TRACKED, State
from cuetrack_jax.trackers.appearance_costs import AppearanceFusion, Recovery
from cuetrack_jax.trackers.classic_parts import RunOfHits
from cuetrack_jax.trackers.costs import OverlapCost
from cuetrack_jax.trackers.parts import LifeCycle
from cuetrack_jax.trackers.settings import fraction
from cuetrack_jax.trackers.stages import HIGH, LOW, Stage
from cuetrack_jax.trackers.tracker import Tracker

_HITS_TO_HALF_TRUST = 10
_LEAST_FOOTING = 0.2  # so that a lost track can still take a box that mostly covers it


class CueTrackPlus(Tracker):
    """Cue-Tracker with less process noise, more memory, and less trust in new and lost tracks.

    Attributes:
        footing: Overlap is multiplied by exp(-footing * gap), where the gap is that between the
            boxes' lower edges, in heights. People who overlap mostly stand at different depths.
        newcomer_discount: How much less a new track gains from a match than an old one.
        lost_discount: A lost track's gain falls by exp(-lost_discount * seconds lost).
        centre_agility: The process noise of the centre and its velocity; 1 is ByteTrack's.
        size_agility: The process noise of the size.
        growth_agility: The process noise of the size's velocity.

    >>> CueTrackPlus().memory, CueTrackPlus(memory=5.0).life.memory
    (2.0, 5.0)
    """

    name = "cuetrack_plus"

    life: LifeCycle = RunOfHits(memory=2.0)
    combining: AppearanceFusion = AppearanceFusion()
    second_chance: Recovery = Recovery()
    high_limit: float = 0.9
    low_limit: float = 0.5
    tentative_limit: float = 0.7
    detection_share: float = fraction(0.7)
    footing: float = 6.5
    newcomer_discount: float = fraction(0.8)
    lost_discount: float = 1.0
    centre_agility: float = 0.55
    size_agility: float = 0.5
    growth_agility: float = 0.2

    def stages(self) -> Sequence[Stage]:
        first = self.combining.added_to(OverlapCost(self._overlap, True, needs_contact=True))
        return (
            Stage(HIGH, TRACKED | LOST, first, self.high_limit),
            # Lower edges jump when legs are hidden, or when a thing falls.
            Stage(HIGH, TRACKED, OverlapCost(scored=True), self.tentative_limit),
            Stage(LOW, TRACKED, OverlapCost(self._overlap, needs_contact=True), self.low_limit),
            *self.second_chance.stages(),
            # With no velocity yet, a new track's lower edge says little.
            Stage(HIGH, TENTATIVE, OverlapCost(scored=True), self.tentative_limit),
        )

    def agility(self) -> Agility:
        centre = self.centre_agility
        return Agility(centre, self.size_agility, centre, self.growth_agility)

    def trust(self, state: State) -> Array:
        youth = 1 / (1 + state.hits.astype(jnp.float32) / _HITS_TO_HALF_TRUST)
        freshness = jnp.exp(-self.lost_discount * state.seconds_lost)
        return (1 - self.newcomer_discount * youth) * freshness

    def _overlap(self, detection: Corners, track: Corners) -> Array:
        gap = jnp.abs(detection.y2 - track.y2) / track.height
        return iou(detection, track) * jnp.maximum(jnp.exp(-self.footing * gap), _LEAST_FOOTING)
