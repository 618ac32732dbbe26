import pickle

import numpy as np
import pytest
from building import NAMES, SPECTRA, library, scene
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import unmix
from unmix.sklearn import Unmixer

PIXELS, TRUTH = (values[0] for values in scene(1, 900, 1e-4))


@parametrize_with_checks([Unmixer(), Unmixer(2), Unmixer(3, extractor=unmix.Nfindr())])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_fractions_components_and_their_mixtures():
    unmixer = Unmixer(endmembers=3)
    fractions = unmixer.fit_transform(PIXELS)
    np.testing.assert_allclose(unmixer.components_, SPECTRA[[2, 0, 1]], atol=2e-3)
    np.testing.assert_allclose(fractions, TRUTH[:, [2, 0, 1]], atol=5e-3)
    np.testing.assert_allclose(unmixer.inverse_transform(fractions), PIXELS, atol=1e-3)
    np.testing.assert_allclose(fractions, unmix.solve(PIXELS, unmixer.endmembers_).abundances, atol=1e-12)
    assert len(pickle.dumps(unmixer)) < PIXELS.nbytes / 3


def test_the_unit_and_the_bands_are_settled_once():
    pixels = PIXELS * 10000
    pixels[:, 5], pixels[7, 9] = np.nan, np.nan
    unmixer = Unmixer(library(), model=unmix.Mesma(levels=[4], shade_range=(-0.1, 1.0))).fit(pixels)
    assert list(unmixer.get_feature_names_out()) == [*NAMES, "shade"]
    np.testing.assert_allclose(unmixer.transform(pixels[:1] / 100)[0, :3], TRUTH[0] / 100, atol=1e-4)
    assert np.isnan(unmixer.transform(pixels)).any(axis=1).nonzero()[0].tolist() == [7]


def test_a_grid_search_finds_the_number_of_materials():
    search = GridSearchCV(make_pipeline(Unmixer(), LinearRegression()), {"unmixer__endmembers": [2, 3]}, cv=2)
    assert search.fit(PIXELS, TRUTH[:, 0]).best_params_ == {"unmixer__endmembers": 3}
    assert search.best_score_ == pytest.approx(1, abs=1e-4)
