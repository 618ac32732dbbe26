"""The verdict tells the error, and the defaults are steady, on real data."""

import benchmark_steadiness as steadiness
import benchmark_verdict as verdict
import pytest


@pytest.mark.parametrize("name", verdict.SETS)
def test_the_expected_error_is_near_the_measured(data, name):
    data(f"truth/{verdict.SETS[name][0]}")
    result, measured = verdict.measured(name)
    expected, grade = result.verdict["expected_error"], result.verdict["grade"]
    assert measured.mae / 2 <= expected <= 2 * measured.mae + 0.05
    assert measured.covered >= 0.8
    assert grade == "good" if measured.mae < 0.08 else (grade != "good" or measured.mae <= 0.15)


@pytest.mark.parametrize("name", ["Jasper, its four spectra", "Potsdam, `builtin:cover`"])
def test_a_window_and_a_cloud_change_nothing(data, name):
    data(steadiness.CASES[name][0])
    scene = steadiness.Scene(name)
    assert steadiness.window(scene) == 0
    assert steadiness.cloud(scene) < 0.3


def test_a_forest_is_not_paved(data):
    data("potsdam/labels.tif")
    assert steadiness.built_on_trees() <= 15
