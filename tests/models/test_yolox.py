import dataclasses
import itertools

import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from flax import nnx
from scipy.special import expit

import cuetrack_jax as ct
from cuetrack_jax.detectors import load_detector, releases, yolox
from cuetrack_jax.detectors.canvas import Canvas, float_planes
from cuetrack_jax.detectors.yolox import YoloxProfile
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.video import open_video
from cuetrack_jax.models.downloads import sha256_of
from cuetrack_jax.models.onnx_model import OnnxModel
from cuetrack_jax.models.yolox import runners
from cuetrack_jax.models.yolox.network import Yolox
from cuetrack_jax.models.yolox.weights import load_yolox
from tests.models.torch_files import save_checkpoint, yolox_state_dict

STEM = "backbone.backbone.stem.conv.conv.weight"


@pytest.fixture(scope="module")
def export(real_data):
    return real_data / "weights" / "yolox_nano.onnx"


@pytest.fixture(scope="module")
def nano(export):
    return load_yolox(export)


@pytest.fixture(scope="module")
def frames(real_data):
    video = open_video(real_data / "MOT15/train/TUD-Stadtmitte/video.mp4")
    return [frame.image for frame in itertools.islice(video.read(), 0, 90, 30)]


def folded_weights(export):
    graph = onnx.load(export).graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return [[stored[n] for n in node.input[1:]] for node in graph.node if node.op_type == "Conv"]


def assert_same_weights(first, second):
    for a, b in zip(*(jax.tree.leaves(nnx.state(model)) for model in (first, second)), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("size", "millions"), [("nano", 0.91), ("tiny", 5.06), ("x", 99.1)])
def test_sizes_have_the_published_parameter_counts(size, millions):
    model = nnx.eval_shape(lambda: Yolox(size, rngs=nnx.Rngs(0)))
    count = sum(leaf.size for leaf in jax.tree.leaves(nnx.state(model, nnx.Param)))
    assert count / 1e6 == pytest.approx(millions, rel=3e-3)


@pytest.mark.parametrize("runner", [runners.on_flax, runners.on_onnx_runtime])
def test_raw_outputs_equal_those_of_the_untouched_export(export, frames, runner):
    session, network = onnxruntime.InferenceSession(export), runner(export)
    for frame in frames:
        pixels = float_planes(Canvas((416, 416), (416, 416)).paint(frame))[None]
        (expected,) = session.run(None, {"images": pixels})
        maps = network.run(pixels)
        levels = [np.concatenate(maps[n : n + 3], axis=1).reshape(85, -1) for n in (0, 3, 6)]
        rows = np.hstack(levels).T
        np.testing.assert_allclose(np.c_[rows[:, :4], expit(rows[:, 4:])], expected[0], atol=1e-3)


def test_an_export_with_other_names_and_node_order_loads_the_same(export, nano, tmp_path):
    model = onnx.load(export)
    graph = model.graph
    for value in (*graph.initializer, *graph.input, *graph.output):
        value.name = value.name[::-1]
    for node in graph.node:
        node.input[:], node.output[:] = ([n[::-1] for n in io] for io in (node.input, node.output))
    graph.node.reverse()
    onnx.save(model, tmp_path / "other.onnx")
    assert_same_weights(load_yolox(tmp_path / "other.onnx"), nano)


def test_weights_beside_an_export_load_and_are_named_when_lost(export, nano, tmp_path):
    path = tmp_path / "nano.onnx"
    onnx.save(onnx.load(export), path, save_as_external_data=True, location="nano.onnx.data")
    assert_same_weights(load_yolox(path), nano)
    (tmp_path / "nano.onnx.data").unlink()
    with pytest.raises(InputError, match=r"nano\.onnx\.data"):
        load_detector(path)


def test_an_export_with_another_activation_is_refused(export, tmp_path):
    model = onnx.load(export)
    next(node for node in model.graph.node if node.op_type == "Sigmoid").op_type = "HardSigmoid"
    onnx.save(model, tmp_path / "other.onnx")
    with pytest.raises(InputError, match="HardSigmoid"):
        load_yolox(tmp_path / "other.onnx")


def test_a_checkpoint_folds_to_the_weights_of_its_export(export, nano, tmp_path):
    state = yolox_state_dict(folded=folded_weights(export))
    save_checkpoint(tmp_path / "nano.pth", {"model": state, "optimizer": {0: np.ones(3, "f4")}})
    assert_same_weights(load_yolox(tmp_path / "nano.pth"), nano)


