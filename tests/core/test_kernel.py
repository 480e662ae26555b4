"""The Pallas kernel: interpreted on a CPU, and compiled where there is a GPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from cuetrack_jax.core.assignment.auction import maximise
from cuetrack_jax.core.assignment.band import AllColumns
from cuetrack_jax.core.assignment.kernel import maximise_in_kernel


def gain(row, column, reach, step):
    """Coarse steps make ties, and a long reach makes long paths."""
    distance = jnp.abs(row["x"] - column["x"]) + jnp.abs(row["y"] - column["y"])
    return (jnp.maximum(reach - distance, 0) / step).astype(jnp.int32) * row["used"]


def both_solvers(rows, columns, reach, step):
    used = rows["used"] > 0
    found = maximise_in_kernel(lambda *pair: gain(*pair, reach, step), rows, columns, used)
    gains = gain(jax.tree.map(lambda values: values[:, None], rows), columns, reach, step)
    size = gains.shape[1]
    return gains, found, maximise(gains, AllColumns(size), used, jnp.ones(size, bool))


@pytest.mark.parametrize(("count", "size"), [(64, 128), (140, 30)])
def test_it_equals_scipys_optimum_and_the_auctions_choice(count, size):
    rng, problems = np.random.default_rng(size), 120
    rows, columns = (
        dict(zip("xy", rng.integers(0, 1024, (2, problems, length)).astype("f4"), strict=True))
        for length in (count, size)
    )
    rows["used"] = (rng.random((problems, count)) < rng.random((problems, 1))).astype("i4")
    reach = rng.choice([64, 256, 2048], problems).astype("f4")
    step = rng.choice([2.0**-10, 1, 32], problems).astype("f4")
    gains, found, plain = jax.device_get(
        jax.jit(jax.vmap(both_solvers))(rows, columns, reach, step)
    )
    np.testing.assert_array_equal(found.columns, plain.columns)
    np.testing.assert_array_equal(found.rows, plain.rows)
    assert found.rounds.max() > 10
    for matrix, chosen in zip(gains, found.columns, strict=True):
        total = matrix[chosen >= 0, chosen[chosen >= 0]].sum()
        assert total == matrix[linear_sum_assignment(matrix, maximize=True)].sum()
