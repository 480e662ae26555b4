"""`cuetrack eval --report`: a report for each sequence, behind a page of their scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cuetrack_jax.analysis.recording import TrackedRecording
from cuetrack_jax.analysis.report.background import Background
from cuetrack_jax.analysis.report.folder import check_folder, remove_reports_in
from cuetrack_jax.analysis.report.overviews import write_scores
from cuetrack_jax.analysis.report.writing import write_report
from cuetrack_jax.analysis.timing import frame_rate
from cuetrack_jax.cli.frame_progress import frame_progress
from cuetrack_jax.errors import printable
from cuetrack_jax.evaluation.protocol import Case, ScoringRules
from cuetrack_jax.evaluation.scoring import Scores
from cuetrack_jax.io.sequences import SequenceFolder
from cuetrack_jax.pipeline.sources import pictures_of
from cuetrack_jax.table import Table


def write_reports(
    folder: Path,
    versions: Mapping[str, Mapping[str, Case]],
    lines: Mapping[str, Scores],
    protocol: ScoringRules,
    sequences: Sequence[SequenceFolder],
    settings: Mapping[str, Any],
) -> None:
    """The last version of the results is shown first, with the other beside it.

    `settings` are those of metrics.json.
    """
    about = _about(settings)
    known = {sequence.name: sequence for sequence in sequences}
    *_, (kind, cases) = versions.items()
    check_folder(folder)
    remove_reports_in(folder, keep=list(cases))
    for name, (truth, _) in cases.items():
        first, *others = (
            _recording(
                f"{kind} {name}" if len(versions) > 1 else name, own[name].results, known.get(name)
            )
            for kind, own in reversed(list(versions.items()))
        )
        with frame_progress(printable(f"report of {name}"), first.length) as advance:
            compare = others[0] if others else None
            reading = ["--fps", f"{first.fps:.10g}"]
            write_report(
                folder / name,
                first,
                truth=truth,
                protocol=protocol,
                compare=compare,
                background=Background(
                    about,
                    has_overview=True,
                    is_size_known=True,
                    reading_options=reading,
                    camera=name,
                ),
                advance=advance,
            )
    write_scores(folder, lines, f"{about} · Scores: {kind}" if len(versions) > 1 else about)
    print(printable(f"Open {folder / 'index.html'}"))


def _about(settings: Mapping[str, Any]) -> str:
    """Paths go by their last part, since a report is made to be sent."""

    def named(key: str) -> str | None:
        value = settings.get(key)
        return (Path(value).name or Path(value).resolve().name) if value else None

    tracker = settings.get("tracker") or {}
    facts = {
        "Tracker": tracker.get("name"),
        "Results": named("results"),
        "Data": "generated scenes" if settings.get("synthetic") else named("data"),
        "Ground truth": named("ground_truth"),
        "Split": settings.get("split"),
        "Detector": named("detector") if tracker else None,
        "Detections": named("detections"),
        "Appearance": named("reid") if tracker else None,
    }
    return " · ".join(f"{name}: {value}" for name, value in facts.items() if value)


def _recording(name: str, tracks: Table, sequence: SequenceFolder | None) -> TrackedRecording:
    if sequence is None:
        return TrackedRecording(name, tracks, frame_rate(tracks, where=name))
    pictures = pictures_of(sequence)
    return TrackedRecording(
        name, tracks, sequence.fps, sequence.frame_size, pictures, sequence.frames
    )
