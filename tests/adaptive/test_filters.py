import pickle

import numpy as np
import pytest
import quadprog
from numpy.testing import assert_allclose, assert_array_equal

from unmix.adaptive import DelayLine, NonNegativeLMS, ProjectedLMS, SimplexLMS
from unmix.utils.errors import InputError

SYSTEM = np.array([0.5, -0.1, 0.3, 0.05, 0.2])

every_filter = pytest.mark.parametrize("kind", [SimplexLMS, NonNegativeLMS, ProjectedLMS])
multiplicative = pytest.mark.parametrize("kind", [SimplexLMS, NonNegativeLMS])


def stream(samples, system=SYSTEM, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(samples, len(system)))
    return inputs, inputs @ system + noise * rng.normal(size=samples)


def project(point, total):
    size = len(point)
    constraints = np.column_stack([np.ones(size), np.eye(size)])
    return quadprog.solve_qp(np.eye(size), point, constraints, np.r_[total, np.zeros(size)], meq=1)[0]


def equation_14(weights, x, error, step, total):
    return weights + step * np.diag(weights) @ (total * x * error - np.ones(len(x)) * (weights @ x) * error)


def equation_5(weights, x, error, step, total):
    return weights + step * weights * x * error


def projected_step(weights, x, error, step, total):
    return project(weights + step * x * error, total)


@pytest.mark.parametrize("total", [1.0, 0.3, 2.5])
@pytest.mark.parametrize(
    ("kind", "equation"),
    [(SimplexLMS, equation_14), (NonNegativeLMS, equation_5), (ProjectedLMS, projected_step)],
)
def test_follows_its_equation(kind, equation, total):
    inputs, desired = stream(300, total * SYSTEM)
    weights = total * np.array([0.1, 0.3, 0.2, 0.25, 0.15])
    lms = kind(5, 0.02, total, start=weights, record=True)
    errors = lms.update(inputs, desired)

    for x, y, error, recorded in zip(inputs, desired, errors, lms.trajectory, strict=True):
        assert_allclose(recorded, weights, atol=1e-12)
        assert error == pytest.approx(y - weights @ x, abs=1e-12)
        weights = equation(weights, x, y - weights @ x, 0.02, total)
    assert_allclose(lms.weights, weights, atol=1e-12)
    assert (lms.samples, lms.shortened) == (300, 0)


@pytest.mark.parametrize(
    ("kind", "optimum"),
    [
        (SimplexLMS, project(SYSTEM, 1.0)),
        (ProjectedLMS, project(SYSTEM, 1.0)),
        (NonNegativeLMS, np.maximum(SYSTEM, 0)),
    ],
)
def test_finds_the_constrained_optimum(kind, optimum):
    lms = kind(5, 0.002)
    lms.update(*stream(100_000))
    assert_allclose(lms.weights, optimum, atol=0.015)


@pytest.mark.parametrize("step", [1e-3, 0.3, 30.0, 1e4])
@pytest.mark.parametrize("taps", [1, 2, 7, 60])
def test_projection_is_exact(taps, step):
    rng = np.random.default_rng(taps)
    lms = ProjectedLMS(taps, step, total=2.0)
    for x in rng.normal(size=(20, taps)).round(1):  # Rounding makes ties.
        before = lms.weights
        error = lms.update(x, rng.normal())
        assert_allclose(lms.weights, project(before + step * error * x, 2.0), atol=1e-9)


@every_filter
def test_any_chunking_gives_the_same_state(kind):
    inputs, desired = stream(30_000)
    desired[::1000] = 50
    whole, pieces = kind(5, 0.1, record=True), kind(5, 0.1, record=True)
    expected = whole.update(inputs, desired)

    errors = [pieces.update(x, y) for x, y in zip(inputs[:20], desired[:20], strict=True)]
    for first, last in [(20, 20), (20, 21), (21, 777), (777, None)]:
        errors.extend(pieces.update(inputs[first:last], desired[first:last]))
        pieces = pickle.loads(pickle.dumps(pieces))

    assert_array_equal(errors, expected)
    assert_array_equal(pieces.weights, whole.weights)
    assert_array_equal(pieces.trajectory, whole.trajectory)
    assert (pieces.samples, pieces.shortened) == (whole.samples, whole.shortened)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        np.ma.asarray,
        lambda values: values.astype(">f4"),
        lambda values: values.astype(np.int16),
        lambda values: np.broadcast_to(values, values.shape),
    ],
)
def test_any_kind_of_array_gives_the_same_weights(convert):
    inputs, desired = (values.round() for values in stream(50))
    plain, converted = SimplexLMS(5, 0.05), SimplexLMS(5, 0.05)
    plain.update(inputs, desired)
    converted.update(convert(inputs), convert(desired))
    assert_array_equal(converted.weights, plain.weights)


