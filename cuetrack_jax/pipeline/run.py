"""One run of a pipeline: the loop from observations to sinks."""

import contextlib
import logging
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Self

from cuetrack_jax.detectors import Detector
from cuetrack_jax.errors import InputError
from cuetrack_jax.pipeline.appearance import Appearance
from cuetrack_jax.pipeline.feeds import Feed
from cuetrack_jax.pipeline.observing import observe
from cuetrack_jax.pipeline.source_runs import Demand, PictureRun, SourceRun, SourceSummary, TableRun
from cuetrack_jax.pipeline.tracked_frame import TrackedFrame

logger = logging.getLogger(__name__)


class PipelineRun(Iterator[TrackedFrame]):
    """Tracks as it is iterated. However it ends, its files get everything so far.

    Those of a recording that was not tracked to its end have `.partial` names. A source or a
    sink that fails leaves the others running, and is raised at the end.
    """

    def __init__(
        self, runs: Sequence[SourceRun], detector: Detector | None, appearance: Appearance
    ) -> None:
        self._detector, self._appearance = detector, appearance
        self._runs, self._demand, self._stop = runs, Demand(), threading.Event()
        # It must hold no reference to this object, so that leaving a loop closes it at once.
        self._frames = _track(runs, detector, self._demand, self._stop)

    def __next__(self) -> TrackedFrame:
        return next(self._frames)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._frames.close()

    @property
    def length(self) -> int | None:
        """The frames expected from all sources together, if known."""
        lengths = [run.length for run in self._runs]
        return None if None in lengths else sum(filter(None, lengths))

    @property
    def summaries(self) -> list[SourceSummary]:
        summaries = (run.summary for run in self._runs)
        return [one for one in summaries if one.frames or one.paths]

    @property
    def devices(self) -> dict[str, str]:
        """Where the "detector" and the "embedder" run, for those that are loaded and tell."""
        networks = {"detector": self._detector, "embedder": self._appearance.embedder}
        devices = {role: getattr(network, "device", None) for role, network in networks.items()}
        return {role: device for role, device in devices.items() if device}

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
    runs: Sequence[SourceRun],
    detector: Detector | None,
    demand: Demand,
    stop: threading.Event,
) -> Generator[TrackedFrame, None, None]:
    running: dict[Feed, PictureRun] = {x.feed: x for x in runs if isinstance(x, PictureRun)}
    failures: list[Exception] = []
    try:
        for run in runs:
            if isinstance(run, TableRun) and not stop.is_set():
                yield from run.track(demand, stop)
        observers = {feed: run.observer for feed, run in running.items()}
        with contextlib.closing(observe(observers, detector, stop)) as observations:
            for feed, observation in observations:
                if observation:
                    yield from running[feed].track(observation, demand)
                    continue
                yield from running.pop(feed).end(
                    read_to_end=feed.is_exhausted and not feed.unwanted.is_set()
                )
                if feed.failure and running:
                    logger.warning("%s; the other sources go on", feed.failure)
        for run in running.values():
            yield from run.end(read_to_end=False)
    except GeneratorExit:
        pass
    except InputError as error:
        failures.append(error)
    finally:
        for run in runs:
            run.close()
    _raise_together([*failures, *(failure for run in runs for failure in run.failures)])


def _raise_together(failures: list[Exception]) -> None:
    for failure in failures:
        if not isinstance(failure, InputError):
            raise failure
    if failures:
        raise InputError("; ".join(map(str, failures)))
