"""Detection AP and identity retrieval on the held-out images. Results are percentages."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from cuetrack_jax.core.similarity import iou
from cuetrack_jax.models.rgtrack.detection import select_boxes
from cuetrack_jax.models.rgtrack.network import RGTrackNetwork, decode
from cuetrack_jax.training.rgtrack.batches import Batch, fitted, stack
from cuetrack_jax.training.rgtrack.losses import Targets
from cuetrack_jax.training.rgtrack.samples import Sample, Source

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
BATCH_SIZE = 4
RETRIEVAL_WEIGHT = 0.1  # of the score; the rest is AP

Identities = np.ndarray | jax.Array


class Observed(NamedTuple):
    """The network's answers on one image, padded like `targets`."""

    targets: Targets
    embeddings: np.ndarray  # [N, E] at the true boxes
    scores: np.ndarray  # [K] of the detections, best first
    classes: np.ndarray  # [K]
    found: np.ndarray  # [K] which of them are real
    overlaps: np.ndarray  # [K, N]


def validate(network: RGTrackNetwork, sources: Sequence[Source]) -> dict[str, float]:
    """`identity_rank1` is left out when no person is seen twice."""
    samples = [sample for source in sources for sample in source.samples]
    images = list(_observe_all(network, samples))
    precisions = _average_precisions(images)
    metrics = {"ap50": precisions[0], "ap": precisions.mean(), "score": precisions.mean()}
    remaining = iter(images)
    hits = np.concatenate(
        [_retrieve(list(itertools.islice(remaining, len(source.samples)))) for source in sources]
    )
    if len(hits):
        metrics["identity_rank1"] = hits.mean()
        metrics["score"] += RETRIEVAL_WEIGHT * (hits.mean() - metrics["ap"])
    return {name: 100 * float(value) for name, value in metrics.items()}


def _observe_all(network: RGTrackNetwork, samples: Sequence[Sample]) -> Iterator[Observed]:
    size = (network.layout.input_width, network.layout.input_height)
    capacity = max(len(sample.boxes) for sample in samples)
    for start in range(0, len(samples), BATCH_SIZE):
        items = [fitted(sample, size, capacity) for sample in samples[start : start + BATCH_SIZE]]
        batch = stack(items + items[:1] * (BATCH_SIZE - len(items)))
        answers = jax.device_get(_observe(network, batch))
        for row, item in enumerate(items):
            yield Observed(item.targets, *(array[row] for array in answers))


@nnx.jit
def _observe(network: RGTrackNetwork, batch: Batch) -> tuple[jax.Array, ...]:
    outputs, truth = network(batch.images), batch.targets
    boxes, scores, classes, found = select_boxes(
        *decode(outputs.logits, network.layout),
        min_score=0.01,
        max_overlap=0.6,
        max_boxes=max(100, 2 * truth.valid.shape[1]),
    )
    centres, halves = truth.boxes[..., :2], truth.boxes[..., 2:] / 2
    true_corners = jnp.concatenate([centres - halves, centres + halves], axis=-1)
    embeddings = network.embedder(outputs.identity_maps, centres, truth.valid)
    return embeddings, scores, classes, found, jax.vmap(iou)(boxes, true_corners)


def _average_precisions(images: Sequence[Observed]) -> np.ndarray:
    """For each IoU threshold, the mean over the classes that are present."""
    labels = np.concatenate([image.targets.classes[image.targets.valid] for image in images])
    per_class = []
    for label in np.unique(labels):
        scores, overlaps = [], []
        for image in images:
            found = image.found & (image.classes == label)
            true = image.targets.valid & (image.targets.classes == label)
            scores.append(image.scores[found])
            overlaps.append(image.overlaps[found][:, true])
        per_class.append(average_precision(scores, overlaps))
    return np.mean(per_class or [np.zeros_like(IOU_THRESHOLDS)], axis=0)


def average_precision(scores: Sequence[np.ndarray], overlaps: Sequence[np.ndarray]) -> np.ndarray:
    """COCO's AP at each threshold, from each image's falling scores [K] and IoUs [K, truths]."""
    order = np.argsort(-np.concatenate(scores), kind="stable")
    hits = np.concatenate([_match(matrix) for matrix in overlaps])[order].cumsum(axis=0)
    recall = hits / sum(matrix.shape[1] for matrix in overlaps)
    precision = hits / np.arange(1, len(hits) + 1)[:, None]
    reached = recall[None] >= RECALLS[:, None, None]
    return np.max(np.broadcast_to(precision, reached.shape), 1, where=reached, initial=0).mean(0)


def _match(overlaps: np.ndarray) -> np.ndarray:
    """[K, thresholds]: whether each detection, in turn, takes a true box that is still free."""
    hits = np.zeros((len(overlaps), len(IOU_THRESHOLDS)), bool)
    free = np.ones((len(IOU_THRESHOLDS), overlaps.shape[1]), bool)
    for row in np.flatnonzero((overlaps >= IOU_THRESHOLDS[0]).any(axis=1)):
        available = overlaps[row] * free
        hits[row] = available.max(axis=1) >= IOU_THRESHOLDS
        free[hits[row], available.argmax(axis=1)[hits[row]]] = False
    return hits


def _retrieve(images: Sequence[Observed]) -> np.ndarray:
    """Pairs each image of a source's first half with the one half the source later."""
    half = len(images) // 2
    hits = [
        nearest_is_same(a.embeddings, a.targets.identities, b.embeddings, b.targets.identities)
        for a, b in zip(images[:half], images[half:], strict=False)
    ]
    return np.concatenate([np.zeros(0, bool), *hits])


def nearest_is_same(
    queries: np.ndarray, query_ids: Identities, gallery: np.ndarray, gallery_ids: Identities
) -> np.ndarray:
    """For each query that has a match in the gallery, whether that is its nearest neighbour."""
    answerable = (query_ids >= 0) & np.isin(query_ids, gallery_ids)
    similarity = np.where(gallery_ids >= 0, queries[answerable] @ gallery.T, -np.inf)
    return np.equal(gallery_ids[similarity.argmax(axis=1)], query_ids[answerable])
