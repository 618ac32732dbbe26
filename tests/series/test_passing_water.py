import numpy as np
import pytest
import xarray

import unmix
from unmix.results.scene_list import open_scenes
from unmix.series.fractions import FractionSeries

BANDS = ("B2", "B3", "B4", "B8A", "B11", "B12")
FOREST = (0.03, 0.06, 0.03, 0.4, 0.17, 0.07)
SOIL = (0.1, 0.15, 0.2, 0.3, 0.4, 0.35)
BLUE_AND_DARK = (0.034, 0.02, 0.012, 0.006, 0.003, 0.002)  # clear water, or grey ground under a clear sky
TURBID = (0.06, 0.11, 0.11, 0.04, 0.006, 0.005)
DATES = 5
# Each kind has its own rows: the spectrum, the dates on which it shows, and the water that they then have.
KINDS = {
    "shadow": (BLUE_AND_DARK, slice(2, 3), np.nan),
    "lake": (BLUE_AND_DARK, slice(0, 5), 1),
    "new reservoir": (BLUE_AND_DARK, slice(3, 5), 1),
    "drained pond": (BLUE_AND_DARK, slice(0, 2), 1),
    "flood": (TURBID, slice(2, 3), 1),
}
SPACING = 10


@pytest.fixture(scope="module")
def water(tmp_path_factory):
    folder = tmp_path_factory.mktemp("passing")
    random = np.random.default_rng(0)
    rows = SPACING * len(KINDS)
    values = np.tile(random.dirichlet([1, 1], (rows, 8)) @ [FOREST, SOIL], (DATES, 1, 1, 1))
    for index, (spectrum, dates, _) in enumerate(KINDS.values()):
        values[dates, SPACING * index : SPACING * index + 3] = spectrum
    values += random.normal(0, 3e-4, values.shape)
    times = np.datetime64("2020-06-01", "ns") + np.arange(DATES) * np.timedelta64(10, "D")
    coordinates = {"time": times, "y": 5e6 - 20.0 * np.arange(rows), "x": 5e5 + 20.0 * np.arange(8)}
    variables = {band: (("time", "y", "x"), values[..., index]) for index, band in enumerate(BANDS)}
    xarray.Dataset(variables, coordinates).to_netcdf(folder / "series.nc")
    batch = unmix.run(folder / "series.nc", "builtin:cover", folder / "dates", report=False, threads=1)
    series = FractionSeries.of(open_scenes(batch))
    _, fractions = series.read_dates(series.grid.whole)
    return fractions[:, series.materials.index("water")]


@pytest.mark.parametrize("kind", KINDS)
def test_only_passing_water_that_could_be_a_shadow_is_left_out(water, kind):
    _, dates, expected = KINDS[kind]
    course = np.zeros(DATES)
    course[dates] = expected
    np.testing.assert_allclose(water[:, SPACING * list(KINDS).index(kind) + 1, 4], course, atol=0.01)
