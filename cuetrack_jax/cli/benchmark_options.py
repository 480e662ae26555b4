"""The options that choose a benchmark's sequences and what the tracker is fed."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax

from cuetrack_jax.cli.file_options import TableOptions
from cuetrack_jax.cli.frame_progress import frame_progress
from cuetrack_jax.errors import InputError
from cuetrack_jax.evaluation.inputs import camera_motion_for, load_recording
from cuetrack_jax.io.sequences import PUBLIC_DETECTIONS, SequenceFolder
from cuetrack_jax.io.splits import Split, find_sequences
from cuetrack_jax.pipeline import Pipeline
from cuetrack_jax.pipeline.appearance import OFF, Appearance
from cuetrack_jax.pipeline.sources import CameraMotionMode, require_pictures
from cuetrack_jax.recording import Recording
from cuetrack_jax.synthetic.benchmark import write_benchmark
from cuetrack_jax.trackers.tracker import Tracker


@dataclasses.dataclass(frozen=True)
class BenchmarkOptions(TableOptions):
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
    """Embed the detections: osnet, an ONNX embedder, a run of train.reid or a FastReID file."""
    camera_motion: CameraMotionMode = "auto"
    """auto uses a sequence's warps.txt if it has one, and otherwise estimates with --detector."""

    @property
    def _embeds(self) -> bool:
        return self.reid not in (None, OFF)

    @property
    def reads_frames(self) -> bool:
        return bool(self.detector or self._embeds) or self.camera_motion == "estimate"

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
                root,
                self.split,
                self.sequences,
                all_copies=self.all_copies or own_detections,
                shape=self.shape,
            )
            yield [sequence.with_hints(self.hints) for sequence in found]

    def load_recordings(self, sequences: list[SequenceFolder], tracker: Tracker) -> list[Recording]:
        """`tracker` decides which detections --reid embeds."""
        if len(sequences) > 1 and Path(self.detections).is_file():
            raise InputError(f"{self.detections}: several sequences need a folder with <name>.txt")
        if not self.reads_frames:
            inputs = [load_recording(one, self.detections, self.camera_motion) for one in sequences]
            kept = Appearance(self.reid, tracker).as_brought
            return [item.replace(detections=kept(item.detections)) for item in inputs]
        option = (
            "detector" if self.detector else "reid" if self._embeds else "camera-motion estimate"
        )
        require_pictures(sequences, f"--{option}")
        if self.detector and self.detections != PUBLIC_DETECTIONS:
            raise InputError("--detections takes the detector's place; leave out --detector")
        pipeline = Pipeline(
            detector=self.detector,
            classes=self.classes if self.detector else (),
            input_size=self.input_size,
            reid=self.reid,
            tracker=tracker,
        )
        recorded, motion = None if self.detector else self.detections, self.camera_motion
        with frame_progress("reading frames", sum(one.frames for one in sequences)) as advance:
            return [load_recording(one, recorded, motion, pipeline, advance) for one in sequences]

    def describe_data(self) -> str:
        return f"{self.data or 'SYNTHETIC scenes (pass --data for real ones)'}, split {self.split}"

    def camera_motions(self, sequences: list[SequenceFolder]) -> dict[str, str]:
        """Where each sequence's warps come from."""
        recorded = None if self.detector else self.detections
        return {one.name: camera_motion_for(one, recorded, self.camera_motion) for one in sequences}

    def describe(self, motions: dict[str, str]) -> str:
        """`motions` is from `camera_motions`."""
        motion = " and ".join(sorted(set(motions.values())))
        boxes = f"detector {self.detector}" if self.detector else f"detections {self.detections}"
        boxes += f", reid {self.reid}" if self.reid else ""
        return (
            f"{self.describe_data()}, {boxes}, camera motion {motion}, "
            f"device {jax.local_devices()[0].device_kind}"
        )
