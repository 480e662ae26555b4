"""One source's way through a run, from its tracker to its sinks."""

import collections
import dataclasses
import functools
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.track_files import writing_tracks
from cuetrack_jax.pipeline.feeds import Feed
from cuetrack_jax.pipeline.observing import Observer
from cuetrack_jax.pipeline.refining import Refiner
from cuetrack_jax.pipeline.rereading import Rereading
from cuetrack_jax.pipeline.sinks import OpenSinks, Outlet
from cuetrack_jax.pipeline.sources import Source
from cuetrack_jax.pipeline.stride import Observation
from cuetrack_jax.pipeline.tracked_frame import TrackedFrame
from cuetrack_jax.pipeline.tracking import SourceTracker
from cuetrack_jax.recording import Recording
from cuetrack_jax.refinement.recordings import refine_recordings
from cuetrack_jax.runtime.recordings import track_recordings
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker

logger = logging.getLogger(__name__)


@dataclasses.dataclass
class Demand:
    """What the run's caller wants, beside the sinks."""

    frames: bool = True
    advance: Callable[[int], None] = lambda frames: None


@dataclasses.dataclass(frozen=True)
class SourceSummary:
    """Of one source that has given a frame."""

    name: str
    frames: int
    tracks: int
    paths: tuple[Path, ...]  # the files that were written
    detected: int | None = None  # frames that the detector saw; None for recorded detections
    tiled: int = 0  # those of them that it saw in tiles
    finished: bool = True  # False for a recording that was not tracked to its end


class SourceRun:
    length: int | None  # frames expected

    def __init__(self, source: Source, outlets: Sequence[Outlet]) -> None:
        self.source, self._sinks = source, OpenSinks(source, outlets)
        self._frames = self._tracks = 0
        self._finished = False

    @property
    def summary(self) -> SourceSummary:
        counts, paths = (self._frames, self._tracks), tuple(self._sinks.completed)
        return SourceSummary(self.source.name, *counts, paths, finished=self._finished)

    @property
    def failures(self) -> list[Exception]:
        return self._sinks.failures

    def close(self) -> None:
        self._sinks.close(self._finished)


class PictureRun(SourceRun):
    """Tracks a frame at a time. With `refine`, the frames come out up to a window later."""

    def __init__(
        self,
        feed: Feed,
        observer: Observer,
        tracker: SourceTracker,
        outlets: Sequence[Outlet],
        *,
        refine: bool,
    ) -> None:
        super().__init__(feed.source, outlets)
        self.feed, self.observer, self.length = feed, observer, feed.pictures.length
        self._tracker, self._refiner = tracker, Refiner(tracker.tracker) if refine else None
        self._images = Rereading(feed.pictures)
        self._unwritten: collections.deque[TrackedFrame] = collections.deque()
        self._ids: set[int] = set()  # of the refined tracks
        self._has_ended, self._refines = False, refine
        self._refiner_failure: Exception | None = None

    @property
    def summary(self) -> SourceSummary:
        detected = self.observer.detected if self.source.detections is None else None
        return dataclasses.replace(
            super().summary, detected=detected, tiled=self.observer.tiler.tiled
        )

    @property
    def failures(self) -> list[Exception]:
        own = self.feed.failure, self._refiner_failure
        return [*filter(None, own), *self._sinks.failures]

    def track(self, observation: Observation, demand: Demand) -> Iterator[TrackedFrame]:
        if self.feed.unwanted.is_set():
            return
        try:
            frame = self._tracker(observation)
        except InputError as error:
            self.feed.failure = error
            self.feed.unwanted.set()
            return
        self.observer.schedule.learn(frame)
        self._frames += 1
        demand.advance(1)
        self._unwritten += self._refiner.push(frame) if self._refiner else [frame]
        yield from self._write()
        if self._sinks.all_failed and not demand.frames:
            self.feed.unwanted.set()

    def end(self, *, read_to_end: bool) -> Iterator[TrackedFrame]:
        """The frames that are still held. For a camera, wherever it stops is the end."""
        if not self._has_ended:
            is_camera = not (self.source.repeatable or self.length)
            is_whole = (read_to_end or self._frames == self.length) and not self.feed.failure
            self._has_ended, self._finished = True, is_camera or is_whole
            if self._refiner:
                self._unwritten += self._refiner.finish()
                self._refiner_failure, self._refiner = self._refiner.failure, None
            self._warn()
        yield from self._write()
        self._images.close()
        self._tracker.close()
        super().close()

    def close(self) -> None:
        for _ in self.end(read_to_end=False):
            pass

    def _write(self) -> Iterator[TrackedFrame]:
        while self._unwritten:
            frame = self._unwritten.popleft()
            if self._refines:
                frame = dataclasses.replace(
                    frame, image=functools.partial(self._images, frame.number)
                )
                self._ids.update(frame.ids.tolist())
            # Online IDs count up from 1, so a camera's need not be kept.
            self._tracks = len(self._ids) or int(frame.ids.max(initial=self._tracks))
            self._sinks.write(frame)
            yield frame

    def _warn(self) -> None:
        if self.feed.dropped:
            message = "%s: %d frames were dropped to keep up; see `stride` and `input_size`"
            logger.warning(message, self.source.name, self.feed.dropped)
        if self._frames:
            self._tracker.warn(self._tracks > 0 or any(len(one.ids) for one in self._unwritten))


