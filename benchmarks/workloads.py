"""The detections that the speed benchmark runs on."""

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
