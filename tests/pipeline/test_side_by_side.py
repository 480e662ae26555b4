"""Detecting two images at once changes no result."""

import threading

import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.detectors import Detector, FrameDetections
from cuetrack_jax.pipeline import Pipeline, side_by_side
from tests.pipeline.media import find_squares
from tests.pipeline.test_stride import scene, square, walker


class Squares(Detector):
    class_names, input_size = ("square",), (360, 360)

    def __init__(self, is_reentrant, on_call=lambda: None):
        self.is_reentrant, self.on_call, self.images = is_reentrant, on_call, []

    def __call__(self, frames):
        self.images += frames
        self.on_call()
        return [
            FrameDetections(*one, np.zeros(len(one[1]), int)) for one in map(find_squares, frames)
        ]


@pytest.fixture(autouse=True)
def _two_cores(monkeypatch):
    monkeypatch.setattr(side_by_side, "cores", lambda: 2)


def comings_and_goings(index):
    """A walker who rests for a while, and two things that cross quickly."""
    crossing = [square(150 * (index % 37), 250)] * (index > 30 and index % 37 < 4)
    return walker(min(index, 60) + max(index - 80, 0)) + crossing


@pytest.mark.parametrize(("stride", "tiles"), [("auto", "auto"), ("auto", 2), (2, "off")])
def test_the_tracks_and_the_detected_frames_are_those_of_one_thread(stride, tiles):
    results = []
    for detector in Squares(False), Squares(True):
        pipeline = Pipeline(detector=detector, stride=stride, tiles=tiles, refine=True)
        frames = list(pipeline.run(scene(comings_and_goings, 110)))
        tracks = ct.Table.concatenate(frame.tracks for frame in frames)
        seen = [frame.number for frame in frames if frame.detections is not None]
        results.append((seen, tracks.ids.tolist(), tracks.boxes.tolist(), len(detector.images)))
    alone, together = results
    assert alone[:3] == together[:3] and alone[3] <= together[3] < 1.4 * alone[3]
    assert not [one for one in threading.enumerate() if one.name.startswith("cuetrack-detector")]


def test_two_frames_are_under_way_at_once_and_none_is_detected_twice():
    detector = Squares(True, on_call=threading.Barrier(2, timeout=60).wait)
    Pipeline(detector=detector, tiles="off").run(scene(walker, 8)).finish()
    assert len(detector.images) == 8


def test_an_error_in_a_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        Pipeline(detector=Squares(True, on_call=lambda: 1 / 0)).run(scene(walker, 4)).finish()
