"""Which detections get an embedding, and from which network."""

import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.pictures import Picture
from cuetrack_jax.io.shapes import as_boxes
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.costs import OverlapCost
from cuetrack_jax.trackers.tracker import Tracker

if TYPE_CHECKING:
    from cuetrack_jax.pipeline.embedder import Embedder

logger = logging.getLogger(__name__)

AUTOMATIC, OFF = "auto", "off"
_PEOPLE_EMBEDDER = "osnet"
_PEOPLE = {"person", "people", "pedestrian", "human"}

EmbedRows = Callable[[np.ndarray], np.ndarray]


def names_embedder(reid: str | None) -> bool:
    return reid not in (None, AUTOMATIC, OFF)


class Appearance:
    """`reid` is an embedder's name or weights, for every class, or one of these:

    - `AUTOMATIC`: OSNet for people, unless the detections bring their own embeddings.
    - None: only embeddings that the detections bring.
    - `OFF`: not even those.
    """

    def __init__(self, reid: str | None, tracker: Tracker, point_size: float | None = None) -> None:
        is_used = not all(isinstance(stage.cost, OverlapCost) for stage in tracker.stages())
        self._named = reid if names_embedder(reid) else None
        if self._named and not is_used:
            raise InputError(f"{tracker.name} does not use appearance; leave out `reid`")
        self._is_off, self._awaits_people = reid == OFF, reid == AUTOMATIC and is_used
        self._high_score, self._point_size = np.float32(tracker.high_score), point_size
        self.embedder: Embedder | None = None

    def load(self) -> None:
        """So that a mistake in the weights shows before any work."""
        if self._named and self.embedder is None:
            self.embedder = _load_embedder(self._named)

    def as_brought(self, detections: Table) -> Table:
        return detections.replace(embeddings=None) if self._is_off else detections

    def on_demand(self, picture: Picture, detections: Table) -> tuple[Table, EmbedRows | None]:
        """The detections, and a function that fills in and returns some rows' embeddings."""
        if detections.embedding_size and not self._named:
            return self.as_brought(detections), None
        suited = np.ones(len(detections), bool) if self._named else self._find_people(detections)
        if (embedder := self.embedder) is None:
            return detections, None
        embeddings = np.zeros((len(detections), embedder.size), np.float32)

        def embed(rows: np.ndarray) -> np.ndarray:
            if len(own := rows[suited[rows]]):
                boxes = as_boxes(detections[own], self._point_size, "embedding").boxes
                embeddings[own] = embedder(picture.image, boxes)
            return embeddings[rows]

        return detections.replace(embeddings=embeddings), embed if suited.any() else None

    def embed_all(self, picture: Picture, detections: Table) -> Table:
        """Embeds all that a tracker could ask for: the detections above its `high_score`."""
        if _people_classes(detections.class_names) and not detections.embedding_size:
            self._load_for_people()  # at once, so that all rows of a file are equally long
        detections, embed = self.on_demand(picture, detections)
        if embed:
            embed(np.flatnonzero(detections.scores.astype(np.float32) > self._high_score))
        return detections

    def _find_people(self, detections: Table) -> np.ndarray:
        """Which rows are people. The first of them loads their embedder."""
        people = np.isin(detections.classes, _people_classes(detections.class_names))
        if people.any():
            self._load_for_people()
        return people

    def _load_for_people(self) -> None:
        if self._awaits_people:
            self._awaits_people = False
            try:
                self.embedder = _load_embedder(_PEOPLE_EMBEDDER)
            except InputError as error:
                logger.warning("tracking by geometry alone, without appearance: %s", error)


def _people_classes(class_names: Sequence[str]) -> list[int]:
    return [label for label, name in enumerate(class_names) if name.lower() in _PEOPLE]


def _load_embedder(weights: str) -> "Embedder":
    # Imported late, because tracking from detection files does not load Flax.
    from cuetrack_jax.pipeline.embedder import load_embedder

    return load_embedder(weights)
