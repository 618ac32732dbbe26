import numpy as np
import pytest
import xarray
from building import SPECTRA, WAVELENGTHS, bundles, command, library, read_map, write_envi

import unmix

ROWS, COLS = np.mgrid[:60, :70]
TRUTH = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.0, 1.0, 0.0]])[(ROWS > 20).astype(int) + (COLS + ROWS > 90)]
TRUTH[40, :30] = [1, 0, 0]  # a hedge


def noisy(noise=0.02, seed=0):
    return TRUTH @ SPECTRA + np.random.default_rng(seed).normal(0, noise, (*ROWS.shape, 40))


def test_noise_falls_and_edges_and_constraints_stay():
    plain, smooth = (unmix.solve(noisy(), library(), smooth=smooth) for smooth in (False, True))
    assert np.abs(smooth.abundances - TRUTH).mean() < np.abs(plain.abundances - TRUTH).mean() / 3
    assert np.abs(smooth.abundances - TRUTH)[[20, 21, 39, 40, 41]].mean() < 0.01
    assert smooth.abundances.min() >= 0
    np.testing.assert_allclose(smooth.abundances.sum(axis=-1), 1)
    np.testing.assert_allclose(
        smooth.rmse, np.sqrt(np.mean((noisy() - smooth.abundances @ SPECTRA) ** 2, axis=-1)), rtol=1e-9
    )


def test_the_strength_follows_the_noise():
    texture = np.random.default_rng(0).dirichlet([1, 1, 1], ROWS.shape)
    for noise in (0, 1e-4):
        pixels = texture @ SPECTRA + np.random.default_rng(1).normal(0, noise, (*ROWS.shape, 40))
        np.testing.assert_allclose(unmix.solve(pixels, library(), smooth=True).abundances, texture, atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [{}, {"model": "auto"}, {"transform": "derivative"}, {"model": "hapke"}, {"model": "regression"}],
    ids=str,
)
def test_the_result_does_not_depend_on_blocks_or_chunks(options):
    pixels, spectra = (
        noisy(0.005) * np.linspace(0.6, 1, 70)[:, None],
        bundles(6) if "regression" in str(options) else library(),
    )
    pixels[10:13, 30] = np.nan
    whole = unmix.solve(pixels, spectra, smooth=True, **options).abundances
    assert np.isnan(whole[..., 0]).sum() == 3
    assert not np.array_equal(whole, unmix.solve(pixels, spectra, **options).abundances, equal_nan=True)
    cut = unmix.solve(pixels, spectra, smooth=True, block_pixels=500, threads=2, **options)
    np.testing.assert_array_equal(cut.abundances, whole)
    chunked = xarray.DataArray(pixels, dims=("y", "x", "band")).chunk({"y": 23, "x": 19})
    np.testing.assert_array_equal(unmix.xr.solve(chunked, spectra, smooth=True, **options).abundances, whole)


def test_masked_pixels_lend_nothing():
    pixels, mask = noisy(), np.ones(ROWS.shape, bool)
    mask[5:15, 5:15] = False
    other = pixels.copy()
    other[~mask] += 0.01
    first, second = (unmix.solve(values, SPECTRA, mask=mask, smooth=True).abundances for values in (pixels, other))
    np.testing.assert_array_equal(first, second)


def test_six_bands_are_enough():
    pixels = noisy(0.01)[..., ::7]
    plain, smooth = (unmix.solve(pixels, SPECTRA[:, ::7], smooth=smooth).abundances for smooth in (False, True))
    assert np.abs(smooth - TRUTH).mean() < np.abs(plain - TRUTH).mean() / 2


def test_the_command_smooths_an_image_and_refuses_a_table(tmp_path):
    spectra = library().save(tmp_path / "library.csv")
    command(write_envi(tmp_path, noisy()), "-e", spectra, "--smooth", "-o", tmp_path / "a")
    assert np.abs(read_map(tmp_path / "a/abundances.tif") - TRUTH).mean() < 0.005
    table = unmix.Library.of(noisy()[0], None, WAVELENGTHS).save(tmp_path / "table.csv")
    assert "--smooth needs an image" in command(table, "-e", spectra, "--smooth", "-o", tmp_path / "b", status=1)
