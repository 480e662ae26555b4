"""Noticing a picture that comes several times, as from a slow camera stored at a higher rate.

Its detections repeat bit for bit. A repeat says nothing new about motion, so the filters wait, and
take the whole time step when the picture changes. A still scene looks the same at first, and its
tracks must earn their IDs: so repeats add evidence, unless the last picture was repeated too.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from cuetrack_jax.core.detections import Detections
from cuetrack_jax.core.state import record

_SLACK = 1.7  # a picture may stay this much longer than the last one, as rates seldom divide


@record
class Picture(NamedTuple):
    """The latest picture."""

    fingerprint: Int[Array, ""]  # of its detections; 0 if it had none
    age: Float[Array, ""]  # seconds from its first frame to its latest
    waited: Float[Array, ""]  # seconds by which the filters are behind
    last_wait: Float[Array, ""]  # what they had waited when it came

    @staticmethod
    def none() -> "Picture":
        zeros: Any = [np.zeros((), dtype) for dtype in ("i4", "f4", "f4", "f4")]
        return Picture(*zeros)

    def next(self, detections: Detections, dt: Array, longest: Any) -> "Picture":
        """After this frame. Detections that stay for over `longest` seconds are a still scene."""
        fingerprint = _fingerprint(detections)
        is_same = (fingerprint == self.fingerprint) & (fingerprint != 0)
        age = jnp.where(is_same, self.age + dt, 0)
        last_wait = jnp.where(is_same, self.last_wait, self.waited)
        return Picture(fingerprint, age, jnp.where(age <= longest, age, 0), last_wait)

    @property
    def is_copy(self) -> Bool[Array, ""]:
        """Whether the frame is a repeat, about as the last picture had them."""
        return (self.waited > 0) & (self.waited < _SLACK * self.last_wait)


def _fingerprint(detections: Detections) -> Int[Array, ""]:
    """A hash of the valid rows, in any order."""
    bits = detections.scores.view(jnp.uint32)
    for column in detections.boxes.T:
        bits = (bits ^ (bits >> 15)) * np.uint32(0x2C1B3C6D) + column.view(jnp.uint32)
    bits = (bits ^ (bits >> 15)) * np.uint32(0x297A2D39)
    return jnp.where(detections.valid, bits.view(jnp.int32), 0).sum(dtype=jnp.int32)
