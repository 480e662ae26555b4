"""Camera motion files: `index a11 a12 tx a21 a22 ty`, one row a frame, index from 0."""

from pathlib import Path

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.files import read_text, write_text
from cuetrack_jax.io.number_rows import read_number_rows


def read_warps(path: Path, frames: int, first: int = 1) -> np.ndarray:
    """The warps onto the frames `first` to `frames`, each [2, 3] from the frame before.

    The file may also hold these alone, indexed from 0, as BoT-SORT's for MOT17's val_half do.
    """
    values, origin = read_number_rows(
        read_text(path), path, min_columns=7, max_columns=7, layout="index a11 a12 tx a21 a22 ty"
    )
    indices, rows = np.unique(origin.whole(values[:, 0], "index"), return_index=True)
    origin.require(np.isfinite(values).all(axis=1), "the warp is not finite")
    origin.require(np.isin(np.arange(len(values)), rows), "this index appears twice")
    wanted = np.arange(first - 1, frames)
    if np.array_equal(indices, np.arange(len(wanted))):
        wanted = indices
    if len(missing := np.setdiff1d(wanted, indices)):
        raise InputError(
            f"{path}: has no row with index {missing[0]}; "
            f"{frames} frames need the indices 0 to {frames - 1}"
        )
    return values[rows[indices.searchsorted(wanted)], 1:].reshape(-1, 2, 3)


def write_warps(path: Path, warps: np.ndarray) -> None:
    lines = (
        " ".join([str(index), *(f"{value:.7g}" for value in warp.flat)]) + "\n"
        for index, warp in enumerate(warps)
    )
    write_text(path, "".join(lines))
