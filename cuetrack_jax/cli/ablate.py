"""`cuetrack ablate`: the Cue-Tracker paper's ablations in one table."""

import dataclasses

from rich.console import Console
from rich.progress import track

from cuetrack_jax.cli.arguments import parse
from cuetrack_jax.cli.benchmark_options import BenchmarkOptions
from cuetrack_jax.evaluation.ablation import appearance_variants, geometry_variants
from cuetrack_jax.evaluation.protocol import Case
from cuetrack_jax.evaluation.report import print_scores
from cuetrack_jax.evaluation.scoring import COMBINED, score
from cuetrack_jax.runtime.recordings import track_recordings
from cuetrack_jax.trackers.presets.cuetrack import CueTrack


@dataclasses.dataclass(frozen=True)
class Options(BenchmarkOptions):
    """Score Cue-Tracker with its paper's overlap measures and, given embeddings, fusions."""


def main(argv: list[str], prog: str) -> None:
    options = parse(Options, argv, prog)
    with options.open_sequences() as sequences:
        truths = {sequence.name: sequence.ground_truth() for sequence in sequences}
        inputs = options.load_recordings(sequences, CueTrack())
        motions = options.camera_motions(sequences)
    geometry = [
        item.replace(detections=item.detections.replace(embeddings=None)) for item in inputs
    ]
    runs = [(*variant, geometry) for variant in geometry_variants().items()]
    if any(item.detections.embedding_size for item in inputs):
        runs += [(*variant, inputs) for variant in appearance_variants().items()]
    lines, console = {}, Console(stderr=True)
    for name, tracker, given in track(runs, console=console, transient=True):
        results = dict(zip(truths, track_recordings(tracker, given), strict=True))
        lines[name] = score({key: Case(truths[key], results[key]) for key in truths})[COMBINED]
    print_scores(f"cuetrack on {options.describe(motions)}", lines, "Variant")
