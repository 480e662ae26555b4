"""Searches the default tracker's constants for the best mean HOTA, with whole families left out.

python -m benchmarks.constants DATA/field DATA/wild [--leave-out kitti dance] [--only gain life]

Each round scales all constants at random, fits a plane to the scores, and steps up that plane. A
fit over many trials follows trends, where the best single trial would follow luck. No step may
break one of the small inputs in tests/generalist/stories.py.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import tyro

from cuetrack_jax.cli.compile_cache import using_compile_cache
from cuetrack_jax.cli.notes import without_notes
from cuetrack_jax.errors import InputError, printable, reject_unknown
from cuetrack_jax.evaluation.inputs import load_recording
from cuetrack_jax.evaluation.protocol import Case, choose_protocol
from cuetrack_jax.io.files import prepare_outputs
from cuetrack_jax.io.sequences import PUBLIC_DETECTIONS
from cuetrack_jax.io.splits import find_sequences
from cuetrack_jax.io.tracker_config import DEFAULT_TRACKER, load_tracker, write_tracker
from cuetrack_jax.trackers.tracker import Tracker
from cuetrack_jax.tuning.objective import Labelled, Objective
from tests.generalist.stories import broken_stories

# Sets that share footage are one family. Any other set goes by its name up to a hyphen.
_FAMILIES = {"cars": "kitti", "kerb": "kitti", "nano": "street", "yolo11": "street"}
# Shares that lie too near 1 to be scaled, and limits that no score can judge.
_FIXED = {"top_score", "count_retention", "birth_retention", "repeat_seconds"}
_SPREAD = 0.12  # of a trial's logarithms
_NARROW = {"base_gain": 0.15}  # shares of that: this one shifts every gain at once
_STEPS = (0.01, 0.02, 0.04, 0.08, 0.16)  # the root mean square of a step's logarithms


def main(
    data: list[Path],
    /,
    leave_out: tuple[str, ...] = (),
    only: tuple[str, ...] = (),
    rounds: int = 4,
    trials: int = 200,
    tracker: str = DEFAULT_TRACKER,
    out: Path = Path("runs/constants.toml"),
    seed: int = 0,
) -> None:
    """Prints each family's HOTA before and after. Trust only the families that were left out.

    Args:
        data: Folders of sets, each set a folder of sequences.
        leave_out: Families that the search does not see. Default: every third.
        only: The parts or single constants to search. Default: motion, life and gain.
        rounds: Steps to take.
        trials: For each step. Use at least twice the number of constants.
        tracker: Where to start: a name or a file of settings.
        out: The tracker file to write, after each round.
        seed: Of the trials.
    """
    start = load_tracker(tracker)
    names = chosen_constants(start, only or ("motion", "life", "gain"))
    prepare_outputs([out], [Path(tracker)])
    folders = [one for folder in data for one in sorted(folder.glob("[!.]*")) if one.is_dir()]
    families: dict[str, list[Objective]] = {}
    for folder in folders:
        stem = folder.name.partition("-")[0]
        families.setdefault(_FAMILIES.get(stem, stem), []).append(load_set(folder))
    reject_unknown(leave_out, families, "the family")
    leave_out = leave_out or tuple(families)[1::3]
    searched = [one for name, sets in families.items() if name not in leave_out for one in sets]
    if not searched:
        raise InputError("no set is left to search on; each folder must hold folders of sequences")

    best = start = start.replace(**{name: start.constants[name] for name in names})
    with without_notes():
        steps = climb(start, names, lambda some: mean_hota(searched, some), trials, seed)
        for _, (best, score) in zip(range(rounds), steps, strict=False):
            write_tracker(out, best)
            print(f"searched sets: {score:.2f}", file=sys.stderr)
        print("| Family | Left out | Before | After |\n|---|---|---|---|")
        for name, sets in families.items():
            before, after = mean_hota(sets, [start, best])
            print(
                f"| {name} | {'yes' if name in leave_out else 'no'} | {before:.1f} | {after:.1f} |"
            )


def chosen_constants(tracker: Tracker, only: Sequence[str]) -> list[str]:
    """The constants of these parts, and those that are named themselves."""
    groups = {name: {name} for name in tracker.constants}
    groups |= {name: part.constants.keys() - _FIXED for name, part in tracker.parts.items()}
    reject_unknown(only, groups, "the part or constant")
    if not (names := sorted({name for group in only for name in groups[group]})):
        raise InputError(f"{tracker.name} has no constants in {', '.join(only)}")
    return names


def load_set(folder: Path) -> Objective:
    """Whole sequences, with neither camera motion nor appearance."""
    examples = []
    for sequence in find_sequences(folder, "train"):
        recording = load_recording(sequence, PUBLIC_DETECTIONS, "off")
        recording = recording.replace(detections=recording.detections.replace(embeddings=None))
        examples.append(Labelled(recording, sequence.ground_truth()))
    cases = {one.name: Case(one.truth, one.recording.detections) for one in examples}
    return Objective(examples, choose_protocol(cases))


def mean_hota(sets: Sequence[Objective], trackers: Sequence[Tracker]) -> np.ndarray:
    return np.mean([objective(trackers) for objective in sets], axis=0)


def climb(
    tracker: Tracker,
    names: Sequence[str],
    score: Callable[[Sequence[Tracker]], np.ndarray],
    trials: int,
    seed: int,
) -> Iterator[tuple[Tracker, float]]:
    """Yields the best tracker and its score after each round, without end."""

    def scaled(logarithms: np.ndarray) -> Tracker:
        logarithms = logarithms * [_NARROW.get(name, 1) for name in names]
        values = np.exp(logarithms) * [tracker.constants[name] for name in names]
        rounded = {name: float(f"{x:.3g}") for name, x in zip(names, values, strict=True)}
        return tracker.replace(**rounded)

    rng, broken = np.random.default_rng(seed), broken_stories(tracker)
    while True:
        moves = _SPREAD * rng.choice([-1, 1], (max(trials // 2, 1), len(names)))
        up, down = score([scaled(move) for move in (*moves, *-moves)]).reshape(2, -1)
        ridge = len(names) * _SPREAD**2 * np.eye(len(names))
        slope = np.linalg.solve(moves.T @ moves + ridge, moves.T @ (up - down))
        slope /= np.sqrt(np.mean(slope**2)) or 1
        steps = [scaled(step * slope) for step in _STEPS]
        steps = [tracker, *(one for one in steps if broken_stories(one) <= broken)]
        scores = score(steps)
        tracker = steps[scores.argmax()]
        yield tracker, float(scores.max())


if __name__ == "__main__":
    try:
        with using_compile_cache():
            tyro.cli(main)
    except InputError as error:
        sys.exit(f"error: {printable(error)}")
