"""A generated junction whose vehicles' turns and times are known."""

from typing import NamedTuple

import numpy as np

from cuetrack_jax.table import Table

ARMS = ("north", "east", "south", "west")
CLASSES = ("car", "bus", "bicycle")
FRAME_SIZE = (1000, 1000)
_MIDDLE, _REACH, _GATE = 500, 440, 220  # pixels: the centre, and from it to the ends and the lines
_OUTWARD = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])

SITE = """version = 1

[cameras."*"]
point = "centre"
ground = [[0, 0, 0, 0], [1000, 0, 100, 0], [1000, 1000, 100, 100], [0, 1000, 0, 100]]
zones = { box = [[400, 400], [600, 400], [600, 600], [400, 600]] }

[cameras."*".lines]
north = [[420, 280], [580, 280]]
east = [[720, 420], [720, 580]]
south = [[580, 720], [420, 720]]
west = [[280, 580], [280, 420]]
"""


class Vehicles(NamedTuple):
    """N vehicles. Each comes down one arm and leaves by one, which may be the same."""

    first_frames: np.ndarray
    lengths: np.ndarray  # frames
    origins: np.ndarray  # into ARMS
    destinations: np.ndarray
    classes: np.ndarray

    def frames_at_lines(self) -> tuple[np.ndarray, np.ndarray]:
        """When each is on its origin's line and on its destination's, with fractions."""
        share = (_REACH - _GATE) / (2 * _REACH)
        return tuple(self.first_frames + (self.lengths - 1) * at for at in (share, 1 - share))


def vehicles(count: int, frames: int, seed: int = 0) -> Vehicles:
    """They are in view for 100 frames on average, all between frames 1 and `frames`."""
    random = np.random.default_rng(seed)
    return Vehicles(  # type: ignore[call-arg]
        np.sort(random.integers(1, frames - 120, count)),
        random.integers(80, 121, count),
        *random.integers(0, 4, (2, count)),
        random.choice(3, count, p=[0.8, 0.1, 0.1]),
    )


def tracks(fleet: Vehicles, fps: float, first: int = 1, last: int = 2**62) -> Table:
    """Frames `first` to `last`, with boxes that shake by a pixel. IDs count from 1."""
    ids = np.flatnonzero(
        (fleet.first_frames <= last) & (fleet.first_frames + fleet.lengths > first)
    )
    lengths = fleet.lengths[ids]
    ids = np.repeat(ids, lengths)
    ages = np.arange(len(ids)) - np.repeat(lengths.cumsum() - lengths, lengths)
    along = (2 * ages / (fleet.lengths[ids] - 1) - 1) * _REACH
    arms = np.where(along < 0, fleet.origins[ids], fleet.destinations[ids])
    shake = np.column_stack([np.sin(ages * 2.1 + ids), np.cos(ages * 1.3 + ids)])
    centres = _MIDDLE + np.abs(along)[:, None] * _OUTWARD[arms] + shake
    frames = fleet.first_frames[ids] + ages
    table = Table(
        np.hstack([centres - 20, centres + 20]).round(2),
        frames=frames,
        times=(frames - 1) / fps,
        ids=ids + 1,
        scores=0.9,
        classes=fleet.classes[ids],
        class_names=CLASSES,
    )
    return table[(frames >= first) & (frames <= last)].in_frame_order()
