"""The times of rows that have none, from those of the others."""

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.table import Table


def with_all_times(table: Table) -> Table:
    """A row without a time gets that of its frame, or else one at the pace of the frames around.

    With the time of only one frame there is no pace, and then no row keeps a time.
    """
    if (infinite := np.isinf(table.times)).any():
        raise InputError(f"the time of frame {table.frames[infinite.argmax()]} is infinite")
    known = ~np.isnan(table.times)
    if known.all() or not known.any():
        return table
    frames, rows = np.unique(table.frames[known], return_index=True)
    times = table.times[known][rows]
    beyond = table.frames - table.frames.clip(frames[0], frames[-1])
    if len(frames) == 1 and beyond.any():
        return table.replace(times=np.nan)
    pace = (times[-1] - times[0]) / max(frames[-1] - frames[0], 1)
    guessed = np.interp(table.frames, frames, times) + pace * beyond
    return table.replace(times=np.where(known, table.times, guessed))
