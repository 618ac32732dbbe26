import itertools

import numpy as np
import pytest
from building import PIXELS, SPECTRA, TRUTH
from oracles import by_quadprog, hard_pixels, smooth_spectra
from scipy.optimize import nnls

import unmix


def by_enumeration(pixel, spectra):
    best, least = None, np.inf
    for size in range(1, len(spectra) + 1):
        for first, *rest in itertools.combinations(range(len(spectra)), size):
            weights = np.zeros(len(spectra))
            weights[rest] = np.linalg.lstsq((spectra[rest] - spectra[first]).T, pixel - spectra[first])[0]
            weights[first] = 1 - weights.sum()
            if weights.min() >= 0 and (error := np.linalg.norm(pixel - weights @ spectra)) < least:
                best, least = weights, error
    return best


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
@pytest.mark.parametrize("count", [2, 3, 4, 6, 9, 12, 20, 30])
def test_agrees_with_a_qp_solver(count, scale):
    random = np.random.default_rng(count)
    spectra = smooth_spectra(count, random)
    pixels = hard_pixels(spectra, random)
    found = unmix.solve(pixels * scale, spectra * scale).abundances
    np.testing.assert_allclose(found, by_quadprog(pixels, spectra), atol=1e-7, rtol=0)


@pytest.mark.parametrize("difference", [1e-3, 1e-4, 1e-5, 1e-7])
@pytest.mark.parametrize("count", [2, 5, 30])
def test_near_identical_spectra(count, difference):
    random = np.random.default_rng(count)
    spectra = smooth_spectra(count, random)
    spectra[1] = spectra[0] + difference * random.standard_normal(80)
    truth = np.vstack([np.eye(count), random.dirichlet(np.full(count, 0.5), 50)])
    np.testing.assert_allclose(unmix.solve(truth @ spectra, spectra).abundances, truth, atol=1e-6, rtol=0)
    if difference >= 1e-5:  # beyond that, the oracles are the less exact
        pixels = truth @ spectra + difference * random.standard_normal((len(truth), 80))
        expected = [by_enumeration(p, spectra) for p in pixels] if count <= 5 else by_quadprog(pixels, spectra)
        np.testing.assert_allclose(unmix.solve(pixels, spectra).abundances, expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("seed", range(40))
def test_feasible_and_meets_the_kkt_conditions(seed):
    random = np.random.default_rng(seed)
    bands = random.integers(2, 70)
    spectra = smooth_spectra(random.integers(1, bands + 1), random, bands)
    if seed % 4 == 0:
        spectra[0] = 0  # shade
    pixels = hard_pixels(spectra, random)
    result = unmix.solve(pixels, spectra)
    weights, misfit = result.abundances, result.abundances @ spectra - pixels
    assert weights.min() >= 0
    np.testing.assert_allclose(weights.sum(axis=1), 1, atol=1e-12)
    gradient = misfit @ spectra.T
    gap = (weights * gradient).sum(axis=1) - gradient.min(axis=1)
    assert (gap <= 1e-9 * (1 + np.abs(gradient).max(axis=1))).all()
    np.testing.assert_allclose(result.rmse, np.sqrt(np.mean(misfit**2, axis=1)), atol=1e-7, rtol=1e-9)


@pytest.mark.parametrize("count", [1, 3, 12, 30])
def test_scaled_model_is_non_negative_least_squares(count):
    random = np.random.default_rng(count)
    spectra = smooth_spectra(count, random)
    pixels = hard_pixels(spectra, random)
    result = unmix.solve(pixels, spectra, model="scaled")
    expected = np.array([nnls(spectra.T, pixel, maxiter=10_000)[0] for pixel in pixels])
    np.testing.assert_allclose(result.abundances * result.scale[:, None], expected, atol=1e-6)
    np.testing.assert_allclose(result.abundances.sum(axis=1), 1)  # also where the pixel is black


def test_shares_of_area_signal_and_peak():
    shaded = 0.5 * PIXELS
    area = unmix.solve(shaded, SPECTRA, model="scaled")
    np.testing.assert_allclose(area.abundances, TRUTH, atol=1e-9)
    np.testing.assert_allclose(area.scale, 0.5)
    for name, brightness in [("signal", np.linalg.norm(SPECTRA, axis=1)), ("peak", SPECTRA.max(axis=1))]:
        expected = unmix.solve(shaded, SPECTRA / brightness[:, None], model="scaled").abundances
        np.testing.assert_allclose(unmix.solve(shaded, SPECTRA, model="scaled", fractions=name).abundances, expected)


def test_iterations_follow_equation_12_and_report_their_distance():
    pixel, weights = PIXELS[3, 4], np.full(3, 1 / 3)
    for _ in range(5):
        gradient = SPECTRA @ (weights @ SPECTRA - pixel)
        direction = weights * (weights @ gradient - gradient)
        best = -gradient @ direction / np.sum((direction @ SPECTRA) ** 2)
        weights = weights + min(best, 0.99 / (gradient.max() - weights @ gradient)) * direction
    result = unmix.solve(pixel, SPECTRA, iterations=5)
    np.testing.assert_allclose(result.abundances, weights, atol=1e-9)
    assert result.excess == pytest.approx(np.abs(weights - TRUTH[3, 4]).max())
    np.testing.assert_allclose(unmix.solve(pixel, SPECTRA, iterations=0).abundances, 1 / 3)
    assert unmix.solve(PIXELS, SPECTRA, iterations=5000).excess.max() < 1e-3


@pytest.mark.parametrize(
    "options", [{}, {"model": "scaled", "error_bars": True}, {"iterations": 9}, {"model": "mesma"}]
)
@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1), (2, 0, 1)], ids=["bip", "bil", "bsq"])
def test_no_bit_depends_on_blocks_or_threads(axes, options):
    random = np.random.default_rng(0)
    spectra = smooth_spectra(7, random)
    pixels = random.dirichlet(np.full(7, 0.2), (9, 150)) @ spectra + 0.01 * random.standard_normal((9, 150, 80))
    pixels = np.ascontiguousarray(pixels.transpose(axes)).transpose(np.argsort(axes))
    whole = unmix.solve(pixels, spectra, threads=1, **options)
    for block, threads in [(37, 3), (300, 2), (149, 2)]:
        parts = unmix.solve(pixels, spectra, threads=threads, block_pixels=block, **options)
        for name, values in whole.layers.items():
            np.testing.assert_array_equal(parts.layers[name], values)


