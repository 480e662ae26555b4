import numpy as np

from cuetrack_jax.core.precision import fast_log


def test_the_rough_logarithm_is_near_numpys_and_exact_at_one():
    values = np.geomspace(1e-9, 1e9, 200_001).astype(np.float32)
    np.testing.assert_allclose(fast_log(values), np.log(values.astype(float)), atol=1.5e-5, rtol=0)
    assert fast_log(np.ones(1, np.float32)) == 0
