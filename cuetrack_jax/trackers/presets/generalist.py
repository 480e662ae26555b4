"""The default: one tracker for any object, frame rate and detector."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from cuetrack_jax.core.lifecycle import is_missing
from cuetrack_jax.core.state import LOST, TENTATIVE, TRACKED, State
from cuetrack_jax.trackers.adaptive.appearance import LearntAppearance
from cuetrack_jax.trackers.adaptive.evidence import Evidence, TrackEvidence
from cuetrack_jax.trackers.adaptive.gain import AppearanceCost, Gain, MatchCost, with_cues
from cuetrack_jax.trackers.adaptive.motion import LearntMotion
from cuetrack_jax.trackers.settings import fraction
from cuetrack_jax.trackers.solvers import Solver
from cuetrack_jax.trackers.stages import HIGH, LOW, Features, Stage, stage_costs
from cuetrack_jax.trackers.tracker import Tracker


class Generalist(Tracker):
    """Every detection meets every track in one assignment, by likelihood.

    The parts in `trackers/adaptive/` explain the other settings. Their `constants` can be set
    by name too.

    Attributes:
        recovery: Whether appearance alone can find a track again, anywhere in the picture,
        recovery_limit: and how unlike it may look, from 0 for itself to 1 for a stranger.
        solver: `kernel` computes gains and assignment in one GPU program, and `auction` leaves
            them to XLA. Crowds, embeddings, x64 and checked `shard_map` stay with XLA.

    >>> tracker = Generalist(memory=2.0, miss_evidence=0.5)
    >>> tracker.settings["memory"], tracker.constants["miss_evidence"]
    (2.0, 0.5)
    """

    name = "generalist"

    motion: LearntMotion = LearntMotion()
    appearance: LearntAppearance = LearntAppearance()
    life: Evidence = Evidence()
    gain: Gain = Gain()
    recovery: bool = True
    recovery_limit: float = 0.2
    detection_share: float = fraction(0.7)
    solver: Solver = "auction"  # type: ignore[misc]

    def stages(self) -> Sequence[Stage]:
        cost = MatchCost(self.shape, self.gain)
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

    def cues(
        self, state: State, detections: Features, tracks: Features
    ) -> tuple[Features, Features]:
        evidence, last_class = state.get(TrackEvidence)
        cues = self.gain.track_cues(
            self.shape,
            state,
            self.motion.expected(self.shape, state, is_missing(state)),
            jnp.maximum(evidence, 0) / self.life.most_evidence,
            self.groups(last_class),
            self.appearance.scale(state) if state.embeddings.size else None,
        )
        return with_cues(self.shape, detections, tracks, cues)

    def is_in_doubt(self, state: State, detections: Features, tracks: Features) -> Array:
        unembedded = tracks._replace(embeddings=tracks.embeddings[:, :0])
        gains = -stage_costs(self.stages()[0], detections, unembedded)
        return self.appearance.is_in_doubt(state, gains)