class TableRun(SourceRun):
    """Tracks and writes a source without pictures in one go, which is far faster than by frames."""

    def __init__(
        self,
        recording: Recording,
        source: Source,
        tracker: Tracker,
        outlets: Sequence[Outlet],
        *,
        refine: bool,
        path: Path | None,
        keep_angles: bool,
    ) -> None:
        super().__init__(source, outlets)
        self._recording, self._tracker, self._refine, self._path = recording, tracker, refine, path
        self._has_sinks, self._keep_angles = bool(outlets), keep_angles
        self._numbers = recording.frames()
        self.length = len(self._numbers)

    def track(self, demand: Demand, stop: threading.Event) -> Iterator[TrackedFrame]:
        try:
            track = refine_recordings if self._refine else track_recordings
            (tracks,) = track(self._tracker, [self._recording])
        except InputError as error:
            self.failures.append(error)
            return
        self._frames, self._tracks = len(self._numbers), len(np.unique(tracks.ids))
        self._write(tracks)
        demand.advance(self._frames)
        self._finished = not self._has_sinks
        for frame in self._by_frame(tracks) if demand.frames or self._has_sinks else ():
            self._sinks.write(frame)
            yield frame
            if stop.is_set():
                break
        else:
            self._finished = True
        self.close()

    def _write(self, tracks: Table) -> None:
        try:
            if self._path:
                with writing_tracks(self._path, keep_angles=self._keep_angles) as write:
                    write(tracks)
                self._sinks.completed.append(self._path)
        except InputError as error:
            self.failures.append(error)

    def _by_frame(self, tracks: Table) -> Iterator[TrackedFrame]:
        whole, warps = self._recording.detections, self._recording.warps
        times, cuts = self._recording.frame_times(), set(self._recording.cuts)
        order = np.argsort(whole.frames, kind="stable")
        found_in, tracked_in = whole.frames[order], np.ascontiguousarray(tracks.frames)
        for index, number in enumerate(self._numbers.tolist()):
            time = float(times[index])
            rows = order[slice(*found_in.searchsorted([number, number + 1]))]
            own = tracks[slice(*tracked_in.searchsorted([number, number + 1]))]
            places = np.where(own.detection_rows < 0, -1, rows.searchsorted(own.detection_rows))
            own, warp = own.replace(detection_rows=places), None if warps is None else warps[index]
            yield TrackedFrame(
                self.source,
                number,
                time,
                None,
                own,
                whole[rows],
                warp,
                number in cuts,
                size=self.source.frame_size,
            )
