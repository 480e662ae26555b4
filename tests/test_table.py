import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.io.mot_arrays import from_mot, to_mot

BOXES = np.arange(12.0).reshape(3, 4)


def test_one_value_fills_a_column_and_rows_are_chosen_together():
    table = ct.Table(BOXES, frames=[3, 1, 3], ids=[7, 8, 9], classes=1, class_names=["a", "b"])
    first, second, third = table.by_frame([1, 2, 3])
    assert (first.ids.tolist(), len(second), third.ids.tolist()) == ([8], 0, [7, 9])
    assert third.boxes.tolist() == BOXES[[0, 2]].tolist()
    assert [third.class_name(label) for label in (-1, *third.classes, 2)] == [None, "b", "b", "2"]
    assert table[table.ids > 7].replace(scores=0.5).scores.tolist() == [0.5, 0.5]


def test_concatenation_matches_classes_by_name_and_pads_embeddings():
    first = ct.Table(BOXES, classes=[0, 1, -1], class_names=["car", "bus"])
    second = ct.Table(BOXES[:2], classes=[0, 1], class_names=["bus", "van"], embeddings=np.eye(2))
    both = ct.Table.concatenate([ct.Table(), first, second])
    assert list(map(both.class_name, both.classes)) == ["car", "bus", None, "bus", "van"]
    assert both.embeddings.tolist() == [[0, 0]] * 3 + [[1, 0], [0, 1]]
    assert ct.Table.concatenate([]).boxes.shape == (0, 4)


@pytest.mark.parametrize(
    "columns", [{"frames": 1.5}, {"ids": [1, 2]}, {"classes": "car"}, {"embeddings": [1, 2, 3]}]
)
def test_columns_that_do_not_fit_are_refused(columns):
    with pytest.raises(ct.InputError, match=next(iter(columns))):
        ct.Table(BOXES, **columns)


def test_mot_rows_come_back_as_they_were():
    rows = np.array([[1, 4, 10, 20, 5, 6, 0, 7, 0.25, -1, 2], [2, 5, 1, 2, 3, 4, 1, 1, -1, -1, 3]])
    table = from_mot(rows)
    assert table.boxes.tolist() == [[10, 20, 15, 26], [1, 2, 4, 6]]
    assert table.scored.tolist() == [False, True]
    np.testing.assert_array_equal(to_mot(table, embeddings=True), rows)
    np.testing.assert_array_equal(to_mot(table), rows[:, :10])
