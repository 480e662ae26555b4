import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import cuetrack_jax as ct
from cuetrack_jax.models import layers
from cuetrack_jax.models.nms import non_maximum_suppression


@pytest.mark.parametrize(("channels", "stride"), [(8, 1), (8, 2), (32, 2)])
def test_depthwise_equals_a_grouped_convolution(channels, stride):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, 7, 10, channels), "f4")
    kernel = rng.standard_normal((3, 3, 1, channels), "f4")
    expected = jax.lax.conv_general_dilated(
        *(x, kernel, (stride, stride), [(1, 1), (1, 1)]),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=channels,
    )
    found = jax.jit(layers.convolve_depthwise, static_argnums=2)(x, kernel, stride)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_pointwise_convolution_is_a_product_on_a_cpu_only():
    x, kernel = np.zeros((1, 4, 4, 2), "f4"), np.zeros((1, 1, 2, 3), "f4")
    gradient = jax.grad(lambda *arrays: layers.convolve(*arrays, stride=2).sum(), argnums=(0, 1))
    traced = jax.jit(gradient).trace(x, kernel)
    for platform, used, unused in ("cpu", "dot", "convolution"), ("cuda", "convolution", "dot"):
        program = traced.lower(lowering_platforms=(platform,)).as_text()
        assert f"stablehlo.{used}" in program and f"stablehlo.{unused}" not in program


@pytest.mark.parametrize("axis", [-1, (1, 2)])
def test_peak_has_the_value_and_gradient_of_max_also_with_ties(axis):
    x = np.random.default_rng(0).integers(-9, 3, (2, 3, 4, 5)).astype("f4")
    ours, jaxs = (
        jax.jit(jax.value_and_grad(lambda x, f=f: jnp.square(f(x, axis)).sum()))(x)
        for f in (layers.peak, jnp.max)
    )
    jax.tree.map(np.testing.assert_allclose, ours, jaxs)


def test_folding_keeps_the_output_of_a_block_that_has_seen_data():
    x = np.random.default_rng(0).normal(3, 5, (2, 6, 6, 4)).astype("f4")
    block, run = layers.ConvBlock(4, 4, 3, rngs=nnx.Rngs(0)), nnx.jit(lambda block: block(x))
    run(block)
    block.eval()
    before = run(block)
    layers.fold_batch_norms(block)
    assert block.bn is None
    np.testing.assert_allclose(run(block), before, atol=1e-5)


def test_suppression_equals_opencv_on_random_boxes():
    settings = {"overlap": ct.iou, "max_overlap": 0.45, "min_score": 0.2, "max_boxes": 200}
    suppress = jax.jit(lambda *arrays: non_maximum_suppression(*arrays, **settings))
    for seed in range(20):
        rng = np.random.default_rng(seed)
        corner, size = rng.uniform(0, 100, (200, 2)), rng.uniform(20, 60, (200, 2))
        scores, classes = rng.random(200, "f4"), rng.integers(3, size=200)
        expected = cv2.dnn.NMSBoxesBatched(np.hstack([corner, size]), scores, classes, 0.2, 0.45)
        kept, real = map(np.asarray, suppress(np.hstack([corner, corner + size]), scores, classes))
        assert kept[real].tolist() == list(expected)
