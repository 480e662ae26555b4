"""The default: one tracker for any object, frame rate and detector."""

from collections.abc import Sequence

from cuetrack_jax.core.state import LOST, TENTATIVE, TRACKED, State
from cuetrack_jax.trackers.adaptive.evidence import Evidence
from cuetrack_jax.trackers.adaptive.likelihood import Unlikelihood, with_cues
from cuetrack_jax.trackers.adaptive.motion import LearntMotion
from cuetrack_jax.trackers.association import Side, Solver
from cuetrack_jax.trackers.parts import LifeCycle, MotionModel
from cuetrack_jax.trackers.settings import fraction
from cuetrack_jax.trackers.stages import HIGH, LOW, Stage
from cuetrack_jax.trackers.tracker import Tracker


class Generalist(Tracker):
    """Every detection meets every track in one assignment, by likelihood.

    Attributes:
        caution: Taken from the gain of every pair: fewer wrong matches, and more new IDs.
        solver: `kernel` computes gains and assignment in one GPU program, and `auction` leaves
            them to XLA. `auto` takes the kernel on the GPUs on which it is known to be faster.
    """

    name = "generalist"

    motion: MotionModel = LearntMotion()
    life: LifeCycle = Evidence()
    caution: float = 0.0
    detection_share: float = fraction(0.65)
    solver: Solver = "auto"  # type: ignore[misc]

    def stages(self) -> Sequence[Stage]:
        cost = Unlikelihood(self.shape, self.caution)
        return [Stage(HIGH | LOW, TENTATIVE | TRACKED | LOST, cost, 0.0, across_classes=True)]

    def cues(self, state: State, detections: Side, tracks: Side) -> tuple[Side, Side]:
        last_groups = self.groups(state.per_track["last_class"])
        return with_cues(self.shape, state, detections, tracks, last_groups)
