import copy
import pickle

import numpy as np
import pytest
import supervision as sv

import cuetrack_jax as ct
from cuetrack_jax.detectors import load_detector

BOXES = np.array([[10, 10, 50, 110], [400, 0, 420, 40], [200, 20, 240, 120]], "f4")
SCORES = np.array([0.9, 0.15, 0.8], "f4")
MASKS = np.eye(3, dtype=bool)[:, None].repeat(2, axis=1)
NAMES = np.array(["van", "dog", "bus"])
IMAGE = np.zeros((240, 480, 3), np.uint8)


def detections(order=slice(None)):
    data = {"class_name": NAMES, "note": ["a", "b", "c"]}
    return sv.Detections(BOXES, MASKS, SCORES, np.array([7, 1, 2]), data=data)[order]


@pytest.fixture
def live():
    return ct.LiveTracker(ct.cuetrack())


def test_supervision_comes_back_with_ids_and_all_that_it_had(live):
    live.update(detections())
    given = detections([2, 1, 0])
    tracked, expected = live.update(given), detections([2, 0])
    expected.tracker_id = np.array([2, 1])
    assert tracked == expected and given.tracker_id is None
    nothing = sv.Detections.empty()
    assert live.update(nothing).tracker_id.shape == (0,) and nothing.tracker_id is None


def test_supervision_may_lack_scores_and_class_numbers(live):
    tracked = live.update(sv.Detections(BOXES, data={"class_name": NAMES}))
    assert tracked.tracker_id.tolist() == [1, 2, 3] and tracked.class_id is None


def test_names_come_back_as_names_also_after_saving(live, tmp_path):
    for _ in range(3):
        assert live.update(BOXES, SCORES, NAMES.tolist()).classes.tolist() == NAMES.tolist()
    assert live.predict().classes.tolist() == ["van", "bus"]
    live.save(tmp_path / "live.npz")
    for again in (ct.LiveTracker.load(tmp_path / "live.npz"), pickle.loads(pickle.dumps(live))):
        result = again.update(BOXES[::-1], SCORES[::-1], NAMES[::-1].astype(object))
        assert (result.ids.tolist(), result.classes.tolist()) == ([2, -1, 1], ["bus", "dog", "van"])


def test_each_camera_of_a_batch_gets_back_its_own_kind():
    batch = ct.StreamBatch(ct.cuetrack(), max_streams=2)
    batch.join("a"), batch.join("b")
    results = batch.update({"a": detections(), "b": (BOXES, SCORES, NAMES)})
    assert results["a"].tracker_id.tolist() == [1, 2] and results["a"]["note"] == ["a", "c"]
    assert copy.deepcopy(batch).predict(["b"])["b"].classes.tolist() == ["van", "bus"]


class Boxes:
    """As much of Ultralytics' classes as is used."""

    def __init__(self, data, orig_shape):
        self.data, self.orig_shape = data, orig_shape
        self.xyxy, self.conf, self.cls = data[:, :4], data[:, -2], data[:, -1]
        self.id = data[:, -3] if data.shape[1] == 7 else None


class Results:
    def __init__(self, image, path, names, boxes, masks):
        self.orig_shape, self.names = image.shape[:2], names
        self.boxes, self.masks = Boxes(boxes, self.orig_shape), masks

    def __getitem__(self, rows):
        return Results(IMAGE, "", self.names, self.boxes.data[rows], self.masks[rows])


@pytest.fixture(params=["stand-in", "real"])
def result(request):
    kind, convert = Results, np.asarray
    if request.param == "real":
        kind = pytest.importorskip("ultralytics.engine.results").Results
        convert = pytest.importorskip("torch").tensor
    table = np.c_[BOXES, SCORES, [1, 0, 2]].astype("f4")
    return kind(IMAGE, "", dict(enumerate(NAMES)), convert(table), convert(MASKS))


def test_an_ultralytics_result_comes_back_with_ids_and_masks(live, result):
    (first,) = live.update([result])
    tracked = live.update(first[[1, 0]])
    assert tracked.boxes.id.tolist() == [2, 1] and result.boxes.id is None
    np.testing.assert_array_equal(tracked.boxes.xyxy, BOXES[[2, 0]])
    assert (tracked.boxes.cls.tolist(), tracked.boxes.conf[0]) == ([2, 1], SCORES[2])
    np.testing.assert_array_equal(tracked.masks.data, MASKS[[2, 0]])
    assert live.update(result[:0]).boxes.id.shape == (0,)


def test_an_ultralytics_model_is_a_detector_and_gets_bgr(result):
    class Model:
        __module__ = "ultralytics.models.yolo.model"

        def __call__(self, image, verbose=True):
            assert image[0, 0].tolist() == [3, 2, 1] and not verbose
            return [result]

    detector = load_detector(Model(), classes=["bus"])
    (found,) = detector([IMAGE + np.array([1, 2, 3], np.uint8)])
    assert found.boxes.tolist() == [BOXES[2].tolist()] and detector.class_names == tuple(NAMES)


def test_an_oriented_result_is_tracked_with_its_angle():
    kind = pytest.importorskip("ultralytics.engine.results").Results
    table = np.array([[50, 50, 40, 10, 0.5, 0.9, 0], [200, 90, 40, 10, 1.2, 0.9, 0]], "f4")
    live = ct.LiveTracker(ct.generalist(shape=ct.OrientedBoxes()))
    for order in ([0, 1], [0, 1], [1, 0]):
        tracked = live.update(kind(IMAGE, "", {0: "ship"}, obb=table[order]))
    assert tracked.obb.id.tolist() == [2, 1]
    np.testing.assert_array_equal(tracked.obb.xywhr, table[::-1, :5])
