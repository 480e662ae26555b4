"""What the pipeline gives for each frame."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from cuetrack_jax.pipeline.sources import Source
from cuetrack_jax.table import Table


class _LazyImage:
    """A field that may be given a function, which is called when the field is first read."""

    def __get__(self, frame: Any, kind: type) -> np.ndarray | None:
        if frame is None:
            raise AttributeError("image")  # which tells `dataclass` that it has no default
        if callable(image := vars(frame)["image"]):
            image = vars(frame)["image"] = image()
        return image

    def __set__(
        self, frame: Any, image: Callable[[], np.ndarray | None] | np.ndarray | None
    ) -> None:
        vars(frame)["image"] = image


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TrackedFrame:
    """`ids`, `boxes`, `scores` and `classes` have a row for each track in sight."""

    source: Source
    number: int
    time: float  # seconds since the source's first frame
    image: _LazyImage = _LazyImage()  # [H, W, 3] RGB bytes, if it has any
    tracks: Table  # type: ignore[misc]  # its `detection_rows` point into `detections`
    detections: Table | None  # type: ignore[misc]  # None where the detector did not run
    warp: np.ndarray | None = None  # from the frame before
    cut: bool = False  # a new shot or connection begins here, so every earlier track has ended
    # The IDs that are known to be over with this frame. Only online tracking of pictures tells.
    ended: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, int))
    size: tuple[int, int] | None = None  # the picture's width and height, if known

    def __repr__(self) -> str:
        return f"<Frame {self.number} of {self.source.name} with {len(self.tracks)} tracks>"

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


def chain_warps(warps: Iterable[np.ndarray | None]) -> np.ndarray:
    """[2, 3] the camera's motion over successive frames, where None is no motion."""
    whole = np.eye(2, 3)
    for warp in warps:
        if warp is not None:
            whole = warp[:, :2] @ whole
            whole[:, 2] += warp[:, 2]
    return whole
