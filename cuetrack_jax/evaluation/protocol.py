"""Which rules a set of ground truth is scored by, and whether results fit it."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.table import Table

# MOT17 (also MOT16 and DanceTrack) and MOT20 forgive boxes on distractors; MOT15 has none.
ScoringRules = Literal["MOT15", "MOT17", "MOT20", "classes"]

PEDESTRIAN, _LAST_MOT_CLASS = 1, 13
DISTRACTORS = {"MOT17": (2, 7, 8, 12), "MOT20": (2, 6, 7, 8, 12)}


class Case(NamedTuple):
    """One sequence."""

    truth: Table
    results: Table


def choose_protocol(cases: Mapping[str, Case]) -> ScoringRules:
    """Reads the ground truth: MOT16 and later flag everything but pedestrians to be ignored."""
    truth = Table.concatenate(case.truth for case in cases.values())
    if not len(truth):
        raise InputError(f"{', '.join(cases)}: the ground truth has no rows in these frames")
    classes = truth.classes
    scored = np.unique(classes[truth.scored])
    if len(scored) > 1:
        return "classes"
    for name, case in cases.items():
        if len(found := np.unique(case.results.classes)) > 1:
            raise InputError(
                f"{name}: the results have the classes {found.tolist()} and the ground truth has "
                "one; keep only that class, or name --protocol"
            )
    if (
        scored.tolist() != [PEDESTRIAN]
        or not 1 <= classes.min() <= classes.max() <= _LAST_MOT_CLASS
    ):
        return "MOT15"
    # Nothing inside MOT20's files tells them from MOT17's.
    return "MOT20" if all(name.startswith("MOT20") for name in cases) else "MOT17"


def split_by_class(cases: Mapping[str, Case]) -> dict[int, dict[str, Case]]:
    """A class that only the results have is kept: its boxes are false positives."""
    for name, case in cases.items():
        for role, rows in zip(("ground truth", "results"), case, strict=True):
            if (rows.classes < 0).any():
                raise InputError(
                    f"{name}: scoring by class needs a class in column 8 of every row of the "
                    f"{role}; or ignore classes with --protocol MOT15"
                )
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
    (low, high), (first, last) = ((rows.frames.min(), rows.frames.max()) for rows in case)
    outside = first < min(low, 1) or last > (high if frames is None else frames)
    shifted = first - low == last - high != 0
    middle = (low + high) / 2
    halved = high - low > 3 and (last <= middle + 1 or first >= middle)
    if outside or shifted or halved:
        raise InputError(
            f"{where}: the {what} cover frames {first}-{last} and the ground truth "
            f"{low}-{high}; check --split and the numbering, or pass --ignore-ranges"
        )
