"""A trained RGTrack network as the pipeline's detector: boxes and embeddings in one pass."""

from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from cuetrack_jax.detectors.batching import run_in_batches
from cuetrack_jax.detectors.letterbox import Size, fitted_size, frame_scale, letterbox
from cuetrack_jax.detectors.protocol import Detector, FrameDetections, class_indices
from cuetrack_jax.models.inference import compile_with_weights
from cuetrack_jax.models.rgtrack.detection import PaddedDetections, detect
from cuetrack_jax.models.rgtrack.network import PAD_VALUE, RGTrackNetwork, load_rgtrack


class RGTrackDetector(Detector):
    """`classes` and `input_size` are as in `load_detector`."""

    def __init__(
        self, network: RGTrackNetwork, classes: Sequence[str] = (), input_size: Size | None = None
    ) -> None:
        self.class_names = network.layout.classes
        self._wanted = class_indices(classes, self.class_names)
        self._input_size = input_size
        self._trained_sides = sorted((network.layout.input_height, network.layout.input_width))
        self._detect = compile_with_weights(network, self._detect_batch)

    def __call__(self, frames: Sequence[np.ndarray]) -> list[FrameDetections]:
        def run(batch: list[int]) -> list[FrameDetections]:
            padded = jax.device_get(self._detect(np.stack([frames[index] for index in batch])))
            wanted = padded.valid & np.isin(padded.classes, self._wanted)
            return [
                FrameDetections(*columns).select(kept)
                for kept, *columns, _ in zip(wanted, *padded, strict=True)
            ]

        return run_in_batches([frame.shape for frame in frames], run)

    def _detect_batch(self, network: RGTrackNetwork, frames: jax.Array) -> PaddedDetections:
        height, width = frames.shape[1:3]
        short, long = self._trained_sides  # turned to suit the frame, upright or not
        limit = self._input_size or ((short, long) if height <= width else (long, short))
        size = fitted_size((height, width), limit)
        padded = detect(network, letterbox(frames, size, PAD_VALUE))
        to_frame = frame_scale((height, width), size)[None]
        return padded._replace(boxes=padded.boxes * to_frame)  # unclipped, as it was trained


def load_rgtrack_detector(
    run_folder: str | Path, *, classes: Sequence[str] = (), input_size: Size | None = None
) -> RGTrackDetector:
    """The detector of a training run's folder, or of the weights file from one."""
    return RGTrackDetector(load_rgtrack(Path(run_folder)), classes, input_size)
