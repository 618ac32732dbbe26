import numpy as np
import pytest
import quadprog
from numpy.testing import assert_allclose
from scipy import optimize, special

from unmix.adaptive import minimize
from unmix.utils.errors import InputError

CENTRE = np.full(6, 1 / 6)


def least_squares(seed, total=1.0):
    """A cost with correlated columns and active constraints, its gradient, and quadprog's optimum."""
    rng = np.random.default_rng(seed)
    matrix = rng.random((30, 6))
    target = matrix @ (total * np.array([0.5, -0.1, 0.3, 0.0, 0.2, 0.1])) + 0.02 * rng.normal(size=30)
    constraints, limits = np.column_stack([np.ones(6), np.eye(6)]), np.r_[total, np.zeros(6)]
    optimum = quadprog.solve_qp(matrix.T @ matrix, matrix.T @ target, constraints, limits, meq=1)[0]
    return (
        lambda weights: 0.5 * np.sum((matrix @ weights - target) ** 2),
        lambda weights: matrix.T @ (matrix @ weights - target),
        optimum,
    )


@pytest.mark.parametrize("total", [1.0, 0.2, 40.0])
@pytest.mark.parametrize("seed", range(3))
def test_least_squares_matches_quadprog(seed, total):
    _, gradient, optimum = least_squares(seed, total)
    minimum = minimize(gradient, total * CENTRE, total)
    assert minimum.converged
    assert_allclose(minimum.weights, optimum, atol=1e-7 * total)


@pytest.mark.parametrize("seed", range(3))
def test_poisson_cost_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    rates = 50 * rng.random((40, 6)) ** 3
    counts = rng.poisson(rates @ [0.5, 0.0, 0.3, 0.0, 0.15, 0.05])
    reference = optimize.minimize(
        lambda weights: special.kl_div(counts, rates @ weights).mean(),
        CENTRE,
        method="SLSQP",
        jac="3-point",
        bounds=[(0, 1)] * 6,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        tol=1e-14,
    )
    minimum = minimize(lambda weights: rates.T @ (1 - counts / (rates @ weights)), CENTRE)
    assert minimum.converged
    assert_allclose(minimum.weights, reference.x, atol=1e-6)


COUNTS = np.array([5.0, 0.0, 1.0, 30.0, 2.0, 12.0])


@pytest.mark.parametrize("start", [CENTRE, *np.eye(6)[:2]])
@pytest.mark.parametrize(
    ("gradient", "optimum"),
    [
        pytest.param(lambda weights: -COUNTS / weights, COUNTS / COUNTS.sum(), id="multinomial"),
        pytest.param(lambda weights: np.log(weights) + COUNTS, special.softmax(-COUNTS), id="entropy"),
        pytest.param(lambda weights: -COUNTS, np.eye(6)[3], id="linear"),
        pytest.param(lambda weights: weights, CENTRE, id="norm"),
    ],
)
def test_known_optima_from_the_centre_and_from_vertices(gradient, optimum, start):
    minimum = minimize(gradient, start)
    assert minimum.converged
    assert_allclose(minimum.weights, optimum, atol=1e-9)


@pytest.mark.parametrize("scale", [1e-14, 1e14])
def test_the_default_tolerance_follows_the_scale_of_the_cost(scale):
    _, gradient, optimum = least_squares(0)
    minimum = minimize(lambda weights: scale * gradient(weights), CENTRE)
    assert minimum.converged
    assert_allclose(minimum.weights, optimum, atol=1e-7)


def test_every_step_lowers_the_cost_and_the_gap_bounds_what_is_left():
    cost, gradient, optimum = least_squares(1)
    stops = [minimize(gradient, CENTRE, max_iterations=limit) for limit in range(15)]
    costs = np.array([cost(stop.weights) for stop in stops])
    assert [(stop.converged, stop.iterations) for stop in stops] == [(False, limit) for limit in range(15)]
    assert (np.diff(costs) < 0).all()
    assert (costs - cost(optimum) <= [stop.gap for stop in stops]).all()


def test_a_step_is_equation_12():
    _, gradient, _ = least_squares(2, total=3.0)
    start = 3 * CENTRE
    direction = start * (start @ gradient(start) - 3 * gradient(start))
    steps = (minimize(gradient, start, 3.0, max_iterations=1).weights - start) / direction
    assert steps[0] > 0
    assert_allclose(steps, steps[0])


def test_the_gradient_only_sees_feasible_points():
    _, gradient, _ = least_squares(0, total=2.0)
    seen = []
    minimize(lambda weights: seen.append(weights) or gradient(weights), [2, 0, 0, 0, 0, 0], total=2.0)
    assert np.min(seen) > 0
    assert_allclose(np.sum(seen, axis=1), 2.0, rtol=1e-14)


def test_stops_at_the_given_tolerance_and_at_once_from_an_optimum():
    _, gradient, optimum = least_squares(0)
    rough = minimize(gradient, CENTRE, tolerance=1e-3)
    assert rough.converged
    assert 1e-6 < rough.gap <= 1e-3
    assert minimize(gradient, np.maximum(optimum, 0)).iterations == 0


def test_gives_up_early_on_a_tolerance_below_rounding():
    _, gradient, optimum = least_squares(0)
    minimum = minimize(gradient, CENTRE, tolerance=1e-300, max_iterations=5000)
    assert not minimum.converged
    assert minimum.iterations < 5000
    assert_allclose(minimum.weights, optimum, atol=1e-10)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"start": [0.5, 0.7]}, "sums to 1.2"),
        ({"start": [1.5, -0.5]}, r"start\[1\] is -0.5"),
        ({"start": [[0.5, 0.5]]}, r"not shape \(1, 2\)"),
        ({"total": 0}, "total must be positive"),
        ({"tolerance": -1}, "tolerance must be positive"),
        ({"max_iterations": -1}, "max_iterations must be"),
        ({"gradient": [1, 2]}, "must be a function"),
        ({"gradient": np.sum}, r"\(2,\), not \(\)"),
        ({"gradient": lambda weights: [1, np.nan]}, r"gradient\[1\] is nan"),
    ],
)
def test_bad_arguments_raise(settings, message):
    with pytest.raises(InputError, match=message):
        minimize(**{"gradient": np.exp, "start": [0.3, 0.7], **settings})
