"""Array sizes. Larger arrays take longer and each size is compiled, so there are few sizes."""

from typing import NamedTuple

from cuetrack_jax.errors import InputError
from cuetrack_jax.limits import MAX_DETECTIONS, MAX_TRACKS

_SMALL_SIZES = (32, 48, 64, 80, 96, 128, 160, 192, 256)
_FEWEST_LIVE_TRACKS = 48  # fewer would soon be outgrown, and save little
_FEWEST_RECORDED_TRACKS = 64  # outgrowing them also repeats a run of frames
_SLOTS_A_ROW = 1.25  # lost tracks need slots too


class Capacity(NamedTuple):
    tracks: int
    detections: int  # in one frame
    embedding: int = 0
    frames: int = 1  # in one call

    @property
    def rows(self) -> int:
        """The rows of all frames in one call. If frames are full, a call holds fewer of them."""
        usual = max(self.detections // 4, min(self.detections, 32)) if self.frames > 1 else 0
        return self.frames * usual + self.detections  # the last frame is read with its padding

    def holding(self, tracks: int, detections: int) -> "Capacity":
        """The next capacity that is large enough. Live ones grow faster, to compile less often."""
        if tracks > MAX_TRACKS:
            raise InputError(
                f"more than {MAX_TRACKS:,} tracks are alive, which is the limit; "
                "raise birth_score or lower memory"
            )

        def grown(size: int, needed: int, factor: float, most: int) -> int:
            while size < needed:
                size = size_for(round(size * factor))
            return min(size, most)

        detections = grown(self.detections, detections, 2, MAX_DETECTIONS)
        factor = 1.5 if self.frames == 1 else 1.25
        tracks = grown(self.tracks, max(tracks, detections), factor, MAX_TRACKS)
        return self._replace(tracks=tracks, detections=detections)

    def doubled(self) -> "Capacity":
        detections = min(2 * self.detections, MAX_DETECTIONS)
        return self._replace(tracks=min(2 * self.tracks, MAX_TRACKS), detections=detections)


def starting_capacity(detections: int, embedding: int = 0, frames: int = 1) -> Capacity:
    fewest = _FEWEST_LIVE_TRACKS if frames == 1 else _FEWEST_RECORDED_TRACKS
    tracks = size_for(max(round(_SLOTS_A_ROW * detections), fewest))
    return Capacity(tracks, size_for(detections), embedding, frames)


def size_for(count: int) -> int:
    """The smallest size that holds `count`. Above 256, there are four to each doubling."""
    if count <= _SMALL_SIZES[-1]:
        return next(size for size in _SMALL_SIZES if size >= count)
    step = 2 ** (int(count - 1).bit_length() - 3)
    return -(-int(count) // step) * step
