import dataclasses
import itertools
import json

import cv2
import numpy as np
import pytest

from cuetrack_jax.cli.main import main
from cuetrack_jax.detectors import load_detector
from cuetrack_jax.evaluation.inputs import load_recording
from cuetrack_jax.io.sequences import open_sequence
from cuetrack_jax.io.video import open_video


def hota(out, *arguments):
    main(["eval", "--out", str(out), *map(str, arguments)])
    return json.loads((out / "metrics.json").read_text())["combined"]["HOTA"]


def test_the_defaults_reach_their_score_on_a_real_video(real_data, tmp_path):
    sequence, tracks = real_data / "MOT15/train/TUD-Stadtmitte", tmp_path / "tracks.txt"
    weights = real_data / "weights/yolox_nano.onnx"
    line = [sequence / "video.mp4", "--detector", weights, "--classes", "person", "--out", tracks]
    main(["track", *map(str, line)])
    assert hota(tmp_path, "--data", sequence, "--split", "train", "--results", tracks) >= 60


def test_a_person_who_fills_the_picture_can_start_a_track(real_data):
    video = open_video(real_data / "MOT15/train/TUD-Stadtmitte/video.mp4")
    image = next(itertools.islice(video.read(), 90, None)).image
    close_up = cv2.resize(image[85:205, 130:290], (640, 480))
    detector = load_detector(real_data / "weights/yolox_nano.onnx", classes=["person"])
    assert detector([close_up])[0].scores.max() >= 0.7


def test_estimated_camera_motion_is_within_a_pixel_of_the_supplied(real_data):
    sequence = open_sequence(real_data / "MOT17/train/MOT17-11-FRCNN")
    sequence = dataclasses.replace(sequence, last=300)
    errors = load_recording(sequence, "yolox", "estimate").warps - sequence.warps()
    points = np.array([[x, y, 1] for x in (400, 1500) for y in (300, 800)])
    assert np.abs(errors @ points.T).mean() < 1


def test_eval_names_the_sequences_that_have_no_frames(real_data, tmp_path):
    with pytest.raises(SystemExit, match=r"MOT17-02.*MOT17-13-FRCNN: no images or video"):
        hota(tmp_path, "--data", real_data / "MOT17", "--detector", "unused.onnx")
