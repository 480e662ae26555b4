"""Which parts of a picture the detector sees."""

from collections.abc import Sequence
from typing import Literal

from cuetrack_jax.detectors import Detector, FrameDetections
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.pictures import Picture

Tiles = Literal["auto", "off"] | int | None
_MOST_TILES = 32  # a side


def check_tiles(tiles: object) -> None:
    is_count = type(tiles) is int and 1 <= tiles <= _MOST_TILES
    if not is_count and tiles not in (None, "auto", "off"):
        raise InputError(
            f"`tiles` is {tiles!r}; give auto, off or a number from 1 to {_MOST_TILES}"
        )


class Tiler:
    """One source's choice of tiles."""

    def __init__(self, tiles: Tiles, name: str) -> None:
        self.tiled = 0  # frames that were detected in tiles


def detect(detector: Detector, requests: Sequence[tuple[Tiler, Picture]]) -> list[FrameDetections]:
    """One result for each picture, in its own pixels."""
    return detector([picture.image for _, picture in requests])
