"""Learning from known samples, on real data."""

import benchmark_calibration as calibration
import numpy as np
import pytest

LIMITS = {"berlin": 6.1, "slovenia": 7.2, "tally_lake": 12.5, "australia": 10.8, "relab_mixtures": 2, "alcohols": 1.5}


@pytest.mark.parametrize("name", LIMITS)
def test_the_error_on_other_groups(data, name):
    data(f"truth/{name}")
    outcomes = [calibration.calibrated(name, calibration.KNOWN_SAMPLES[name], seed) for seed in range(5)]
    error, _, covered = np.mean(outcomes, axis=0)
    assert error <= LIMITS[name]
    assert covered >= 85


def test_plots_of_one_cover_do_not_spoil_slovenia(data):
    data("truth/slovenia")
    plain, calibrated, _, covered = calibration.of_one_cover("slovenia", 25, seed=0)
    assert calibrated < plain + 1
    assert covered >= 90


@pytest.mark.parametrize("stratified", [False, True])
def test_intervals_for_berlin(data, stratified):
    data("truth/berlin")
    found = calibration.intervals(stratified, draws=60)
    assert min(holds for holds, _ in found.values()) >= 0.9
    assert found["impervious"][1] <= 0.55


def test_the_builtin_library_on_transects_that_it_has_not_seen(data):
    data("truth/australia")
    assert calibration.unseen_cover_error() <= 1.02 * 10.17  # JRSRP's own model
