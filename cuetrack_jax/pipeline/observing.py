"""From frames to all that a tracker is given: detections and camera motion."""

import collections
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cuetrack_jax import rows as mot
from cuetrack_jax.detectors import Detector, FrameDetections
from cuetrack_jax.io.mot_arrays import from_mot, to_mot
from cuetrack_jax.io.pictures import Picture
from cuetrack_jax.pipeline.appearance import AddEmbeddings
from cuetrack_jax.pipeline.feeds import Feed, read_feeds
from cuetrack_jax.pipeline.sources import Source
from cuetrack_jax.table import Table


class Observation(NamedTuple):
    feed: Feed
    frame: Picture
    warp: np.ndarray | None
    detections: FrameDetections | None  # None on a frame that the stride passes over

    def detection_rows(self) -> np.ndarray:
        """MOT rows, each followed by its embedding if it has one."""
        if self.detections is None:
            return np.empty((0, mot.COLUMNS))
        boxes, scores, classes, embeddings = self.detections
        rows = mot.make_rows(self.frame.number, -1, boxes, scores, classes)
        return rows if embeddings is None else np.hstack([rows, embeddings])


def observe(
    feeds: Sequence[Feed],
    detector: Detector | None,
    *,
    add_embeddings: AddEmbeddings | None = None,
    stride: int = 1,
    stop: threading.Event | None = None,
) -> Iterator[Observation]:
    """Every frame of every feed, with detections on each feed's every `stride`-th frame.

    The detector takes one batch across the feeds, and is not asked where a source has recorded
    detections. A feed that breaks off just ends: see its `failure`.
    """
    recorded = {
        feed: _replay(to_mot(feed.source.detections, embeddings=True))
        for feed in feeds
        if feed.source.detections is not None
    }
    seen: collections.Counter[Feed] = collections.Counter()
    for batch in read_feeds(feeds, stop or threading.Event()):
        due = {feed: frame for feed, frame, _ in batch if seen[feed] % stride == 0}
        seen.update(arrival.feed for arrival in batch)
        found = {feed: recorded[feed](due[feed].number) for feed in due if feed in recorded}
        images = {feed: due[feed].image for feed in due if feed not in recorded}
        if detector and images:
            found.update(zip(images, detector(list(images.values())), strict=True))
        if add_embeddings:
            found = {feed: add_embeddings(due[feed].image, boxes) for feed, boxes in found.items()}
        for arrival in batch:
            yield Observation(*arrival, found.get(arrival.feed))


def observe_whole(
    source: Source,
    detector: Detector | None,
    on_frame: Callable[[], None] = lambda: None,
    add_embeddings: AddEmbeddings | None = None,
) -> tuple[Table, np.ndarray | None]:
    """A recording's detections as MOT rows, and its [frames, 2, 3] warps if it has any."""
    feed, tables, warps = Feed(source), [], []
    for observation in observe([feed], detector, add_embeddings=add_embeddings):
        tables.append(observation.detection_rows())
        warps.append(observation.warp)
        on_frame()
    if feed.failure:
        raise feed.failure
    return from_mot(np.concatenate(tables)), None if warps[0] is None else np.array(warps)


def _replay(table: np.ndarray) -> Callable[[int], FrameDetections]:
    table = table[np.argsort(table[:, mot.FRAME], kind="stable")]
    frames = np.ascontiguousarray(table[:, mot.FRAME])
    columns = mot.corners(table), table[:, mot.SCORE], mot.classes(table)

    def detections_of(number: int) -> FrameDetections:
        part = slice(*np.searchsorted(frames, [number, number + 1.0]))
        embeddings = table[part, mot.COLUMNS :] if table.shape[1] > mot.COLUMNS else None
        boxes, scores, classes = (column[part] for column in columns)
        return FrameDetections(boxes, scores, classes, embeddings)

    return detections_of
