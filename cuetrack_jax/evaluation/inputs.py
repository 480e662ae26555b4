"""A benchmark's sequence as a recording: its detections, camera motion and cuts."""

from collections.abc import Callable

from cuetrack_jax.io.sequences import SequenceFolder
from cuetrack_jax.pipeline import Pipeline
from cuetrack_jax.pipeline.sources import CameraMotionMode, sequence_source
from cuetrack_jax.recording import Recording


def load_recording(
    sequence: SequenceFolder,
    detections: str | None,
    camera_motion: CameraMotionMode,
    pipeline: Pipeline | None = None,
    advance: Callable[[int], None] = lambda frames: None,
) -> Recording:
    """Without `detections` the pipeline's detector runs. Frames are read only if needed."""
    camera_motion = camera_motion_for(sequence, detections, camera_motion)
    source = sequence_source(
        sequence,
        detections=detections,
        camera_motion=camera_motion,
        with_pictures=pipeline is not None or camera_motion == "estimate",
    )
    return (pipeline or Pipeline(reid=None)).observe(source, advance)


def camera_motion_for(
    sequence: SequenceFolder, detections: str | None, asked: CameraMotionMode
) -> CameraMotionMode:
    """What "auto" means here: the sequence's file, or else an estimate if a detector runs."""
    if asked != "auto":
        return asked
    return "file" if sequence.warps_path.exists() else "off" if detections else "estimate"
