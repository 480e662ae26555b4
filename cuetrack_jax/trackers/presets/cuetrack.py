"""Cue-Tracker (Razzaq and Khan): ByteTrack's stages with HMSIoU and appearance."""

from collections.abc import Sequence
from typing import Any, Literal

from jax import Array

from cuetrack_jax.core.corners import Corners
from cuetrack_jax.core.similarity import diou, giou, hmsiou, iou
from cuetrack_jax.core.state import LOST, TENTATIVE, TRACKED
from cuetrack_jax.trackers.appearance_costs import AppearanceFusion, Recovery
from cuetrack_jax.trackers.costs import OverlapCost
from cuetrack_jax.trackers.stages import HIGH, LOW, Stage
from cuetrack_jax.trackers.tracker import Tracker

AS_PUBLISHED: dict[str, Any] = {"relative_gate": False, "recovery": False}


class CueTrack(Tracker):
    """Matches by HMSIoU and, given embeddings, appearance. The limits are as in `bytetrack`.

    Attributes:
        similarity: The overlap measure.
        alpha: How much HMSIoU penalises a difference in area (Eq. 2).
        height_term: Whether HMSIoU has its height factor (Eq. 3).
        scale_term: Whether HMSIoU has its area factor (Eq. 2).

    >>> len(CueTrack().stages()), len(CueTrack(recovery=False).stages())
    (4, 3)
    """

    name = "cuetrack"

    combining: AppearanceFusion = AppearanceFusion()
    second_chance: Recovery = Recovery()
    high_limit: float = 0.9
    low_limit: float = 0.5
    tentative_limit: float = 0.7
    similarity: Literal["hmsiou", "iou", "giou", "diou"] = "hmsiou"
    alpha: float = 0.5
    height_term: bool = True
    scale_term: bool = True

    def stages(self) -> Sequence[Stage]:
        scored = OverlapCost(self._overlap, scored=True, needs_contact=True)
        return (
            Stage(HIGH, TRACKED | LOST, self.combining.added_to(scored), self.high_limit),
            Stage(LOW, TRACKED, OverlapCost(self._overlap, needs_contact=True), self.low_limit),
            *self.second_chance.stages(),
            Stage(HIGH, TENTATIVE, scored, self.tentative_limit),
        )

    def _overlap(self, a: Corners, b: Corners) -> Array:
        if self.similarity == "hmsiou":
            return hmsiou(a, b, self.alpha, height=self.height_term, scale=self.scale_term)
        return {"iou": iou, "giou": giou, "diou": diou}[self.similarity](a, b)
