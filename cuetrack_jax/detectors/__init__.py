"""From frames to boxes. Importing this loads no network library."""

from cuetrack_jax.detectors.loading import DEFAULT_DETECTOR, load_detector, parse_size
from cuetrack_jax.detectors.protocol import Detector, FrameDetections

__all__ = ["DEFAULT_DETECTOR", "Detector", "FrameDetections", "load_detector", "parse_size"]
