"""Cross-camera retrieval by Market-1501's protocol, and a picture of it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import nnx
from PIL import Image, ImageOps

from cuetrack_jax.io.files import replacing
from cuetrack_jax.models.reid.network import ReIDLayout, ReIDNetwork
from cuetrack_jax.training.reid.crops import Crop
from cuetrack_jax.training.reid.data import Dataset

BATCH_SIZE = 32
QUERIES_AT_ONCE = 256  # bounds the memory of the similarities
PICTURED_QUERIES, PICTURED_MATCHES = 8, 10

_forward = nnx.jit(ReIDNetwork.__call__)


class Ranking(NamedTuple):
    query: Crop
    order: np.ndarray  # places in the gallery, nearest first
    correct: np.ndarray  # for each of those, whether it shows the query's person


def validate(network: ReIDNetwork, dataset: Dataset) -> dict[str, float]:
    """Rank-1 and mean average precision, in percent."""
    first_is_right, precisions = [], []
    for ranking in _rank_dataset(network, dataset):
        ranks = np.flatnonzero(ranking.correct) + 1
        first_is_right.append(ranks[0] == 1)
        precisions.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
    rank1, mean_precision = 100 * float(np.mean(first_is_right)), 100 * float(np.mean(precisions))
    return {"rank1": rank1, "map": mean_precision, "score": (rank1 + mean_precision) / 2}


def draw_matches(path: Path, network: ReIDNetwork, dataset: Dataset) -> None:
    """A row for each of some evenly spaced queries; green is the same person, red another."""
    rankings = [
        Ranking(query, order[:PICTURED_MATCHES].copy(), correct[:PICTURED_MATCHES].copy())
        for query, order, correct in _rank_dataset(network, dataset)
    ]
    shown = rankings[:: max(1, len(rankings) // PICTURED_QUERIES)][:PICTURED_QUERIES]
    tile, border = ReIDLayout(), 3
    width, height = tile.input_width + 2 * border, tile.input_height + 2 * border
    sheet = Image.new("RGB", ((PICTURED_MATCHES + 1) * width, len(shown) * height), "white")
    for row, (query, order, correct) in enumerate(shown):
        crops = [query, *(dataset.gallery[place] for place in order)]
        colours = ["white", *("lime" if right else "red" for right in correct)]
        for column, (crop, colour) in enumerate(zip(crops, colours, strict=True)):
            framed = ImageOps.expand(Image.fromarray(crop.pixels(tile)), border, colour)
            sheet.paste(framed, (column * width, row * height))
    with replacing(path) as scratch:
        sheet.save(scratch)


def _rank_dataset(network: ReIDNetwork, dataset: Dataset) -> Iterator[Ranking]:
    """Leaves out the person's crops from the query's own camera, and queries with no others."""
    gallery = _embed(network, dataset.gallery)
    queries = gallery if dataset.queries is dataset.gallery else _embed(network, dataset.queries)
    identities, cameras = np.array([(crop.identity, crop.camera) for crop in dataset.gallery]).T
    for start in range(0, len(queries), QUERIES_AT_ONCE):
        chunk = slice(start, start + QUERIES_AT_ONCE)
        orders = np.argsort(-queries[chunk] @ gallery.T, kind="stable")
        for query, order in zip(dataset.queries[chunk], orders, strict=True):
            same = identities[order] == query.identity
            counted = ~same | (cameras[order] != query.camera)
            if same[counted].any():
                yield Ranking(query, order[counted], same[counted])


def _embed(network: ReIDNetwork, crops: Sequence[Crop]) -> np.ndarray:
    embeddings = []
    for start in range(0, len(crops), BATCH_SIZE):
        images = np.stack(
            [crop.pixels(network.layout) for crop in crops[start : start + BATCH_SIZE]]
        )
        padded = np.resize(images, (BATCH_SIZE, *images.shape[1:]))
        embeddings.append(_forward(network, jnp.asarray(padded)))
    return np.concatenate(embeddings)[: len(crops)]
