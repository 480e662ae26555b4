"""Bringing the classes of results into the numbering of the ground truth."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from cuetrack_jax.errors import InputError, reject_unknown
from cuetrack_jax.evaluation.regions import matching_rows
from cuetrack_jax.io.kitti import has_kitti_classes
from cuetrack_jax.table import Table

_NO_CLASS = "none"
# Other numbers are evident when renumbering would make this share of matched boxes agree,
_AGREEMENT = 0.8
_GAIN, _LEAST_GAIN = 0.02, 5  # and this share, and this many, more than agree now.


def parse_class_map(pairs: Iterable[str]) -> dict[str, str]:
    """From texts like "2=1" or "person=pedestrian"."""
    parts = [pair.partition("=") for pair in pairs]
    for own, _, true in parts:
        if not (own and true):
            raise InputError(f"`class_map` takes OWN=TRUE, such as person=pedestrian; got {own!r}")
    return {own: true for own, _, true in parts}


def only_classes(table: Table, wanted: Sequence[str]) -> Table:
    """By name or number; none means all. A sequence may well have none of them."""
    keys = set(map(_key, wanted))
    labels = [
        label
        for label in np.unique(table.classes).tolist()
        if {str(label), _key(table.class_name(label) or _NO_CLASS)} & keys
    ]
    return table[np.isin(table.classes, labels)] if wanted else table


def in_classes_of(truth: Table, table: Table, class_map: Mapping[str, str] | None = None) -> Table:
    """`class_map` takes a class of `table` to one of `truth`, each by its name or number.

    Other classes go by name, in any case, if both tables have names, and otherwise by number.
    """
    if not (class_map or (truth.class_names and table.class_names)):
        return table
    wishes = {_key(own): _key(true) for own, true in (class_map or {}).items()}
    if has_kitti_classes(truth) and not has_kitti_classes(table):
        wishes = {"person": "pedestrian"} | wishes  # KITTI's own "Person" is one who sits
    names = list(truth.class_names)
    numbers = {_key(name): number for number, name in enumerate(names)}

    def true_class(label: int) -> int:
        name = table.class_name(label) or _NO_CLASS
        if (wish := wishes.get(_key(name), wishes.get(str(label)))) is not None:
            if wish.isdecimal():
                return int(wish)
            reject_unknown([wish], list(numbers) or ["its numbers"], "the ground truth's class")
            return numbers[wish]
        if label < 0 or not (truth.class_names and table.class_names):
            return label
        if _key(name) not in numbers:
            numbers[_key(name)] = len(names)
            names.append(name)
        return numbers[_key(name)]

    labels, places = np.unique(table.classes, return_inverse=True)
    classes = np.array([true_class(label) for label in labels.tolist()], np.int64)[places]
    return table.replace(classes=classes, class_names=names if table.class_names else ())


def _key(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def check_same_numbering(pairs: Sequence[tuple[Table, Table]], where: str) -> None:
    """Refuses results whose boxes fit the ground truth while their classes evidently do not."""
    matched = []
    for truth, results in pairs:
        true_rows, rows = matching_rows(truth, results)
        matched.append(np.c_[results.classes[rows], truth.classes[true_rows]])
    own, true = np.concatenate(matched).T
    (owns, own_places), (trues, true_places) = (
        np.unique(c, return_inverse=True) for c in (own, true)
    )
    confusion = np.zeros((len(owns), len(trues)))
    np.add.at(confusion, (own_places, true_places), 1)
    truth, results = pairs[0]
    if truth.class_names and results.class_names:  # then a shared name means the same
        confusion[np.isin(owns, trues)[:, None] & (owns[:, None] != trues)] = 0
    best = linear_sum_assignment(confusion, maximize=True)
    agreeing, could_agree = np.count_nonzero(own == true), confusion[best].sum()
    gain = could_agree - agreeing
    if could_agree >= _AGREEMENT * len(own) and gain >= max(_GAIN * len(own), _LEAST_GAIN):
        wishes = " ".join(
            f"{results.class_name(owns[row]) or _NO_CLASS}={truth.class_name(trues[column])}"
            for row, column in zip(*best, strict=True)
            if owns[row] != trues[column] and confusion[row, column]
        )
        raise InputError(
            f"{where}: the results number or name their classes unlike the ground truth; their "
            f"boxes suggest `class_map` {wishes}; or name the `protocol` to score them as they are"
        )
