"""One source's way through a run, from its tracker to its sinks."""

import contextlib
import dataclasses
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.track_files import writing_tracks
from cuetrack_jax.pipeline.feeds import Feed
from cuetrack_jax.pipeline.observing import Observation
from cuetrack_jax.pipeline.refining import Refiner
from cuetrack_jax.pipeline.sinks import OpenSinks, Outlet
from cuetrack_jax.pipeline.sources import Source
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


class Lane:
    length: int | None  # frames expected

    def __init__(self, source: Source, outlets: Sequence[Outlet]) -> None:
        self.source, self._sinks = source, OpenSinks(source, outlets)
        self.frames = self.tracks = 0

    @property
    def completed(self) -> list[Path]:
        return self._sinks.completed

    @property
    def failures(self) -> list[Exception]:
        return self._sinks.failures

    def close(self) -> None:
        self._sinks.close()


class PictureLane(Lane):
    """Tracks a frame at a time. With `refine`, the frames come out when the source has ended."""

    def __init__(
        self,
        feed: Feed,
        tracker: SourceTracker,
        outlets: Sequence[Outlet],
        *,
        refine: bool,
        sinks_need_images: bool,
    ) -> None:
        super().__init__(feed.source, outlets)
        self.feed, self._tracker, self.length = feed, tracker, feed.pictures.length
        self._refine, self._sinks_need_images = refine, sinks_need_images
        self._refiner = Refiner(tracker.tracker)
        self._settled: list[TrackedFrame] = []
        self._released: Iterator[TrackedFrame] | None = None
        self._refined_ids: set[int] = set()

    @property
    def failures(self) -> list[Exception]:
        return [*filter(None, (self.feed.failure, self._refiner.failure)), *self._sinks.failures]

    def track(self, observation: Observation, demand: Demand) -> Iterator[TrackedFrame]:
        if self.feed.unwanted.is_set():
            return
        try:
            frame = self._tracker(observation)
        except InputError as error:
            self.feed.failure = error
            self.feed.unwanted.set()
            return
        self.frames += 1
        demand.advance(1)
        if self._refine:
            self._settled += self._refiner.push(frame)
            return
        self.tracks = int(frame.ids.max(initial=self.tracks))  # IDs count up from 1
        self._sinks.write(frame)
        if self._sinks.all_failed and not demand.frames:
            self.feed.unwanted.set()
        yield frame

    def end(self, demand: Demand) -> Iterator[TrackedFrame]:
        for frame in self._release(demand.frames):
            self._write_refined(frame)
            yield frame
        self.close()

    def close(self) -> None:
        for frame in self._release(for_caller=False):
            self._write_refined(frame)
        super().close()

    def _release(self, for_caller: bool) -> Iterator[TrackedFrame]:
        if self._released is None:
            frames = self._settled + self._refiner.finish()
            self._released = self._with_images(frames, for_caller or self._sinks_need_images)
            self._warn()
        return self._released

    def _with_images(self, frames: list[TrackedFrame], wanted: bool) -> Iterator[TrackedFrame]:
        """Images come from a second reading, for as long as it lasts."""
        done, reader = 0, self.feed.pictures
        if wanted and frames:
            with contextlib.suppress(InputError), contextlib.closing(reader.read()) as pictures:
                for frame, picture in zip(frames, pictures, strict=False):
                    done += 1
                    yield dataclasses.replace(frame, image=picture.image)
        yield from frames[done:]

    def _write_refined(self, frame: TrackedFrame) -> None:
        self._refined_ids.update(frame.ids.tolist())
        self.tracks = len(self._refined_ids)
        self._sinks.write(frame)

    def _warn(self) -> None:
        if self.feed.dropped:
            message = "%s: %d frames were dropped to keep up; see `stride` and `input_size`"
            logger.warning(message, self.source.name, self.feed.dropped)
        if self.frames:
            self._tracker.warn()


class TableLane(Lane):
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
    ) -> None:
        super().__init__(source, outlets)
        self._recording, self._tracker, self._refine, self._path = recording, tracker, refine, path
        self._has_sinks, frames = bool(outlets), recording.detections.frames
        self._numbers = np.arange(frames.min(initial=1), frames.max(initial=0) + 1)
        self.length = len(self._numbers)

    def track(self, demand: Demand, stop: threading.Event) -> Iterator[TrackedFrame]:
        try:
            track = refine_recordings if self._refine else track_recordings
            (tracks,) = track(self._tracker, [self._recording])
        except InputError as error:
            self.failures.append(error)
            return
        self.frames, self.tracks = len(self._numbers), len(np.unique(tracks.ids))
        self._write(tracks)
        demand.advance(self.frames)
        for frame in self._by_frame(tracks) if demand.frames or self._has_sinks else ():
            self._sinks.write(frame)
            yield frame
            if stop.is_set():
                break
        self.close()

    def _write(self, tracks: Table) -> None:
        try:
            if self._path:
                with writing_tracks(self._path) as write:
                    write(tracks)
                self.completed.append(self._path)
        except InputError as error:
            self.failures.append(error)

    def _by_frame(self, tracks: Table) -> Iterator[TrackedFrame]:
        whole, warps = self._recording.detections, self._recording.warps
        times = self._recording.frame_times()
        order = np.argsort(whole.frames, kind="stable")
        found_in, tracked_in = whole.frames[order], np.ascontiguousarray(tracks.frames)
        for index, number in enumerate(self._numbers.tolist()):
            time = float(times[index])
            rows = order[slice(*found_in.searchsorted([number, number + 1]))]
            own = tracks[slice(*tracked_in.searchsorted([number, number + 1]))]
            places = np.where(own.detection_rows < 0, -1, rows.searchsorted(own.detection_rows))
            own, warp = own.replace(detection_rows=places), None if warps is None else warps[index]
            yield TrackedFrame(self.source, number, time, None, own, whole[rows], warp)
