"""With given endmembers, a pixel's fractions come from its spectrum and its near neighbours."""

import numpy as np
import pytest
from building import NAMES, SPECTRA, WAVELENGTHS, bundles, write_envi
from scipy.ndimage import gaussian_filter

import unmix
from unmix.models.hapke import Albedo

SIZE, HALO = 40, 3
DIM_LAKE = [[1], [1], [0.1]]
LIBRARIES = {
    "few": lambda: unmix.Library.of(SPECTRA, NAMES, WAVELENGTHS),
    "few, with dark water": lambda: unmix.Library.of(SPECTRA * DIM_LAKE, NAMES, WAVELENGTHS),
    "classes": lambda: bundles(8),
    "classes, with dark water": lambda: unmix.Library.of(
        bundles(8).spectra * np.tile(DIM_LAKE, (8, 1)), None, WAVELENGTHS, NAMES * 8
    ),
}


@pytest.fixture(params=[(name, seed) for name in LIBRARIES for seed in range(2)], ids=str)
def landscape(request):
    """Patches of varying materials in uneven light; their library; and a generator for what the test changes."""
    name, seed = request.param
    random = np.random.default_rng(seed)
    fields = gaussian_filter(random.normal(size=(SIZE, SIZE, 3)), (4, 4, 0))
    truth = np.exp(4 * fields / fields.std())
    varied = bundles(100, seed=9).spectra.reshape(100, 3, -1) * (DIM_LAKE if "dark" in name else 1)
    pixels = np.einsum("rcm,rcmb->rcb", truth / truth.sum(axis=2, keepdims=True), random.choice(varied, (SIZE, SIZE)))
    pixels *= random.uniform(0.75, 1.05, (SIZE, SIZE, 1))
    return pixels + random.normal(0, 5e-4, pixels.shape), LIBRARIES[name](), random


def fractions(pixels, known, **options):
    return unmix.solve(pixels, known, **options).abundances


def test_a_window_changes_nothing(landscape, tmp_path):
    pixels, known, random = landscape
    cube, (row, col) = write_envi(tmp_path, pixels), random.integers(0, SIZE - 8, 2)
    whole = unmix.solve(cube, known, error_bars=True)
    part = unmix.solve(cube, known, error_bars=True, window=(row, col, 8, 7))
    for name, layer in part.layers.items():
        np.testing.assert_array_equal(layer, whole.layers[name][row : row + 8, col : col + 7])


def test_a_cut_out_or_a_mask_changes_next_to_nothing(landscape):
    pixels, known, random = landscape
    top, whole = random.integers(0, SIZE - 14), fractions(pixels, known)
    kept = np.zeros((SIZE, SIZE), bool)
    kept[top : top + 14] = True
    inside = np.s_[top + HALO : top + 14 - HALO]
    assert np.abs(fractions(pixels[top : top + 14], known)[HALO:-HALO] - whole[inside]).mean() < 0.002
    assert np.abs(fractions(pixels, known, mask=kept)[inside] - whole[inside]).mean() < 0.002


def test_a_small_cloud_changes_no_clear_pixel(landscape):
    pixels, known, _ = landscape
    cloudy = pixels.copy()
    cloudy[:4, :4] = 0.2 * cloudy[:4, :4] + 0.5
    assert np.abs(fractions(cloudy, known) - fractions(pixels, known))[4 + HALO :].max() < 0.002


def test_duller_light_hardly_moves_the_means(landscape):
    pixels, known, _ = landscape
    assert np.abs(np.mean(fractions(0.85 * pixels, known) - fractions(pixels, known), axis=(0, 1))).max() < 0.035


def test_a_batch_gives_what_single_runs_give(landscape, tmp_path):
    pixels, known, _ = landscape
    cubes = [write_envi(tmp_path, part, name=name) for name, part in [("a", pixels[:15]), ("b", 0.8 * pixels[15:])]]
    batch = unmix.run(cubes, known, tmp_path / "out", report=False)
    for cube, run in zip(cubes, batch.runs.values(), strict=True):
        assert np.abs(run.read().abundances - fractions(cube, known)).mean() < 0.002


@pytest.mark.parametrize("rows", [1, 2, 9])
def test_the_number_of_rows_changes_next_to_nothing(landscape, rows):
    pixels, known, random = landscape
    table = random.permutation(pixels.reshape(-1, 40))[:200]
    assert np.abs(fractions(table[:rows], known) - fractions(table, known)[:rows]).max() < 0.005


@pytest.mark.parametrize("rows", [1, 2, 30])
def test_any_number_of_powders_gets_hapkes_model(rows):
    random, albedo = np.random.default_rng(rows), Albedo(30, 0)
    truth = random.dirichlet([3, 3, 3], rows)
    samples = albedo.reflectance(truth @ albedo(SPECTRA)) + random.normal(0, 2e-4, (rows, 40))
    result = unmix.solve(samples, LIBRARIES["few"]())
    assert result.record["model"]["held_out_error"]["albedo"] < 0.2
    np.testing.assert_allclose(result.abundances, truth, atol=0.01)


def test_a_small_cloud_leaves_a_linear_scene_linear(tmp_path):
    cube = unmix.simulate(tmp_path, 4, rows=50, cols=50, snr=25)
    pixels, known = unmix.open_cube(cube).read(), unmix.read_library(tmp_path / "endmembers.csv")
    cloudy = pixels.copy()
    cloudy[:5, :8] = 0.2 * cloudy[:5, :8] + 0.5
    np.testing.assert_array_equal(fractions(cloudy, known)[5:], fractions(pixels, known, model="linear")[5:])
