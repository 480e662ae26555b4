"""Every layout tells of the same dog, which must come out at the same place in the frame."""

import json

import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.detectors import load_detector
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.video import open_video
from cuetrack_jax.models.onnx_model import OnnxModel
from tests.models.onnx_files import save_constant

FRAME = np.full((100, 200, 3), (255, 51, 0), np.uint8)
DOG = [50, 25, 150, 75]
IMAGES = {"images": ("f4", [1, 3, 64, 64])}
PETS = {"names": {0: "cat", 1: "dog"}, "task": "detect"}
# On a 64x64 input, with the frame letterboxed into rows 16 to 48; and as shares of a stretched one.
CENTRED, CORNERS, SHARES = [32, 32, 32, 16], [16, 24, 48, 40], [0.5, 0.5, 0.5, 0.5]
UNIT = np.array([1, 0.2, 0])
IMAGENET = (UNIT - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
LOGIT = np.log(0.8 / 0.2)


def rows(*first, count=20):
    table = np.zeros((1, count, len(first[0])), "f4")
    table[0, : len(first)] = first
    return table


def columns(*first):
    return rows(*first).transpose(0, 2, 1)


@pytest.fixture
def fed(monkeypatch):
    """The inputs of the last run."""
    inputs, run = {}, OnnxModel.run
    monkeypatch.setattr(OnnxModel, "run", lambda self, feed: inputs.update(feed) or run(self, feed))
    return inputs


def assert_finds_the_dog(path, name="dog", **options):
    detector = load_detector(path, **options)
    (found,) = detector([FRAME])
    np.testing.assert_allclose(found.boxes, [DOG], atol=0.01)
    np.testing.assert_allclose(found.scores, [0.8], atol=1e-3)
    assert detector.class_names[found.classes[0]] == name


MASKS = {"output1": np.zeros((1, 3, 16, 16), "f4")}
POSE = PETS | {"task": "pose", "kpt_shape": [2, 2]}
ULTRALYTICS = {
    "plain": (columns([*CENTRED, 0.1, 0.8], [*CENTRED, 0, 0.7], [*CENTRED, 0.6, 0]), {}, PETS),
    "masks": (columns([*CENTRED, 0.1, 0.8, 9, 9, 9]), MASKS, PETS | {"task": "segment"}),
    "pose": (columns([*CENTRED, 0.1, 0.8, 9, 9, 9, 9]), {}, POSE),
    "end to end": (rows([*CORNERS, 0.8, 1], [*CORNERS, 0.3, 0]), {}, PETS),
    "end to end pose": (rows([*CORNERS, 0.8, 1, 9, 9, 9, 9]), {}, POSE),
    "yolov5": (rows([*CENTRED, 0.9, 0.1, 0.8 / 0.9]), {}, {"names": ["cat", "dog"]}),
    "rt-detr": (rows([*SHARES, 0.1, 0.8]), {}, PETS),
    "selected rt-detr": (rows([*SHARES, 0.8, 1]), {}, PETS),
    "no metadata": (columns([*CENTRED, *np.eye(80)[16] * 0.8]), {}, {}),
}


@pytest.mark.parametrize("layout", ULTRALYTICS)
def test_ultralytics_layouts(tmp_path, fed, layout):
    first, others, metadata = ULTRALYTICS[layout]
    outputs = {"output0": first, **others}
    assert_finds_the_dog(save_constant(tmp_path / "m.onnx", IMAGES, outputs, metadata))
    np.testing.assert_allclose(fed["images"][0, :, 16, 0], UNIT, atol=1e-6)
    above = UNIT if "detr" in layout else 114 / 255
    np.testing.assert_allclose(fed["images"][0, :, 15, 0], above, atol=1e-6)


def test_an_open_size_is_padded_only_to_the_stride_and_a_fixed_one_stays(tmp_path, fed):
    outputs, metadata = {"output0": columns([32, 16, 32, 16, 0, 0.8])}, PETS | {"imgsz": [64, 64]}
    inputs = {"images": ("f2", [2, 3, "height", "width"])}
    path = save_constant(tmp_path / "open.onnx", inputs, outputs, metadata)
    assert_finds_the_dog(path)
    load_detector(path, input_size=(140, 140))([FRAME])
    assert fed["images"].shape == (2, 3, 96, 160)
    with pytest.raises(InputError, match="takes 64x64 only"):
        load_detector(save_constant(path, IMAGES, outputs, metadata), input_size=(128, 128))


@pytest.mark.parametrize(("backbone", "pixel"), [("stem", UNIT), ("dinov3", IMAGENET)])
def test_rtdetr_dfine_and_deim(tmp_path, fed, backbone, pixel):
    inputs = {"images": ("f4", ["N", 3, 32, 64]), "orig_target_sizes": ("i8", ["N", 2])}
    outputs = {
        "labels": np.array([[16, 15]]),
        "boxes": np.array([[[16, 8, 48, 24]] * 2], "f4"),
        "scores": np.array([[0.8, 0.4]], "f4"),
    }
    weights = dict.fromkeys(["dec_score_head.2.bias", f"backbone.{backbone}.w"], np.zeros(80, "f4"))
    assert_finds_the_dog(save_constant(tmp_path / "m.onnx", inputs, outputs, unused=weights))
    assert fed["orig_target_sizes"].tolist() == [[64, 32]]
    np.testing.assert_allclose(fed["images"][0, :, 0, 0], pixel, atol=1e-5)


@pytest.mark.parametrize(
    ("logits", "metadata"),
    [
        (np.where(np.arange(91) == 18, LOGIT, -9), {}),
        ([LOGIT, 9], {"rfdetr_inference": json.dumps({"class_id_to_name": {0: "dog"}})}),
    ],
)
def test_rfdetr(tmp_path, fed, logits, metadata):
    outputs = {"dets": rows(SHARES, count=1), "labels": rows(logits, count=1)}
    inputs = {"input": IMAGES["images"]}
    assert_finds_the_dog(save_constant(tmp_path / "m.onnx", inputs, outputs, metadata))
    np.testing.assert_allclose(fed["input"][0, :, 0, 0], IMAGENET, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "logits", "processor", "size", "pixel"),
    [
        ("detr", np.log([0.05, 0.8, 0.15]), {"size": {"shortest_edge": 40}}, (40, 80), IMAGENET),
        ("yolos", np.log([0.05, 0.8, 0.15]), {"size": 40, "max_size": 60}, (16, 48), IMAGENET),
        (
            "d_fine",
            [0, LOGIT],
            {"size": {"height": 48, "width": 32}, "do_normalize": False},
            (48, 32),
            UNIT,
        ),
    ],
)
def test_transformers(tmp_path, fed, kind, logits, processor, size, pixel):
    inputs = {"pixel_values": ("f4", ["B", "C", "H", "W"]), "pixel_mask": ("i8", ["B", 64, 64])}
    outputs = {"logits": rows(logits, count=1), "pred_boxes": rows(SHARES, count=1)}
    path = save_constant(tmp_path / "onnx" / "model.onnx", inputs, outputs)
    config = {"model_type": kind, "id2label": {0: "cat", 1: "dog"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=r"needs its preprocessor_config\.json"):
        load_detector(path)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    assert_finds_the_dog(tmp_path, classes=["dog"])
    assert fed["pixel_values"].shape == (1, 3, *size) and fed["pixel_mask"].all()
    np.testing.assert_allclose(fed["pixel_values"][0, :, 0, 0], pixel, atol=1e-5)


@pytest.mark.parametrize("sides", [["H", "W"], [64, 64]])
def test_transformers_pads_as_its_processor_does_and_answers_to_cocos_names(tmp_path, fed, sides):
    inputs = {"pixel_values": ("f4", ["B", 3, *sides]), "pixel_mask": ("i8", ["B", 8, 8])}
    box = [0.5, 0.25, 0.5, 0.25]  # of the padded size
    outputs = {"logits": rows([0, LOGIT], count=1), "pred_boxes": rows(box, count=1)}
    path = save_constant(tmp_path / "model.onnx", inputs, outputs)
    (tmp_path / "config.json").write_text(json.dumps({"id2label": {0: "sofa", 1: "motorbike"}}))
    processor = {"size": {"max_height": 64, "max_width": 64}, "do_pad": True}
    processor["pad_size"] = {"height": 64, "width": 64}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    for name in ("motorcycle", "motorbike"):
        assert_finds_the_dog(path, "motorbike", classes=[name])
    np.testing.assert_allclose(fed["pixel_values"][0, :, 31, 0], IMAGENET, atol=1e-5)
    np.testing.assert_allclose(fed["pixel_values"][0, :, 32:], 0, atol=0.01)
    assert fed["pixel_mask"][0].all(axis=1).tolist() == [True] * 4 + [False] * 4


def test_a_frame_may_hold_thousands_of_objects_and_a_full_export_says_so(tmp_path, caplog):
    corners = np.indices((60, 50)).reshape(2, -1).T
    dense = np.c_[corners, np.ones((3000, 2)), np.zeros(3000), np.full(3000, 0.8)]
    path = save_constant(tmp_path / "a.onnx", IMAGES, {"output0": dense.T[None].astype("f4")}, PETS)
    assert len(load_detector(path)([FRAME])[0].boxes) == 3000 and not caplog.text
    selected = np.c_[corners, corners + 1, np.full(3000, 0.8), np.ones(3000)][None, :300]
    path = save_constant(tmp_path / "b.onnx", IMAGES, {"output0": selected.astype("f4")}, PETS)
    load_detector(path)([FRAME, FRAME])
    assert caplog.text.count("b.onnx: gives at most 300 boxes a frame") == 1


def test_weights_beside_the_model_load_and_are_named_when_lost(tmp_path):
    outputs = {"output0": ULTRALYTICS["plain"][0]}
    external = {"save_as_external_data": True, "location": "m.onnx.data", "size_threshold": 0}
    path = save_constant(tmp_path / "m.onnx", IMAGES, outputs, PETS, **external)
    assert_finds_the_dog(path)
    (tmp_path / "m.onnx.data").unlink()
    with pytest.raises(InputError, match=r"m\.onnx\.data"):
        load_detector(path)


@pytest.mark.parametrize(
    ("outputs", "metadata", "complaint"),
    [
        (
            {"heat": rows([1, 2])},
            {},
            r"takes 'images' \[1, 3, 64, 64\] and gives 'heat' \[1, 20, 2",
        ),
        ({"output0": columns([0] * 56)}, {}, r"gives 'output0' \[1, 56, 20\]"),
        ({"output0": columns([0] * 7)}, PETS | {"task": "classify"}, "gives no boxes"),
        ({"output0": columns([0] * 6)}, {"names": "cat dog"}, "unreadable 'names'"),
    ],
)
def test_other_models_are_refused_with_the_reason(tmp_path, outputs, metadata, complaint):
    with pytest.raises(InputError, match=complaint):
        load_detector(save_constant(tmp_path / "m.onnx", IMAGES, outputs, metadata))


@pytest.mark.parametrize(
    ("name", "people"),
    [("yolo11n", 6), ("yolo26n", 6), ("yolov8n-seg", 6), ("deimv2_atto_coco", 1)],
)
def test_real_exports_find_the_labelled_people(real_data, name, people):
    folder = real_data / "MOT15/train/TUD-Stadtmitte"
    frame = next(open_video(folder / "video.mp4").read()).image
    truth = np.loadtxt(folder / "gt/gt.txt", delimiter=",")
    corner, size = np.hsplit(truth[truth[:, 0] == 1, 2:6], 2)
    (found,) = load_detector(real_data / f"weights/{name}_int8.onnx", classes=["person"])([frame])
    overlaps = np.asarray(ct.iou(found.boxes[found.scores > 0.5], np.c_[corner, corner + size]))
    assert len(overlaps) == people and overlaps.max(axis=1).min() > 0.5
