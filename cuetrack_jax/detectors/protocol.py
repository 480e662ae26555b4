"""What the pipeline asks of a detector."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.errors import reject_unknown
from cuetrack_jax.models.coco import answers_to
from cuetrack_jax.table import Table

MIN_SCORE = 0.1  # the trackers ignore anything weaker


class FrameDetections(NamedTuple):
    boxes: np.ndarray  # [N, 4] x1, y1, x2, y2 in the frame's pixels, or [N, 5] if oriented
    scores: np.ndarray  # [N] in 0..1
    classes: np.ndarray  # [N] indices into the detector's class_names
    embeddings: np.ndarray | None = None  # [N, E]
    # Further [N, ...] columns by name, such as `mask` and `keypoints`; see io/masks.py.
    extras: Mapping[str, np.ndarray] | None = None

    def select(self, rows: np.ndarray) -> "FrameDetections":
        """The rows at these indices, or under this mask."""
        embeddings = None if self.embeddings is None else self.embeddings[rows]
        extras = self.extras and {name: column[rows] for name, column in self.extras.items()}
        return FrameDetections(
            self.boxes[rows], self.scores[rows], self.classes[rows], embeddings, extras
        )

    @classmethod
    def concatenate(cls, parts: Sequence["FrameDetections"]) -> "FrameDetections":
        """The rows of one or more results of one detector."""
        parts = [part for part in parts if len(part.scores)] or parts[:1]
        columns = zip(*(part[:4] for part in parts), strict=True)
        joined: list[Any] = [np.concatenate(one) for one in columns if one[0] is not None]
        found = cls(*joined)
        if not any(part.extras for part in parts):
            return found
        tables = (Table(part.boxes, extras=part.extras) for part in parts)
        return found._replace(extras=Table.concatenate(tables).extras)


class Detector(abc.ABC):
    # A user's function may tell its classes only as it meets them, so read this after each call.
    # It only grows.
    class_names: tuple[str, ...]
    oriented = False  # whether its rows are those of `ct.OrientedBoxes`
    # The height and width that frames are scaled to fit. None for a user's own detector.
    input_size: tuple[int, int] | None = None
    device: str | None = None  # where its network runs, in words; None for a user's own detector
    has_one_scale = False  # It learnt little footage, so it imagines objects in enlarged parts.
    is_reentrant = False  # It runs on the CPU, keeps no state, and two threads may call it at once.

    @abc.abstractmethod
    def __call__(self, frames: Sequence[np.ndarray]) -> list[FrameDetections]:
        """One result for each frame. Frames are [H, W, 3] RGB bytes and may differ in size."""


def class_indices(classes: Sequence[str], class_names: Sequence[str]) -> list[int]:
    """The numbers of the classes asked for, by name or by number. Asking for none gives all."""
    numbers = [str(index) for index in range(len(class_names))]
    spellings = [answers_to(name, class_names) for name in class_names]
    unnamed = set(classes).difference(*spellings)
    unknown = [name for name in classes if name in unnamed and name not in numbers]
    reject_unknown(unknown, class_names, "the class")
    return [
        index
        for index, names in enumerate(spellings)
        if not classes or not names.isdisjoint(classes) or numbers[index] in unnamed
    ]
