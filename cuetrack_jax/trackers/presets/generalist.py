"""The default: one tracker for any object, frame rate and detector."""

import functools
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from cuetrack_jax.core.assignment.band import AllColumns
from cuetrack_jax.core.lifecycle import is_missing
from cuetrack_jax.core.state import LOST, TENTATIVE, TRACKED, State
from cuetrack_jax.trackers.adaptive.appearance import LearntAppearance, is_in_doubt
from cuetrack_jax.trackers.adaptive.evidence import Evidence
from cuetrack_jax.trackers.adaptive.likelihood import AppearanceCost, MatchCost, with_cues
from cuetrack_jax.trackers.adaptive.motion import LearntMotion, hidden_shares
from cuetrack_jax.trackers.parts import AppearanceModel, LifeCycle, MotionModel
from cuetrack_jax.trackers.settings import fraction
from cuetrack_jax.trackers.solvers import Solver
from cuetrack_jax.trackers.stages import HIGH, LOW, Side, Stage, costs, entrants, laid_out
from cuetrack_jax.trackers.tracker import Tracker


class Generalist(Tracker):
    """Every detection meets every track in one assignment, by likelihood.

    Attributes:
        caution: Taken from the gain of every pair: fewer wrong matches, and more new IDs.
        appearance_weight: How much embeddings count beside geometry.
        recovery: Whether appearance alone can find a track again, anywhere in the picture,
        recovery_limit: and how unlike it may look, from 0 for itself to 1 for a stranger.
        solver: `kernel` computes gains and assignment in one GPU program, and `auction` leaves
            them to XLA. Crowds, embeddings, x64 and checked `shard_map` stay with XLA.
    """

    name = "generalist"

    motion: MotionModel = LearntMotion()
    appearance: AppearanceModel = LearntAppearance()
    life: LifeCycle = Evidence()
    caution: float = 0.0
    appearance_weight: float = 1.0
    recovery: bool = True
    recovery_limit: float = 0.2
    detection_share: float = fraction(0.7)
    solver: Solver = "auction"  # type: ignore[misc]

    def stages(self) -> Sequence[Stage]:
        cost = MatchCost(self.shape, self.caution, self.appearance_weight)
        everybody = Stage(HIGH | LOW, TENTATIVE | TRACKED | LOST, cost, 0.0, across_classes=True)
        recovery = Stage(
            HIGH,
            TRACKED | LOST,
            AppearanceCost(self.recovery_limit),
            limit=0.0,
            needs_embeddings=True,
            across_classes=True,
            overrules=TENTATIVE,
        )
        return [everybody, recovery] if self.recovery else [everybody]

    def trust(self, state: State) -> Array:
        """What shrank away at an edge must not take the next thing that does so from its track."""
        hidden = hidden_shares(self.shape, state, is_missing(state))
        return 1 - functools.reduce(jnp.maximum, hidden) / 4

    def cues(self, state: State, detections: Side, tracks: Side) -> tuple[Side, Side]:
        last_groups = self.groups(state.per_track["last_class"])
        return with_cues(self.shape, state, detections, tracks, last_groups)

    def is_in_doubt(self, state: State, detections: Side, tracks: Side) -> Array:
        stage = self.stages()[0]
        sides = laid_out(AllColumns(len(tracks.kinds)), *entrants(stage, detections, tracks))
        return is_in_doubt(state, -costs(stage, *sides))
