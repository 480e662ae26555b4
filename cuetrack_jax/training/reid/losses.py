"""FastReID's two losses. Both take the features after the neck."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from cuetrack_jax.models.layers import peak
from cuetrack_jax.training.reid.recipe import LossSettings


def circle_softmax(
    cosines: Float[Array, "B K"], identities: Int[Array, " B"], settings: LossSettings
) -> Float[Array, ""]:
    """Cross-entropy in which a cosine counts for more the further it is from its optimum."""
    margin, classes = settings.circle_margin, cosines.shape[1]
    is_true = jax.nn.one_hot(identities, classes, dtype=bool)
    weights = jax.nn.relu(jnp.where(is_true, 1 + margin - cosines, cosines + margin))
    margins = jnp.where(is_true, 1 - margin, margin)
    logits = settings.circle_scale * jax.lax.stop_gradient(weights) * (cosines - margins)
    targets = jnp.where(is_true, 1 - settings.smoothing, settings.smoothing / (classes - 1))
    return optax.softmax_cross_entropy(logits, targets).mean()


def batch_hard_triplet(
    features: Float[Array, "B C"], identities: Int[Array, " B"]
) -> Float[Array, ""]:
    """Mean softplus(distance to the furthest of the same person - to the nearest of another)."""
    products = jnp.matmul(features, features.T, precision="highest")
    lengths = jnp.diagonal(products)
    # The floor keeps the root's gradient finite on the diagonal.
    distances = jnp.sqrt(jnp.maximum(lengths[:, None] + lengths[None] - 2 * products, 1e-12))
    same = identities[:, None] == identities[None]
    furthest = peak(jnp.where(same, distances, 0), 1)
    nearest = -peak(jnp.where(same, -jnp.inf, -distances), 1)
    return jax.nn.softplus(furthest - nearest).mean()
