"""A sample holds the pixels of the part of a cube that was asked for."""

import numpy as np
import pytest
from building import scene

import unmix
from unmix.data.cube import cube_from_array

PIXELS, _ = scene(30, 40, noise=0.002)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("has_mask", [False, True])
def test_a_window_of_an_array_gives_the_endmembers_of_that_part(dtype, has_mask):
    pixels = PIXELS.astype(dtype)
    mask = np.indices((30, 40)).sum(axis=0) % 3 == 0
    options = {"mask": mask} if has_mask else {}
    members = unmix.extract_endmembers(pixels, 3, window=(7, 11, 20, 25), extractor="nfindr", **options)
    for spectrum, origin in zip(members.spectra, members.origins, strict=True):
        np.testing.assert_allclose(spectrum, pixels[7:, 11:][tuple(origin.pixels[0])], atol=0.01)


def test_picks_in_a_cropped_cube_count_from_its_corner():
    cropped = cube_from_array(PIXELS).crop((7, 11, 20, 25))
    np.testing.assert_allclose(unmix.pick_endmembers(cropped, {"soil": (2, 3)}).spectra[0], PIXELS[9, 14])
