import pickle

import numpy as np
import pytest
from building import PIXELS, WAVELENGTHS, assert_unmixes, braces, write_envi

import unmix
from unmix.read.cubes.white_reference import calibrate_to_reflectance

RANDOM = np.random.default_rng(0)


def camera(shape):
    """Dark and white counts, and the scene's."""
    dark, white = RANDOM.integers(100, 900, shape), RANDOM.integers(30000, 60000, shape)
    return dark, white, dark + PIXELS * (white - dark)


def test_scan_lines_are_averaged_for_each_column(tmp_path):
    dark, white, counts = camera((12, 40))
    noise = np.array([-30, 10, 20])[:, None, None]
    files = [
        write_envi(tmp_path, v, "<u2", name=n) for n, v in [("a", counts), ("w", white + noise), ("d", dark - noise)]
    ]
    cube = pickle.loads(
        pickle.dumps(calibrate_to_reflectance(unmix.open_cube(files[0]), files[1], unmix.open_cube(files[2])))
    )
    np.testing.assert_allclose(cube.crop((2, 3, 4, 5)).read(), PIXELS[2:6, 3:8], atol=2e-5)
    assert set(files) < set(cube.files)
    assert_unmixes(cube)


@pytest.mark.parametrize("shape", [(10, 12, 40), (12, 40), (40,)])
def test_a_frame_a_line_or_a_spectrum(tmp_path, shape):
    dark, white, counts = camera(shape)
    cube = unmix.open_cube(write_envi(tmp_path, counts, "<u2", reflectance_scale_factor=4095))
    np.testing.assert_allclose(
        calibrate_to_reflectance(cube, white, dark).read((2, 3, 4, 5)), PIXELS[2:6, 3:8], atol=2e-5
    )
    np.testing.assert_allclose(calibrate_to_reflectance(cube, white).read(), counts / white, atol=2e-5)


def test_saturated_and_dead_elements_become_nan(tmp_path):
    dark, white, counts = camera((12, 40))
    counts[1, 2, 3], white[4, 5], white[6, 7] = 65535, dark[4, 5], 65535
    expected = np.zeros(counts.shape, bool)
    expected[1, 2, 3] = expected[:, 4, 5] = expected[:, 6, 7] = True
    cube = calibrate_to_reflectance(unmix.open_cube(write_envi(tmp_path, counts, "<u2")), white.astype("u2"), dark)
    np.testing.assert_array_equal(np.isnan(cube.read()), expected)


def test_references_that_do_not_fit(tmp_path):
    dark, white, counts = camera((12, 40))
    cube = unmix.open_cube(write_envi(tmp_path, counts, "<u2"))
    shifted = write_envi(tmp_path, white[None], name="white", wavelength=braces(WAVELENGTHS + 5))
    for references, message in [
        ((white[:, :39],), "`white` has 39 bands"),
        ((white, dark[:11]), "`dark` has 11 columns"),
        ((shifted,), "other wavelengths"),
        ((dark, white), "swapped"),
    ]:
        with pytest.raises(unmix.UnmixError, match=message):
            calibrate_to_reflectance(cube, *references)
