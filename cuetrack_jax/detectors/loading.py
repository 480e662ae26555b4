"""Finding a detector by its name, its weights or the user's own function."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cuetrack_jax.detectors.function import FunctionDetector
from cuetrack_jax.detectors.protocol import Detector, FrameDetections, class_indices
from cuetrack_jax.errors import InputError
from cuetrack_jax.models.torch_checkpoint import is_checkpoint

DEFAULT_DETECTOR = "yolox-nano"
_MIN_INPUT_SIDE, _MAX_INPUT_SIDE = 32, 4096


def parse_size(text: str | None) -> tuple[int, int] | None:
    """`640` or `1280x736` (width first, as people write it) to height and width."""
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+)(?:x(\d+))?", text.lower())):
        raise InputError(f"the input size is {text!r}; write it as 640 or as 1280x736")
    return int(match[2] or match[1]), int(match[1])


def load_detector(
    detector: str | Path | Detector | Callable[[np.ndarray], Any] = DEFAULT_DETECTOR,
    *,
    classes: Sequence[str | int] = (),
    input_size: tuple[int, int] | None = None,
) -> Detector:
    """The detector for a known name, a weight file, an `hf://` name, an RGTrack training run, or a
    function of one image (see `FunctionDetector`).

    `classes` are the names or numbers to keep; none means all. Frames are scaled to fit
    `input_size` (height, width), which by default suits the weights.
    """
    names = [classes] if isinstance(classes, str) else [str(name) for name in classes]
    if not callable(detector):
        return _load_weights(detector, names, input_size)
    if input_size:
        raise InputError("an input size applies to weights; a function scales its own images")
    if isinstance(detector, Detector):
        return _SomeClasses(detector, names) if names else detector
    return FunctionDetector(detector, names)


class _SomeClasses(Detector):
    def __init__(self, detector: Detector, classes: Sequence[str]) -> None:
        self._detector, self.class_names = detector, detector.class_names
        self._wanted, self.oriented = class_indices(classes, self.class_names), detector.oriented
        self.input_size, self.device = detector.input_size, detector.device

    def __call__(self, frames: Sequence[np.ndarray]) -> list[FrameDetections]:
        return [one.select(np.isin(one.classes, self._wanted)) for one in self._detector(frames)]


def _load_weights(
    weights: str | Path, classes: Sequence[str], input_size: tuple[int, int] | None
) -> Detector:
    if input_size and not all(_MIN_INPUT_SIDE <= side <= _MAX_INPUT_SIDE for side in input_size):
        raise InputError(
            f"the input size is {input_size[0]} x {input_size[1]}; "
            f"each side must be from {_MIN_INPUT_SIDE} to {_MAX_INPUT_SIDE}"
        )
    path = _locate(weights)
    # Imported late, because each needs libraries that take a second or so to load.
    if path.is_dir() or path.suffix == ".safetensors":
        from cuetrack_jax.detectors.rgtrack import load_rgtrack_detector

        return load_rgtrack_detector(path, classes=classes, input_size=input_size)
    from cuetrack_jax.models.yolox.export import is_yolox_export

    if is_checkpoint(path) or is_yolox_export(path):
        from cuetrack_jax.detectors.releases import is_yolox_release
        from cuetrack_jax.detectors.yolox import load_yolox_detector

        return load_yolox_detector(
            path, classes=classes, input_size=input_size, is_release=is_yolox_release(path)
        )
    from cuetrack_jax.detectors.onnx.detector import load_onnx_detector

    return load_onnx_detector(path, classes=classes, input_size=input_size)


def _locate(weights: str | Path) -> Path:
    from cuetrack_jax.detectors.releases import RELEASES
    from cuetrack_jax.models.downloads import USUAL_MODELS, Release, fetch, fetch_onnx, is_hub_name

    source = RELEASES.get(weights, weights) if isinstance(weights, str) else weights
    if isinstance(source, Release):
        return fetch(source)
    if is_hub_name(source):
        return fetch_onnx(source)
    path = Path(source)
    if not path.exists():
        raise InputError(
            f"{path}: no such weights; give a file, hf://OWNER/REPOSITORY[/FILE.onnx] "
            f"or one of: {', '.join(RELEASES)}"
        )
    return next((path / name for name in USUAL_MODELS if (path / name).is_file()), path)
