import cv2
import numpy as np
import pytest

from cuetrack_jax.detectors import FrameDetections
from cuetrack_jax.detectors.selection import select_boxes


@pytest.mark.parametrize("seed", range(10))
def test_suppression_equals_opencvs(seed):
    rng = np.random.default_rng(seed)
    corner, size = rng.uniform(0, 100, (200, 2)), rng.uniform(20, 60, (200, 2))
    scores, classes = rng.random(200, "f4"), rng.integers(0, 2, 200)
    boxes = np.c_[corner, size]
    kept = cv2.dnn.NMSBoxesBatched(boxes, scores, classes, 0.1, 0.45)
    kept = kept[cv2.dnn.NMSBoxes(boxes[kept], scores[kept], 0.1, 0.75)]
    candidates = FrameDetections(np.c_[corner, corner + size], scores, classes)
    found = select_boxes(candidates, max_overlap=0.45, voting=False)
    np.testing.assert_array_equal(found.scores, scores[kept])


def test_voting_averages_only_the_finite_boxes_that_overlap():
    boxes = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [50, 0, 50, 10], [0, 0, np.inf, 10]])
    candidates = FrameDetections(boxes, np.array([0.9, 0.3, 0.8, 0.5]), np.zeros(4, int))
    found = select_boxes(candidates, max_overlap=0.6, voting=True)
    np.testing.assert_allclose(found.boxes, [[0.25, 0, 10.25, 10], boxes[2]], rtol=1e-6)
