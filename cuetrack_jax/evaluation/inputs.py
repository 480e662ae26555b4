"""What a tracker is given for one sequence: detections, camera motion and cuts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cuetrack_jax.io.sequences import SequenceFolder
from cuetrack_jax.pipeline import Pipeline
from cuetrack_jax.pipeline.observed import ObservedRecording, refine_observed, track_observed
from cuetrack_jax.pipeline.sources import CameraMotionMode, sequence_source
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker


class SequenceInput(NamedTuple):
    sequence: SequenceFolder
    detections: Table
    warps: np.ndarray | None
    camera_motion: str  # where the warps came from
    cuts: tuple[int, ...] = ()
    frame_size: tuple[int, int] | None = None

    @property
    def observed(self) -> ObservedRecording:
        name, fps = self.sequence.name, self.sequence.fps
        return ObservedRecording(name, self.detections, fps, self.warps, self.cuts, self.frame_size)


def load_input(
    sequence: SequenceFolder,
    detections: str | None,
    camera_motion: CameraMotionMode,
    pipeline: Pipeline | None = None,
    advance: Callable[[int], None] = lambda frames: None,
) -> SequenceInput:
    """Without `detections` the pipeline's detector runs. Frames are read only if needed."""
    if camera_motion == "auto":
        without_file: CameraMotionMode = "off" if detections else "estimate"
        camera_motion = "file" if sequence.warps_path.exists() else without_file
    source = sequence_source(
        sequence,
        detections=detections,
        camera_motion=camera_motion,
        with_pictures=pipeline is not None or camera_motion == "estimate",
    )
    seen = (pipeline or Pipeline(reid=None)).observe(source, advance)
    return SequenceInput(
        sequence, seen.detections, seen.warps, camera_motion, seen.cuts, seen.frame_size
    )


def track_inputs(tracker: Tracker, inputs: list[SequenceInput]) -> list[Table]:
    return track_observed(tracker, [item.observed for item in inputs])


def refine_inputs(results: list[Table], inputs: list[SequenceInput]) -> list[Table]:
    pairs = zip(results, inputs, strict=True)
    return [refine_observed(tracks, item.observed) for tracks, item in pairs]
