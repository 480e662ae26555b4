"""Scores from the `trackeval` package, on tables in memory.

Past the number of IDs that its matrices can hold, `many_ids.py` computes the same.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import trackeval

from cuetrack_jax.evaluation import many_ids
from cuetrack_jax.evaluation.protocol import (
    Case,
    Rules,
    ScoringRules,
    choose_protocol,
    in_common_classes,
    kitti_classes,
    split_by_class,
)
from cuetrack_jax.evaluation.regions import without_regions
from cuetrack_jax.evaluation.shape_rules import ShapeRules
from cuetrack_jax.evaluation.trackeval_data import compare_shapes, preprocess

COMBINED = "COMBINED"
Scores = dict[str, float]

_PERCENTAGES = ("HOTA", "DetA", "AssA", "MOTA", "IDF1")
_COUNTS = {"MT": "MT", "ML": "ML", "FP": "CLR_FP", "FN": "CLR_FN", "IDSW": "IDSW"}
_MOST_IDS = 1_500  # true and reported together; TrackEval then needs up to 150 MB
METRICS = [
    metric({"PRINT_CONFIG": False})
    for metric in (trackeval.metrics.HOTA, trackeval.metrics.CLEAR, trackeval.metrics.Identity)
]


def score(cases: Mapping[str, Case], protocol: Rules | None = None) -> dict[str, Scores]:
    """Scores for each sequence, for each class if there are several, and `COMBINED`.

    Sequences and classes are combined by pooling their detections.
    """
    if isinstance(protocol, ShapeRules):
        found = {name: [_evaluate(compare_shapes(case, protocol))] for name, case in cases.items()}
        found[COMBINED] = [result for (result,) in found.values()]
        return {name: summarise(results) for name, results in found.items()}
    protocol = protocol or choose_protocol(cases)
    cases = in_common_classes(cases)
    raw = {
        label: {name: _evaluate(preprocess(case, protocol, label)) for name, case in part.items()}
        for label, part in scored_parts(cases, protocol).items()
    }
    lines = {name: [part[name] for part in raw.values()] for name in cases}
    if len(raw) > 1:
        named = max((t for case in cases.values() for t in case), key=lambda t: len(t.class_names))
        lines |= {f"class {named.class_name(at)}": list(part.values()) for at, part in raw.items()}
    lines[COMBINED] = [result for part in raw.values() for result in part.values()]
    return {name: summarise(results) for name, results in lines.items()}


def scored_parts(cases: Mapping[str, Case], protocol: ScoringRules) -> dict[int, dict[str, Case]]:
    """For each class that is scored on its own, what TrackEval is given."""
    cases = in_common_classes(cases)
    if protocol == "KITTI":
        return dict.fromkeys(kitti_classes(cases), cases)
    cases = {name: Case(*without_regions(*case)) for name, case in cases.items()}
    return split_by_class(cases) if protocol == "classes" else {0: cases}


def _evaluate(data: dict[str, Any]) -> list[dict]:
    """Each metric's fields. TrackEval makes no matrix where one side is empty."""
    counts = data["num_gt_ids"], data["num_tracker_ids"]
    if sum(counts) <= _MOST_IDS or not all(counts):
        return [metric.eval_sequence(data) for metric in METRICS]
    fields = many_ids.evaluate(data)  # those that we do not report stay 0
    return [{name: fields.get(name, 0) for name in metric.fields} for metric in METRICS]


def summarise(results: list[list[dict]]) -> Scores:
    fields: dict[str, Any] = {}
    for metric, parts in zip(METRICS, zip(*results, strict=True), strict=True):
        fields |= metric.combine_sequences(dict(enumerate(parts)))
    percentages = {name: 100 * float(np.mean(fields[name])) for name in _PERCENTAGES}
    return percentages | {name: int(fields[key]) for name, key in _COUNTS.items()}
