"""Detection AP and identity retrieval on the held-out images. Results are percentages."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from flax import nnx

from cuetrack_jax.models.rgtrack.detection import select_boxes
from cuetrack_jax.models.rgtrack.network import RGTrackNetwork, decode
from cuetrack_jax.training.rgtrack.average_precision import ImageBoxes, average_precisions
from cuetrack_jax.training.rgtrack.batches import Batch, fitted, stack
from cuetrack_jax.training.rgtrack.losses import Targets
from cuetrack_jax.training.rgtrack.samples import Sample, SampleGroup

BATCH_SIZE = 4
RETRIEVAL_WEIGHT = 0.1  # of the score; the rest is AP


class Observed(NamedTuple):
    """One image's labels and the network's answers."""

    truth: ImageBoxes
    identities: np.ndarray  # [N] of the true boxes; -1 for none
    embeddings: np.ndarray  # [N, E] at the true boxes
    found: ImageBoxes


def validate(network: RGTrackNetwork, sources: Sequence[SampleGroup]) -> dict[str, float]:
    """`identity_rank1` is left out when no person is seen twice."""
    samples = [sample for source in sources for sample in source.samples]
    images = list(observe(network, samples))
    precisions = average_precisions([one.truth for one in images], [one.found for one in images])
    metrics = {"ap50": precisions[0], "ap": precisions.mean(), "score": precisions.mean()}
    remaining = iter(images)
    hits = np.concatenate(
        [_retrieve(list(itertools.islice(remaining, len(source.samples)))) for source in sources]
    )
    if len(hits):
        metrics["identity_rank1"] = hits.mean()
        metrics["score"] += RETRIEVAL_WEIGHT * (hits.mean() - metrics["ap"])
    return {name: 100 * float(value) for name, value in metrics.items()}


def observe(network: RGTrackNetwork, samples: Sequence[Sample]) -> Iterator[Observed]:
    size = (network.layout.input_width, network.layout.input_height)
    capacity = max(len(sample.boxes) for sample in samples)
    for start in range(0, len(samples), BATCH_SIZE):
        items = [fitted(sample, size, capacity) for sample in samples[start : start + BATCH_SIZE]]
        batch = stack(items + items[:1] * (BATCH_SIZE - len(items)))
        answers = jax.device_get(_answers(network, batch))
        for row, item in enumerate(items):
            yield _without_padding(item.targets, *(array[row] for array in answers))


@nnx.jit
def _answers(network: RGTrackNetwork, batch: Batch) -> tuple[jax.Array, ...]:
    outputs, truth = network(batch.images), batch.targets
    boxes, scores, classes, found = select_boxes(
        *decode(outputs.logits, network.layout),
        min_score=0.01,
        max_overlap=0.6,
        max_boxes=max(100, 2 * truth.valid.shape[1]),
        voting_overlap=network.layout.voting_overlap,
    )
    embeddings = network.embedder(outputs.identity_maps, truth.boxes[..., :2], truth.valid)
    return embeddings, boxes, classes, scores, found


def _without_padding(targets: Targets, *answers: np.ndarray) -> Observed:
    embeddings, corners, classes, scores, found = answers
    centred, labels, identities, real = map(np.asarray, targets)
    true_boxes = np.hstack([centred[:, :2] - centred[:, 2:] / 2, centred[:, 2:]])
    found_boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    return Observed(
        ImageBoxes(true_boxes[real], labels[real], np.ones(real.sum())),
        identities[real],
        embeddings[real],
        ImageBoxes(found_boxes[found], classes[found], scores[found]),
    )


def _retrieve(images: Sequence[Observed]) -> np.ndarray:
    """Pairs each image of a source's first half with the one half the source later."""
    half = len(images) // 2
    hits = [
        nearest_is_same(a.embeddings, a.identities, b.embeddings, b.identities)
        for a, b in zip(images[:half], images[half:], strict=False)
        if len(b.identities)
    ]
    return np.concatenate([np.zeros(0, bool), *hits])


def nearest_is_same(
    queries: np.ndarray, query_ids: np.ndarray, gallery: np.ndarray, gallery_ids: np.ndarray
) -> np.ndarray:
    """For each query that has a match in the gallery, whether that is its nearest neighbour."""
    answerable = (query_ids >= 0) & np.isin(query_ids, gallery_ids)
    similarity = np.where(gallery_ids >= 0, queries[answerable] @ gallery.T, -np.inf)
    return np.equal(gallery_ids[similarity.argmax(axis=1)], query_ids[answerable])
