"""The detections that the speed benchmark runs on."""

import functools
from pathlib import Path

import numpy as np

from cuetrack_jax.io.splits import find_sequences
from cuetrack_jax.synthetic.scene import generate_scene
from cuetrack_jax.table import Table


def load_tables(data: Path | None, detections: str) -> list[Table]:
    """MOT17's val_half, or seven generated scenes of about its sizes; scores above 0.1."""
    if data:
        tables = [sequence.detections(detections) for sequence in find_sequences(data, "val_half")]
    else:
        tables = [
            generate_scene(seed, frames=380, people=people, width=60 * people + 400).detections()
            for seed, people in enumerate((55, 62, 12, 14, 28, 16, 12))
        ]
    return [table[table.scores > 0.1] for table in tables]


def side_by_side(table: Table, copies: int) -> Table:
    shift = np.array([1, 0, 1, 0]) * np.ptp(table.boxes[:, ::2]) * 1.05
    parts = (table.replace(boxes=table.boxes + copy * shift) for copy in range(copies))
    return Table.concatenate(parts).in_frame_order()


def end_to_end(table: Table, copies: int) -> Table:
    """Every other copy plays backwards, so that people walk on instead of jumping."""
    frames = table.frames.max()
    backwards = table.replace(frames=frames + 1 - table.frames)[::-1]
    parts = ((table, backwards)[copy % 2] for copy in range(copies))
    return Table.concatenate(
        part.replace(frames=part.frames + copy * frames) for copy, part in enumerate(parts)
    )


def padded(tables: list[Table], frames: int, rows: int) -> tuple[np.ndarray, ...]:
    """Boxes, scores and counts, with leading axes of frames and streams. An ended stream waits."""

    @functools.cache
    def of_one(table: Table) -> tuple[np.ndarray, ...]:
        table = table.in_frame_order()
        places = table.frames - 1, np.arange(len(table)) - table.frames.searchsorted(table.frames)
        boxes, scores = np.zeros((frames, rows, 4), "f4"), np.zeros((frames, rows), "f4")
        boxes[places], scores[places] = table.boxes, table.scores
        counts = np.bincount(places[0], minlength=frames).astype(np.int32)
        counts[table.frames[-1] :] = -1
        return boxes, scores, counts

    return tuple(np.stack(parts, axis=1) for parts in zip(*map(of_one, tables), strict=True))
