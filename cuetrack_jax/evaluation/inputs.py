"""What a tracker is given for one sequence: detections and camera motion."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cuetrack_jax.detectors import Detector
from cuetrack_jax.io.sequences import SequenceFolder
from cuetrack_jax.pipeline.appearance import AddEmbeddings
from cuetrack_jax.pipeline.observing import observe_whole
from cuetrack_jax.pipeline.sources import CameraMotionMode, sequence_source
from cuetrack_jax.refinement.refine import refine
from cuetrack_jax.runtime.sequences import track_sequences
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker


class SequenceInput(NamedTuple):
    sequence: SequenceFolder
    detections: Table
    warps: np.ndarray | None
    camera_motion: str  # where the warps came from


def load_input(
    sequence: SequenceFolder,
    detections: str | Detector,
    camera_motion: CameraMotionMode,
    on_frame: Callable[[], None] = lambda: None,
    add_embeddings: AddEmbeddings | None = None,
) -> SequenceInput:
    """`detections` names a file or is a detector to run. Frames are read only if needed."""
    recorded, detector = (detections, None) if isinstance(detections, str) else (None, detections)
    if camera_motion == "auto":
        camera_motion = (
            "file" if sequence.warps_path.exists() else "estimate" if detector else "off"
        )
    if recorded and camera_motion != "estimate" and not add_embeddings:
        warps = sequence.warps() if camera_motion == "file" else None
        return SequenceInput(sequence, sequence.detections(recorded), warps, camera_motion)
    source = sequence_source(sequence, detections=recorded, camera_motion=camera_motion)
    rows, warps = observe_whole(source, detector, on_frame, add_embeddings)
    return SequenceInput(sequence, rows, warps, camera_motion)


def track_inputs(tracker: Tracker, inputs: list[SequenceInput]) -> list[Table]:
    return track_sequences(
        tracker,
        [item.detections for item in inputs],
        [item.sequence.fps for item in inputs],
        warps=[item.warps for item in inputs],
        frame_sizes=[item.sequence.frame_size for item in inputs],
        names=[item.sequence.name for item in inputs],
    )


def refine_inputs(results: list[Table], inputs: list[SequenceInput]) -> list[Table]:
    return [
        refine(tracks, item.detections, item.sequence.fps, warps=item.warps)
        for tracks, item in zip(results, inputs, strict=True)
    ]
