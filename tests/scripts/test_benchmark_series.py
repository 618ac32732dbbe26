"""Composites and change in a real forest."""

import benchmark_series as series
import numpy as np


def test_the_road_and_patches_of_soil_are_found(data, tmp_path):
    data(series.SERIES)
    places = [np.s_[top + 4 : top + 12, left + 8 : left + 18] for top, left in series.QUARTERS]
    starts = (2018.2, 2018.5, 2018.9, 2019.7)  # All begin after the road.
    patches = [series.Patch(place, start, "For good", 0.3) for place, start in zip(places, starts, strict=True)]
    batch = series.Forest(tmp_path)._unmix("forest", patches)
    assert (len(batch.runs), len(batch.unclear), batch.failed) == (123, 17, {})

    summers = [series.summer(batch, year) for year in range(2016, 2021)]
    assert max(np.nanmean(run.read()["water"]) for run in summers) < 0.01
    is_flagged = series.flagged(*summers[:2])
    assert is_flagged[series.ROAD].mean() >= 0.10
    assert is_flagged[series.FOREST].mean() <= 0.02

    losses = series.losses_by_unmix(batch)
    found, dated = np.mean([losses.score(patch) for patch in patches], axis=0)
    assert found >= 0.9
    assert dated >= 0.85
