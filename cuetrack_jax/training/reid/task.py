"""The appearance network as a task for the training loop."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from cuetrack_jax.errors import InputError
from cuetrack_jax.models.imagenet import standardise
from cuetrack_jax.models.layers import FeatureMap
from cuetrack_jax.models.reid.backbone import Backbone
from cuetrack_jax.models.reid.network import ReIDNetwork, save_reid, unit_length
from cuetrack_jax.models.reid.weights import open_reid
from cuetrack_jax.models.saved_weights import named_variables
from cuetrack_jax.training.reid import losses, validation
from cuetrack_jax.training.reid.batches import Batch, make_batch
from cuetrack_jax.training.reid.data import Dataset
from cuetrack_jax.training.reid.recipe import ReIDRecipe

MATCHES_PICTURE = "matches.png"


class TrainingModel(nnx.Module):
    """The network with the classifier that only training needs."""

    def __init__(self, recipe: ReIDRecipe, identities: int, *, rngs: nnx.Rngs) -> None:
        self.network = ReIDNetwork(recipe.network, dtype=recipe.loop.dtype, rngs=rngs)
        shape = (identities, self.network.embedding_size)
        self.classes = nnx.Param(0.01 * jax.random.normal(rngs.params(), shape))
        for stage in range(recipe.optimizer.frozen_stages):
            self.network.backbone.stages[stage].eval()


class ReIDTask:
    def __init__(
        self, recipe: ReIDRecipe, dataset: Dataset, report: Callable[[str], None] = print
    ) -> None:
        self.recipe, self.dataset, self._report = recipe, dataset, report
        self.loop = recipe.loop
        self.steps = recipe.loop.total_steps(dataset.training_crops)
        self.trainable: nnx.filterlib.Filter = nnx.All(nnx.Param, self._is_thawed)
        self._pretrained = _pretrained_arrays(recipe) if recipe.init else {}

    def describe(self) -> dict[str, Any]:
        digest = hashlib.sha256()
        for array in self._pretrained.values():
            digest.update(array.tobytes())
        # By digest and not by name, so that the file may move.
        return self.recipe.flat() | self.dataset.digests | {"init": digest.hexdigest()[:12]}

    def build(self) -> TrainingModel:
        return TrainingModel(self.recipe, len(self.dataset.people), rngs=nnx.Rngs(self.loop.seed))

    def initialise(self, model: TrainingModel) -> None:
        variables = named_variables(model.network)
        for name, array in self._pretrained.items():
            variables[name].set_value(jnp.asarray(array))
        untrained = nnx.clone(model.network)
        untrained.eval()
        scores = validation.validate(untrained, self.dataset)
        start = self.recipe.init or "random weights"
        self._report(f"Starting from {start}: rank1 {scores['rank1']:.1f}, map {scores['map']:.1f}")

    def optimizer(self) -> optax.GradientTransformation:
        settings = self.recipe.optimizer
        adam = optax.chain(optax.add_decayed_weights(settings.weight_decay), optax.scale_by_adam())
        if settings.frozen_steps:
            late = optax.conditionally_mask(adam, lambda step: step >= self._frozen_steps)
            adam = optax.partition(
                {True: late, False: adam},
                lambda weights: {name: name.startswith("network.backbone.") for name in weights},
            )
        return optax.chain(adam, optax.scale_by_learning_rate(self.learning_rate))

    def learning_rate(self, step: jax.typing.ArrayLike) -> jax.typing.ArrayLike:
        settings, peak = self.recipe.optimizer, self.recipe.optimizer.learning_rate
        warmup = min(settings.warmup_steps, self.steps // 5)
        held = max(warmup, int(settings.hold_share * self.steps))
        rise = optax.linear_schedule(peak / 10, peak, warmup)
        fall = optax.cosine_decay_schedule(
            peak, self.steps - held, settings.final_learning_rate / peak
        )
        return optax.join_schedules([rise, lambda _: peak, fall], [warmup, held])(step)

    def batch(self, index: int, rows: range) -> Batch:
        return make_batch(self.dataset.people, self.recipe, index, rows)

    def loss(
        self, model: TrainingModel, batch: Batch, step: jax.Array
    ) -> tuple[jax.Array, dict[str, jax.Array]]:
        backbone, images = model.network.backbone, standardise(batch.crops)
        if self.recipe.optimizer.frozen_steps:
            maps = nnx.cond(step < self._frozen_steps, _frozen, Backbone.__call__, backbone, images)
        else:
            maps = backbone(images)
        features = model.network.head(maps)
        cosines = unit_length(features) @ unit_length(model.classes[...]).T
        circle = losses.circle_softmax(cosines, batch.identities, self.recipe.loss)
        triplet = losses.batch_hard_triplet(features, batch.identities)
        accuracy = (cosines.argmax(axis=1) == batch.identities).mean()
        scalars = {"circle": circle, "triplet": triplet, "accuracy": 100 * accuracy}
        return circle + self.recipe.loss.triplet_gain * triplet, scalars

    def validate(self, model: TrainingModel) -> dict[str, float]:
        return validation.validate(model.network, self.dataset)

    def export(self, model: TrainingModel, path: Path) -> None:
        save_reid(path, model.network)
        validation.draw_matches(path.with_name(MATCHES_PICTURE), model.network, self.dataset)

    @property
    def _frozen_steps(self) -> int:
        return min(self.recipe.optimizer.frozen_steps, self.steps // 5)

    def _is_thawed(self, path: tuple[Any, ...], _: Any) -> bool:
        in_stages = path[:3] == ("network", "backbone", "stages")
        return not (in_stages and path[3] < self.recipe.optimizer.frozen_stages)


def _frozen(backbone: Backbone, images: FeatureMap) -> FeatureMap:
    still = nnx.clone(backbone)
    still.eval()
    return jax.lax.stop_gradient(still(images))


def _pretrained_arrays(recipe: ReIDRecipe) -> dict[str, np.ndarray]:
    network = open_reid(recipe.init)
    if network.layout.backbone != recipe.network.backbone:
        raise InputError(
            f"{recipe.init}: is a {network.layout.backbone}, "
            f"but network.backbone is {recipe.network.backbone}"
        )
    return {name: np.asarray(variable[...]) for name, variable in named_variables(network).items()}
