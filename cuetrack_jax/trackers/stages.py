"""A stage of association, and what its cost is given."""

from typing import Any, NamedTuple, Protocol

from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

HIGH, LOW = 1, 2  # a detection's level, as bits; 0 takes no part


class Pairs(NamedTuple):
    """D detections, each beside K tracks. All arrays broadcast to [D, K]."""

    detection: Any  # the shape's geometry: for boxes, `Corners`
    track: Any  # predicted
    score: Array  # the detection's
    appearance: Array  # cosine distance; inf where either has no embedding
    same_class: Array = True  # type: ignore[assignment]
    detection_cues: Any = ()  # what `Tracker.cues` adds
    track_cues: Any = ()


class Cost(Protocol):
    """Any function of `Pairs`, in any unit. Optional attributes make it faster.

    `span` is the least and the most that it can be, which spares a search for them. It also
    promises that a pair's cost depends on that pair alone, so that pairs can come in any shape.
    With embeddings, that takes `reads_appearance_singly` too, which also promises that no distance
    costs less than one of 0.
    `least_apart(has_embeddings)` is the least for shapes whose bounds do not touch; if that is
    not below the stage's limit, crowds skip those pairs.
    """

    def __call__(self, pairs: Pairs, /) -> Float[Array, "D K"]: ...


class Stage(NamedTuple):
    """Matches what the earlier stages left of these detections and these tracks."""

    detections: int  # HIGH, LOW or HIGH | LOW
    tracks: int  # any of TENTATIVE, TRACKED, LOST and DORMANT, joined by |
    cost: Cost
    limit: ArrayLike  # a pair must cost less
    needs_embeddings: bool = False  # if so, only what has an embedding takes part
    dormancy: ArrayLike | None = None  # seconds for which it wants lost tracks kept as DORMANT
    across_classes: bool = False  # if so, the cost decides about pairs of different classes
    overrules: int = 0  # detections that went to tracks of these statuses take part again


def is_pairwise(cost: Cost, has_embeddings: bool) -> bool:
    singly = not has_embeddings or getattr(cost, "reads_appearance_singly", False)
    return singly and getattr(cost, "span", None) is not None


def least_apart(cost: Cost, has_embeddings: bool) -> ArrayLike:
    bound = getattr(cost, "least_apart", None)
    return -float("inf") if bound is None else bound(has_embeddings)
