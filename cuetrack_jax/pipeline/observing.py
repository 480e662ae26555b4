"""From pictures to all that a tracker is given: detections, camera motion and cuts."""

import contextlib
import threading
from collections.abc import Callable, Generator, Mapping

import numpy as np

from cuetrack_jax.detectors import Detector
from cuetrack_jax.io.pictures import Picture
from cuetrack_jax.pipeline import tiles
from cuetrack_jax.pipeline.feeds import Feed, read_feeds
from cuetrack_jax.pipeline.side_by_side import SideBySide, gains_side_by_side
from cuetrack_jax.pipeline.sources import Source
from cuetrack_jax.pipeline.stride import Observation, Schedule
from cuetrack_jax.recording import guess_seen_frames
from cuetrack_jax.table import Table


class Observer:
    """Which frames of one feed the detector sees, and which parts of them.

    If it `looks_ahead`, only the first picture that the schedule wants is detected for it. The next
    is begun meanwhile and counts only if it is still wanted, so no result depends on looking ahead.
    """

    def __init__(
        self, schedule: Schedule, tiler: tiles.Tiler, *, looks_ahead: bool = False
    ) -> None:
        self.schedule, self.tiler, self.looks_ahead = schedule, tiler, looks_ahead
        self.detected = 0  # frames


def observe(
    observers: Mapping[Feed, Observer], detector: Detector | None, stop: threading.Event
) -> Generator[tuple[Feed, Observation | None], None, None]:
    """Every frame of every feed, and then None for its end; see its `failure`.

    The detector takes one batch across the feeds.
    """
    running: dict[Feed, Observer] = {}
    with contextlib.ExitStack() as stack:
        if detector and gains_side_by_side(detector):
            detector = stack.enter_context(contextlib.closing(SideBySide(detector)))
        deliveries = stack.enter_context(contextlib.closing(read_feeds(list(observers), stop)))
        for arrivals, ended in deliveries:
            for arrival in arrivals:
                running.setdefault(arrival.feed, observers[arrival.feed]).schedule.add(arrival)
            for feed in ended:
                running.setdefault(feed, observers[feed]).schedule.end()
            while True:
                for feed, observer in running.items():
                    yield from ((feed, one) for one in observer.schedule.ready())
                wanted = [pair for one in running.values() for pair in _wanted(one, detector)]
                if not wanted:
                    break
                if stop.is_set():
                    return
                assert detector is not None
                _detect(detector, wanted)
            for feed in ended:
                del running[feed]
                yield feed, None


def _wanted(observer: Observer, detector: Detector | None) -> list[tuple[Observer, Picture]]:
    pictures = observer.schedule.wanted()
    if observer.looks_ahead and isinstance(detector, SideBySide):
        for picture in pictures if observer.schedule.is_certain or detector.is_small else ():
            detector.begin(picture.image)
        del pictures[1:]
    return [(observer, picture) for picture in pictures]


def _detect(detector: Detector, wanted: list[tuple[Observer, Picture]]) -> None:
    results = tiles.detect(detector, [(observer.tiler, picture) for observer, picture in wanted])
    for (observer, picture), found in zip(wanted, results, strict=True):
        observer.detected += 1
        observer.schedule.found[picture.number] = Table(
            found.boxes,
            frames=picture.number,
            times=picture.time,
            scores=found.scores,
            classes=found.classes,
            embeddings=found.embeddings,
            class_names=detector.class_names,
            extras=found.extras,
        )


def replay(source: Source) -> Callable[[Picture], Table | None]:
    """A source's recorded detections by picture; None for one that their detector did not see."""
    assert source.detections is not None
    table = source.detections.in_frame_order()
    frames = np.ascontiguousarray(table.frames)
    is_seen = _guess_seen(frames) if source.seen is None else set(source.seen.tolist()).__contains__

    def detections_of(picture: Picture) -> Table | None:
        rows = slice(*frames.searchsorted([picture.number, picture.number + 1]))
        if rows.start == rows.stop and not is_seen(picture.number):
            return None
        return table[rows].replace(times=picture.time)

    return detections_of


def _guess_seen(frames: np.ndarray) -> Callable[[int], bool]:
    """For a file that does not say. After its last row, the detector keeps its usual stride."""
    numbers = guess_seen_frames(np.bincount(frames, minlength=2)[1:]) + 1
    seen, last = set(numbers.tolist()), numbers[-1]
    stride = int(np.median(np.diff(numbers))) if len(numbers) > 1 else 1
    return lambda number: number in seen or (number > last and (number - last) % stride == 0)
