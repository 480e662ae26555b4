"""The variants that the Cue-Tracker paper's ablations compare."""

from typing import get_args

from cuetrack_jax.trackers.appearance_costs import Fusion
from cuetrack_jax.trackers.presets.cuetrack import AS_PUBLISHED, CueTrack


def geometry_variants() -> dict[str, CueTrack]:
    return {
        "IoU": CueTrack(similarity="iou"),
        "GIoU": CueTrack(similarity="giou"),
        "DIoU": CueTrack(similarity="diou"),
        "IoU x height": CueTrack(scale_term=False),
        "IoU x scale": CueTrack(height_term=False),
        "HMSIoU": CueTrack(),
        **{f"HMSIoU, alpha {alpha:g}": CueTrack(alpha=alpha) for alpha in (0.25, 1.0, 1.5, 2.0)},
    }


def appearance_variants() -> dict[str, CueTrack]:
    """The paper's rows are as published. The last two add what the default tracker has besides."""
    paper = CueTrack(**AS_PUBLISHED)
    return {
        **{f"ReID, {name} fusion": paper.replace(fusion=name) for name in get_args(Fusion)},
        **{
            f"ReID, lambda {weight:g}": paper.replace(appearance_weight=weight)
            for weight in (0.25, 0.75, 1.0)
        },
        "ReID, IoU x height": paper.replace(scale_term=False),
        "ReID, relative gate": CueTrack(recovery=False),
        "ReID, relative gate, recovery": CueTrack(),
    }
