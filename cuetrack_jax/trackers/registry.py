"""The trackers that commands and files can name."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from cuetrack_jax.core.shapes.names import SHAPES
from cuetrack_jax.errors import reject_unknown
from cuetrack_jax.trackers.presets.bytetrack import ByteTrack
from cuetrack_jax.trackers.presets.cuetrack import CueTrack
from cuetrack_jax.trackers.presets.cuetrack_plus import CueTrackPlus
from cuetrack_jax.trackers.presets.generalist import Generalist
from cuetrack_jax.trackers.presets.rgtrack import RGTrack
from cuetrack_jax.trackers.tracker import Tracker

TRACKERS: dict[str, type[Tracker]] = {
    kind.name: kind for kind in (Generalist, CueTrackPlus, CueTrack, RGTrack, ByteTrack)
}
DEFAULT_TRACKER = Generalist.name


def is_preset(tracker: Tracker) -> bool:
    """Whether its name and settings are enough to make it again."""
    kind = TRACKERS.get(tracker.name)
    is_stock = type(tracker) is kind and type(tracker.shape) in SHAPES.values()
    is_stock &= not any(map(np.ndim, jax.tree.leaves(tracker)))  # a file holds no arrays
    return is_stock and all(
        type(part) is type(getattr(kind, name)) for name, part in tracker.parts.items()
    )


def make_tracker(name: str, settings: Mapping[str, Any]) -> Tracker:
    """The tracker of this name, with these settings changed.

    >>> make_tracker("bytetrack", {"memory": 2.0}).memory
    2.0
    """
    reject_unknown([name], TRACKERS, "the tracker")
    return TRACKERS[name](**settings)
