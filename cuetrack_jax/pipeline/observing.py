"""From pictures to all that a tracker is given: detections, camera motion and cuts."""

import collections
import contextlib
import threading
from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

import numpy as np

from cuetrack_jax.detectors import Detector
from cuetrack_jax.io.pictures import Picture
from cuetrack_jax.pipeline.feeds import Feed, read_feeds
from cuetrack_jax.recording import guess_seen_frames
from cuetrack_jax.table import Table


class Observation(NamedTuple):
    picture: Picture
    warp: np.ndarray | None
    cut: bool
    detections: Table | None  # None on a frame that the detector passes over


def observe(
    feeds: Sequence[Feed], detector: Detector | None, stride: int, stop: threading.Event
) -> Generator[tuple[Feed, Observation | None], None, None]:
    """Every frame of every feed, and then None for its end; see its `failure`.

    Each feed's every `stride`-th frame has detections. The detector takes one batch across the
    feeds, and is not asked where a source has recorded detections.
    """
    tables = {feed: feed.source.detections for feed in feeds}
    recorded = {feed: _replay(table) for feed, table in tables.items() if table is not None}
    seen: collections.Counter[Feed] = collections.Counter()
    with contextlib.closing(read_feeds(feeds, stop)) as batches:
        for arrivals, ended in batches:
            due = {feed: picture for feed, picture, *_ in arrivals if seen[feed] % stride == 0}
            seen.update(arrival.feed for arrival in arrivals)
            found = {feed: recorded[feed](due[feed]) for feed in due if feed in recorded}
            if detector and (asked := [feed for feed in due if feed not in recorded]):
                tables_found = _detect(detector, [due[feed] for feed in asked])
                found.update(zip(asked, tables_found, strict=True))
            for feed, picture, warp, cut in arrivals:
                yield feed, Observation(picture, warp, cut, found.get(feed))
            for feed in ended:
                yield feed, None


def _detect(detector: Detector, pictures: list[Picture]) -> list[Table]:
    results = detector([picture.image for picture in pictures])
    return [
        Table(
            found.boxes,
            frames=picture.number,
            times=picture.time,
            scores=found.scores,
            classes=found.classes,
            embeddings=found.embeddings,
            class_names=detector.class_names,
        )
        for picture, found in zip(pictures, results, strict=True)
    ]


def _replay(table: Table) -> Callable[[Picture], Table | None]:
    table = table.in_frame_order()
    frames = np.ascontiguousarray(table.frames)
    numbers = guess_seen_frames(np.bincount(frames, minlength=2)[1:]) + 1
    seen, last = set(numbers.tolist()), numbers[-1]
    stride = int(np.median(np.diff(numbers))) if len(numbers) > 1 else 1

    def detections_of(picture: Picture) -> Table | None:
        if picture.number not in seen and (
            picture.number < last or (picture.number - last) % stride
        ):
            return None
        rows = slice(*frames.searchsorted([picture.number, picture.number + 1]))
        return table[rows].replace(times=picture.time)

    return detections_of
