"""TrackEval's preprocessing for MOTChallenge and KITTI, without its folders and sequence maps."""

import itertools
from typing import Any

import numpy as np
import trackeval

from cuetrack_jax.evaluation.protocol import DISTRACTORS, KITTI_LEAST_HEIGHT, Case, ScoringRules
from cuetrack_jax.evaluation.regions import are_regions
from cuetrack_jax.evaluation.shape_rules import ShapeRules
from cuetrack_jax.io import kitti
from cuetrack_jax.table import Table


def preprocess(case: Case, protocol: ScoringRules, label: int | None = None) -> dict[str, Any]:
    """What TrackEval's metrics read: each frame's IDs and overlaps, distractors removed.

    `label` is the class that KITTI's rules score.
    """
    # A frame with nothing in it changes no score.
    frames = np.union1d(*(table.frames for table in case))
    regions = are_regions(case.truth)
    truth, results = _by_frame(case.truth[~regions], frames), _by_frame(case.results, frames)
    if protocol == "KITTI":
        dataset, name = _Kitti(), kitti.CLASS_NAMES[label or 0].lower()
        extras = [{"truncation": ~one.scored, "occlusion": np.zeros(len(one))} for one in truth]
        classes = [one.classes for one in results]
    else:
        dataset, name = _MotChallenge(protocol), "pedestrian"
        extras = [{"zero_marked": one.scored} for one in truth]
        classes = [np.ones(len(one), int) for one in results]
    raw = {
        "seq": "",
        "num_timesteps": len(frames),
        "gt_ids": [one.ids for one in truth],
        "gt_dets": [one.boxes for one in truth],
        "gt_classes": [one.classes for one in truth],
        "gt_extras": extras,
        "gt_crowd_ignore_regions": [one.boxes for one in _by_frame(case.truth[regions], frames)],
        "tracker_ids": [one.ids for one in results],
        "tracker_dets": [one.boxes for one in results],
        "tracker_classes": classes,
        "tracker_confidences": [one.scores for one in results],
        "similarity_scores": [
            dataset._calculate_box_ious(true.boxes, found.boxes, box_format="x0y0x1y1")
            for true, found in zip(truth, results, strict=True)
        ],
    }
    return dataset.get_preprocessed_seq_data(raw, name)


def compare_shapes(case: Case, rules: ShapeRules) -> dict[str, Any]:
    """The same for another shape, which has no distractors."""
    truth, results = case.truth[case.truth.scored].in_frame_order(), case.results.in_frame_order()
    frames = np.union1d(truth.frames, results.frames)
    true_rows, rows, values = rules.similar_pairs(truth, results)
    true_starts, starts = (np.r_[t.frames.searchsorted(frames), len(t)] for t in (truth, results))
    similarities = []
    for at, (first, end) in enumerate(itertools.pairwise(rows.searchsorted(starts))):
        matrix = np.zeros((true_starts[at + 1] - true_starts[at], starts[at + 1] - starts[at]))
        own = slice(first, end)
        matrix[true_rows[own] - true_starts[at], rows[own] - starts[at]] = values[own]
        similarities.append(matrix)
    data: dict[str, Any] = {"num_timesteps": len(frames), "similarity_scores": similarities}
    for side, table, edges in (("gt", truth, true_starts), ("tracker", results, starts)):
        distinct, ids = np.unique(table.ids, return_inverse=True)
        data[f"{side}_ids"] = np.split(ids, edges[1:])[:-1]
        data |= {f"num_{side}_ids": len(distinct), f"num_{side}_dets": len(table)}
    return data


def _by_frame(table: Table, frames: np.ndarray) -> list[Table]:
    ids = np.unique(table.ids, return_inverse=True)[1]  # TrackEval allocates up to the largest
    return table.replace(ids=ids, boxes=table.boxes.astype(np.float64)).by_frame(frames)


class _MotChallenge(trackeval.datasets.MotChallenge2DBox):
    def __init__(self, protocol: ScoringRules) -> None:
        self.benchmark = protocol
        self.do_preproc = protocol in DISTRACTORS
        self.class_name_to_class_id = {
            "pedestrian": 1,
            "person_on_vehicle": 2,
            "non_mot_vehicle": 6,
            "static_person": 7,
            "distractor": 8,
            "reflection": 12,
        }
        self.valid_class_numbers = list(range(1, 14))


class _Kitti(trackeval.datasets.Kitti2DBox):
    """A row that is truncated or too hidden to be scored arrives as truncated."""

    def __init__(self) -> None:
        self.max_occlusion = self.max_truncation = 0
        self.min_height = KITTI_LEAST_HEIGHT
        self.class_name_to_class_id = {n.lower(): at for at, n in enumerate(kitti.CLASS_NAMES)}
