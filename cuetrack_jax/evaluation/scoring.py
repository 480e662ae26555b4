"""Scores from the `trackeval` package, on rows in memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import trackeval

from cuetrack_jax.evaluation.protocol import (
    DISTRACTORS,
    Case,
    ScoringRules,
    choose_protocol,
    split_by_class,
)

COMBINED = "COMBINED"
Scores = dict[str, float]

_PERCENTAGES = ("HOTA", "DetA", "AssA", "MOTA", "IDF1")
_COUNTS = {"MT": "MT", "ML": "ML", "FP": "CLR_FP", "FN": "CLR_FN", "IDSW": "IDSW"}
_METRICS = [
    metric({"PRINT_CONFIG": False})
    for metric in (trackeval.metrics.HOTA, trackeval.metrics.CLEAR, trackeval.metrics.Identity)
]


def score(cases: Mapping[str, Case], protocol: ScoringRules | None = None) -> dict[str, Scores]:
    """Scores for each sequence, for each class if there are several, and `COMBINED`.

    Sequences and classes are combined by pooling their detections.
    """
    protocol = protocol or choose_protocol(cases)
    per_class = split_by_class(cases) if protocol == "classes" else {0: cases}
    raw = {
        label: {name: _evaluate(case, protocol) for name, case in part.items()}
        for label, part in per_class.items()
    }
    lines = {name: [part[name] for part in raw.values()] for name in cases}
    if len(raw) > 1:
        lines |= {f"class {label}": list(part.values()) for label, part in raw.items()}
    lines[COMBINED] = [result for part in raw.values() for result in part.values()]
    return {name: _summarise(results) for name, results in lines.items()}


class _InMemory(trackeval.datasets.MotChallenge2DBox):
    """TrackEval's MOTChallenge preprocessing, without its folders and sequence maps."""

    def __init__(self, case: Case, protocol: ScoringRules) -> None:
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
        self._case = case
        # A frame with nothing in it changes no score.
        self._frames = np.union1d(*(table.frames for table in case))

    def _load_raw_file(self, tracker: None, seq: str, is_gt: bool) -> dict[str, Any]:
        table = self._case.truth if is_gt else self._case.results
        ids = np.unique(table.ids, return_inverse=True)[1]  # TrackEval allocates up to the largest
        table = table.replace(ids=ids, boxes=table.boxes.astype(np.float64))
        frames, side = table.by_frame(self._frames), "gt" if is_gt else "tracker"
        raw = {
            "seq": seq,
            "num_timesteps": len(frames),
            f"{side}_ids": [frame.ids for frame in frames],
            f"{side}_dets": [frame.boxes for frame in frames],
        }
        if is_gt:
            raw["gt_classes"] = [frame.classes for frame in frames]
            raw["gt_extras"] = [{"zero_marked": frame.scored} for frame in frames]
        else:
            raw["tracker_classes"] = [np.ones(len(frame), int) for frame in frames]
            raw["tracker_confidences"] = [frame.scores for frame in frames]
        return raw

    def _calculate_similarities(self, truth: np.ndarray, results: np.ndarray) -> np.ndarray:
        return self._calculate_box_ious(truth, results, box_format="x0y0x1y1")


def preprocess(case: Case, protocol: ScoringRules) -> dict[str, Any]:
    """What TrackEval's metrics read: each frame's IDs and overlaps, distractors removed."""
    dataset = _InMemory(case, protocol)
    return dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data(None, ""), "pedestrian")


def _evaluate(case: Case, protocol: ScoringRules) -> list[dict]:
    data = preprocess(case, protocol)
    return [metric.eval_sequence(data) for metric in _METRICS]


def _summarise(results: list[list[dict]]) -> Scores:
    fields: dict[str, Any] = {}
    for metric, parts in zip(_METRICS, zip(*results, strict=True), strict=True):
        fields |= metric.combine_sequences(dict(enumerate(parts)))
    percentages = {name: 100 * float(np.mean(fields[name])) for name in _PERCENTAGES}
    return percentages | {name: int(fields[key]) for name, key in _COUNTS.items()}
