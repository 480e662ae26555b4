"""Trials a minute: `cuetrack tune` against Roboflow's ByteTrack scored by TrackEval.

python -m benchmarks.tuning [--data MOT17]
"""

import logging
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import trackeval
import tyro

from benchmarks import peers
from cuetrack_jax.cli.benchmark_options import BenchmarkOptions
from cuetrack_jax.evaluation.protocol import Case
from cuetrack_jax.evaluation.trackeval_data import preprocess
from cuetrack_jax.io.tracker_config import DEFAULT_TRACKER, load_tracker
from cuetrack_jax.recording import Recording
from cuetrack_jax.table import Table
from cuetrack_jax.tuning.objective import Labelled, Objective
from cuetrack_jax.tuning.search import Search


def main(data: Path | None = None, detections: str = "yolox", trials: int = 64) -> None:
    """Both sides run warm on val_half without warps; ours includes Optuna's time."""
    logging.disable(logging.WARNING)
    with BenchmarkOptions(data=data).open_sequences() as sequences:
        tables = [sequence.detections(detections if data else "det") for sequence in sequences]
        examples = [
            Labelled(
                Recording(table[table.scores > 0.1], one.fps, name=one.name), one.ground_truth()
            )
            for one, table in zip(sequences, tables, strict=True)
        ]
    ours = _our_rate(examples, trials)
    print(f"cuetrack tune: {ours:.0f} trials a minute")
    if peers.is_installed(peers.ROBOFLOW):
        theirs = 60 / _seconds(_peer_trial(examples))
        print(
            f"{peers.ROBOFLOW} with TrackEval: {theirs:.1f}; ours is {ours / theirs:.1f} times it"
        )


def _our_rate(examples: list[Labelled], trials: int) -> float:
    objective = Objective(examples, "MOT17")
    with tempfile.TemporaryDirectory() as folder:
        search = Search(
            load_tracker(DEFAULT_TRACKER), objective, Path(folder, "search.log"), seed=0
        )
        list(search.run(trials))
        return 60 * trials / _seconds(lambda: list(search.run(2 * trials)))


def _peer_trial(examples: list[Labelled]) -> Callable[[], None]:
    """The peer's cheapest form: nothing goes through files, and only HOTA is computed."""
    track = peers.roboflow_run([example.recording.detections for example in examples])

    def trial() -> None:
        for example, frames in zip(examples, track(), strict=True):
            rows = Table.concatenate(
                Table(found.xyxy, frames=number, ids=found.tracker_id)
                for number, found in enumerate(frames, start=1)
            )
            case = Case(example.truth, rows[rows.ids >= 0])
            trackeval.metrics.HOTA().eval_sequence(preprocess(case, "MOT17"))

    trial()
    return trial


def _seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


if __name__ == "__main__":
    tyro.cli(main)