@every_filter
@pytest.mark.parametrize(
    ("step", "input_scale", "desired_scale"),
    [(5, 1, 1), (1e12, 1, 1), (0.05, 1, 1e9), (0.05, 1e150, 1), (1e300, 1, 1e100), (1e300, 1e-200, 1)],
)
def test_stays_feasible_under_any_step_or_error(kind, step, input_scale, desired_scale):
    inputs, desired = stream(3000)
    inputs[::7] = 0
    inputs[::11] = 0.7
    inputs[::13] = np.abs(inputs[::13])
    lms = kind(5, step, total=3.0, record=True)
    lms.update(input_scale * inputs, desired_scale * desired)

    assert np.isfinite(lms.trajectory).all()
    assert lms.trajectory.min() >= 0
    if kind is not NonNegativeLMS:
        assert_allclose(lms.trajectory.sum(axis=1), 3.0, rtol=1e-12)
    assert (lms.shortened > 0) == (kind is not ProjectedLMS)


@pytest.mark.parametrize(("kind", "equation"), [(SimplexLMS, equation_14), (NonNegativeLMS, equation_5)])
@pytest.mark.parametrize("outlier", [1e3, -1e3])
def test_a_shortened_step_keeps_its_direction_and_stops_inside_the_bound(kind, equation, outlier):
    start, x = np.array([0.2, 0.5, 0.3]), np.array([1.0, -2.0, 0.5])
    lms = kind(3, 0.1, start=start)
    error = lms.update(x, outlier)

    change = equation(start, x, error, 0.1, 1.0) - start
    bound = 1 / np.max(-change / start)
    assert_allclose(lms.weights, start + 0.99 * bound * change)
    assert lms.shortened == 1


def test_the_sum_holds_over_ten_million_samples():
    # The best unconstrained weights sum to less than the total, so (14) amplifies errors in the sum.
    inputs, desired = stream(100_000, 0.5 * SYSTEM)
    lms = SimplexLMS(5, 0.05, total=2.0)
    for _ in range(100):
        lms.update(inputs, desired)
        assert abs(lms.weights.sum() - 2.0) < 1e-12
    assert lms.samples == 10_000_000


def after_a_change_of_system(lms):
    """The weights after a million samples of one system, and 3,000 samples after a change to another."""
    lms.update(*stream(1_000_000, np.array([0.7, 0.6, -0.3])))
    before = lms.weights
    lms.update(*stream(3000, np.array([0.2, 0.3, 0.5]), seed=1))
    return before, lms.weights


@multiplicative
def test_a_dead_weight_stays_a_normal_number_and_returns(kind):
    before, after = after_a_change_of_system(kind(3, 0.05))
    assert np.finfo(float).smallest_normal / np.finfo(float).eps < before[2] < 1e-12
    assert_allclose(after, [0.2, 0.3, 0.5], atol=0.04)


@multiplicative
def test_without_the_floor_a_dead_weight_is_denormal_and_lost(kind):
    before, after = after_a_change_of_system(kind(3, 0.05, floor=0))
    assert before[2] < np.finfo(float).smallest_normal
    assert after[2] < 1e-100


@multiplicative
def test_a_weight_can_leave_a_start_at_zero(kind):
    lms = kind(3, 0.05, start=[1, 0, 0])
    lms.update(*stream(6000, np.array([0.2, 0.3, 0.5])))
    assert_allclose(lms.weights, [0.2, 0.3, 0.5], atol=0.04)


def spoilt(values, index, value):
    values = values.copy()
    values[index] = value
    return values


X, Y = stream(20_000)


