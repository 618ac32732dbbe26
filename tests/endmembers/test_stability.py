"""The count and the endmembers of scenes whose materials vary, and how little they hang on details."""

import numpy as np
import pytest
from building import SPECTRA, scene
from known_scenes import largest_change, mean_angle, on_bands, trimmed_and_flipped, variants, varying_mixtures

import unmix

SAMPLE = unmix.__path__[0] + "/../data/indian_pines.hdr"


def image(path):
    good = unmix.extract_endmembers(path, 1).covered
    with unmix.open_cube(path) as cube:
        return cube.read()[..., good], cube.bands.wavelengths[good]


@pytest.fixture(scope="module")
def varying():
    return varying_mixtures([variants(spectrum, index) for index, spectrum in enumerate(SPECTRA)], seed=0)


def test_variants_and_shaded_copies_are_not_counted(varying):
    assert unmix.count_endmembers(varying) == 3
    assert mean_angle(varying, SPECTRA, extractor="means") < 2.5


def test_the_means_depend_on_neither_the_seed_nor_the_order(varying):
    first = unmix.extract_endmembers(varying).spectra
    shuffled = np.random.default_rng(0).permutation(varying)
    assert largest_change(first, unmix.extract_endmembers(shuffled, seed=7).spectra) < 0.005


def test_the_rule_takes_the_means_where_materials_vary(varying):
    default, means = (unmix.extract_endmembers(varying, 3, extractor=name) for name in ("refined", "means"))
    np.testing.assert_array_equal(default.spectra, means.spectra)
    assert min(origin.support for origin in default.origins) > 100


def test_pixels_that_are_repeated_change_nothing():
    pixels = scene(40, 40, 1e-3)[0]
    twice = unmix.extract_endmembers(pixels.repeat(2, axis=0))
    np.testing.assert_allclose(twice.spectra, unmix.extract_endmembers(pixels).spectra, atol=1e-3)


def test_an_offset_in_radiance_changes_neither_the_count_nor_the_shapes():
    pixels, wavelengths = image(SAMPLE)
    raw, without = (unmix.extract_endmembers(pixels - offset, wavelengths=wavelengths) for offset in (0, 900))
    assert len(raw) == len(without) > 2
    np.testing.assert_allclose(raw.spectra - 900, without.spectra, atol=1)


def test_potsdam_survives_trims_and_flips(data):
    found = [unmix.extract_endmembers(copy).spectra for copy in trimmed_and_flipped(image(data("potsdam/cube.tif"))[0])]
    assert {len(spectra) for spectra in found} == {4}
    assert max(largest_change(found[0], other) for other in found) < 0.1


@pytest.mark.parametrize("bands", ["Sentinel-2, 10", "Landsat, 6", "Sentinel-2, 4"])
def test_few_bands_keep_the_water_and_invent_nothing(data, bands):
    found = unmix.extract_endmembers(on_bands(*image(data("potsdam/cube.tif")), bands)).spectra
    assert 3 <= len(found) <= 5
    assert found[0].mean() < 0.2 * found[1].mean()


def test_small_targets_are_counted(data):
    assert unmix.count_endmembers(data("hysu/DLR_HySU_HS_all_targets.hdr")) == 6
