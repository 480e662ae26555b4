"""Training hindsight's two networks on generated scenes.

The linker's examples depend on the links made before, so they are collected twice: once with the
votes alone, and once with the first network. The box network learns on the final linker's tracks.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from cuetrack_jax.refinement.box_features import box_features
from cuetrack_jax.refinement.evidence import Evidence, gather_evidence
from cuetrack_jax.refinement.hindsight import link_scorer
from cuetrack_jax.refinement.linking import link
from cuetrack_jax.refinement.network import Layers, Weights, forward
from cuetrack_jax.refinement.pairing import best_first, paired_iou, same_frame
from cuetrack_jax.refinement.paths import to_rows, trace_paths
from cuetrack_jax.refinement.smoothing import PULLS, smoothing_shifts
from cuetrack_jax.refinement.tracklets import Links, Tracklets
from cuetrack_jax.refinement.votes import vote
from cuetrack_jax.refinement.window import centres_and_extents, open_window
from cuetrack_jax.synthetic.detector import detected_scene
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.presets.generalist import Generalist

_BATCH = 512
_DECAY = 0.4  # of the weights; less fits the generated scenes better, and real footage worse
_RIDGE = 0.3  # keeps whitening from blowing up what hardly varies
_LINKS_A_SCENE, _BOXES_A_SCENE = 500, 400  # at most, so that no crowd outweighs the other scenes
_LEAST_ROWS = 100
_LEAST_PURITY = 0.5  # a scene in which the tracker follows less is chaos, and teaches nothing

Examples = dict[str, np.ndarray]  # each [..., examples]
Loss = Callable[[Array, dict[str, Array]], Array]  # of each example, from a network's outputs


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How hindsight's networks are trained."""

    seed: int = 0
    scenes: int = 3000
    """How many scenes to generate."""
    steps: int = 15_000
    """Updates of each network."""
    width: int = 64
    """Of the two hidden layers."""


class Scene(NamedTuple):
    evidence: Evidence
    truth: Table  # by frame


def train_refiner(recipe: Recipe, tell: Callable[[str], None] = print) -> Weights:
    """`tell` gets a line after each stage."""
    scenes = voted_scenes([(recipe.seed, number) for number in range(recipe.scenes)])
    tell(f"tracked {len(scenes)} scenes")
    return train_on(scenes, recipe, tell)


def voted_scenes(seeds: Sequence[Any]) -> list[Scene]:
    tracker, scenes = Generalist(), []
    for at in range(0, len(seeds), 50):
        drawn = [detected_scene(seed) for seed in seeds[at : at + 50]]
        drawn = [
            one for one in drawn if min(len(one.truth), len(one.recording.detections)) > _LEAST_ROWS
        ]
        windows = [open_window(tracker, one.recording) for one in drawn]
        for one, window, votes in zip(drawn, windows, vote(tracker, windows), strict=True):
            if np.count_nonzero(votes[0]) > _LEAST_ROWS:
                scenes.append(Scene(gather_evidence(window, votes), one.truth))
    return [scene for scene in scenes if _purity(scene.evidence) > _LEAST_PURITY]


