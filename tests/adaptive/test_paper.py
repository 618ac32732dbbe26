"""The claims of the paper's §5.1 and §5.2."""

import numpy as np
import pytest

from unmix.adaptive import ProjectedLMS, SimplexLMS, ar_covariance, mean_weights, monte_carlo

SYSTEM = np.array([0.4, -0.1, 0.3, 0.05, 0, 0.01, 0.2, -0.01, 0.03, 0.1])


@pytest.mark.parametrize("correlation", [0.0, 0.5])
@pytest.mark.parametrize(("step", "total", "limit"), [(0.05, 1.0, 0.01), (0.15, 1.0, 0.015), (0.02, 1.5, 0.01)])
def test_the_model_predicts_the_mean_weights(correlation, step, total, limit):
    simulated = monte_carlo(SimplexLMS(10, step, total), SYSTEM, 3000, runs=200, correlation=correlation)
    predicted = mean_weights(SYSTEM, ar_covariance(10, correlation), step, 3000, total)
    assert np.abs(predicted - simulated.mean_weights).max() < limit


def test_on_a_sparse_system_it_is_sooner_and_closer_than_projected_gradient():
    system = np.insert(SYSTEM, np.repeat([2, 5, 8], [20, 30, 40]), 0)
    # With white input the optimum is the system's projection: its positive weights, lowered equally.
    optimum = np.maximum(system - 0.08 / 6, 0)
    assert optimum.sum() == pytest.approx(1)
    least_distance = np.sum((optimum - system) ** 2)

    def measure(lms):
        ensemble = monte_carlo(lms, system, 5000, runs=100)
        distance = np.sum((ensemble.final_weights - system) ** 2, axis=1).mean()
        return ensemble.samples_to_reach(1.5 * (0.01 + least_distance)), distance - least_distance

    samples, excess = measure(SimplexLMS(100, 0.1))
    baseline_samples, baseline_excess = measure(ProjectedLMS(100, 0.005))
    assert samples < baseline_samples
    assert 0 < excess <= baseline_excess / 5
