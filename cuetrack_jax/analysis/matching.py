"""Which track is on which true object, row by row, as TrackEval's CLEAR metrics decide it."""

from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.evaluation.many_ids import clear_matches
from cuetrack_jax.evaluation.protocol import Case, ScoringRules
from cuetrack_jax.evaluation.scoring import scored_parts
from cuetrack_jax.evaluation.trackeval_data import preprocess
from cuetrack_jax.io.oriented import upright
from cuetrack_jax.table import Table

UNMATCHED, IGNORED = -1, -2


class Matching(NamedTuple):
    """Both tables are ordered by ID and then by frame."""

    truth: Table
    results: Table
    found_by: np.ndarray  # for each true row: its result's row, UNMATCHED or IGNORED
    found: np.ndarray  # for each result's row: its true row, likewise
    earlier: np.ndarray  # for each matched true row: its object's matched row before it, or -1


def match(case: Case, protocol: ScoringRules) -> Matching:
    truth, results = (upright(one)[np.lexsort((one.frames, one.ids))] for one in case)
    found_by, found = (np.full(len(table), IGNORED) for table in (truth, results))
    matching = Matching(truth, results, found_by, found, np.full(len(truth), -1))
    numbered = Case(*(one.replace(detection_rows=np.arange(len(one))) for one in (truth, results)))
    for label, part in scored_parts({"": numbered}, protocol).items():
        # TrackEval drops rows without saying which, so each box carries its row along.
        carrying = (one.replace(boxes=np.c_[one.boxes, one.detection_rows]) for one in part[""])
        _match_frames(preprocess(Case(*carrying), protocol, label), matching)
    return matching


def _match_frames(data: dict[str, Any], matching: Matching) -> None:
    latest_rows = np.full(data["num_gt_ids"], -1)  # by true ID
    for at, (first, second) in enumerate(clear_matches(data)):
        true_rows, rows = (data[side][at][:, 4].astype(int) for side in ("gt_dets", "tracker_dets"))
        matching.found_by[true_rows] = matching.found[rows] = UNMATCHED
        held, true_rows, rows = data["gt_ids"][at][first], true_rows[first], rows[second]
        matching.found_by[true_rows], matching.found[rows] = rows, true_rows
        matching.earlier[true_rows], latest_rows[held] = latest_rows[held], true_rows
