import numpy as np
import pytest
from scipy.optimize import nnls

import unmix
from unmix.models.regression.cone import Cone

SENSORS = {
    "three bands": [560, 665, 865],
    "four bands": [560, 665, 865, 1610],
    "Landsat": [482, 561, 655, 865, 1609, 2201],
    "Sentinel-2": [490, 560, 665, 705, 740, 783, 842, 865, 1610, 2190],
    "many bands": [*range(450, 1300, 25), *range(1500, 1750, 25), *range(2050, 2400, 25)],
}


def cover_at(wavelengths):
    library = unmix.read_library("builtin:cover")
    return np.array([np.interp(wavelengths, library.bands.wavelengths, spectrum) for spectrum in library.spectra])


def ground_at(wavelengths, count=200):
    random = np.random.default_rng(0)
    parts = random.choice(cover_at(wavelengths), (count, 3))
    mixtures = np.einsum("mp,mpb->mb", random.dirichlet([1, 1, 1], count), parts)
    return 0.7 * mixtures + random.normal(0, 0.002, mixtures.shape)


def unmixed(values, wavelengths, **options):
    spectra = unmix.Library.of(values, None, wavelengths)
    return unmix.solve(spectra, "builtin:cover", **options)


@pytest.mark.parametrize("wavelengths", SENSORS.values(), ids=SENSORS)
def test_cloud_snow_and_junk_fit_far_worse_than_ground_with_or_without_water(wavelengths):
    cloud = np.interp(wavelengths, [400, 1300, 1600, 2200], [0.8, 0.74, 0.55, 0.4])
    snow = np.interp(wavelengths, [400, 900, 1300, 1500, 2400], [0.95, 0.8, 0.45, 0.08, 0.05])
    junk = np.resize([0.1, 0.6, 0.05], len(wavelengths))
    values = np.vstack([cloud, snow, junk, ground_at(wavelengths)])
    alone = unmixed(values, wavelengths).rmse
    assert alone[:3].min() > 4 * np.quantile(alone[3:], 0.9)
    assert alone[3:].min() > 1e-5
    with_water = unmixed(values, wavelengths, select="water").rmse
    np.testing.assert_allclose(with_water[:3], alone[:3], rtol=1e-6)


@pytest.mark.parametrize("wavelengths", SENSORS.values(), ids=SENSORS)
def test_the_misfit_is_near_the_distance_that_a_solver_finds(wavelengths):
    land = cover_at(wavelengths)
    cone = Cone.around(land, water=land[:0], class_count=3)
    values = np.random.default_rng(1).uniform(0, 0.6, (100, len(wavelengths)))
    misfits = np.sqrt(cone.squared_errors(cone.axes @ values.T, (values**2).sum(axis=1)))
    exact = np.array([nnls(land.T, spectrum)[1] for spectrum in values])
    assert 0.8 < misfits.sum() / exact.sum() < 1.05
    np.testing.assert_allclose(np.linalg.norm(values - cone.nearest(values), axis=1), misfits, atol=1e-7)


def test_water_makes_room_for_a_lake_but_not_for_snow_of_its_shape():
    water = np.array([[0.04, 0.02, 0.01, 0.005]])
    cone = Cone.around(cover_at(SENSORS["four bands"]), water, class_count=3)
    values = np.vstack([water, 20 * water])
    lake, snow = np.sqrt(cone.squared_errors(cone.axes @ values.T, (values**2).sum(axis=1)))
    assert lake < 0.15 * np.linalg.norm(water)
    assert snow > 0.4 * np.linalg.norm(20 * water)
    np.testing.assert_allclose(np.linalg.norm(values - cone.nearest(values), axis=1), [lake, snow], atol=1e-7)


def test_the_verdict_on_four_bands_finds_cloud_and_claims_no_exact_fit():
    wavelengths = SENSORS["four bands"]
    forest = np.random.default_rng(0).normal([0.04, 0.02, 0.35, 0.16], 0.003, (200, 4))
    clear = unmixed(forest, wavelengths, select="water")
    assert clear.verdict["grade"] == "good"
    assert clear.record["fit"]["poor"] is None
    assert "noise" not in clear.verdict["cause"]

    forest[:40] = 0.3 * forest[:40] + [0.56, 0.55, 0.52, 0.38]
    clouded = unmixed(forest, wavelengths, select="water")
    assert clouded.verdict["grade"] != "good"
    assert clouded.rmse[:40].min() > 5 * clouded.rmse[40:].max()
