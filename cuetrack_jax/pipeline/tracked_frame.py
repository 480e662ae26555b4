"""What the pipeline gives for each frame."""

import dataclasses

import numpy as np

from cuetrack_jax.pipeline.sources import Source
from cuetrack_jax.table import Table


@dataclasses.dataclass(frozen=True, eq=False)
class TrackedFrame:
    """`ids`, `boxes`, `scores` and `classes` have a row for each track in sight."""

    source: Source = dataclasses.field(repr=False)
    number: int
    time: float  # seconds since the source's first frame
    image: np.ndarray | None = dataclasses.field(repr=False)  # [H, W, 3] RGB bytes, if it has any
    tracks: Table  # its `detection_rows` point into `detections`
    detections: Table | None  # None where the detector did not run
    warp: np.ndarray | None = dataclasses.field(default=None, repr=False)  # from the frame before
    cut: bool = False  # a new shot or connection begins here, so every earlier track has ended
    # The IDs that are known to be over with this frame. Only online tracking of pictures tells.
    ended: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, int), repr=False)

    @property
    def ids(self) -> np.ndarray:
        return self.tracks.ids

    @property
    def boxes(self) -> np.ndarray:
        """[N, 4] x1, y1, x2, y2; from an oriented detector, [N, 5] cx, cy, width, height, angle."""
        return self.tracks.boxes

    @property
    def scores(self) -> np.ndarray:
        return self.tracks.scores

    @property
    def classes(self) -> np.ndarray:
        """Indices into `class_names`, or -1."""
        return self.tracks.classes

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.tracks.class_names