@every_filter
@pytest.mark.parametrize(
    ("inputs", "desired", "message"),
    [
        (X[:, :4], Y, r"\(samples, 5\).*not \(20000, 4\) and \(20000,\)"),
        (X, Y[:9], r"not \(20000, 5\) and \(9,\)"),
        (X, Y[:, None], r"and \(20000, 1\)"),
        (X[0], Y[:5], r"not \(5,\) and \(5,\)"),
        (spoilt(X, (19_999, 1), np.nan), Y, r"inputs\[19999, 1\] is nan"),
        (spoilt(X, (3, 1), -np.inf), Y, r"inputs\[3, 1\] is -inf"),
        (X, spoilt(Y, 15_000, np.inf), r"desired\[15000\] is inf"),
        (X, np.ma.masked_equal(Y, Y[4]), r"desired\[4\] is nan"),
        (X * 1j, Y, "complex"),
        ("signal", Y, "real numbers"),
        (np.full(5, 1.7e308), -1.7e308, "overflow"),
    ],
)
def test_bad_samples_raise_and_change_nothing(kind, inputs, desired, message):
    lms = kind(5, 0.5, record=True)
    lms.update(X[:10], Y[:10])
    state = pickle.dumps(lms)
    with pytest.raises(InputError, match=message):
        lms.update(inputs, desired)
    assert pickle.dumps(lms) == state


@every_filter
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"step": 0}, "step must be positive"),
        ({"step": np.nan}, "step must be a finite number"),
        ({"step": "0.1"}, "step must be a finite number"),
        ({"total": -1}, "total must be positive, not -1"),
        ({"n_weights": 0}, "n_weights must be a whole number"),
        ({"n_weights": 2.5}, "not 2.5"),
        ({"start": [0.5, 0.5]}, r"shape \(3,\), not \(2,\)"),
        ({"start": [0.6, -0.1, 0.5]}, r"start\[1\] is -0.1"),
        ({"start": [0.5, np.nan, 0.5]}, r"start\[1\] is nan"),
    ],
)
def test_bad_settings_raise(kind, settings, message):
    with pytest.raises(InputError, match=message):
        kind(**{"n_weights": 3, "step": 0.1, **settings})


def test_only_the_non_negative_filter_may_start_off_the_simplex():
    assert_array_equal(NonNegativeLMS(2, 0.1, start=[1, 2]).weights, [1, 2])
    for kind in (SimplexLMS, ProjectedLMS):
        with pytest.raises(InputError, match="total, 1, but it sums to 3"):
            kind(2, 0.1, start=[1, 2])


@pytest.mark.parametrize("floor", [-1e-3, 0.25])
def test_the_floor_must_leave_room(floor):
    with pytest.raises(InputError, match="below 1/4"):
        SimplexLMS(4, 0.1, floor=floor)


def test_the_step_can_change_between_updates():
    lms = SimplexLMS(5, 0.1)
    lms.step = 0.01
    with pytest.raises(InputError, match="positive"):
        lms.step = -1
    error = lms.update(X[0], Y[0])
    assert_allclose(lms.weights, equation_14(np.full(5, 0.2), X[0], error, 0.01, 1.0))


def test_shares_no_memory_with_its_caller():
    start = np.array([1.0, 2.0])
    lms = NonNegativeLMS(2, 0.1, start=start)
    start[0] = lms.weights[1] = -1
    assert_array_equal(lms.weights, [1, 2])


def test_records_only_when_asked():
    lms = SimplexLMS(5, 0.1)
    lms.update(X[:3], Y[:3])
    with pytest.raises(InputError, match="record=True"):
        _ = lms.trajectory
    lms.record = True
    lms.update(X[:4], Y[:4])
    assert lms.trajectory.shape == (4, 5)
    lms.clear_trajectory()
    assert lms.trajectory.shape == (0, 5)


def test_identifies_an_impulse_response_through_a_delay_line():
    response = np.array([0.1, 0.6, 0.05, 0.25])
    signal = np.random.default_rng(0).normal(size=8000)
    output = np.convolve(signal, response)[: len(signal)]
    line, lms = DelayLine(4), SimplexLMS(4, 0.1)
    for chunk, desired in zip(np.array_split(signal, 7), np.array_split(output, 7), strict=True):
        lms.update(line.push(chunk), desired)
    assert_allclose(lms.weights, response, atol=1e-9)
