"""The trackers that we are timed against. Each takes its own input types, made beforehand."""

import importlib.util
from collections.abc import Callable

import numpy as np

from cuetrack_jax.table import Table

TRACKFORGE, ROBOFLOW = "trackforge", "trackers"


def is_installed(peer: str) -> bool:
    return importlib.util.find_spec(peer) is not None


def split_frames(table: Table) -> list[Table]:
    return table.by_frame(np.arange(1, table.frames.max() + 1))


def trackforge_run(tables: list[Table], repeats: int = 1) -> Callable[[], None]:
    import trackforge

    streams = [
        [
            [
                ([x1, y1, x2 - x1, y2 - y1], score, 0)
                for (x1, y1, x2, y2), score in zip(
                    rows.boxes.tolist(), rows.scores.tolist(), strict=True
                )
            ]
            for rows in split_frames(table)
        ]
        for table in tables
    ]

    def run() -> None:
        for frames in streams * repeats:
            tracker = trackforge.BYTETRACK(track_thresh=0.6, match_thresh=0.9, det_thresh=0.7)
            for frame in frames:
                tracker.update(frame)

    return run


def roboflow_run(tables: list[Table]) -> Callable[[], list[list]]:
    """The run returns each stream's results frame by frame."""
    import supervision
    import trackers

    streams = [
        [
            supervision.Detections(rows.boxes.copy(), confidence=rows.scores)
            for rows in split_frames(table)
        ]
        for table in tables
    ]

    def run() -> list[list]:
        return [list(map(trackers.ByteTrackTracker().update, frames)) for frames in streams]

    return run
