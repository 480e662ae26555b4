"""Array sizes. Time follows size and each new one is compiled, so they come from a ladder."""

from typing import NamedTuple

from cuetrack_jax.errors import InputError
from cuetrack_jax.limits import MAX_DETECTIONS, MAX_TRACKS

_SMALL_SIZES = (32, 48, 64, 80, 96, 128, 160, 192, 256)
_FEWEST_TRACKS = 48
_FEWEST_LIVE_TRACKS = 64  # a live stream must not outgrow them before the next size has compiled
_LOST_ROOM = 1.25  # a recording's slots, over the most detections in one of its frames


class Capacity(NamedTuple):
    tracks: int
    detections: int  # in one frame
    embedding: int = 0
    frames: int = 1  # in one call

    def holding(self, tracks: int, detections: int) -> "Capacity":
        """The next that is large enough. Live streams double, so that they compile seldom."""
        if tracks > MAX_TRACKS:
            raise InputError(
                f"more than {MAX_TRACKS:,} tracks are alive, which is the limit; "
                "raise birth_score or lower memory"
            )

        def grown(size: int, needed: int, step: float, most: int) -> int:
            return size if size >= needed else min(size_for(max(needed, round(size * step))), most)

        steps = (2, 1.5) if self.frames == 1 else (1.25, 1.25)
        detections = grown(self.detections, detections, steps[0], MAX_DETECTIONS)
        tracks = grown(self.tracks, max(tracks, detections), steps[1], MAX_TRACKS)
        return self._replace(tracks=tracks, detections=detections)

    def doubled(self) -> "Capacity":
        return self.holding(min(2 * self.tracks, MAX_TRACKS), 2 * self.detections)


def starting_capacity(detections: int, embedding: int = 0, frames: int = 1) -> Capacity:
    size = size_for(detections)
    for_recording = max(size_for(round(_LOST_ROOM * detections)), _FEWEST_TRACKS)
    tracks = max(size, _FEWEST_LIVE_TRACKS) if frames == 1 else for_recording
    return Capacity(tracks, size, embedding, frames)


def size_for(count: int) -> int:
    """The first size on the ladder that holds `count`; above 256, four steps to each doubling."""
    if count <= _SMALL_SIZES[-1]:
        return next(size for size in _SMALL_SIZES if size >= count)
    step = 2 ** (int(count - 1).bit_length() - 3)
    return -(-int(count) // step) * step
