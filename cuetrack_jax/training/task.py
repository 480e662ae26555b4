"""What the loop needs to know about a network, and the settings every run has."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jaxtyping import PyTree
from pydantic import Field, NonNegativeInt, PositiveInt

from cuetrack_jax.models.config import ConfigTable

Fraction = Annotated[float, Field(ge=0, le=1)]


class LoopSettings(ConfigTable, frozen=True):
    steps: PositiveInt | None = None  # optimiser updates; when given, `epochs` is not used
    epochs: PositiveInt = 100
    batch_size: PositiveInt = 16  # over all devices and hosts together
    accumulate: PositiveInt = 1  # batches averaged into one update
    average_decay: Fraction = 0.9999  # of the weight average; 0 keeps the latest weights
    average_warmup: PositiveInt = 2000  # steps over which that decay is approached
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    seed: NonNegativeInt = 0
    log_every: PositiveInt = 20
    checkpoint_every: PositiveInt = 500
    validate_every: PositiveInt = 2000

    def total_steps(self, samples: int) -> int:
        return self.steps or max(1, self.epochs * samples // (self.batch_size * self.accumulate))

    @property
    def dtype(self) -> jax.typing.DTypeLike:
        """The type to compute in; weights stay float32. bfloat16 is slower on a CPU."""
        if self.precision == "auto":
            return jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16
        return jnp.dtype(self.precision)


class Task(Protocol):
    """One training problem. It keeps no state between calls, which is why resuming is exact."""

    loop: LoopSettings
    steps: int
    trainable: nnx.filterlib.Filter  # the variables that the optimiser changes

    def describe(self) -> Mapping[str, Any]:
        """Every setting and a digest of the data, as JSON values. Resuming needs the same."""

    def build(self) -> nnx.Module:
        """The model in training mode, with any learned parts of the loss."""

    def initialise(self, model: Any) -> None:
        """Loads pretrained weights into `model`. Called for a new run only."""

    def optimizer(self) -> optax.GradientTransformation:
        """It sees the trainable variables as a flat dict, by dotted path."""

    def learning_rate(self, step: jax.typing.ArrayLike) -> jax.typing.ArrayLike:
        """The optimiser's rate, for the logs."""

    def batch(self, index: int, rows: range) -> PyTree:
        """NumPy arrays for these rows of batch `index`, made from the seed and nothing else.

        Called from several threads. Each host asks for its own rows only.
        """

    def loss(
        self, model: Any, batch: PyTree, step: jax.Array
    ) -> tuple[jax.Array, dict[str, jax.Array]]:
        """The loss of a whole batch and other scalars to log. Runs inside jit."""

    def validate(self, model: Any) -> dict[str, float]:
        """Metrics of a model in inference mode. The highest "score" marks the best checkpoint."""

    def export(self, model: Any, path: Path) -> None:
        """Writes the best model's inference weights to `path`, and any pictures beside it."""
