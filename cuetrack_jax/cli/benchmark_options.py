"""The options that choose a benchmark's sequences and what the tracker is fed."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax

from cuetrack_jax.cli.file_options import FileOptions
from cuetrack_jax.cli.frame_progress import frame_progress
from cuetrack_jax.detectors import Detector, load_detector, parse_size
from cuetrack_jax.errors import InputError
from cuetrack_jax.evaluation.inputs import SequenceInput, load_input
from cuetrack_jax.io.sequences import PUBLIC_DETECTIONS, SequenceFolder
from cuetrack_jax.io.splits import Split, find_sequences
from cuetrack_jax.pipeline.appearance import load_appearance
from cuetrack_jax.pipeline.sources import CameraMotionMode, require_frames
from cuetrack_jax.synthetic.benchmark import write_benchmark
from cuetrack_jax.trackers.tracker import Tracker


@dataclasses.dataclass(frozen=True)
class BenchmarkOptions(FileOptions):
    split: Split = "val_half"
    """Which frames to use. The halves are cut from the training sequences."""
    data: Path | None = None
    """A benchmark's root, a folder of sequences or one sequence. Default: generated scenes."""
    sequences: tuple[str, ...] = ()
    """Use only these."""
    all_copies: bool = False
    """Use each of MOT17's three copies of a video."""
    detections: str = PUBLIC_DETECTIONS
    """A file's name in each sequence's det/ (yolox for det/yolox.txt), or a folder of files."""
    detector: str | None = None
    """Detect in the frames instead: yolox-nano, a YOLOX .onnx or .pth file, or a run's folder."""
    classes: tuple[str, ...] = ("person",)
    """The classes that --detector keeps."""
    input_size: str | None = None
    """What frames are scaled to fit for --detector: 640, or WIDTHxHEIGHT such as 1280x736."""
    reid: str | None = None
    """Embed the detections' looks: a run folder of train.reid, or a FastReID checkpoint."""
    camera_motion: CameraMotionMode = "auto"
    """auto uses a sequence's warps.txt if it has one, and otherwise estimates with --detector."""

    @property
    def reads_frames(self) -> bool:
        return bool(self.detector or self.reid) or self.camera_motion == "estimate"

    @contextlib.contextmanager
    def open_sequences(self) -> Iterator[list[SequenceFolder]]:
        with tempfile.TemporaryDirectory() as scratch:
            root = self.data or Path(scratch)
            if self.data is None:
                write_benchmark(root, images=self.reads_frames)
            # A submission with public detections needs each copy tracked with its own.
            own_detections = self.split == "test" and self.detections == PUBLIC_DETECTIONS
            own_detections &= not self.detector
            found = find_sequences(
                root, self.split, self.sequences, all_copies=self.all_copies or own_detections
            )
            yield [sequence.with_hints(self.hints) for sequence in found]

    def load_inputs(self, sequences: list[SequenceFolder], tracker: Tracker) -> list[SequenceInput]:
        """`tracker` decides which detections --reid embeds."""
        if len(sequences) > 1 and Path(self.detections).is_file():
            raise InputError(f"{self.detections}: several sequences need a folder with <name>.txt")
        if not self.reads_frames:
            return [load_input(one, self.detections, self.camera_motion) for one in sequences]
        option = "detector" if self.detector else "reid" if self.reid else "camera-motion estimate"
        require_frames(sequences, f"--{option}")
        looks = load_appearance(self.reid, tracker) if self.reid else None
        found = self._detections()
        with frame_progress("reading frames", sum(one.frames for one in sequences)) as advance:
            return [load_input(one, found, self.camera_motion, advance, looks) for one in sequences]

    def _detections(self) -> str | Detector:
        if not self.detector:
            return self.detections
        if self.detections != PUBLIC_DETECTIONS:
            raise InputError("--detections takes the detector's place; leave out --detector")
        size = parse_size(self.input_size)
        return load_detector(self.detector, classes=self.classes, input_size=size)

    def describe_data(self) -> str:
        return f"{self.data or 'SYNTHETIC scenes (pass --data for real ones)'}, split {self.split}"

    def describe(self, inputs: list[SequenceInput]) -> str:
        motion = " and ".join(sorted({item.camera_motion for item in inputs}))
        boxes = f"detector {self.detector}" if self.detector else f"detections {self.detections}"
        boxes += f", reid {self.reid}" if self.reid else ""
        return (
            f"{self.describe_data()}, {boxes}, camera motion {motion}, "
            f"device {jax.local_devices()[0].device_kind}"
        )
