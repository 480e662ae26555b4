"""One live stream's frame into a program's vectors, and its result out of them.

This is most of a live call's Python, so every view is made beforehand.
"""

import functools
import struct

import numpy as np

from cuetrack_jax.runtime import wire
from cuetrack_jax.runtime.frames import Frame
from cuetrack_jax.runtime.results import NO_IDS, Result, ended_ids
from cuetrack_jax.runtime.wire import Summary

_write_head = struct.Struct("12f").pack_into  # `wire.Inputs` up to the boxes, for one frame
_read_summary = struct.Struct(f"{wire.SUMMARY_SIZE}i").unpack_from
_COUNTS = 64
_STILL = tuple(wire.STILL.ravel().tolist())


class Lane:
    def __init__(
        self, inputs: wire.Inputs, vector: np.ndarray, outputs: np.ndarray, slots: int
    ) -> None:
        self.inputs = inputs
        self._head, self._summary = vector.data, outputs.data
        self._has_embeddings = inputs.embeddings.size > 0
        planes = wire.split_planes(outputs, *inputs.boxes.shape, slots)
        self._ended = planes.ended_ids
        given = inputs.boxes, inputs.scores, inputs.classes, inputs.embeddings
        found = planes.ids, planes.boxes, planes.classes
        self._given = functools.lru_cache(_COUNTS)(lambda count: [rows[:count] for rows in given])
        self._found = functools.lru_cache(_COUNTS)(lambda count: [rows[:count] for rows in found])

    def write(self, frame: Frame, dt: float, frame_size: tuple[float, float]) -> None:
        boxes, scores, classes, embeddings, _, warp, _ = frame
        count, warp = len(scores), _STILL if warp is None else tuple(warp.flat)
        _write_head(*(self._head, 0, 1, count, dt) + warp + frame_size + (classes is not None,))
        given = self._given(count)
        given[0][...], given[1][...] = boxes, scores
        if classes is not None:
            given[2][...] = classes
        if self._has_embeddings:
            given[3][...] = 0 if embeddings is None else embeddings

    def summary(self) -> Summary:
        return tuple.__new__(Summary, _read_summary(self._summary))

    def result(self, summary: Summary, count: int) -> Result:
        ids, boxes, classes = self._found(count)
        first, after = summary.first_new_id, summary.next_id
        began = np.arange(first, after, dtype=np.int32) if after > first else NO_IDS
        ended = ended_ids(self._ended, summary) if summary.ended else NO_IDS
        fields = ids.copy(), boxes.copy(), classes.copy(), summary.invalid, began, ended, None
        return tuple.__new__(Result, fields)  # in half the time of `Result(...)`
