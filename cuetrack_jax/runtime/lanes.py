"""One live stream's frame into a program's vectors, and its result out of them.

This is most of a live call's Python, so every view is made beforehand.
"""

import struct

import numpy as np

from cuetrack_jax.runtime import wire
from cuetrack_jax.runtime.frames import Frame
from cuetrack_jax.runtime.results import NO_IDS, Result, ended_ids, read_summary
from cuetrack_jax.runtime.wire import Summary

_write_head = struct.Struct("12f").pack_into  # `wire.Inputs` up to the boxes, for one frame
_STILL = tuple(wire.STILL.ravel().tolist())


class Lane:
    def __init__(
        self, inputs: wire.Inputs, vector: np.ndarray, outputs: np.ndarray, slots: int
    ) -> None:
        self.inputs = inputs
        self._head, self._summary = vector.data, outputs.data
        self._boxes, self._scores = inputs.boxes, inputs.scores
        self._embeddings = inputs.embeddings if inputs.embeddings.size else None
        rows, columns = inputs.boxes.shape
        self._planes = wire.split_planes(outputs, rows, columns, slots)

    def write(self, frame: Frame, dt: float, frame_size: tuple[float, float]) -> None:
        boxes, scores, classes, embeddings, _, warp, _ = frame
        count, is_classed = len(scores), classes is not None
        a, b, c, d, e, f = _STILL if warp is None else warp.flat
        width, height = frame_size
        _write_head(self._head, 0, 1.0, count, dt, a, b, c, d, e, f, width, height, is_classed)
        self._boxes[:count] = boxes
        self._scores[:count] = scores
        if is_classed:
            self.inputs.classes[:count] = classes
        if self._embeddings is not None:
            self._embeddings[:count] = 0 if embeddings is None else embeddings

    def summary(self) -> Summary:
        return read_summary(self._summary)

    def result(self, summary: Summary, count: int) -> Result:
        ids, classes, boxes, ended = self._planes
        first, after = summary.first_new_id, summary.next_id
        began = np.arange(first, after, dtype=np.int32) if after > first else NO_IDS
        ended = ended_ids(ended, summary)
        fields = (
            ids[:count].copy(),
            boxes[:count].copy(),
            classes[:count].copy(),
            summary.invalid,
            began,
            ended,
            None,
        )
        return tuple.__new__(Result, fields)  # in half the time of `Result(...)`
