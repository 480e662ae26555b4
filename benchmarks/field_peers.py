"""Other libraries' trackers at their defaults, with camera motion and appearance off."""

import functools
import importlib.metadata
import logging
import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cuetrack_jax.recording import Recording
from cuetrack_jax.table import Table

Update = Callable[[Table], Table]  # from one frame's detections to its tracks


class Peer(NamedTuple):
    title: str
    package: str
    start: Callable[[float], Update]  # a new tracker, for so many frames a second

    @property
    def version(self) -> str | None:
        """None if it is not installed."""
        try:
            return importlib.metadata.version(self.package)
        except importlib.metadata.PackageNotFoundError:
            return None

    def track(self, inputs: list[Recording]) -> list[Table]:
        return [self._track_one(item) for item in inputs]

    def _track_one(self, item: Recording) -> Table:
        update = self.start(item.fps)
        boxes = item.detections.boxes
        have_area = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)  # BoxMOT refuses others
        found = item.detections[np.flatnonzero(have_area)]
        frames = item.frames()  # the empty ones too: tracks age in them
        pairs = zip(frames, found.by_frame(frames), strict=True)
        return Table.concatenate(update(rows).replace(frames=frame) for frame, rows in pairs)


def _ultralytics(name: str, fps: float) -> Update:
    # Read on import. Otherwise it looks hosts up, reports usage and installs what it misses.
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    from ultralytics.engine.results import Boxes
    from ultralytics.trackers.track import TRACKER_MAP
    from ultralytics.utils import ROOT, YAML, IterableSimpleNamespace

    defaults = YAML.load(ROOT / "cfg" / "trackers" / f"{name}.yaml")
    settings = defaults | {"gmc_method": None, "with_reid": False}
    tracker = TRACKER_MAP[name](IterableSimpleNamespace(**settings))
    # The picture's size only serves to give boxes as shares of it, which no tracker asks for.
    return lambda rows: _from_array(tracker.update(Boxes(_to_array(rows), orig_shape=None)))


def _boxmot(name: str, fps: float) -> Update:
    import boxmot.utils  # noqa: F401  sets its log level, so it must come before ours
    from boxmot.trackers import TrackerSpec, create_tracker

    logging.getLogger("boxmot").setLevel(logging.WARNING)  # it logs each new tracker's settings
    # The factory has the defaults of BoxMOT's commands; the classes have other ones.
    options = (("use_cmc", False), ("use_embeddings", False))
    tracker = create_tracker(TrackerSpec(name, options=options))
    return lambda rows: _from_array(tracker.update(_to_array(rows)))


def _roboflow(name: str, fps: float) -> Update:
    import supervision
    import trackers

    tracker = getattr(trackers, name)(frame_rate=fps)

    def update(rows: Table) -> Table:
        found = tracker.update(supervision.Detections(rows.boxes, confidence=rows.scores))
        tracks = Table(found.xyxy, ids=found.tracker_id)
        return tracks[tracks.ids >= 0]

    return update


def _to_array(rows: Table) -> np.ndarray:
    """[N, 6] x1, y1, x2, y2, score, class. Each set has one class."""
    return np.c_[rows.boxes, rows.scores, np.zeros(len(rows))].astype(np.float32)


def _from_array(tracks: np.ndarray) -> Table:
    """From [N, 8] rows that begin x1, y1, x2, y2, ID."""
    return Table(tracks[:, :4], ids=tracks[:, 4]) if len(tracks) else Table()


PEERS = {
    "ultralytics-bytetrack": Peer(
        "Ultralytics ByteTrack", "ultralytics", functools.partial(_ultralytics, "bytetrack")
    ),
    "ultralytics-tracktrack": Peer(
        "Ultralytics TrackTrack", "ultralytics", functools.partial(_ultralytics, "tracktrack")
    ),
    "boxmot-occluboost": Peer(
        "BoxMOT OccluBoost", "boxmot", functools.partial(_boxmot, "occluboost")
    ),
    "roboflow-cbiou": Peer(
        "Roboflow C-BIoU", "trackers", functools.partial(_roboflow, "CBIoUTracker")
    ),
    "roboflow-ocsort": Peer(
        "Roboflow OC-SORT", "trackers", functools.partial(_roboflow, "OCSORTTracker")
    ),
}
