from types import SimpleNamespace

import numpy as np
import pytest
import supervision as sv

from cuetrack_jax.detectors import load_detector
from cuetrack_jax.errors import InputError

FRAME = np.zeros((48, 64, 3), np.uint8)
BOXES = np.array([[1, 2, 11, 22], [30, 5, 40, 25]], np.float32)
SCORES = np.array([0.9, 0.5])


def answering(*results, **options):
    queue = iter(results)
    return load_detector(lambda image: next(queue), **options)


def test_boxes_and_scores_are_enough_and_nothing_found_is_empty():
    detector = answering((BOXES.tolist(), SCORES), None, ([], [], []), sv.Detections.empty())
    found, *empty = detector([FRAME] * 4)
    np.testing.assert_array_equal(found.boxes, BOXES)
    assert found.classes.tolist() == [0, 0] and detector.class_names == ("0",)
    assert [one.boxes.shape for one in empty] == [(0, 4)] * 3


def test_names_keep_the_number_that_they_first_got():
    detector = answering((BOXES, SCORES, ["van", "bus"]), (BOXES, SCORES, ["bike", "van"]))
    assert [one.classes.tolist() for one in detector([FRAME] * 2)] == [[0, 1], [2, 0]]
    assert detector.class_names == ("van", "bus", "bike")


@pytest.mark.parametrize("wanted", ["car", [2], ["car", "bus"]])
def test_supervision_keeps_its_numbers_and_is_filtered_by_either(wanted):
    names = {"class_name": np.array(["person", "car"])}
    result = sv.Detections(BOXES, confidence=SCORES, class_id=np.array([0, 2]), data=names)
    detector = answering(result, classes=wanted)
    (found,) = detector([FRAME])
    assert (found.classes.tolist(), found.scores.tolist()) == ([2], [0.5])
    assert detector.class_names == ("person", "1", "car")


def test_a_loaded_detector_can_be_narrowed_to_the_classes_that_it_declares():
    def detect(image):
        return BOXES, SCORES, [1, 0]

    detect.class_names = ["cat", "dog"]
    (found,) = load_detector(load_detector(detect), classes=["dog"])([FRAME])
    assert found.scores.tolist() == [0.9]
    with pytest.raises(InputError, match="did you mean 'dog'"):
        load_detector(detect, classes=["dogs"])


@pytest.mark.parametrize(
    ("result", "complaint"),
    [
        (BOXES, "returned ndarray"),
        ((BOXES, SCORES[:1]), r"shapes \(2, 4\), \(1,\)"),
        ((BOXES, SCORES, [0.5, -1]), "whole numbers"),
        ((BOXES, SCORES, [0, 1]), "does not name its classes"),
    ],
)
def test_an_answer_that_cannot_be_read_is_refused(result, complaint):
    with pytest.raises(InputError, match=complaint):
        answering(result, classes=["person"])([FRAME])


def test_oriented_boxes_need_a_model_that_says_so():
    def model(image):
        turned = SimpleNamespace(xywhr=np.c_[BOXES, [0.5, 1]], conf=SCORES, cls=np.zeros(2))
        return SimpleNamespace(orig_shape=(48, 64), boxes=None, obb=turned, names={0: "ship"})

    with pytest.raises(InputError, match="oriented boxes"):
        load_detector(model)([FRAME])
    model.task = "obb"
    detector = load_detector(model)
    assert detector.oriented and detector([FRAME])[0].boxes[:, 4].tolist() == [0.5, 1]
