import numpy as np
import pytest
from building import NAMES, PIXELS, SPECTRA, TRUTH, WAVELENGTHS, library, scene, spectra_at

import unmix


def test_libraries_on_other_wavelengths_are_joined_with_their_own_values():
    fine = np.arange(400.0, 2401, 5)
    joined = library().select("leaf,soil") + unmix.Library.of(spectra_at(fine)[2:], ["lake"], fine, ["water"])
    assert joined.column("class") == ("leaf", "soil", "water")
    np.testing.assert_array_equal(joined.spectra[:2, np.isin(joined.bands.wavelengths, WAVELENGTHS)], SPECTRA[:2])
    data = unmix.Library.of(PIXELS[0], wavelengths=WAVELENGTHS)
    np.testing.assert_allclose(unmix.solve(data, joined).abundances, TRUTH[0], atol=0.02)


def test_joined_endmembers_keep_their_spread():
    found = unmix.extract_endmembers(scene(30, 30, 1e-3, spectra=SPECTRA[:2])[0], 2)
    joined = library().select("lake").join(found)
    np.testing.assert_array_equal(joined.deviations[1:], found.deviations)
    assert not joined.deviations[0].any()
    assert [len(origin.pixels) > 0 for origin in joined.origins] == [False, True, True]


def test_libraries_that_do_not_belong_together_are_refused():
    with pytest.raises(unmix.UnmixError, match="different units"):
        unmix.solve(PIXELS, library().select("leaf,lake") + library().select("soil").scaled(100))
    with pytest.raises(unmix.UnmixError, match="cannot be paired"):
        library() + unmix.Library.of(SPECTRA[:, 1:])


def test_spectra_that_are_renamed_alike_are_one_material():
    result = unmix.solve(PIXELS, library().rename({"leaf": "land", "SOIL": "land"}))
    assert result.names == ("land", "lake")
    np.testing.assert_allclose(result["land"], 1 - TRUTH[..., 2], atol=1e-9)
    with pytest.raises(KeyError, match="'leaf', 'soil', 'lake'"):
        library().rename({"sea": "lake"})
    assert library().names == NAMES
