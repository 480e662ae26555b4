"""Learning through the assignment: its effect on DeepSORT's embeddings, and its accuracy.

python -m benchmarks.learning [--data MOT17]
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import tyro
from scipy.optimize import linear_sum_assignment

import cuetrack_jax as ct
from cuetrack_jax.core.assignment import soft
from cuetrack_jax.evaluation.quick import QuickScorer, hota_and_idf1
from cuetrack_jax.io.sequences import open_sequence

_ROWS, _BATCH, _STEPS, _MOST_GAP = 8, 32, 200, 14  # MOT17-05 has 14 frames a second
_TRAINED = ct.rgtrack(confirm_hits=1)
_OPTIMISER = optax.adam(1e-3)
_SCORED = ct.rgtrack(), ct.cuetrack(), ct.generalist()


def main(data: Path | None = None, seeds: int = 3) -> None:
    """Trains heads on MOT17-05 and scores them on 09; without data, checks `soft_assignment`.

    Args:
        data: MOT17's folder, with `det/deepsort.npy` in sequences 05 and 09.
        seeds: How many heads to train, each on its own order of frames.
    """
    if data is None:
        _print_errors()
        return
    train, test = (open_sequence(data / f"train/MOT17-{name}-FRCNN") for name in ("05", "09"))
    frames = _labelled_frames(train.detections("deepsort"), train.ground_truth())
    table, truth = test.detections("deepsort"), test.ground_truth()
    heads = [np.eye(table.embedding_size), *(_train(frames, seed) for seed in range(seeds))]
    print("HOTA / IDF1 on MOT17-09: DeepSORT's embeddings, then each trained head")
    for stride in 1, 15:
        found, scorer = _thinned(table, stride), QuickScorer(_thinned(truth, stride), "MOT17")
        tables = [found.replace(embeddings=found.embeddings @ head) for head in heads]
        for tracker in _SCORED:
            results = ct.track_sequences(tracker, tables, test.fps / stride)
            scores = ("{:.1f} / {:.1f}".format(*hota_and_idf1([scorer.tally(r)])) for r in results)
            print(f"{test.fps / stride:2.0f} a second, {tracker.name:10}", *scores, sep="   ")


def _thinned(table: ct.Table, stride: int) -> ct.Table:
    table = table[(table.frames - 1) % stride == 0]
    return table.replace(frames=(table.frames - 1) // stride + 1)


def _labelled_frames(detections: ct.Table, truth: ct.Table) -> tuple[ct.Detections, np.ndarray]:
    """Each frame's detections that lie on a person, stacked, and their true IDs."""
    numbers, frames = np.unique(detections.frames), []
    for found, true in zip(detections.by_frame(numbers), truth.by_frame(numbers), strict=True):
        true = true[true.scored]
        boxes = (ct.Detections.pad(one.boxes, one.scores).boxes for one in (found, true))
        overlaps = np.asarray(ct.iou(*boxes))[: len(found), : len(true)]
        rows, people = linear_sum_assignment(overlaps, maximize=True)
        kept = np.flatnonzero(overlaps[rows, people] >= 0.5)[:_ROWS]
        found, ids = found[rows[kept]], true.ids[people[kept]]
        padded = ct.Detections.pad(found.boxes, found.scores, _ROWS, embeddings=found.embeddings)
        frames.append((padded, np.pad(ids, (0, _ROWS - len(ids)), constant_values=-1)))
    return jax.tree.map(lambda *leaves: np.stack(leaves), *frames)


def _train(frames: Any, seed: int) -> np.ndarray:
    """A linear head that starts as the identity, from pairs of frames up to a second apart."""
    rng, head = np.random.default_rng(seed), jnp.eye(frames[0].embeddings.shape[-1])
    memory = _OPTIMISER.init(head)
    for _ in range(_STEPS):
        first = rng.integers(len(frames[1]) - _MOST_GAP, size=_BATCH)
        second = first + rng.integers(1, _MOST_GAP + 1, size=_BATCH)
        pairs = [jax.tree.map(lambda x, at=at: x[at], frames) for at in (first, second)]
        head, memory = _descend(head, memory, *pairs)
    return np.asarray(head)


@jax.jit
def _descend(head: jax.Array, memory: Any, *pairs: Any) -> tuple[Any, Any]:
    gradient = jax.grad(lambda head: jax.vmap(_loss, (None, 0, 0))(head, *pairs).mean())(head)
    change, memory = _OPTIMISER.update(gradient, memory)
    return optax.apply_updates(head, change), memory


def _loss(head: jax.Array, *pair: tuple[ct.Detections, jax.Array]) -> jax.Array:
    """As in docs/learning.md."""
    first, second = (frame._replace(embeddings=frame.embeddings @ head) for frame, _ in pair)
    state, tracks = _TRAINED.step(_TRAINED.init(_ROWS, len(head)), first)
    chances = ct.soft_assignment(_TRAINED.gains(state, second) / 0.1)
    in_slot = (tracks.detection_ids[:, None] == state.ids[None]) & first.valid[:, None]
    is_true = (pair[1][1][:, None] == pair[0][1][None]) @ in_slot
    return -jnp.log(jnp.where(is_true, chances, 1 - chances) + 1e-4).sum()


def _print_errors(size: int = 13, count: int = 30) -> None:
    print(f"The largest error in a {size} x {size} matrix: median and worst of {count} matrices")
    rng, exact, errors = np.random.default_rng(0), jax.jit(soft._exact), dict[str, list]()
    for _ in range(count):
        for name, gains in _problems(rng, size):
            errors.setdefault(name, []).append(abs(ct.soft_assignment(gains) - exact(gains)).max())
    for name, found in errors.items():
        print(f"{name:36}{np.median(found):8.3f}{max(found):8.3f}")


def _problems(rng: np.random.Generator, size: int) -> Iterator[tuple[str, np.ndarray]]:
    group = np.arange(size) // 3
    tied = rng.normal(30, 0.5, (size, size))
    yield "near-ties in groups of three", np.where(group[:, None] == group, tied, -np.inf)
    tracks = rng.uniform(0, 3, (size, 2))
    squares = ((rng.normal(tracks, 0.3)[:, None] - tracks) ** 2).sum(axis=-1)
    yield "a tight crowd", 20 - 4 * np.log1p(4 * squares)
    for mean, deviation in (0, 1), (0, 3), (0, 30), (30, 1), (30, 5):
        yield (
            f"dense, mean {mean}, deviation {deviation}",
            rng.normal(mean, deviation, (size, size)),
        )


if __name__ == "__main__":
    tyro.cli(main)
