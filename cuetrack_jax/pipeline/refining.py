"""Holding a recording's frames back until hindsight has settled their tracks."""

import dataclasses

import numpy as np

from cuetrack_jax.pipeline.tracked_frame import TrackedFrame
from cuetrack_jax.recording import Recording, stack_warps
from cuetrack_jax.refinement.recordings import (
    Part,
    Span,
    Stitcher,
    plan_window,
    refine_parts,
    with_extras_of,
)
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker

_CHECK_EVERY = 64  # frames: whether a window is complete


class Refiner:
    """Takes one source's frames with their online tracks, and gives them back refined, in order.

    They come back up to a window later, and without their images. If refining fails, `failure` says
    why, and the frames from there on keep their online tracks.
    """

    def __init__(self, tracker: Tracker) -> None:
        self._tracker, self._stitcher = tracker, Stitcher()
        self._frames: list[TrackedFrame] = []
        self._counts: list[int] = []  # of each held frame's detections
        self._begin = 0  # the first held frame that is not settled; those before are its past
        self._frames_gone = self._rows_gone = 0
        self.failure: Exception | None = None

    def push(self, frame: TrackedFrame) -> list[TrackedFrame]:
        """The earlier frames that this one lets us settle; often none."""
        self._frames.append(dataclasses.replace(frame, image=None))
        self._counts.append(0 if frame.detections is None else len(frame.detections))
        if len(self._frames) % _CHECK_EVERY or (span := self._plan()).stop == len(self._frames):
            return []
        return self._settle(span)

    def finish(self) -> list[TrackedFrame]:
        """All the frames that are still held."""
        settled = []
        while self._begin < len(self._frames):
            settled += self._settle(self._plan())
        return settled

    def _plan(self) -> Span:
        times = np.array([frame.time for frame in self._frames])
        return plan_window(self._tracker, times, np.cumsum([0, *self._counts]), self._begin)

    def _settle(self, span: Span) -> list[TrackedFrame]:
        self._frames_gone += span.first
        self._rows_gone += sum(self._counts[: span.first])
        del self._frames[: span.first], self._counts[: span.first]
        span = Span(*(index - span.first for index in span))
        core, self._begin = self._frames[span.begin : span.end], span.end
        if self.failure is None:
            try:
                tracks = self._refined(span)
            except Exception as error:
                self.failure = error
        if self.failure is not None:  # their IDs must not be those of the tracks already settled
            tracks = [one.tracks.replace(ids=one.ids + self._stitcher.last_id) for one in core]
        return [
            dataclasses.replace(frame, tracks=own, ended=frame.ended[:0])
            for frame, own in zip(core, tracks, strict=True)
        ]

    def _refined(self, span: Span) -> list[Table]:
        """The tracks of each frame of the core."""
        frames, counts = self._frames[: span.stop], self._counts[: span.stop]
        numbers, starts = np.arange(1, len(frames) + 1), np.cumsum([0, *counts])
        found = Table.concatenate(one.detections for one in frames if one.detections is not None)
        recording = Recording(
            found.replace(frames=numbers.repeat(counts)),
            frames[0].source.fps,
            name=frames[0].source.name,
            times=np.array([one.time for one in frames]),
            warps=stack_warps(one.warp for one in frames),
            cuts=tuple(numbers[1:][[one.cut for one in frames[1:]]].tolist()),
            seen=numbers[[one.detections is not None for one in frames]],
            frame_size=tuple(np.max([one.size or (0, 0) for one in frames], axis=0).tolist()),
        )
        (tracks,) = refine_parts(self._tracker, [Part(recording)])
        in_source = Span(*(index + self._frames_gone for index in span))
        tracks = self._stitcher.settle(
            with_extras_of(found, tracks), in_source, self._rows_gone + np.arange(len(found))
        )
        places, rows = tracks.frames - self._frames_gone, tracks.detection_rows
        tracks = tracks.replace(
            frames=np.array([one.number for one in frames])[places],
            detection_rows=np.where(rows < 0, -1, rows - self._rows_gone - starts[places]),
            class_names=found.class_names,
        )
        return tracks.by_frame([one.number for one in frames[span.begin : span.end]])
