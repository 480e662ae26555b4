"""The appearance network's training settings. The defaults fine-tune ResNet-18 on one machine."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    model_validator,
)

from cuetrack_jax.models.config import ConfigTable
from cuetrack_jax.models.reid.network import ReIDLayout
from cuetrack_jax.training.task import Fraction, LoopSettings

AtLeastTwo = Annotated[int, Field(ge=2)]


class DataSettings(ConfigTable, frozen=True):
    crops_per_identity: AtLeastTwo = 4  # in a batch
    held_out_identities: AtLeastTwo = 100  # at most a third; not used if there is a query folder
    # The rest is for crops cut from MOT ground truth.
    split: Literal["train_half", "train"] = "train_half"
    mot_classes: tuple[int, ...] = (1,)
    min_visibility: Fraction = 0.4
    frames_per_second: PositiveFloat = 5.0  # at most; neighbouring frames teach nothing new


class AugmentationSettings(ConfigTable, frozen=True):
    flip: Fraction = 0.5
    padding: NonNegativeInt = 4  # pixels on each side, cropped off again at random
    erasing: Fraction = 0.2


class LossSettings(ConfigTable, frozen=True):
    circle_scale: PositiveFloat = 64.0
    circle_margin: Fraction = 0.35
    smoothing: Fraction = 0.1
    triplet_gain: NonNegativeFloat = 1.0


class OptimizerSettings(ConfigTable, frozen=True):
    learning_rate: PositiveFloat = 1e-2  # for the large kernels of timm's a1 weights
    final_learning_rate: NonNegativeFloat = 1e-5
    warmup_steps: NonNegativeInt = 100  # from a tenth of the rate; at most a fifth of the run
    hold_share: Annotated[float, Field(ge=0, lt=1)] = 0.3  # of the run, before the cosine starts
    weight_decay: NonNegativeFloat = 0.0  # added to the gradient, as in FastReID
    frozen_stages: Annotated[int, Field(ge=0, le=5)] = 0  # from the input; the stem is the first
    frozen_steps: NonNegativeInt = 0  # at the start, in which only the head learns


class ReIDRecipe(ConfigTable, frozen=True):
    init: str = "timm/resnet18.a1_in1k"  # as --init; "" for random weights
    network: ReIDLayout = ReIDLayout()
    data: DataSettings = DataSettings()
    augmentation: AugmentationSettings = AugmentationSettings()
    loss: LossSettings = LossSettings()
    optimizer: OptimizerSettings = OptimizerSettings()
    loop: LoopSettings = LoopSettings(
        epochs=30, batch_size=64, average_decay=0.98, average_warmup=100
    )

    def suiting(self, start: ReIDLayout) -> Self:
        """For a start with another backbone: its network, and a rate for kernels of usual size."""
        if start.backbone == self.network.backbone:
            return self
        optimizer = self.optimizer.model_copy(update={"learning_rate": 3.5e-4})
        return self.model_copy(update={"network": start, "optimizer": optimizer})

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        identities, rest = divmod(self.loop.batch_size, self.data.crops_per_identity)
        if rest or identities < 2:
            raise ValueError("loop.batch_size must be 2 or more times data.crops_per_identity")
        if (self.optimizer.frozen_stages or self.optimizer.frozen_steps) and not self.init:
            raise ValueError("the optimizer's frozen weights would be random; set init or --init")
        return self
