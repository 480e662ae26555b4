"""RGTrack from no labels: track first halves, export them, train on that, score second halves.

    python benchmarks/self_training.py --data DATA --out runs/self

DATA holds MOT15/, DETRAC/ and weights/. Ground truth is read only for the final scores. The same
command again goes on where it stopped.
"""

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tyro

from cuetrack_jax.cli.main import main as cuetrack
from cuetrack_jax.detectors import load_detector
from cuetrack_jax.evaluation.protocol import Case
from cuetrack_jax.evaluation.report import print_scores
from cuetrack_jax.evaluation.scoring import COMBINED, score
from cuetrack_jax.io.sequences import SequenceFolder, open_sequence
from cuetrack_jax.io.splits import cut
from cuetrack_jax.pipeline import Pipeline
from cuetrack_jax.pipeline.sources import sequence_source
from cuetrack_jax.table import Table

SEQUENCES = {"MOT15/train/PETS09-S2L1": ("person",), "DETRAC/MVI_39031": ("car", "bus", "truck")}
RECIPE = Path(__file__).parent.parent / "configs" / "rgtrack_cpu.toml"
AS_THE_COMMAND: dict[str, Any] = {"stride": "auto", "tiles": "auto", "refine": True}
ONLINE: dict[str, Any] = {"stride": 1, "tiles": "off", "refine": False}


def main(
    data: Path,
    out: Path = Path("runs/self"),
    config: Path = RECIPE,
    steps: int | None = None,
    frames: int | None = None,
    reid: str = "osnet_x0_25_msmt17.onnx",
) -> None:
    """Prints HOTA and frames a second for the stock detector and for the trained network.

    Args:
        data: The folder of real data.
        out: Gets the tracks, the exported sequences and the run.
        config: The recipe.
        steps: In place of the recipe's length.
        frames: Use only so many frames of each half, for a quick check.
        reid: The stock pipeline's embedder for people, under weights/; or off.
    """
    weights, run = data / "weights", out / "run"
    sequences = {data / name: classes for name, classes in SEQUENCES.items()}

    def half(folder: Path, split: Any) -> SequenceFolder:
        part = cut(open_sequence(folder), split)
        return dataclasses.replace(
            part, last=part.first + min(frames or part.frames, part.frames) - 1
        )

    def stock(classes: Sequence[str]) -> dict[str, Any]:
        embedder = weights / reid if "person" in classes and reid != "off" else "off"
        return {"detector": weights / "yolox_nano.onnx", "classes": classes, "reid": embedder}

    for folder, classes in sequences.items():
        first, tracks = half(folder, "train_half"), out / f"{folder.name}.csv"
        if not (exported := out / "labels" / folder.name).exists():
            track(Pipeline(**stock(classes), **AS_THE_COMMAND, out=tracks), first)
            words = ["--video", folder, "--frames", 1, first.last, "--format", "mot"]
            cuetrack(["convert", *map(str, [tracks, *words, "--out", exported])])
    words = ["--config", config, "--init", weights / "yolov5n.pt", "--data", out / "labels"]
    words += ["--steps", steps] if steps else []
    cuetrack(["train", "rgtrack", *map(str, words), "--out", str(run)])

    learnt = load_detector(str(run)).class_names
    for folder, classes in sequences.items():
        own = {
            "detector": run,
            "classes": [name for name in classes if name in learnt],
            "reid": None,
        }
        settings = {
            "stock, as `cuetrack track`": stock(classes) | AS_THE_COMMAND,
            "trained, as `cuetrack track`": own | AS_THE_COMMAND,
            "stock, online on every frame": stock(classes) | ONLINE,
            "trained, online on every frame": own | ONLINE,
            "trained, online, --tracker rgtrack": own | ONLINE | {"tracker": "rgtrack"},
        }
        second = half(folder, "val_half")
        lines = {label: measure(Pipeline(**one), second) for label, one in settings.items()}
        print_scores(f"{folder.name}, frames {second.first}-{second.last}", lines, "Detector")


def track(pipeline: Pipeline, sequence: SequenceFolder) -> Table:
    source = sequence_source(sequence, detections=None, camera_motion="auto")
    return Table.concatenate(frame.tracks for frame in pipeline.run(source))


def measure(pipeline: Pipeline, sequence: SequenceFolder) -> dict[str, float]:
    """All classes count as one. The second run is timed, since the first compiles."""
    tables = sequence.ground_truth(), track(pipeline, sequence)
    start = time.perf_counter()
    track(pipeline, sequence)
    rate = sequence.frames / (time.perf_counter() - start)
    case = Case(*(table.replace(classes=-1, class_names=()) for table in tables))
    scores = score({sequence.name: case}, "MOT15")[COMBINED]
    return {name: scores[name] for name in ("HOTA", "DetA", "AssA", "IDF1")} | {"frames/s": rate}


if __name__ == "__main__":
    tyro.cli(main)
