import jax
import numpy as np

from cuetrack_jax.core.precision import fast_log

VALUES = np.geomspace(1e-9, 1e9, 200_001).astype(np.float32)


def test_the_fast_logarithm_is_near_numpys_and_exact_at_one():
    np.testing.assert_allclose(fast_log(VALUES), np.log(VALUES.astype(float)), atol=1.5e-5, rtol=0)
    assert fast_log(np.ones(1, np.float32)) == 0


def test_the_fast_logarithm_has_the_true_gradient():
    np.testing.assert_allclose(jax.vmap(jax.grad(fast_log))(VALUES), 1 / VALUES, rtol=1e-6)
