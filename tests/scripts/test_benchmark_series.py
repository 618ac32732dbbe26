"""Composites and change in a real forest."""

import benchmark_series as series
import numpy as np


def test_the_road_and_patches_of_soil_are_found(data, tmp_path):
    data(series.SERIES)
    batch = series.with_patches(tmp_path / "forest", series.STARTS[0])  # which all begin after 2017
    assert (len(batch.runs), len(batch.unclear), batch.failed) == (123, 17, {})
    summers = [series.summer(batch, year) for year in range(2016, 2021)]
    assert max(np.nanmean(run.read()["water"]) for run in summers) < 0.01
    road, forest = series.flagged(*summers[:2])
    assert road >= 0.10
    assert forest <= 0.02
    found, dated = np.mean(series.found_and_dated(batch, series.STARTS[0]), axis=0)
    assert found >= 0.9
    assert dated >= 0.85
