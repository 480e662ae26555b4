"""Which rules a set of ground truth is scored by, and whether results fit it."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.evaluation.classes import check_same_numbering, in_classes_of
from cuetrack_jax.evaluation.shape_rules import ShapeRules
from cuetrack_jax.io.kitti import has_kitti_classes
from cuetrack_jax.io.oriented import upright
from cuetrack_jax.io.reading import are_shares
from cuetrack_jax.io.shapes import shape_name
from cuetrack_jax.table import Table

# MOT17 (also MOT16 and DanceTrack) and MOT20 forgive boxes on distractors; MOT15 has none.
ScoringRules = Literal["MOT15", "MOT17", "MOT20", "KITTI", "classes"]
Rules = ScoringRules | ShapeRules

PEDESTRIAN, _LAST_MOT_CLASS = 1, 13
DISTRACTORS = {"MOT17": (2, 7, 8, 12), "MOT20": (2, 6, 7, 8, 12)}
KITTI_DISTRACTORS = {
    1: 2,
    4: 5,
}  # for the two classes scored: vans for cars, sitters for pedestrians
KITTI_LEAST_HEIGHT = 25  # pixels; a false box no higher is forgiven


class Case(NamedTuple):
    """One sequence."""

    truth: Table
    results: Table


def common_shape(cases: Mapping[str, Case]) -> str:
    """The shape that all rows can be scored as. Beside upright boxes, oriented ones are upright."""
    owners = {
        shape_name(table): f"the {side} of {name}"
        for name, case in cases.items()
        for side, table in zip(("ground truth", "results"), case, strict=True)
        if len(table)
    }
    if len(owners) > 1 and owners.keys() != {"boxes", "oriented_boxes"}:
        found = " and ".join(f"{shape} in {owner}" for shape, owner in owners.items())
        raise InputError(f"{found} cannot be compared; see `shape`")
    return next(iter(owners)) if len(owners) == 1 else "boxes"


def in_common_classes(cases: Mapping[str, Case]) -> dict[str, Case]:
    """Upright boxes, with one number for each class name over all sequences and on both sides."""
    common = Table()
    for side in range(2):  # the ground truth's names come first
        for case in cases.values():
            names = common.class_names or case.truth.class_names
            names = in_classes_of(Table(class_names=names), case[side]).class_names or names
            common = Table(class_names=names)
    return {
        name: Case(*(in_classes_of(common, upright(table)) for table in case))
        for name, case in cases.items()
    }


def choose_protocol(cases: Mapping[str, Case]) -> ScoringRules:
    """Reads the ground truth: MOT16 and later flag everything but pedestrians to be ignored."""
    cases = in_common_classes(cases)
    truth = Table.concatenate(case.truth for case in cases.values())
    if not len(truth):
        raise InputError(f"{', '.join(cases)}: the ground truth has no rows in these frames")
    classes = truth.classes
    scored = np.unique(classes[truth.scored])
    if len(scored) > 1 or has_kitti_classes(truth):
        _require_classes(cases)
        check_same_numbering([_judged(case) for case in cases.values()], ", ".join(cases))
        return "KITTI" if has_kitti_classes(truth) else "classes"
    for name, case in cases.items():
        labels = np.unique(case.results.classes).tolist()
        if len(found := list(map(case.results.class_name, labels))) > 1:
            raise InputError(
                f"{name}: the results have the classes {', '.join(map(str, found))} and the ground "
                "truth has one; choose it with `only_classes`, or name the `protocol`"
            )
    if (
        scored.tolist() != [PEDESTRIAN]
        or not 1 <= classes.min() <= classes.max() <= _LAST_MOT_CLASS
    ):
        return "MOT15"
    # Nothing inside MOT20's files tells them from MOT17's.
    return "MOT20" if all(name.startswith("MOT20") for name in cases) else "MOT17"


def _judged(case: Case) -> tuple[Table, Table]:
    """With only the true rows whose class counts."""
    truth = case.truth[case.truth.scored]
    if has_kitti_classes(truth):
        truth = truth[np.isin(truth.classes, list(KITTI_DISTRACTORS))]
    return truth, case.results


def _require_classes(cases: Mapping[str, Case]) -> None:
    for name, (truth, results) in cases.items():
        for role, table in (("ground truth", truth[truth.scored]), ("results", results)):
            if (table.classes < 0).any():
                raise InputError(
                    f"{name}: scoring by class needs a class in column 8 of every row of the "
                    f"{role}; give one with `class_map` none=CLASS, or ignore classes with "
                    "`protocol` MOT15"
                )


def kitti_classes(cases: Mapping[str, Case]) -> list[int]:
    """Those of the two that KITTI scores which occur."""
    if not all(has_kitti_classes(case.truth) for case in cases.values()):
        raise InputError(f"{', '.join(cases)}: KITTI's rules need ground truth in KITTI's format")
    _require_classes(cases)
    present = np.concatenate([table.classes for case in cases.values() for table in case])
    if not (labels := [label for label in KITTI_DISTRACTORS if label in present]):
        raise InputError(
            f"{', '.join(cases)}: KITTI scores cars and pedestrians, and has none here"
        )
    return labels


def split_by_class(cases: Mapping[str, Case]) -> dict[int, dict[str, Case]]:
    """A class that only the results have is kept: its boxes are false positives."""
    _require_classes(cases)
    labels = np.unique(np.concatenate([rows.classes for case in cases.values() for rows in case]))
    return {
        int(label): {
            name: Case(*(rows[rows.classes == label] for rows in case))
            for name, case in cases.items()
        }
        for label in labels
    }


def check_ranges(case: Case, where: str, frames: int | None = None, what: str = "results") -> None:
    """Refuses results that are numbered differently from the ground truth, or cover half of it.

    `frames` is the sequence's length, if known; otherwise the ground truth's range stands for it.
    """
    if not (len(case.truth) and len(case.results)):
        return
    are_boxes = case.truth.shape == case.results.shape == "boxes"
    if are_boxes and are_shares(case.results.boxes) != are_shares(case.truth.boxes):
        raise InputError(
            f"{where}: of the {what} and the ground truth, one is in pixels and the other in "
            "shares of the picture; give its `frame_size`"
        )
    (low, high), (first, last) = ((rows.frames.min(), rows.frames.max()) for rows in case)
    if frames is None and has_kitti_classes(case.truth):
        frames = max(high, last)  # its labels often end before the video
    outside = first < min(low, 1) or last > (high if frames is None else frames)
    shifted = first - low == last - high != 0
    middle = (low + high) / 2
    halved = high - low > 3 and (last <= middle + 1 or first >= middle)
    if outside or shifted or halved:
        raise InputError(
            f"{where}: the {what} cover frames {first}-{last} and the ground truth "
            f"{low}-{high}; check `split` and the numbering, or pass `ignore_ranges`"
        )
