"""Where the networks run. ONNX Runtime's GPU build is played by its CPU build."""

import subprocess
import sys

import jax
import numpy as np
import onnxruntime
import pytest

from cuetrack_jax.detectors import load_detector
from cuetrack_jax.pipeline.embedder import load_embedder

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
FRAME = np.zeros((64, 64, 3), np.uint8)


@pytest.fixture
def weights(real_data):
    return real_data / "weights"


def pretend_cuda(monkeypatch, *, starts):
    """Returns the list of what ONNX Runtime is asked to do."""
    events = []

    class Session(onnxruntime.InferenceSession):
        def __init__(self, model, options, providers):
            events.append(providers)
            super().__init__(model, options, [CPU])

        def get_providers(self):
            return [CUDA, CPU] if starts else [CPU]

        def run(self, names, feed):
            events.append(len(feed["images"]))
            return super().run(names, feed)

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: events.append("libraries"))
    return events


def test_cudas_libraries_are_loaded_first_and_frames_go_in_batches(weights, monkeypatch, caplog):
    events = pretend_cuda(monkeypatch, starts=True)
    detector = load_detector(weights / "yolox_nano.onnx", input_size=(64, 64))
    detector([FRAME] * 5)
    assert events == ["libraries", [CUDA, CPU], 4, 1] and not caplog.text
    embedder = load_embedder(weights / "osnet_x0_25_msmt17.pth")
    assert detector.device == embedder.device == "CUDA (ONNX Runtime)"


def test_a_gpu_that_does_not_start_is_reported(weights, monkeypatch, caplog):
    pretend_cuda(monkeypatch, starts=False)
    assert load_detector(weights / "yolo11n_int8.onnx").device == "CPU (ONNX Runtime)"
    assert "yolo11n_int8.onnx: ONNX Runtime cannot start CUDA" in caplog.text


def test_flax_takes_over_where_only_jax_has_an_accelerator(weights, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert load_detector(weights / "yolox_nano.onnx").device.endswith("(JAX)")
    assert load_embedder(weights / "osnet_x0_25_msmt17.pth").device.endswith("(JAX)")


def test_onnx_runtime_needs_neither_jaxs_devices_nor_flax(weights):
    script = f"""
import sys, jax, numpy as np
from cuetrack_jax.detectors import load_detector
from cuetrack_jax.pipeline.embedder import load_embedder
frame = np.zeros((64, 64, 3), np.uint8)
load_detector({str(weights / "yolo11n_int8.onnx")!r})([frame])
print(jax._src.xla_bridge.backends_are_initialized())
load_detector({str(weights / "yolox_nano.onnx")!r})([frame])
load_embedder({str(weights / "osnet_x0_25_msmt17.pth")!r})(frame, [[0, 0, 9, 9]])
print(len(jax.live_arrays()), "flax" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["False", "0", "False"]
