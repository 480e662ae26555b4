"""TrackEval's scores for tracks of any shape, from Python."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.errors import InputError
from cuetrack_jax.evaluation.protocol import Case
from cuetrack_jax.evaluation.scoring import Scores, score
from cuetrack_jax.evaluation.shape_rules import ShapeRules
from cuetrack_jax.io.shape_arrays import from_shape_rows
from cuetrack_jax.table import Table


def score_shapes(
    cases: Mapping[str, tuple[Any, Any]], shape: Shape, *, reach: float | None = None
) -> dict[str, Scores]:
    """HOTA, MOTA, IDF1 and their parts, for each sequence and `COMBINED`. Classes are not read.

    Args:
        cases: Each sequence's ground truth and tracks, as `ct.Table`s or plain rows.
        shape: Whose overlap is the similarity of two rows.
        reach: If given, the similarity is `max(0, 1 - distance of centres / reach)` instead.
    """
    rules, checked = ShapeRules(shape, reach), {}
    for name, case in cases.items():
        try:
            checked[name] = Case(*(_as_tracks(side, shape) for side in case))
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    return score(checked, rules)


def _as_tracks(given: Any, shape: Shape) -> Table:
    table = given if isinstance(given, Table) else from_shape_rows(given, shape, tracks=True)
    if len(table) and table.boxes.shape[1] != shape.columns:
        raise InputError(f"rows have {table.boxes.shape[1]} numbers, not {shape.columns}")
    if len(table) and table.ids.max() < 0:
        raise InputError("no row has an ID; are these detections, not tracks?")
    table = table[table.scored & (table.ids >= 0)]
    if not np.isfinite(table.boxes).all():
        raise InputError("a row is not finite")
    if len(np.unique(np.c_[table.frames, table.ids], axis=0)) < len(table):
        raise InputError("an ID appears twice in one frame")
    return table
