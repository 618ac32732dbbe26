"""Minerals and powders stay right against what is known of them."""

import re

import benchmark_minerals as minerals
import pytest

import unmix


@pytest.mark.parametrize(
    ("name", "snr", "plain", "smooth"),
    [("dc1", 30, 21, 28), ("dc2", 30, 22, 24), ("dc1", 20, 11, 20), ("dc2", 20, 16, 19)],
)
def test_the_sparse_benchmarks(data, name, snr, plain, smooth):
    data("sparse/library.csv")
    assert minerals.reconstruction_db(name, snr) >= plain
    assert minerals.reconstruction_db(name, snr, smooth=True) >= smooth


def test_cuprites_minerals(data):
    data(minerals.CUPRITE)
    assert minerals.largest_mineral_right(select=minerals.SEVEN)[0] >= 90
    everywhere, on_the_clear_zones = minerals.largest_mineral_right()
    assert everywhere >= 65
    assert on_the_clear_zones >= 90


def test_cuprites_endmembers_are_named_or_left_alone(data):
    data(minerals.CUPRITE), data("libraries/s07_AV95_envi.sli")
    named = {zone: name for zone, name in minerals.blind_names().items() if name}
    assert {"alunite", "kaolinite"} <= set(named)
    assert all(minerals.is_right(zone, name) for zone, name in named.items())


@pytest.mark.parametrize("model", ["auto", "scaled"])
def test_the_verdict_misses_alunite_and_nothing_else(data, tmp_path, model):
    def verdict(select):
        paths = data(minerals.CUPRITE), data(minerals.USGS_MINERALS), tmp_path / str(len(select))
        return unmix.run(*paths, select=select, model=model, report=False).record["verdict"]

    whole = verdict(minerals.SEVEN)
    assert not any("selection lacks" in finding["cause"] for finding in whole["findings"])
    assert any("Alunite" in finding["next_step"] for finding in verdict(minerals.SEVEN[1:])["findings"])


def test_a_whole_library_names_no_pigments_in_a_forest(data):
    result = unmix.solve(data("jasper/cube.hdr"), data("libraries/s07_AV95_envi.hdr"))
    named = [name for name in result.names if not name.startswith("unidentified")]
    assert sum(result[name].mean() for name in named if not re.search("water|spruce|aspen|grass", name.lower())) < 0.01
    assert result.verdict["grade"] != "good"
    assert "--select" in result.verdict["next_step"]


@pytest.mark.parametrize(("name", "limit"), [("clay_nau1", 15), ("clay_nau2", 15), ("silicates", 2)])
def test_powders(data, name, limit):
    data(f"truth/{name}")
    assert minerals.powder_error(name)[0] <= limit
    if "clay" in name:
        error, covered = minerals.calibrated_error(name)
        assert error <= 3.5
        assert covered >= 85


def test_raman_peaks_on_a_background(data):
    data("truth/raman")
    assert minerals.powder_error("raman", transform="derivative")[0] <= 6
