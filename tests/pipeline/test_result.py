import numpy as np
import pytest
from building import PIXELS, SPECTRA, TRUTH, library, scene
from known_scenes import coverage

import unmix


def test_materials_and_outputs_by_name():
    names = ["endmember 1 (water?)", "endmember 10", "dry soil"]
    result = unmix.solve(PIXELS, unmix.Library.of(SPECTRA, names), model="scaled")
    for name, index in [("water", 0), ("endmember 1", 0), ("endmember 10", 1), ("Dry_Soil", 2)]:
        np.testing.assert_allclose(result[name], TRUTH[..., index], atol=1e-9)
    assert result["scale"] is result.scale
    for name in ("endmember", "snow", 0):
        with pytest.raises(KeyError, match="There are 'endmember 1") as caught:
            result[name]
        assert isinstance(caught.value, unmix.UnmixError)


def test_merged_materials_add_up_and_their_error_bars_still_hold():
    pixels, truth = scene(40, 40, 0.01)
    merged = unmix.solve(pixels, library(), error_bars=True).rename({"leaf": "land", "soil": "land"})
    expected = unmix.solve(pixels, library().rename({"leaf": "land", "soil": "land"}), error_bars=True)
    assert merged.names == merged.materials == ("land", "lake")
    np.testing.assert_allclose(merged.abundances, expected.abundances, atol=1e-12)
    np.testing.assert_allclose(merged.uncertainty, expected.uncertainty, atol=1e-9)
    assert coverage(merged, np.dstack([1 - truth[..., 2], truth[..., 2]])) > 0.9


def test_library_rows_cannot_be_merged():
    result = unmix.solve(PIXELS, library(), model="mesma")
    assert result.rename({"leaf": "oak"}).outputs[2].bands == ("oak", "soil", "lake")
    with pytest.raises(unmix.UnmixError, match="'models' cannot be added"):
        result.rename({"leaf": "soil"})
