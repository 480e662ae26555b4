"""The trackers that commands and files can name."""

from collections.abc import Mapping
from typing import Any

from cuetrack_jax.errors import reject_unknown
from cuetrack_jax.trackers.presets.bytetrack import ByteTrack
from cuetrack_jax.trackers.presets.cuetrack import CueTrack
from cuetrack_jax.trackers.presets.cuetrack_plus import CueTrackPlus
from cuetrack_jax.trackers.presets.rgtrack import RGTrack
from cuetrack_jax.trackers.tracker import Tracker

TRACKERS: dict[str, type[Tracker]] = {
    kind.name: kind for kind in (CueTrackPlus, CueTrack, RGTrack, ByteTrack)
}
DEFAULT_TRACKER = CueTrackPlus.name


def make_tracker(name: str, settings: Mapping[str, Any]) -> Tracker:
    reject_unknown([name], TRACKERS, "the tracker")
    return TRACKERS[name]().replace(**settings)
