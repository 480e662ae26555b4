"""`soft_assignment` against the sum over all matchings."""

import functools

import jax
import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.optimize import linear_sum_assignment

import cuetrack_jax as ct

SIZE = 12  # above the size up to which the result is always exact


def matchings(rows, columns):
    if not rows:
        yield ()
        return
    yield from matchings(rows[1:], columns)
    for column in columns:
        for rest in matchings(rows[1:], columns - {column}):
            yield ((rows[0], column), *rest)


def by_listing(gains):
    every = list(matchings(range(gains.shape[0]), set(range(gains.shape[1]))))
    totals = np.array([sum(float(gains[pair]) for pair in one) for one in every])
    weights, chances = np.exp(totals - totals.max()), np.zeros(gains.shape)
    for one, weight in zip(every, weights / weights.sum(), strict=True):
        for pair in one:
            chances[pair] += weight
    return chances


def by_recursion(gains):
    """For matrices with too many matchings to list, and gains that float64 can exponentiate."""
    weights, size = np.exp(gains.astype(float)), gains.shape[1]
    subsets = np.arange(2**size)
    having = [subsets[subsets >> column & 1 == 1] for column in range(size)]

    def add_row(totals, row):
        after = totals.copy()
        for column, some in enumerate(having):
            after[some] += row[column] * totals[some ^ 1 << column]
        return after

    chances = np.zeros(gains.shape)
    for at, row in enumerate(weights):
        others = functools.reduce(add_row, np.delete(weights, at, axis=0), np.ones(2**size))
        chances[at] = row * others[subsets[-1] ^ 1 << np.arange(size)] / add_row(others, row)[-1]
    return chances


def random_gains(rng, shape, mean, spread):
    gains = rng.normal(mean, spread, shape)
    return np.where(rng.random(shape) < 0.2, -np.inf, gains).astype(np.float32)


@pytest.mark.parametrize("shape", [(4, 4), (5, 3)])
@pytest.mark.parametrize(("mean", "spread"), [(0, 1), (30, 0.3), (0, 30), (200, 100)])
def test_small_problems_are_exact(shape, mean, spread):
    batch = random_gains(np.random.default_rng(0), (8, *shape), mean, spread)
    expected = [by_listing(gains) for gains in batch]
    np.testing.assert_allclose(jax.vmap(ct.soft_assignment)(batch), expected, atol=1e-4)


def test_masked_padding_changes_nothing_whatever_it_holds():
    rng = np.random.default_rng(1)
    for _ in range(10):
        rows, columns = rng.permutation(SIZE) < 5, rng.permutation(SIZE) < 4
        gains, expected = (
            np.float32(rng.choice([np.nan, np.inf, 99], (SIZE, SIZE))),
            np.zeros((SIZE, SIZE)),
        )
        gains[np.ix_(rows, columns)] = real = random_gains(rng, (5, 4), 30, 1)
        expected[np.ix_(rows, columns)] = by_listing(real)
        found = ct.soft_assignment(gains, row_mask=rows, column_mask=columns)
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_near_ties_in_a_large_matrix_stay_in_doubt():
    blocks = np.random.default_rng(2).normal(30, 0.5, (SIZE // 3, 3, 3))
    gains = np.float32(block_diag(*blocks))
    found = ct.soft_assignment(np.where(gains == 0, -np.inf, gains))
    np.testing.assert_allclose(found, block_diag(*map(by_listing, blocks)), atol=1e-4)


@pytest.mark.parametrize(("mean", "spread", "error"), [(0, 1, 0.01), (0, 3, 0.05), (30, 1, 0.03)])
def test_large_dense_problems_are_close(mean, spread, error):
    for gains in random_gains(np.random.default_rng(3), (4, SIZE, SIZE), mean, spread):
        found = np.asarray(ct.soft_assignment(gains))
        np.testing.assert_allclose(found, by_recursion(gains), atol=error)
        assert max(found.sum(axis=0).max(), found.sum(axis=1).max()) < 1 + 1e-5


def test_large_gains_give_the_best_matching():
    gains = np.float32(np.random.default_rng(4).uniform(1, 3000, (SIZE, SIZE)))
    best = linear_sum_assignment(gains, maximize=True)
    assert ct.soft_assignment(gains)[best].min() > 0.99
    assert ct.auction(-gains, 0).columns.tolist() == best[1].tolist()


@pytest.mark.parametrize("size", [4, SIZE])
def test_the_gradient_is_the_slope_and_zero_where_forbidden(size):
    rng = np.random.default_rng(5)
    real, costs = random_gains(rng, (4, 4), 30, 1), rng.normal(size=(4, 4))
    real[2] = -np.inf
    nudges = 1e-4 * np.eye(16).reshape(16, 4, 4)
    slopes = [((by_listing(real + n) - by_listing(real - n)) * costs).sum() / 2e-4 for n in nudges]
    gradient = jax.jit(jax.grad(lambda gains: (ct.soft_assignment(gains)[:4, :4] * costs).sum()))
    found = gradient(np.pad(real, (0, size - 4), constant_values=-np.inf))
    np.testing.assert_allclose(found, np.pad(np.reshape(slopes, (4, 4)), (0, size - 4)), atol=1e-4)
    assert not gradient(np.full((size, size), -np.inf, np.float32)).any()


def test_an_empty_matrix_has_no_pairs():
    assert ct.soft_assignment(np.zeros((0, 3))).shape == (0, 3)
