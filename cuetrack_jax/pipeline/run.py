"""One run of a pipeline: the loop from observations to sinks."""

import contextlib
import dataclasses
import logging
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Self

from cuetrack_jax.detectors import Detector
from cuetrack_jax.errors import InputError
from cuetrack_jax.pipeline.feeds import Feed
from cuetrack_jax.pipeline.lanes import Demand, Lane, PictureLane, TableLane
from cuetrack_jax.pipeline.observing import observe
from cuetrack_jax.pipeline.tracked_frame import TrackedFrame

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class SourceSummary:
    """Of one source that has given a frame."""

    name: str
    frames: int
    tracks: int
    paths: tuple[Path, ...]  # the files that are complete


class PipelineRun(Iterator[TrackedFrame]):
    """Tracks as it is iterated. However it ends, its files are completed with everything so far.

    A source or a sink that fails leaves the others running, and is raised at the end.
    """

    def __init__(self, lanes: Sequence[Lane], detector: Detector | None, stride: int) -> None:
        self._lanes, self._demand, self._stop = lanes, Demand(), threading.Event()
        # It must hold no reference to this object, so that leaving a loop closes it at once.
        self._frames = _track(lanes, detector, stride, self._demand, self._stop)

    def __next__(self) -> TrackedFrame:
        return next(self._frames)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._frames.close()

    @property
    def length(self) -> int | None:
        """The frames expected from all sources together, if known."""
        lengths = [lane.length for lane in self._lanes]
        return None if None in lengths else sum(filter(None, lengths))

    @property
    def summaries(self) -> list[SourceSummary]:
        return [
            SourceSummary(lane.source.name, lane.frames, lane.tracks, tuple(lane.completed))
            for lane in self._lanes
            if lane.frames or lane.completed
        ]

    @property
    def stopped(self) -> bool:
        return self._stop.is_set()

    def stop(self) -> None:
        """Ends the run after the frames in hand. Any thread or signal handler may call it."""
        self._stop.set()

    def finish(self, advance: Callable[[int], None] = lambda frames: None) -> list[SourceSummary]:
        """Runs to the end for the sinks' sake. `advance` is told of the frames as they are done."""
        self._demand.frames, self._demand.advance = False, advance
        for _ in self._frames:
            pass
        return self.summaries


def _track(
    lanes: Sequence[Lane],
    detector: Detector | None,
    stride: int,
    demand: Demand,
    stop: threading.Event,
) -> Generator[TrackedFrame, None, None]:
    running: dict[Feed, PictureLane] = {x.feed: x for x in lanes if isinstance(x, PictureLane)}
    failures: list[Exception] = []
    try:
        for lane in lanes:
            if isinstance(lane, TableLane) and not stop.is_set():
                yield from lane.track(demand, stop)
        with contextlib.closing(observe(list(running), detector, stride, stop)) as observations:
            for feed, observation in observations:
                if observation:
                    yield from running[feed].track(observation, demand)
                    continue
                yield from running.pop(feed).end(demand)
                if feed.failure and running:
                    logger.warning("%s; the other sources go on", feed.failure)
        for lane in running.values():
            yield from lane.end(demand)
    except GeneratorExit:
        pass
    except InputError as error:
        failures.append(error)
    finally:
        for lane in lanes:
            lane.close()
    _raise_together([*failures, *(failure for lane in lanes for failure in lane.failures)])


def _raise_together(failures: list[Exception]) -> None:
    for failure in failures:
        if not isinstance(failure, InputError):
            raise failure
    if failures:
        raise InputError("; ".join(map(str, failures)))