def train_on(scenes: Sequence[Scene], recipe: Recipe, tell: Callable[[str], None]) -> Weights:
    def fitted(name: str, examples: Examples, loss: Loss, outputs: int, steps: int) -> Layers:
        layers, first, last = _fit(
            examples, loss, [recipe.width, recipe.width, outputs], steps, recipe.seed
        )
        tell(f"{name}: {len(examples['weights']):,} examples, loss {first:.3f} to {last:.3f}")
        return layers

    examples = _collect(scenes[::4], functools.partial(_link_examples, None))
    weights = Weights(fitted("first linker", examples, _link_loss, 1, recipe.steps // 4), [])
    examples = _collect(scenes, functools.partial(_link_examples, weights))
    weights = Weights(fitted("linker", examples, _link_loss, 1, recipe.steps), [])
    examples = _collect(scenes, functools.partial(_box_examples, weights))
    outputs = 2 + 4 * PULLS
    return weights._replace(boxes=fitted("boxes", examples, _box_loss, outputs, recipe.steps))


def _purity(evidence: Evidence) -> float:
    """About the chance that a pass stays with one cause for three steps."""
    first, second, counts = evidence.successions
    causes = evidence.window.detections.ids
    return float(np.average(causes[first] == causes[second], weights=counts) ** 3)


def _collect(scenes: Sequence[Scene], examples_of: Callable[[Scene], Examples]) -> Examples:
    with ThreadPoolExecutor(2) as threads:
        parts = [part for part in threads.map(examples_of, scenes) if part]
    return {name: np.concatenate([part[name] for part in parts], axis=-1) for name in parts[0]}


def _sampled(examples: Examples, interest: np.ndarray, most: int) -> Examples:
    """About `most` examples, drawn by `interest` and weighted to make up for that."""
    chances = np.minimum(interest * most / interest.sum(), 1)
    drawn = np.flatnonzero(np.random.default_rng(len(chances)).random(len(chances)) < chances)
    examples = examples | {"weights": examples["weights"] / chances * chances.mean()}
    return {name: values[..., drawn].astype(np.float32) for name, values in examples.items()}


def _link_examples(weights: Weights | None, scene: Scene) -> Examples:
    evidence, rounds = scene.evidence, []
    score = link_scorer(evidence, weights)

    def recording_score(links: Links) -> np.ndarray:
        odds, (tracklets, earlier, later) = score(links), links[:3]
        targets, is_real = _right_links(scene, tracklets, earlier, later)
        # A wrong link costs more, the longer its tracklets are.
        stakes = np.log(2 * np.minimum(tracklets.lengths[earlier], tracklets.lengths[later]))
        surprise = np.abs(targets - 1 / (1 + np.exp(-odds)))
        rounds.append((links.features, targets, stakes * np.where(is_real, 1, 0.3), surprise))
        return odds

    link(evidence, recording_score)
    if not rounds:
        return {}
    features, targets, stakes, surprise = (
        np.concatenate(part, -1) for part in zip(*rounds, strict=True)
    )
    examples = {"features": features, "targets": targets, "weights": stakes}
    return _sampled(examples, stakes * (surprise + 0.15), _LINKS_A_SCENE)


def _right_links(
    scene: Scene, tracklets: Tracklets, earlier: np.ndarray, later: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each link keeps its cause and skips no nearer piece, and whether that is real."""
    evidence = scene.evidence

    def cause(which: np.ndarray, is_last: bool) -> np.ndarray:
        causes = evidence.window.detections.ids[tracklets.near_end(which, is_last)[0]]
        agreeing = (causes[:, None] == causes[None]).sum(axis=0)
        return causes[agreeing.argmax(axis=0), np.arange(len(which))]

    before, after = cause(earlier, True), cause(later, False)
    right = (before == after) & (before > 0)
    gaps = np.abs(
        evidence.steps[tracklets.firsts[later]] - evidence.steps[tracklets.lasts[earlier]] - 1
    )
    is_near = np.ones_like(right)
    for side in earlier, later:
        nearest = np.full(len(tracklets), np.inf)
        np.minimum.at(nearest, side[right], gaps[right])
        is_near &= gaps <= 1.5 * nearest[side] + 3
    return right & is_near, np.isin(before, scene.truth.ids) | np.isin(after, scene.truth.ids)


def _box_examples(weights: Weights, scene: Scene) -> Examples:
    evidence, truth = scene
    window = evidence.window
    tracks = link(evidence, link_scorer(evidence, weights))
    paths = trace_paths(evidence, tracks)
    frames, count = window.step_frames[paths.steps], len(paths.steps)
    boxes = to_rows(window, frames, paths.components)
    rows, true_rows = same_frame(frames + 1, truth.frames)
    iou = paired_iou(boxes[rows], truth.boxes[true_rows])
    rows, true_rows, iou = (values[iou > 0.25] for values in (rows, true_rows, iou))
    # Of two tracks on one object, the longer is the one to keep.
    chosen = best_first(
        rows, true_rows, iou + 0.15 * np.log(np.bincount(paths.tracks))[paths.tracks[rows]]
    )
    rows, true_rows = rows[chosen], true_rows[chosen]
    overlaps, errors, objects = np.zeros(count), np.zeros((4, count)), np.zeros(count, int)
    overlaps[rows] = iou[chosen]
    centres, extents = centres_and_extents(window.shape, truth.boxes[true_rows])
    errors[:2, rows] = (centres - paths.components[:2, rows]) / paths.extents[:, rows]
    errors[2:, rows] = np.log(extents) - paths.components[2:4, rows]

    objects[rows] = np.where(iou[chosen] > 0.5, truth.ids[true_rows], 0)
    known = np.flatnonzero(objects)
    changes = (np.diff(objects[known]) != 0) & (np.diff(paths.tracks[known]) == 0)
    marks, reach = np.zeros(count + 1), max(round(0.2 / window.pace), 1)
    np.add.at(marks, (known[:-1][changes] - reach + 1).clip(0), 1)
    np.add.at(marks, (known[1:][changes] + reach).clip(max=count), -1)
    examples = {
        "features": box_features(evidence, tracks, paths),
        "overlaps": overlaps,
        "changes": marks.cumsum()[:-1] > 0,
        "errors": errors,
        "pulls": paths.fits.pulls[:, :4],
        "weights": np.ones(count),
    }
    is_plain = paths.detected & (evidence.support[paths.before] == 1)
    return _sampled(examples, np.where(is_plain, 0.4, 1), _BOXES_A_SCENE)


def _link_loss(outputs: Array, batch: dict[str, Array]) -> Array:
    return optax.sigmoid_binary_cross_entropy(outputs[0], batch["targets"])


def _box_loss(outputs: Any, batch: dict[str, Any]) -> Array:
    errors = batch["errors"] - smoothing_shifts(outputs[2:], batch["pulls"], [0, 1, 2, 3])
    edges = jnp.concatenate([errors[:2] - errors[2:] / 2, errors[:2] + errors[2:] / 2])
    return (
        optax.sigmoid_binary_cross_entropy(outputs[0], batch["overlaps"])
        + 0.5 * optax.sigmoid_binary_cross_entropy(outputs[1], batch["changes"])
        + 3 * batch["overlaps"] * jnp.sqrt(edges**2 + 1e-4).sum(axis=0)
    )


def _fit(
    examples: Examples, loss: Loss, widths: list[int], steps: int, seed: int
) -> tuple[Layers, float, float]:
    """A perceptron on raw features, and its first and last loss."""
    rng, features = np.random.default_rng(seed), examples["features"]
    mean, spread = features.mean(axis=1, keepdims=True), features.std(axis=1) + 0.05
    # Many features are alike, and their small differences matter, so they are whitened.
    variances, axes = np.linalg.eigh(np.cov(features[:, ::5] / spread[:, None]))
    whitening = (axes / np.sqrt((variances + _RIDGE) / (1 + _RIDGE)) @ axes.T / spread).astype(
        np.float32
    )
    examples = examples | {"features": whitening @ (features - mean)}
    examples["weights"] = examples["weights"] / examples["weights"].mean()
    # With the examples first, a batch is a few contiguous reads.
    data = {name: jnp.asarray(np.moveaxis(values, -1, 0)) for name, values in examples.items()}
    layers = [
        (
            rng.standard_normal((outputs, inputs), "f4") / inputs**0.5 * gain,
            np.zeros((outputs, 1), "f4"),
        )
        for inputs, outputs, gain in zip(
            [len(features), *widths], widths, [1, 1, 0.1], strict=False
        )
    ]
    schedule = optax.warmup_cosine_decay_schedule(0, 4e-3, steps // 20, steps)
    optimiser = optax.chain(
        optax.clip_by_global_norm(1), optax.adamw(schedule, weight_decay=_DECAY)
    )

    def mean_loss(layers: Layers, batch: dict[str, Array]) -> Array:
        return (batch["weights"] * loss(forward(layers, batch["features"]), batch)).mean()

    @jax.jit
    def run(layers: Layers, data: dict[str, Array], batches: Array) -> tuple[Layers, Array]:
        def update(carry: tuple[Layers, Any], rows: Array) -> tuple[tuple[Layers, Any], Array]:
            layers, state = carry
            batch = {name: jnp.moveaxis(values[rows], 0, -1) for name, values in data.items()}
            value, gradients = jax.value_and_grad(mean_loss)(layers, batch)
            changes, state = optimiser.update(gradients, state, layers)
            return (optax.apply_updates(layers, changes), state), value

        (layers, _), losses = lax.scan(update, (layers, optimiser.init(layers)), batches)
        return layers, losses

    batches = rng.integers(0, features.shape[1], (steps, _BATCH), np.int32)
    ((weights, biases), *rest), losses = jax.device_get(run(layers, data, batches))
    first = (
        weights @ whitening,
        biases - weights @ whitening @ mean,
    )  # so that it takes raw features
    return [first, *rest], float(losses[0]), float(losses[-steps // 20 :].mean())
