"""RGTrack's four-stage association (section 3.4 of its paper)."""

from collections.abc import Sequence

from cuetrack_jax.core.state import LOST, TENTATIVE, TRACKED
from cuetrack_jax.trackers.classic_parts import RunOfHits
from cuetrack_jax.trackers.costs import EmbeddingGiouCost, OverlapCost
from cuetrack_jax.trackers.parts import LifeCycle
from cuetrack_jax.trackers.stages import HIGH, LOW, Stage
from cuetrack_jax.trackers.tracker import Tracker


class RGTrack(Tracker):
    """Matches by appearance and GIoU, then by IoU. A track gets its ID at its fourth detection.

    Attributes:
        eg_limit: For confident detections with confirmed tracks, at the EG cost (Eq. 8).
        missing_distance: The cosine distance that EG assumes where there is no embedding.
        high_limit: For the remaining confident detections with the tracks that were in sight.
        low_limit: For weak detections with those still unmatched.
        tentative_limit: For the remaining confident detections with tentative tracks.

    >>> [stage.limit for stage in RGTrack(eg_limit=0.9).stages()]
    [0.9, 0.5, 0.5, 0.7]
    """

    name = "rgtrack"

    life: LifeCycle = RunOfHits(
        high_score=0.5, birth_score=0.5, confirm_hits=4, confirm_first_frame=False
    )
    eg_limit: float = 0.8
    missing_distance: float = 0.3
    high_limit: float = 0.5
    low_limit: float = 0.5
    tentative_limit: float = 0.7

    def stages(self) -> Sequence[Stage]:
        return (
            Stage(HIGH, TRACKED | LOST, EmbeddingGiouCost(self.missing_distance), self.eg_limit),
            Stage(HIGH, TRACKED, OverlapCost(), self.high_limit),
            Stage(LOW, TRACKED, OverlapCost(), self.low_limit),
            Stage(HIGH, TENTATIVE, OverlapCost(), self.tentative_limit),
        )
