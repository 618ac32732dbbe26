"""The defaults stay right against ground truth."""

import benchmark_truth as truth
import numpy as np
import pytest


@pytest.mark.parametrize(
    ("name", "most_error", "most_deviation"),
    [("Berlin, 4 classes", 6.2, 9), ("Berlin, 6 classes", 9.5, 15), ("Australia", 14, 21)],
)
def test_cover_and_its_error_bars(data, name, most_error, most_deviation):
    data(truth.SETS[name][0])
    error, covered, deviation = truth.against_truth(name)
    assert error <= most_error
    assert covered >= 85
    assert deviation <= most_deviation


@pytest.mark.parametrize(
    ("endmembers", "model"), [("auto", "auto"), *((truth.BERLIN_LIBRARY, m) for m in ("auto", "bundles", "mesma"))]
)
def test_shade_is_not_water_in_potsdam(data, endmembers, model):
    data(truth.POTSDAM), data(truth.BERLIN_LIBRARY)
    built, water = truth.potsdam_water(endmembers, model=model)
    assert built <= 3
    assert water >= 75


def test_mesma_keeps_potsdams_lakes(data):
    data(truth.POTSDAM), data(truth.BERLIN_LIBRARY)
    water = truth.unmixed(truth.POTSDAM, truth.BERLIN_LIBRARY, model="mesma")["water"]
    assert np.nansum(water) * 0.09 >= 88  # hectares


def test_a_closed_canopy_is_not_soil(data):
    data("instruments/ex.h5")
    assert truth.neon_soil() <= 20


def test_the_areas_of_targets(data):
    data("hysu/DLR_HySU_HS_large_targets.hdr")
    assert truth.hysu_error() <= 0.55


def test_one_known_target(data):
    data(truth.HYSU_ALL)
    assert all(11 <= area <= 21 for _, area, _ in truth.hysu_known_rows())
