"""Finding a track again by its looks, where its predicted box no longer overlaps."""

import dataclasses

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from cuetrack_jax.core.state import DORMANT, LOST, TRACKED
from cuetrack_jax.trackers.costs import relative_distances
from cuetrack_jax.trackers.settings import Settings
from cuetrack_jax.trackers.stages import HIGH, Pairs, Stage


class Recovery(Settings):
    """A stage for any tracker. List it before the one for tentative tracks.

    Attributes:
        recovery: Whether looks alone can bring back a track.
        recovery_limit: For the relative distance plus the penalty below. Raising it brings back
            more people, and more wrong ones.
        recovery_geometry_weight: The penalty for returning far away or at another size.
        recovery_memory: Seconds for which a lost track can be brought back.
    """

    recovery: bool = True
    recovery_limit: float = 0.55
    recovery_geometry_weight: float = 0.3
    recovery_memory: float = 5.0

    def stages(self) -> list[Stage]:
        stage = Stage(
            HIGH,
            TRACKED | LOST | DORMANT,
            RecoveryCost(self.recovery_geometry_weight),
            self.recovery_limit,
            needs_embeddings=True,
            dormancy=self.recovery_memory,
        )
        return [stage] if self.recovery else []


@dataclasses.dataclass(frozen=True)
class RecoveryCost:
    """The relative appearance distance, raised for a jump in place or in height.

    Both raises are bounded, so a clear enough likeness is believed anywhere in the picture.
    """

    geometry_weight: ArrayLike

    def __call__(self, pairs: Pairs) -> Array:
        a, b = pairs.detection, pairs.track
        heights = a.height + b.height
        apart = jnp.hypot(a.x1 + a.x2 - b.x1 - b.x2, a.y1 + a.y2 - b.y1 - b.y2) / heights
        resized = 1 - jnp.minimum(a.height, b.height) / jnp.maximum(a.height, b.height)
        jump = apart / (1 + apart) + resized
        return relative_distances(pairs.appearance) + self.geometry_weight * jump