@pytest.mark.parametrize(
    "convert",
    [np.asfortranarray, lambda a: a.astype(">f8"), lambda a: np.repeat(a, 2, axis=1)[:, ::2], np.ndarray.tolist],
)
def test_any_array_layout(convert):
    np.testing.assert_allclose(unmix.solve(convert(PIXELS), SPECTRA).abundances, TRUTH, atol=1e-9)


@pytest.mark.parametrize("shape", [(), (0,), (120,), (2, 5, 12), (0, 3)])
def test_leading_axes_are_kept(shape):
    pixels = PIXELS.reshape(-1, 40)[: int(np.prod(shape))].reshape(*shape, 40)
    result = unmix.solve(pixels, SPECTRA)
    assert (result.abundances.shape, result.rmse.shape) == ((*shape, 3), shape)


def test_missing_values_spoil_only_their_pixel():
    pixels = np.ma.array(PIXELS.copy())
    pixels[0, 0, 5], pixels[1, 1, 7], pixels[2, 2, 9], pixels[..., 20] = np.nan, np.inf, np.ma.masked, np.nan
    expected = TRUTH.copy()
    expected[[0, 1, 2], [0, 1, 2]] = np.nan
    np.testing.assert_allclose(unmix.solve(pixels, SPECTRA).abundances, expected, atol=1e-9)
    assert np.isnan(unmix.solve(np.full((2, 40), np.nan), SPECTRA).abundances).all()


@pytest.mark.parametrize(
    ("pixels", "spectra", "options", "message"),
    [
        (PIXELS, SPECTRA.T, {}, r"\(10, 12, 40\).*\(40, 3\)"),
        (PIXELS, SPECTRA[0], {}, r"shape \(n, bands\)"),
        (PIXELS + 0j, SPECTRA, {}, "real numbers"),
        (PIXELS, SPECTRA[[0, 1, 0]], {}, "'endmember 1', 'endmember 3' cannot be told apart"),
        (PIXELS, np.vstack([SPECTRA, SPECTRA.mean(axis=0)]), {}, "cannot be told apart"),
        (PIXELS, np.vstack([SPECTRA, np.zeros(40)]), {"model": "scaled"}, "or zero"),
        (PIXELS, np.ones((42, 40)).cumsum(axis=0), {}, "model='mesma'"),
        (PIXELS, SPECTRA, {"thread": 2}, "Did you mean 'threads'"),
        (PIXELS, SPECTRA, {"threads": 0}, "`threads` must be"),
        (PIXELS, SPECTRA, {"model": "mesma", "iterations": 3}, "or `model='linear'`"),
    ],
)
def test_bad_input_is_explained(pixels, spectra, options, message):
    with pytest.raises(unmix.UnmixError, match=message):
        unmix.solve(pixels, spectra, **options)


def test_moffett_matches_the_published_abundances(data):
    result = unmix.solve(data("moffett/cube.hdr"), data("moffett/endmembers.csv"), model="linear")
    assert np.abs(result.abundances - np.load(data("moffett/abundances.npy"))).max() < 2e-5


def test_three_endmembers_on_two_bands():
    red_and_infrared = SPECTRA[:, [5, 9]]
    pixels = np.vstack([np.eye(3), TRUTH.reshape(-1, 3)]) @ red_and_infrared
    np.testing.assert_allclose(unmix.solve(pixels, red_and_infrared).abundances[3:], TRUTH.reshape(-1, 3), atol=1e-9)
    for extractor in ("refined", "vca", "nfindr", "atgp", "minvol"):
        found = unmix.extract_endmembers(pixels, 3, extractor=extractor).spectra
        np.testing.assert_allclose(found, red_and_infrared[[2, 1, 0]], atol=0.03, err_msg=extractor)
    with pytest.raises(unmix.UnmixError, match="too many for the scaled model"):
        unmix.solve(pixels, red_and_infrared, model="scaled")
