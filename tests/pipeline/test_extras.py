import numpy as np
import pytest
from PIL import Image

import cuetrack_jax as ct
from cuetrack_jax.detectors.function import FunctionDetector
from cuetrack_jax.detectors.onnx.detector import load_onnx_detector
from cuetrack_jax.io.masks import decode_mask
from cuetrack_jax.pipeline import Pipeline
from cuetrack_jax.pipeline.drawing import TrackPainter

ROWS, COLUMNS = np.mgrid[:120, :160]


def disc(frame):
    """It lies on the seams between 2 x 2 tiles, and is too large for any of them."""
    return np.hypot(COLUMNS - 76 - frame, ROWS - 60) < 24


def find_disc(image):
    pixels = image[..., 0] > 128
    rows, columns = np.nonzero(pixels)
    if image.shape[:2] == pixels.shape == (120, 160) and find_disc.only_tiles:
        return None
    box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    more = {"mask": [pixels], "keypoints": [[[columns[0], rows[0], 1.0]]], "plate": ["007"]}
    return [box], [0.9], None, more


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("disc")
    for frame in range(1, 10):
        Image.fromarray(disc(frame).astype(np.uint8) * 200).save(folder / f"{frame}.png")
    return folder


@pytest.mark.parametrize(("refine", "tiles"), [(False, "off"), (False, 2), (True, "off")])
def test_a_function_s_masks_and_data_stay_with_their_rows(clip, tmp_path, refine, tiles):
    find_disc.only_tiles, out = tiles == 2, tmp_path / "tracks.csv"
    options = {"refine": refine, "tiles": tiles, "stride": 2, "camera_motion": "off"}
    frames = list(Pipeline(detector=find_disc, reid=None, out=out, **options).run(clip))
    tracks = ct.read_table(out, tracks=True)
    assert tracks.frames.tolist() == list(range(1, 10))
    assert tracks.extras["plate"].tolist() == ["007", ""] * 4 + ["007"]
    for row, frame in enumerate(tracks.frames):
        mask, (point,) = decode_mask(tracks.extras["mask"][row]), tracks.extras["keypoints"][row]
        if frame % 2:
            assert (mask == disc(frame)).all() and mask[int(point[1]), int(point[0])]
        else:
            assert mask is None and np.isnan(point).all()
    tinted = [(TrackPainter()(frame)[60, 70] != 200).any() for frame in frames[:2]]
    assert tinted == [True, False]


def test_key_points_without_confidence_and_numbers_that_come_late(clip):
    def detect(image):
        boxes, scores, _, more = find_disc(image)
        speed = (
            None if image[60, 54, 0] else 1.5
        )  # The disc leaves that pixel after the first frame.
        points = np.array(more["keypoints"])[..., :2]
        return boxes, scores, None, {"keypoints": points, "speed": [speed]}

    find_disc.only_tiles = False
    for tiles in (2, "off"):
        run = Pipeline(detector=detect, reid=None, tiles=tiles, refine=True).run(clip)
        extras = ct.Table.concatenate(frame.tracks for frame in run).extras
        assert extras["keypoints"].shape == (9, 1, 2)
    np.testing.assert_array_equal(extras["speed"], [np.nan] + [1.5] * 8)


def test_a_folder_of_16_bit_tiffs_is_tracked_with_a_mask_in_every_frame(tmp_path):
    for frame in range(1, 10):
        Image.fromarray(disc(frame).astype(np.uint16) * 3000).save(tmp_path / f"{frame}.tif")
    find_disc.only_tiles = False
    frames = list(Pipeline(detector=find_disc, reid=None, camera_motion="off").run(tmp_path))
    assert [frame.ids.tolist() for frame in frames] == [[1]] * 9
    assert (decode_mask(frames[-1].tracks.extras["mask"][0]) == disc(9)).all()


def test_supervision_s_masks_and_data_are_kept():
    import supervision as sv

    data = {"class_name": np.array(["a", "b"]), "depth": [1.5, 2.5], "time": [0, 0]}
    given = sv.Detections(np.ones((2, 4)), np.array([disc(0), disc(9)]), data=data)
    (found,) = FunctionDetector(lambda image: given, ["b"])([np.zeros((120, 160, 3))])
    assert (list(found.extras), found.extras["depth"].tolist()) == (["depth", "mask"], [2.5])
    assert (decode_mask(found.extras["mask"][0]) == disc(9)).all()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"mask": np.ones((1, 5, 5))}, "has the shape"),
        ({"speed": [1, 2]}, "a row for each"),
        ({"frame": [1]}, "cannot be called"),
    ],
)
def test_columns_that_do_not_fit_are_refused(more, message):
    with pytest.raises(ct.InputError, match=message):
        FunctionDetector(lambda image: ([[0, 0, 5, 5]], [1], None, more))([np.zeros((8, 8, 3))])


def constant_export(path, outputs, **metadata):
    """A model for 64 x 64 pixels and one class, which always gives the `outputs`."""
    from onnx import TensorProto, helper, numpy_helper, save

    names = [f"output{number}" for number in range(len(outputs))]
    values = [numpy_helper.from_array(np.float32(one)[None]) for one in outputs]
    graph = helper.make_graph(
        [
            helper.make_node("Constant", [], [n], value=v)
            for n, v in zip(names, values, strict=True)
        ],
        "constant",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, 64, 64])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    helper.set_model_props(model, {"names": "{0: 'a'}", **metadata})
    save(model, path)
    (found,) = load_onnx_detector(path)([np.zeros((64, 128, 3), np.uint8)])
    np.testing.assert_allclose(found.boxes, [[32, 8, 96, 56]], atol=1e-3)
    return found.extras


def candidates(rest, is_dense):
    """A weak box, and after it the one to keep."""
    rows = np.zeros((20, (5 if is_dense else 6) + len(rest)))
    rows[3:5, :5] = [32, 32, 32, 24, 0.3] if is_dense else [16, 20, 48, 44, 0.3]
    rows[4, 4], rows[4, -len(rest) :] = 0.9, rest
    return rows.T if is_dense else rows


@pytest.mark.parametrize("is_dense", [True, False])
def test_an_export_s_masks_and_key_points_are_in_the_frame_s_pixels(tmp_path, is_dense):
    rows = candidates([20, 30, 0.75, 40, 42, 0.25], is_dense)
    extras = constant_export(tmp_path / "pose.onnx", [rows], task="pose", kpt_shape="[2, 3]")
    assert extras["keypoints"].tolist() == [[[40, 28, 0.75], [80, 52, 0.25]]]

    prototypes = -np.ones((2, 16, 16))
    prototypes[1, 7:, :8] = 1
    outputs = [candidates([0, 2], is_dense), prototypes]
    (mask,) = constant_export(tmp_path / "masks.onnx", outputs, task="segment")["mask"]
    rows, columns = np.nonzero(decode_mask(mask))
    assert [columns.min(), rows.min(), columns.max(), rows.max()] == [32, 24, 63, 55]
