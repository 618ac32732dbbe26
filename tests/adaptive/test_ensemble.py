import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from unmix.adaptive import Ensemble, SimplexLMS, ar_covariance, monte_carlo
from unmix.utils.errors import InputError

SYSTEM = np.array([0.9, 0.4, -0.3])


def test_depends_on_the_seed_and_not_on_the_threads():
    one, three, reseeded = (
        monte_carlo(SimplexLMS(3, 0.1), SYSTEM, 100, runs=21, seed=seed, threads=threads)
        for seed, threads in [(0, 1), (0, 3), (1, 1)]
    )
    assert_array_equal(one.mean_weights, three.mean_weights)
    assert_array_equal(one.mse, three.mse)
    assert_array_equal(one.final_weights, three.final_weights)
    assert not np.allclose(one.mse, reseeded.mse)
    assert len(np.unique(one.final_weights[:, 0])) == 21


@pytest.mark.parametrize("correlation", [0.0, 0.8, -0.5])
def test_a_frozen_filter_has_the_mse_of_theory_from_the_first_sample(correlation):
    frozen = SimplexLMS(3, step=1e-30)
    ensemble = monte_carlo(frozen, SYSTEM, 20, 1500, correlation=correlation, noise_variance=0.2, threads=1)
    miss = frozen.weights - SYSTEM
    expected = 0.2 + miss @ ar_covariance(3, correlation) @ miss
    assert_allclose(ensemble.mse, expected, rtol=0.13)
    assert ensemble.mse.mean() == pytest.approx(expected, rel=0.03)


def test_starts_from_the_prototype_and_leaves_it_alone():
    prototype = SimplexLMS(3, 0.01, record=True)
    prototype.update([1, 2, 3], 1e6)
    state = pickle.dumps(prototype)
    ensemble = monte_carlo(prototype, SYSTEM, 10, runs=4)
    assert pickle.dumps(prototype) == state
    assert_allclose(ensemble.mean_weights[0], prototype.weights)
    assert (prototype.shortened, ensemble.shortened) == (1, 0)


def test_counts_the_shortened_steps_of_all_runs():
    assert monte_carlo(SimplexLMS(3, 1e30), SYSTEM, 10, runs=4).shortened == 40


def test_samples_to_reach_centres_its_window():
    ensemble = Ensemble(None, mse=np.arange(100.0, 0, -1), final_weights=None, shortened=0)
    assert ensemble.samples_to_reach(60.5, window=1) == ensemble.samples_to_reach(60.5, window=11) == 40
    assert ensemble.samples_to_reach(0.5) is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prototype": SimplexLMS}, "must be a filter"),
        ({"system": [1, 0]}, "system has 2 weights, but the filter has 3"),
        ({"runs": 0}, "runs must be"),
        ({"threads": 0}, "threads must be"),
        ({"seed": -1}, "seed must be"),
        ({"correlation": 1}, "strictly between"),
        ({"noise_variance": -1}, "non-negative"),
        ({"system": [1.7e308, 1.7e308, 1.7e308]}, "desired must be finite"),
    ],
)
def test_bad_arguments_raise(settings, message):
    with pytest.raises(InputError, match=message):
        monte_carlo(**{"prototype": SimplexLMS(3, 0.1), "system": SYSTEM, "samples": 50, **settings})
