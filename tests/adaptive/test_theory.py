import numpy as np
import pytest
from numpy.testing import assert_allclose

from unmix.adaptive import mean_weights
from unmix.utils.errors import InputError


def equation_16(v, system, covariance, step, total):
    moments = np.outer(v, v)
    return v + step * (
        -total * np.diag(covariance @ moments)
        - total * np.diag(system) @ covariance @ v
        + np.outer(system, system) @ covariance @ v
        + np.sum(covariance * moments) * system
        + moments @ covariance @ system
        + moments @ covariance @ v
    )


@pytest.mark.parametrize("total", [1.0, 0.4, 2.0])
def test_is_equations_16_and_17_term_by_term(total):
    rng = np.random.default_rng(0)
    system, start = rng.normal(0.2, 0.3, size=5), total * rng.dirichlet(np.ones(5))
    covariance = np.cov(rng.normal(size=(5, 12)))
    means = mean_weights(system, covariance, 0.02, 100, total, start=start)

    assert means.shape == (100, 5)
    v = start - system
    for mean in means:
        assert_allclose(mean, system + v, atol=1e-11)
        v = equation_16(v, system, covariance, 0.02, total)


def test_keeps_its_sum_where_the_bare_equation_drifts():
    means = mean_weights([0.3, 0.1, 0.2], np.eye(3), step=0.15, samples=5000)
    assert_allclose(means.sum(axis=1), 1, rtol=1e-14)
    assert_allclose(means[-1], np.array([0.3, 0.1, 0.2]) + 0.4 / 3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"covariance": np.eye(3)}, r"shape \(2, 2\) for this system, not \(3, 3\)"),
        ({"covariance": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"covariance": [[1, 2], [2, 1]]}, "eigenvalue -1"),
        ({"covariance": [[1, 0], [0, np.inf]]}, r"covariance\[1, 1\] is inf"),
        ({"step": 50}, "too large for the model"),
        ({"step": 0}, "step must be positive"),
        ({"samples": 0}, "samples must be"),
        ({"start": [1, 1]}, "sums to 2"),
    ],
)
def test_bad_arguments_raise(settings, message):
    with pytest.raises(InputError, match=message):
        mean_weights(**{"system": [0.9, 0.1], "covariance": np.eye(2), "step": 0.1, "samples": 9, **settings})
