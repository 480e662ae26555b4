"""The files that an evaluation leaves: results, metrics and a zip for submission."""

import json
import zipfile
from collections.abc import Mapping
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np

from cuetrack_jax.errors import printable
from cuetrack_jax.io.files import replacing, write_text
from cuetrack_jax.io.mot import format_rows
from cuetrack_jax.io.sequences import SequenceFolder
from cuetrack_jax.io.track_files import write_recording
from cuetrack_jax.recording import Recording
from cuetrack_jax.table import Table

METRICS_FILE = "metrics.json"
SUBMISSION_FILE = "submission.zip"
METRICS_VERSION = 1


def result_path(folder: Path, sequence: SequenceFolder) -> Path:
    return folder / f"{sequence.name}.txt"


def detections_path(folder: Path, sequence: SequenceFolder, shape: str = "boxes") -> Path:
    """In a format that keeps embeddings, and this shape."""
    return folder / f"{sequence.name}{'.npy' if shape == 'boxes' else '.parquet'}"


def write_detections(path: Path, sequence: SequenceFolder, recording: Recording) -> None:
    """Numbered within the whole sequence, as detection files are, whatever the split."""
    table, seen, before = recording.detections, recording.seen, sequence.first - 1
    whole = Recording(
        table.replace(frames=table.frames + before),
        seen=None if seen is None else np.add(seen, before),
        cuts=tuple(cut + before for cut in recording.cuts),
    )
    write_recording(path, whole)


def write_metrics(folder: Path, settings: Mapping[str, Any], scores: Mapping[str, Any]) -> None:
    versions = {  # a checkout that was never installed has no version
        name: next((found.version for found in distributions(name=name)), None)
        for name in ("cuetrack-jax", "jax", "trackeval")
    }
    content = {"version": METRICS_VERSION, "settings": settings, "packages": versions, **scores}
    text = json.dumps(content, indent=2, default=str)
    write_text(folder / METRICS_FILE, text + "\n")


def write_submission(folder: Path, results: Mapping[SequenceFolder, Table]) -> None:
    """MOT17's server wants a file for each copy of a video, and DanceTrack's a folder."""
    with (
        replacing(folder / SUBMISSION_FILE) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for sequence, tracks in results.items():
            unclassed = tracks.replace(classes=-1)
            inside = "tracker/" if sequence.name.startswith("dancetrack") else ""
            for name in (sequence.name, *sequence.copies):
                archive.writestr(printable(f"{inside}{name}.txt"), format_rows(unclassed))
