"""Non-maximum suppression with fixed shapes, for one image."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

Overlap = Callable[[Float[Array, "N C"], Float[Array, "M C"]], Float[Array, "N M"]]


def non_maximum_suppression(
    boxes: Float[Array, "N C"],
    scores: Float[Array, " N"],
    classes: Int[Array, " N"] | None = None,
    *,
    overlap: Overlap,
    max_overlap: float,
    min_score: float,
    max_boxes: int,
) -> tuple[Int[Array, " K"], Bool[Array, " K"]]:
    """Greedy suppression within each class: `max_boxes` row indices, best first, and a mask of
    those that are real.

    Each round keeps the best box left and drops what overlaps it by more than `max_overlap`. The
    work follows the number of boxes kept, and no candidate is cut off beforehand.
    """

    def any_left(carry: tuple[Array, Array, Array]) -> Array:
        remaining, _, count = carry
        return (count < max_boxes) & (remaining.max() > -jnp.inf)

    def keep_best(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        remaining, kept, count = carry
        best = remaining.argmax()
        beaten = overlap(boxes[best][None], boxes)[0] > max_overlap
        if classes is not None:
            beaten &= classes == classes[best]
        beaten |= jnp.arange(len(scores)) == best
        return jnp.where(beaten, -jnp.inf, remaining), kept.at[count].set(best), count + 1

    usable = (scores >= min_score) & jnp.isfinite(boxes).all(axis=-1)
    start = (jnp.where(usable, scores, -jnp.inf), jnp.zeros(max_boxes, int), jnp.zeros((), int))
    _, kept, count = jax.lax.while_loop(any_left, keep_best, start)
    return kept, jnp.arange(max_boxes) < count
