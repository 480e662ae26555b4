"""Runs the examples of docs/detectors.md as they are printed."""

import re
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import supervision as sv

import cuetrack_jax as ct

PAGE = Path(__file__).parents[2] / "docs" / "detectors.md"
WALKERS = [np.array([[10, 10, 50, 110], [200, 20, 240, 120]], "f4") + 3 * step for step in range(5)]


def run_example(marker, **given):
    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    (code,) = (block for block in blocks if marker in block)
    exec(code, given)
    return given


def test_supervision_detections_get_their_tracker_ids():
    def detect(frame):
        boxes = np.vstack([frame[::-1] if frame is WALKERS[-1] else frame, [[400, 0, 420, 40]]])
        return sv.Detections(boxes, confidence=np.array([0.9, 0.9, 0.2]), class_id=np.zeros(3, int))

    done = run_example("live.update", frames=WALKERS, detect=detect)
    assert done["detections"].tracker_id.tolist() == [2, 1]


def test_a_jax_detector_and_the_step_compile_together_once():
    traces = []

    def detect(frame):
        traces.append(frame)
        return frame, jnp.array([0.9, 0.8])

    done = run_example("jax.jit", frames=WALKERS, detect=detect)
    assert done["tracks"].detection_ids[:3].tolist() == [1, 2, -1]
    assert len(traces) == 1


def test_the_live_tracker_takes_jax_arrays_and_tensors():
    class Tensor:
        """What NumPy sees of a CPU torch tensor."""

        def __init__(self, values):
            self._values = np.array(values)

        def __array__(self, dtype=None):
            return self._values

    for convert in (jnp.asarray, Tensor):
        live = ct.LiveTracker(ct.cuetrack(), capacity=64)
        for boxes in WALKERS:
            result = live.update(convert(boxes), convert([0.9, 0.8]), convert([0.0, 2.0]))
        assert result.ids.tolist() == [1, 2] and result.classes.tolist() == [0, 2]
