"""A file's scores as probabilities, whatever scale its detector used."""

import logging

import numpy as np

from cuetrack_jax.io.reading import Origin
from cuetrack_jax.limits import SCORE_TOLERANCE

logger = logging.getLogger(__name__)

_MOSTLY = 0.95
_LEAST_BEST_PERCENT = 20  # logits and margins stay below this, and a detector's best does not
_LOWEST_RANKED_SCORE = 0.4  # with the default thresholds, the better half can start tracks


def as_probabilities(scores: np.ndarray, origin: Origin) -> np.ndarray:
    """Scores that are not finite stay as they are."""
    finite = np.isfinite(scores)
    probable = ~finite | _are_probabilities(scores)
    if probable.sum() > _MOSTLY * len(scores):
        origin.require(probable, "the score is outside 0..1, unlike nearly all the others")
    scores = scores.copy()
    scores[finite] = _rescaled(scores[finite], origin.name)
    return scores


def _are_probabilities(scores: np.ndarray) -> np.ndarray:
    return np.abs(scores - 0.5) <= 0.5 + SCORE_TOLERANCE


def _rescaled(scores: np.ndarray, name: str) -> np.ndarray:
    if _are_probabilities(scores).all():
        return scores.clip(0, 1)
    low, high = scores.min(), scores.max()
    if _are_probabilities(scores / 100).all() and high >= _LEAST_BEST_PERCENT:
        logger.warning("%s: scores run from %g to %g, so they are read as percent", name, low, high)
        return (scores / 100).clip(0, 1)
    if low == high:
        logger.warning("%s: every score is %g, so all count as 1", name, low)
        return np.ones_like(scores)
    message = "%s: scores run from %g to %g, so they are spread by rank over %g..1"
    logger.warning(message, name, low, high, _LOWEST_RANKED_SCORE)
    ordered = np.sort(scores)
    below, up_to = ordered.searchsorted(scores), ordered.searchsorted(scores, "right")
    rank = (below + up_to) / (2 * len(scores))
    return _LOWEST_RANKED_SCORE + (1 - _LOWEST_RANKED_SCORE) * rank
