"""Camera motion files: `index a11 a12 tx a21 a22 ty`, one row a frame, index from 0."""

from pathlib import Path

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.files import write_text
from cuetrack_jax.io.number_rows import read_number_rows


def read_warps(path: Path, frames: int) -> np.ndarray:
    """[frames, 2, 3]; warp i maps the previous frame onto frame i + 1."""
    table = read_number_rows(
        path, min_columns=7, max_columns=7, layout="index a11 a12 tx a21 a22 ty"
    )
    table.require_whole(0, "index")
    table.require(np.isfinite(table.values).all(axis=1), "the warp is not finite")
    indices, first_rows = np.unique(table.values[:, 0], return_index=True)
    table.require(np.isin(np.arange(len(table.values)), first_rows), "this index appears twice")
    missing = np.setdiff1d(np.arange(frames), indices)
    if len(missing):
        raise InputError(
            f"{path}: has no row with index {missing[0]}; "
            f"{frames} frames need the indices 0 to {frames - 1}"
        )
    return table.values[first_rows[indices >= 0][:frames], 1:].reshape(frames, 2, 3)


def write_warps(path: Path, warps: np.ndarray) -> None:
    lines = (
        " ".join([str(index), *(f"{value:.7g}" for value in warp.flat)]) + "\n"
        for index, warp in enumerate(warps)
    )
    write_text(path, "".join(lines))
