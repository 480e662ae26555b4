"""One live frame's result on its way out of an engine."""

import struct
from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.shapes.boxes import Boxes
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.class_names import ClassNames
from cuetrack_jax.limits import MAX_CLASS, odd_scores_error
from cuetrack_jax.runtime.origins import Origins
from cuetrack_jax.runtime.wire import SUMMARY_SIZE, Summary, split_planes

NO_IDS = np.frombuffer(b"", np.int32)
_unpack_summary = struct.Struct(f"{SUMMARY_SIZE}i").unpack_from


class Result(NamedTuple):
    """`ids`, `boxes` and `classes` have one entry for each input row, in input order."""

    ids: np.ndarray  # [N] -1 where the row belongs to no confirmed track
    boxes: np.ndarray  # [N, K] the track's filtered box, or the row's own where the ID is -1
    classes: np.ndarray  # [N] the track's majority class, likewise
    invalid: int  # rows passed over for an empty, inverted or non-finite box or score
    began: np.ndarray = NO_IDS  # the IDs that were given out in this frame
    ended: np.ndarray = NO_IDS  # those that were given up, and will not come again
    error: InputError | None = None  # from a `StreamBatch`: why this camera's frame was refused

    def named(self, names: ClassNames) -> "Result":
        """Once classes have been given by name, they come back by name."""
        return self._replace(classes=names.named(self.classes)) if names.names else self

    @staticmethod
    def refusal(error: InputError, columns: int) -> "Result":
        return Result(NO_IDS, np.empty((0, columns), np.float32), NO_IDS, 0, error=error)


def read_summary(vector: Any) -> Summary:
    """Of an output vector, or quicker of its memoryview."""
    return tuple.__new__(Summary, _unpack_summary(vector))


def check_form(summary: Summary, shape: Shape, boxes: np.ndarray, scores: np.ndarray) -> None:
    """Raises if the outputs show that the frame as a whole was given in the wrong form."""
    if summary.odd_scores:
        raise odd_scores_error(scores)
    if summary.odd_classes:
        raise InputError(f"class numbers must be at most {MAX_CLASS:,}")
    # One inverted box is a glitch, even on its own; a majority of several is a wrong format.
    if 2 * summary.invalid > len(boxes) and isinstance(shape, Boxes):
        inverted = (boxes[:, 2:] < boxes[:, :2]).any(axis=1) & np.isfinite(boxes).all(axis=1)
        if inverted.sum() > max(len(boxes) / 2, 1):
            raise InputError(
                f"{inverted.sum()} of {len(boxes)} boxes have x2 < x1 or y2 < y1; "
                "are they x,y,w,h? Pass x1,y1,x2,y2"
            )


def ended_ids(plane: np.ndarray, summary: Summary) -> np.ndarray:
    return np.sort(plane)[-summary.ended :] if summary.ended else NO_IDS


def restored(result: Result, origins: Origins, stream: int) -> Result:
    return result._replace(boxes=origins.restored(stream, result.boxes))


def read_prediction(vector: np.ndarray, slots: int, columns: int) -> Result:
    """One row for each track in sight."""
    ids, classes, boxes, ended = split_planes(vector, slots, columns, slots)
    in_sight, ended = ids > 0, ended_ids(ended, read_summary(vector))
    return Result(ids[in_sight], boxes[in_sight], classes[in_sight], 0, ended=ended)
