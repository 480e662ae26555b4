"""Multi-object tracking on JAX. Boxes are x1, y1, x2, y2; times are seconds; -1 means none."""

from cuetrack_jax.io.interrupts import held_back

with held_back():
    from cuetrack_jax.core import kalman, serialising  # noqa: F401 (it registers our types)
    from cuetrack_jax.core.assignment.auction import Match, auction
    from cuetrack_jax.core.assignment.soft import soft_assignment
    from cuetrack_jax.core.corners import Corners
    from cuetrack_jax.core.detections import Detections
    from cuetrack_jax.core.shape import Component, Shape
    from cuetrack_jax.core.shapes.boxes import Boxes
    from cuetrack_jax.core.shapes.boxes3d import Boxes3D
    from cuetrack_jax.core.shapes.oriented import OrientedBoxes
    from cuetrack_jax.core.shapes.points import Points
    from cuetrack_jax.core.similarity import diou, giou, hmsiou, iou, iou_3d, rotated_iou
    from cuetrack_jax.core.state import DORMANT, FREE, LOST, TENTATIVE, TRACKED, State, Tracks
    from cuetrack_jax.errors import InputError
    from cuetrack_jax.io.live_frames import Frame
    from cuetrack_jax.io.tables import read_table
    from cuetrack_jax.io.track_files import write_table
    from cuetrack_jax.recording import Recording
    from cuetrack_jax.refinement.refine import refine
    from cuetrack_jax.runtime.live import LiveTracker
    from cuetrack_jax.runtime.results import Result
    from cuetrack_jax.runtime.streams import StreamBatch
    from cuetrack_jax.sequences import track_sequences
    from cuetrack_jax.table import Table
    from cuetrack_jax.trackers.adaptive.motion import LearntMotion
    from cuetrack_jax.trackers.costs import OverlapCost
    from cuetrack_jax.trackers.presets.bytetrack import ByteTrack as bytetrack
    from cuetrack_jax.trackers.presets.cuetrack import CueTrack as cuetrack
    from cuetrack_jax.trackers.presets.cuetrack_plus import CueTrackPlus as cuetrack_plus
    from cuetrack_jax.trackers.presets.generalist import Generalist as generalist
    from cuetrack_jax.trackers.presets.rgtrack import RGTrack as rgtrack
    from cuetrack_jax.trackers.stages import HIGH, LOW, Stage
    from cuetrack_jax.trackers.tracker import Tracker

__all__ = [
    "DORMANT",
    "FREE",
    "HIGH",
    "LOST",
    "LOW",
    "TENTATIVE",
    "TRACKED",
    "Boxes",
    "Boxes3D",
    "Component",
    "Corners",
    "Detections",
    "Frame",
    "InputError",
    "LearntMotion",
    "LiveTracker",
    "Match",
    "OrientedBoxes",
    "OverlapCost",
    "Points",
    "Recording",
    "Result",
    "Shape",
    "Stage",
    "State",
    "StreamBatch",
    "Table",
    "Tracker",
    "Tracks",
    "auction",
    "bytetrack",
    "cuetrack",
    "cuetrack_plus",
    "diou",
    "generalist",
    "giou",
    "hmsiou",
    "iou",
    "iou_3d",
    "kalman",
    "read_table",
    "refine",
    "rgtrack",
    "rotated_iou",
    "soft_assignment",
    "track_sequences",
    "write_table",
]