def test_weights_for_normalised_rgb_find_the_same_people(export, frames, tmp_path):
    """The COCO network, rewritten to have one class and to take ByteTrack's pixels."""
    folded = folded_weights(export)
    folded = [[k[:1], b[:1]] if len(b) == 80 else [k, b] for k, b in folded]
    kernel = folded[0][0].reshape(16, 4, 3, 9)[:, :, ::-1]
    mean, deviation = (
        255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], "f4")[..., None]
    )
    bias = folded[0][1] + (kernel * mean).sum(axis=(1, 2, 3))
    folded[0] = [(kernel * deviation).reshape(16, 12, 3, 3), bias]
    path = tmp_path / "bytetrack_nano_mot17.pth.tar"
    save_checkpoint(path, {"model": yolox_state_dict(classes=1, folded=folded)})
    coco = load_detector(export, classes=["person"], input_size=(416, 416))
    bytetrack = load_detector(path, input_size=(416, 416))
    assert bytetrack.class_names == ("person",)
    (expected,), (found,) = coco(frames[:1]), bytetrack(frames[:1])
    people = expected.boxes[expected.scores > 0.7]
    assert len(people) >= 4
    assert np.asarray(ct.iou(people, found.boxes[found.scores > 0.6])).max(axis=1).min() > 0.85


def test_settings_follow_the_weights(tmp_path):
    state = yolox_state_dict(c=24, classes=1, separable=False)
    save_checkpoint(tmp_path / "own.pth", {"model": state})
    own = runners.open_yolox(tmp_path / "own.pth")
    assert not YoloxProfile.suiting(own, "own.pth").normalised
    own = dataclasses.replace(own, stem_kernel=57 * own.stem_kernel)
    for name, size in (("bytetrack_tiny_mot17", (608, 1088)), ("bytetrack_mot20", (896, 1600))):
        assert YoloxProfile.suiting(own, name) == YoloxProfile(("person",), size, True, 0.7)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"head.obj_preds.2.bias": None}, r"lacks head\.obj_preds\.2\.bias"),
        ({"head.extra.weight": np.ones(1, "f4")}, r"also has head\.extra\.weight"),
        ({"head.reg_preds.0.bias": np.ones(5, "f4")}, r"reg_preds\.0\.bias has the shape \(5,\)"),
        ({"head.obj_preds.0.bias": np.full(1, np.nan, "f4")}, "not finite"),
        ({STEM: None}, "not a YOLOX checkpoint"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, change, complaint):
    state = {key: t for key, t in (yolox_state_dict() | change).items() if t is not None}
    save_checkpoint(tmp_path / "bad.pth", {"model": state})
    with pytest.raises(InputError, match=complaint):
        load_yolox(tmp_path / "bad.pth")


def test_a_pinned_release_takes_raw_pixels_whatever_its_filters_suggest(export, monkeypatch):
    monkeypatch.setattr(yolox, "_takes_normalised_pixels", lambda kernel: True)
    assert load_detector(export).profile.normalised
    monkeypatch.setitem(releases._YOLOX_SHA256, "nano", sha256_of(export))
    assert not load_detector(export).profile.normalised


def test_the_second_pass_runs_only_for_what_fills_the_picture(export, frames, monkeypatch):
    sizes, run = [], OnnxModel.run
    monkeypatch.setattr(
        OnnxModel,
        "run",
        lambda self, feed: sizes.append(feed["images"].shape[3]) or run(self, feed),
    )
    detector = load_detector(export, classes=["person"])
    (found,) = detector(frames[:1])
    assert sizes == [832]
    left, top, right, bottom = found.boxes[0].astype(int)
    middle, height = (left + right) // 2, (bottom - top) // 2
    close_up = frames[0][top : top + height, max(middle - height * 2 // 3, 0) :][
        :, : height * 4 // 3
    ]
    (twice,), (once,) = (
        detector([close_up]),
        load_detector(export, input_size=(832, 832))([close_up]),
    )
    assert sizes[:3] == [832, 832, 416]
    assert twice.scores.max() > once.scores[once.classes == 0].max(initial=0)


def test_a_batch_of_mixed_sizes_gives_what_each_frame_gives_alone(export, frames):
    detector = load_detector(export, input_size=(256, 256))
    batch = [frames[0], np.ascontiguousarray(frames[1][::2, ::2]), frames[2]]
    for together, frame in zip(detector(batch), batch, strict=True):
        (alone,) = detector([frame])
        assert len(alone.boxes) >= 3
        np.testing.assert_allclose(together.boxes, alone.boxes, atol=0.05)
