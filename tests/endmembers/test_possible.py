"""No extractor returns a spectrum that cannot exist, while data that is truly negative keeps its sign."""

import numpy as np
import pytest
from building import SPECTRA
from known_scenes import mixtures, paired

import unmix
from unmix.endmembers import EXTRACTORS

DARK_LAKE = SPECTRA * [[1], [1], [0.1]]


def shaded_pixels():
    """Return mixtures with a dark lake under uneven light, around which a simplex reaches below zero."""
    random = np.random.default_rng(0)
    light = random.uniform(0.5, 1.2, (1000, 1))
    return np.abs(light * random.dirichlet([0.3] * 3, 1000) @ DARK_LAKE + random.normal(0, 0.002, (1000, 40)))


@pytest.mark.parametrize("extractor", list(EXTRACTORS))
@pytest.mark.parametrize("count", [2, 3, 5])
def test_positive_pixels_give_positive_spectra(extractor, count):
    assert unmix.extract_endmembers(shaded_pixels(), count, extractor=extractor).spectra.min() >= 0


def test_jaspers_water_by_the_smallest_simplex_could_exist(data):
    found = unmix.extract_endmembers(data("jasper/cube.hdr"), 4, extractor="minvol")
    spectra = found.spectra[:, found.covered]
    assert spectra.min() >= 0
    assert np.mean(spectra[0] > 0) > 0.8


@pytest.mark.parametrize("spectra", [np.diff(SPECTRA, axis=1), SPECTRA - SPECTRA.mean(axis=0) + 0.01, 0.1 - SPECTRA])
def test_signed_spectra_are_found_beyond_the_pixels(spectra):
    pixels = mixtures(spectra, "no pure pixels", 50, 0, 2000)[0]
    found = unmix.extract_endmembers(pixels, 3, extractor="minvol").spectra
    order = paired(found, spectra)[1]
    np.testing.assert_allclose(found[order], spectra, atol=0.03 * np.abs(spectra).max())


def test_absorbance_with_a_baseline_of_zero_is_not_drawn_in():
    peaks = np.exp(-(((np.arange(60) - np.array([[12], [30], [45]])) / 4) ** 2))
    found = unmix.extract_endmembers(mixtures(peaks, "no pure pixels", 45, 0, 2000)[0], 3, extractor="minvol").spectra
    np.testing.assert_allclose(found[paired(found, peaks)[1]], peaks, atol=0.03)


@pytest.mark.parametrize("extractor", ["refined", "means", "minvol"])
def test_water_that_was_corrected_to_below_zero_stays_there(extractor):
    spectra = DARK_LAKE - [[0], [0], [0.008]]
    found = unmix.extract_endmembers(mixtures(spectra, "nearly pure", 45, 0, 2000)[0], 3, extractor=extractor)
    assert found.spectra[0, -10:].mean() == pytest.approx(spectra[2, -10:].mean(), abs=0.002)
