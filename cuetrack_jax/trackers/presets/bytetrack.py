"""ByteTrack (Zhang et al., 2022): weak detections get a second chance."""

from collections.abc import Sequence

from cuetrack_jax.core.state import LOST, TENTATIVE, TRACKED
from cuetrack_jax.trackers.costs import OverlapCost
from cuetrack_jax.trackers.stages import HIGH, LOW, Stage
from cuetrack_jax.trackers.tracker import Tracker


class ByteTrack(Tracker):
    """The baseline: three stages on IoU. Raising a limit lets boxes that overlap less be matched.

    Attributes:
        high_limit: For confident detections with confirmed tracks.
        low_limit: For weak detections with the tracks that were in sight.
        tentative_limit: For the remaining confident detections with tentative tracks.

    >>> [stage.limit for stage in ByteTrack(low_limit=0.4).stages()]
    [0.9, 0.4, 0.7]
    """

    name = "bytetrack"

    high_limit: float = 0.9
    low_limit: float = 0.5
    tentative_limit: float = 0.7

    def stages(self) -> Sequence[Stage]:
        return (
            Stage(HIGH, TRACKED | LOST, OverlapCost(scored=True), self.high_limit),
            Stage(LOW, TRACKED, OverlapCost(), self.low_limit),
            Stage(HIGH, TENTATIVE, OverlapCost(scored=True), self.tentative_limit),
        )
