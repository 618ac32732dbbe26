import pickle

import numpy as np
import pytest
from building import NAMES, SPECTRA, WAVELENGTHS, bundles, scene
from known_scenes import coverage, held_out_mixtures, rmse

import unmix
from unmix.kernels.radial import radial_sums


def test_the_compiled_sums_agree_with_numpy():
    random = np.random.default_rng(0)
    points, centres, weights = random.normal(size=(7, 300)), random.normal(size=(50, 7)), random.normal(size=(3, 50))
    expected = weights @ (1 / (1 + ((points - centres[..., None]) ** 2).sum(axis=1)))
    sums, nearest = radial_sums(points, centres, weights)
    np.testing.assert_allclose(sums, expected, atol=1e-12)
    np.testing.assert_allclose(nearest, ((points - centres[..., None]) ** 2).sum(axis=1).min(axis=0), atol=1e-12)
    linear = random.normal(size=(3, 8))
    in_singles = radial_sums(points, centres, np.hstack([weights, linear]).astype(np.float32))[0]
    np.testing.assert_allclose(in_singles, expected + linear[:, :7] @ points + linear[:, 7:], atol=1e-5)


def test_mixtures_of_unseen_spectra_in_shade():
    pixels, truth, known, means = held_out_mixtures(bundles(40), "class", 0)
    pixels *= np.random.default_rng(0).uniform(0.7, 1.1, (len(pixels), 1))
    result = unmix.solve(pixels, known, model="regression")
    assert result.abundances.min() >= 0
    np.testing.assert_allclose(result.abundances.sum(axis=1), 1)
    assert rmse(result.abundances, truth) < 0.8 * rmse(unmix.solve(pixels, means).abundances, truth)
    assert coverage(result, truth) > 0.9
    assert result.uncertainty.mean() < 0.08


def test_a_class_that_the_scene_hardly_has_takes_no_share_but_is_still_found():
    random = np.random.default_rng(0)
    straw = (SPECTRA[0] + 3 * SPECTRA[1]) / 4 + 0.06 * np.sin(WAVELENGTHS / 200)
    known = bundles(10).select("leaf,soil") + unmix.Library.of([straw, 1.1 * straw], None, WAVELENGTHS, ["straw"] * 2)
    pixels = random.dirichlet([1, 1], 1000) @ SPECTRA[:2]
    pixels[:5] = straw
    found = unmix.solve(pixels + random.normal(0, 1e-3, pixels.shape), known, model="regression")["straw"]
    assert found[5:].mean() < 0.02
    assert found[:5].min() > 0.7


def test_neither_the_seed_nor_the_librarys_order_changes_a_fraction():
    pixels, known = scene(noise=1e-3)[0], bundles(8)
    first, other = (unmix.solve(pixels, known, model=unmix.Regression(seed=seed)) for seed in (0, 1))
    np.testing.assert_array_equal(first.abundances, other.abundances)
    assert 0 < np.abs(first.uncertainty - other.uncertainty).mean() < 0.01
    turned = unmix.solve(pixels, known.take(range(23, -1, -1)), model="regression")
    for name in NAMES:
        np.testing.assert_allclose(turned[name], first[name], atol=1e-6)


def test_a_pixel_unlike_any_mixture_gets_wide_error_bars():
    pixels = scene(noise=1e-3)[0]
    pixels[0, 0] = 0.3 + 0.2 * np.sin(WAVELENGTHS / 100)
    bars = unmix.solve(pixels, bundles(8), model="regression").uncertainty
    assert bars[0, 0].min() > 0.3 > 3 * bars[1:].mean()


@pytest.mark.parametrize(
    "known", [bundles(3).select("leaf,soil").take([0, 1, 2, 3]), SPECTRA, np.vstack([SPECTRA[:2], np.zeros(40)])]
)
def test_small_libraries(known):
    result = unmix.solve(0.9 * SPECTRA[0], known, model="regression")
    assert result.abundances[0] > 0.85
    assert np.isfinite(result.uncertainty).all()
    assert pickle.loads(pickle.dumps(result)).names == result.names


def test_too_many_classes_are_refused():
    with pytest.raises(unmix.UnmixError, match=r"limit for regression is 30.*`class_column`"):
        unmix.solve(SPECTRA, bundles(20), model="regression", class_column="name")
