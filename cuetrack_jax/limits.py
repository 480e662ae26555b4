"""Bounds past which input is refused at once instead of exhausting memory or time."""

import numpy as np

from cuetrack_jax.errors import InputError

MAX_DETECTIONS = 8_192  # in one frame; detectors commonly stop at 300 or 1,000
MAX_TRACKS = 16_384  # alive at once, lost ones included
MAX_FRAMES = 10_000_000  # in one recorded sequence: 92 hours at 30 frames a second
MAX_CLASS = 2**24 - 1  # float32 tells these from all larger numbers
SCORE_TOLERANCE = 1e-3  # a score this close to 0..1 is a probability that was rounded badly


def check_detection_count(count: int, where: str) -> None:
    if count > MAX_DETECTIONS:
        raise InputError(
            f"{where} has {count:,} boxes and the limit is {MAX_DETECTIONS:,}; "
            "apply non-maximum suppression or a score threshold first"
        )


def odd_scores_error(scores: np.ndarray) -> InputError:
    finite = scores[np.isfinite(scores)]
    return InputError(
        f"scores run from {finite.min():g} to {finite.max():g} but must lie in 0..1; "
        "rescale them (a sigmoid for logits), or pass ones if the detector gives none"
    )
