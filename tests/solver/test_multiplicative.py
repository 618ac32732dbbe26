"""The multiplicative kernel alone. Through `solve`, the other methods would hide its faults."""

import numpy as np
import pytest
from oracles import by_quadprog, hard_pixels, smooth_spectra
from scipy.optimize import nnls

import unmix
from unmix.solver import multiplicative
from unmix.solver.least_squares import LeastSquares


def by_steps(pixels, spectra, sum_to_one=True):
    solver = LeastSquares(spectra, sum_to_one)
    weights, left = solver.by_multiplying(solver.basis @ (pixels - solver.centre).T)
    return weights.T, left


@pytest.mark.parametrize("count", [3, 4])
@pytest.mark.parametrize("scene", ["moffett/cube.hdr", "samson/cube.hdr", "jasper/cube.hdr", "potsdam/cube.tif"])
def test_it_finishes_real_pixels_at_the_optimum(data, scene, count):
    found = unmix.extract_endmembers(data(scene), count)
    with unmix.open_cube(data(scene)) as cube:
        pixels = cube.read()[..., found.covered].reshape(-1, found.covered.sum()).astype(float)
    weights, left = by_steps(pixels, spectra := found.spectra[:, found.covered])
    assert len(left) <= 0.001 * len(pixels)
    assert np.delete(np.abs(weights - by_quadprog(pixels, spectra)), left, axis=0).max() < 1e-8


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("count", [2, 3, 4, 5])
@pytest.mark.parametrize("sum_to_one", [True, False])
def test_it_agrees_with_other_solvers_on_hard_pixels(sum_to_one, count, seed):
    random = np.random.default_rng(seed)
    pixels = hard_pixels(spectra := smooth_spectra(count, random), random)
    expected = by_quadprog(pixels, spectra) if sum_to_one else [nnls(spectra.T, pixel)[0] for pixel in pixels]
    weights, left = by_steps(pixels, spectra, sum_to_one)
    assert len(left) <= 0.01 * len(pixels)
    assert weights.min() >= 0
    np.testing.assert_allclose(np.delete(weights, left, 0), np.delete(expected, left, 0), atol=1e-8, rtol=1e-8)


def test_without_the_sum_a_faint_pixel_is_as_exact_as_a_bright_one():
    random = np.random.default_rng(0)
    pixels = hard_pixels(spectra := smooth_spectra(3, random), random)
    faint, bright = (by_steps(pixels * scale, spectra, sum_to_one=False)[0] / scale for scale in (1e-12, 1))
    np.testing.assert_allclose(faint, bright, atol=1e-8)


def test_the_pixels_that_it_leaves_are_those_short_of_the_optimum_and_pivoting_finishes_them(monkeypatch):
    random = np.random.default_rng(0)
    pixels = hard_pixels(spectra := smooth_spectra(5, random), random)
    expected = by_quadprog(pixels, spectra)
    monkeypatch.setattr(multiplicative, "STEPS_PER_MATERIAL", 0)
    weights, left = by_steps(pixels, spectra)
    assert set(np.flatnonzero(np.abs(weights - expected).max(axis=1) > 1e-8)) <= set(left)
    assert 0 < len(left) < len(pixels)
    np.testing.assert_allclose(unmix.solve(pixels, spectra).abundances, expected, atol=1e-8)


@pytest.mark.parametrize("count", [3, 5, 8, 14])
@pytest.mark.parametrize("sum_to_one", [True, False])
def test_no_bit_of_a_pixel_depends_on_its_neighbours(sum_to_one, count):
    random = np.random.default_rng(count)
    solver = LeastSquares(spectra := smooth_spectra(count, random), sum_to_one)
    points = solver.basis @ (hard_pixels(spectra, random) - solver.centre).T
    together = solver.solve(points)
    for size in (1, 17, 100):
        chosen = random.permutation(points.shape[1])[:size]
        np.testing.assert_array_equal(solver.solve(points[:, chosen]), together[:, chosen])
