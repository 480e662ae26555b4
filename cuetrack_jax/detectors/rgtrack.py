"""A trained RGTrack network as the pipeline's detector: boxes and embeddings in one pass."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np

from cuetrack_jax.detectors.batching import run_in_batches
from cuetrack_jax.detectors.canvas import Canvas, Size
from cuetrack_jax.detectors.protocol import Detector, FrameDetections, class_indices
from cuetrack_jax.detectors.selection import BoxLimitWarning
from cuetrack_jax.models.inference import compile_with_weights, jax_device
from cuetrack_jax.models.rgtrack.detection import detect
from cuetrack_jax.models.rgtrack.network import PAD_VALUE, RGTrackNetwork, load_rgtrack


class RGTrackDetector(Detector):
    """`classes` and `input_size` are as in `load_detector`."""

    has_one_scale = True

    def __init__(
        self, network: RGTrackNetwork, classes: Sequence[str] = (), input_size: Size | None = None
    ) -> None:
        self.class_names = network.layout.classes
        self._wanted = class_indices(classes, self.class_names)
        trained = network.layout.input_height, network.layout.input_width
        self.input_size: Size = input_size or trained
        self._turns = input_size is None  # to suit the frame, upright or not
        self.device, self._warn_if_full = jax_device(), BoxLimitWarning("RGTrack")
        self._detect = compile_with_weights(network, detect)

    def __call__(self, frames: Sequence[np.ndarray]) -> list[FrameDetections]:
        canvases = [self._canvas(*frame.shape[:2]) for frame in frames]

        def run(batch: list[int]) -> Iterator[FrameDetections]:
            images = np.stack([canvases[index].paint(frames[index]) for index in batch])
            padded = jax.device_get(self._detect(images))
            for index, boxes, scores, classes, embeddings, valid in zip(
                batch, *padded, strict=True
            ):
                self._warn_if_full(scores * valid)
                # Boxes stay unclipped, as it was trained.
                boxes = canvases[index].to_frame(boxes, frames[index].shape[:2])
                found = FrameDetections(boxes, scores, classes, embeddings)
                yield found.select(valid & np.isin(classes, self._wanted))

        return run_in_batches([canvas.size for canvas in canvases], run)

    def _canvas(self, height: int, width: int) -> Canvas:
        short, long = sorted(self.input_size)
        turned = (short, long) if height <= width else (long, short)
        return Canvas.cornered(
            (height, width), turned if self._turns else self.input_size, PAD_VALUE
        )


def load_rgtrack_detector(
    run_folder: str | Path, *, classes: Sequence[str] = (), input_size: Size | None = None
) -> RGTrackDetector:
    """The detector of a training run's folder, or of the weights file from one."""
    return RGTrackDetector(load_rgtrack(Path(run_folder)), classes, input_size)
