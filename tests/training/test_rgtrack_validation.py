import numpy as np
import pytest

from cuetrack_jax.training.rgtrack.average_precision import ImageBoxes, average_precisions
from cuetrack_jax.training.rgtrack.validation import nearest_is_same


def row_of_boxes(count, height=100, label=0):
    boxes = np.array([[50 * place, 0, 40, height] for place in range(count)], float).reshape(-1, 4)
    return ImageBoxes(boxes, np.full(count, label), np.linspace(0.9, 0.5, count))


def test_a_crowd_counts_whole_up_to_the_threshold_that_its_boxes_reach(capsys):
    precisions = average_precisions([row_of_boxes(150)], [row_of_boxes(150, height=72)])
    assert precisions == pytest.approx([1] * 5 + [0] * 5)
    assert not capsys.readouterr().out


def test_only_the_labelled_classes_are_averaged():
    truths = [row_of_boxes(3), row_of_boxes(1, label=1)]
    found = [row_of_boxes(3), row_of_boxes(1, label=2)]
    assert average_precisions(truths, found) == pytest.approx([0.5] * 10)


@pytest.mark.parametrize(("true", "found"), [(3, 0), (0, 3)])
def test_no_boxes_score_zero(true, found):
    assert not average_precisions([row_of_boxes(true)], [row_of_boxes(found)]).any()


def test_retrieval_asks_only_for_people_in_the_gallery():
    queries, gallery = np.eye(4), np.array([[1.0, 0, 0, 0], [0.9, 0.4, 0, 0], [0, 0, 1, 0]])
    hits = nearest_is_same(queries, np.array([5, 6, 7, -1]), gallery, np.array([-1, 5, 6]))
    assert hits.tolist() == [True, False]
