"""The losses against plain loops over corner boxes, with SIoU in its paper's trigonometric form."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from cuetrack_jax.models.rgtrack.network import STRIDES, RGTrackLayout
from cuetrack_jax.training.rgtrack import losses

ANCHORS = RGTrackLayout(input_width=256, input_height=128).anchor_sizes()


def reference_siou(a, b):
    (ax1, ax2, bx1, bx2), (ay1, ay2, by1, by2) = (
        [box[axis] + sign * box[axis + 2] / 2 for box in (a, b) for sign in (-1, 1)]
        for axis in range(2)
    )
    shared = max(min(ax2, bx2) - max(ax1, bx1), 0) * max(min(ay2, by2) - max(ay1, by1), 0)
    dx, dy = a[0] - b[0], a[1] - b[1]
    angle = 1 - 2 * math.sin(math.asin(abs(dy) / math.hypot(dx, dy)) - math.pi / 4) ** 2
    spans = (dx / (max(ax2, bx2) - min(ax1, bx1)), dy / (max(ay2, by2) - min(ay1, by1)))
    distance = sum(1 - math.exp(-(2 - angle) * span**2) for span in spans)
    shape = sum((1 - math.exp(-abs(a[i] - b[i]) / max(a[i], b[i]))) ** 4 for i in (2, 3))
    return shared / (a[2] * a[3] + b[2] * b[3] - shared) - (distance + shape) / 2


def cross_entropy(probability, target):
    return -(target * np.log(probability) + (1 - target) * np.log(1 - probability))


def reference_losses(logits, targets):
    total = np.zeros(3)
    for level, anchors, stride, weight in zip(logits, ANCHORS, STRIDES, (4, 1, 0.4), strict=True):
        p = 1 / (1 + np.exp(-level.astype(float)))
        wanted, box_terms, class_terms = np.zeros(p.shape[:4]), [], []
        for (image, row), anchor in itertools.product(np.argwhere(targets.valid), range(3)):
            box = targets.boxes[image, row].astype(float)
            if max(*(box[2:] / anchors[anchor]), *(anchors[anchor] / box[2:])) >= 4:
                continue
            x, y = box[:2] / stride
            nearer_x, nearer_y = (v - 1 if v % 1 < 0.5 else v + 1 for v in (x, y))
            for cx, cy in np.floor([(x, y), (nearer_x, y), (x, nearer_y)]).astype(int):
                if 0 <= cx < p.shape[2] and 0 <= cy < p.shape[1]:
                    at = (image, cy, cx, anchor)
                    centre = (2 * p[at][:2] - 0.5 + (cx, cy)) * stride
                    quality = reference_siou(
                        [*centre, *(4 * p[at][2:4] ** 2 * anchors[anchor])], box
                    )
                    wanted[at] = max(wanted[at], quality)
                    box_terms.append(1 - quality)
                    one_hot = np.eye(p.shape[-1] - 5)[targets.classes[image, row]]
                    class_terms.append(cross_entropy(p[at][5:], one_hot).mean())
        objectness = weight * cross_entropy(p[..., 4], wanted).mean()
        total += np.mean(box_terms or 0), objectness, np.mean(class_terms or 0)
    return total


def random_case(seed, classes):
    rng = np.random.default_rng(seed)
    logits = [np.float32(rng.normal(size=(2, 64 // s, 96 // s, 3, 5 + classes))) for s in STRIDES]
    boxes = np.float32(rng.uniform([0, 0, 2, 4], [96, 64, 40, 110], (2, 12, 4)))
    labels = rng.integers(classes, size=(2, 12))
    return logits, losses.Targets(boxes, labels, labels, rng.random((2, 12)) < 0.7)


def test_siou_matches_its_paper():
    a, b = np.random.default_rng(0).uniform([0, 0, 5, 5], [40, 40, 50, 50], (2, 200, 4))
    expected = [reference_siou(*pair) for pair in zip(a, b, strict=True)]
    np.testing.assert_allclose(jax.jit(losses.siou)(a, b), expected, atol=1e-5)


def test_siou_of_a_perfect_box_is_one_with_a_finite_gradient():
    box = jnp.array([10.0, 10, 4, 8])
    value, gradient = jax.jit(jax.value_and_grad(losses.siou))(box, box)
    assert value == pytest.approx(1) and np.isfinite(gradient).all()


@pytest.mark.parametrize("classes", [1, 3])
def test_detection_losses_match_loops(classes):
    compute = jax.jit(lambda *case: losses.detection_losses(*case, ANCHORS))
    for seed in range(5):
        case = random_case(seed, classes)
        expected = reference_losses(*case) * [1, 1, classes > 1]
        np.testing.assert_allclose(compute(*case), expected, rtol=1e-4)


def test_identity_loss_counts_identity_zero_and_skips_the_nameless():
    loss = losses.IdentityLoss(3, identities=3, smoothing=0, rngs=nnx.Rngs(0))
    loss.classifier.kernel[...] = jnp.eye(3)
    scale = math.sqrt(2) * math.log(3)
    right, wrong = -math.log(math.exp(scale) / (math.exp(scale) + 2)), math.log(math.exp(scale) + 2)
    value = nnx.jit(losses.IdentityLoss.__call__)(loss, np.eye(3)[None], np.array([[0, 2, -1]]))
    assert value == pytest.approx((right + wrong) / 2, rel=1e-5)


def test_uncertainty_weights_settle_at_the_inverse_losses():
    weights, values = losses.UncertaintyWeights(), jnp.array([0.08, 3.0])
    weights.log_variances[...] = jnp.log(values)
    differentiate = nnx.jit(nnx.value_and_grad(losses.UncertaintyWeights.__call__))
    total, gradients = differentiate(weights, values, jnp.array([True, True]))
    assert total == pytest.approx(1 + math.log(0.08 * 3) / 2, rel=1e-5)
    np.testing.assert_allclose(gradients["log_variances"][...], 0, atol=1e-6)
    _, gradients = differentiate(weights, jnp.array([0.16, 0]), jnp.array([True, False]))
    np.testing.assert_allclose(gradients["log_variances"][...], [-0.5, 0], atol=1e-6)
