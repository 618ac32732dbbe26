"""What sets each alternative extractor apart."""

import numpy as np
from known_scenes import mean_angle, mixtures
from spectral import smacc

import unmix
from unmix.validation.simulation import invented_spectra


def invented(count, seed=0):
    return invented_spectra(count + 3, 100, np.random.default_rng(seed)).spectra[3:]


def test_smacc_gives_the_spectral_packages_endmembers_in_silence(capsys):
    pixels = mixtures(invented(4), "nearly pure", 30, 0, 2000)[0]
    found = unmix.extract_endmembers(pixels, 5, extractor="smacc").spectra
    assert capsys.readouterr().out == ""
    expected = smacc(pixels, 5, np.inf)[0]
    np.testing.assert_array_equal(found, expected[expected.mean(axis=1).argsort()])


def test_minimum_volume_needs_no_pure_pixel():
    spectra = invented(4)
    pixels = mixtures(spectra, "no pure pixels", 30, 0, 5000)[0]
    assert mean_angle(pixels, spectra, extractor="minvol") < mean_angle(pixels, spectra, extractor="vca") / 2
