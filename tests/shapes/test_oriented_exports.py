"""Ultralytics' oriented exports, from the file of weights to the files of tracks."""

from xml.etree import ElementTree

import cv2
import numpy as np
import pandas as pd
import pytest

import cuetrack_jax as ct
from cuetrack_jax.cli.main import main
from cuetrack_jax.detectors import load_detector
from cuetrack_jax.pipeline import Pipeline
from cuetrack_jax.pipeline.drawing import TrackPainter
from tests.models.onnx_files import save_constant
from tests.pipeline.media import write_video

IMAGES = {"images": ("f4", [1, 3, 64, 64])}
METADATA = {"names": {0: "plane", 1: "ship"}, "task": "obb"}
FIELDS = ["cx", "cy", "width", "height", "angle"]
# Two ships side by side, whose upright boxes nearly coincide, and the first again with its sides
# swapped. On the 64x64 input, a frame of 256x128 fills rows 16 to 48.
FOUND = np.array([[30, 32, 32, 3, 0.7], [33, 29, 32, 3, 0.7], [30, 32, 3, 32, 0.7 + np.pi / 2]])
SHIPS = [[120, 64, 128, 12, 0.7], [132, 52, 128, 12, 0.7]]


def save_export(folder, dense=True):
    rows, scores = np.zeros((1, 20, 7), "f4"), [0.9, 0.8, 0.7]
    between = np.c_[np.zeros(3), scores] if dense else np.c_[scores, np.ones(3)]
    rows[0, :3] = np.c_[FOUND[:, :4], between, FOUND[:, 4]]
    outputs = {"output0": rows.transpose(0, 2, 1) if dense else rows}
    return save_constant(folder / "obb.onnx", IMAGES, outputs, METADATA)


@pytest.fixture
def harbour(tmp_path):
    return write_video(tmp_path / "harbour.mp4", [np.zeros((128, 256, 3), np.uint8)] * 6)


@pytest.mark.parametrize("dense", [True, False])
def test_both_layouts_give_one_oriented_box_an_object(tmp_path, dense):
    (found,) = load_detector(save_export(tmp_path, dense))([np.zeros((128, 256, 3), np.uint8)])
    np.testing.assert_allclose(found.boxes, SHIPS, atol=1e-4)
    assert found.classes.tolist() == [1, 1]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_the_command_keeps_angles_and_replays_them(tmp_path, harbour, suffix):
    saved, first, again = (tmp_path / name for name in (f"det{suffix}", "1.csv", "2.csv"))
    detector = ["--detector", save_export(tmp_path), "--save-detections", saved]
    detector += ["--tiles", "off"]  # this export finds its ships in any tile
    for options in ([*detector, "--out", first], ["--detections", saved, "--out", again]):
        main(list(map(str, ["track", harbour, *options, "--line", "gate=0,0,9,9"])))
    tracks = pd.read_csv(first)
    assert tracks["id"].tolist() == [1, 2] * 6
    np.testing.assert_allclose(tracks[FIELDS], SHIPS * 6, atol=1e-3)
    np.testing.assert_allclose(pd.read_csv(again)[FIELDS], tracks[FIELDS], atol=1e-3)
    corners = cv2.boxPoints(((120, 64), (128, 12), np.degrees(0.7)))
    around = [*corners.min(axis=0), *corners.max(axis=0)]
    np.testing.assert_allclose(tracks[["x1", "y1", "x2", "y2"]].iloc[0], around, atol=1e-2)
    np.testing.assert_allclose(ct.read_table(first, tracks=True).boxes, SHIPS * 6, atol=1e-3)


def test_boxes_are_drawn_turned_and_written_so_for_cvat(tmp_path, harbour):
    pipeline = Pipeline(
        detector=save_export(tmp_path), stride=2, tiles="off", out=tmp_path / "tracks.xml"
    )
    *_, frame = pipeline.run(harbour)
    drawn = TrackPainter()(frame).any(axis=2)
    corners = cv2.boxPoints(((120, 64), (128, 12), np.degrees(0.7))).round().astype(int)
    assert drawn[corners[:, 1], corners[:, 0]].all()
    assert not drawn[corners[:, 1].max(), corners[:, 0].min()]
    box = ElementTree.parse(tmp_path / "tracks.xml").find("track/box")
    written = [float(box.get(name)) for name in ("xtl", "ytl", "xbr", "ybr", "rotation")]
    np.testing.assert_allclose(written, [56, 58, 184, 70, np.degrees(0.7)], atol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tracker": "bytetrack"}, "use generalist"),
        ({"save_detections": "det.txt"}, "holds no angles"),
    ],
)
def test_what_would_lose_the_angle_is_refused(tmp_path, harbour, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ct.InputError, match=message):
        Pipeline(detector=save_export(tmp_path), **options).run(harbour)
