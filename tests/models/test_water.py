import numpy as np
import pytest
import xarray as xr
from building import NAMES, SPECTRA, WAVELENGTHS, bundles

import unmix

MODELS = {"auto": {}, "regression": {}, "bundles": {"draws": 4}, "mesma": {"normalise_shade": True}}
ROWS, COLS = np.mgrid[:36, :40]
FAR = COLS > 16


def lake_and_shade(water):
    """A lake on the left, with a shore that is half water. Land is in up to 40% shade, and at one place in 93%."""
    random = np.random.default_rng(0)
    wet = np.select([COLS < 12, COLS == 12], [1.0, 0.5])
    leaf = random.beta(0.5, 0.5, wet.shape)
    truth = np.stack([leaf * (1 - wet), (1 - leaf) * (1 - wet), wet], axis=-1)
    light = np.where(FAR & (ROWS % 3 == 0), random.uniform(0.6, 1, wet.shape), 1)
    light[20:23, 30:33] = 0.07
    pixels = truth @ [*SPECTRA[:2], water] * light[..., None]
    pixels *= 1 + 0.02 * random.standard_normal((*wet.shape, 1)) * np.cos(WAVELENGTHS / 150)
    return pixels + random.normal(0, 3e-4, pixels.shape), truth, light


def library_with(water, model):
    if model == "auto":
        return unmix.Library.of([*SPECTRA[:2], water], NAMES, WAVELENGTHS)
    many = bundles(6)
    many.spectra[2::3] *= water / SPECTRA[2]
    return many


@pytest.mark.parametrize("model", MODELS)
def test_where_water_is_nearly_black_the_neighbours_decide(model):
    pixels, truth, light = lake_and_shade(0.003 * SPECTRA[2])
    result = unmix.solve(pixels, library_with(0.02 * SPECTRA[2], model), model=model, **MODELS[model])
    lake = result["lake"]
    assert lake[:, :12].min() > 0.97
    assert lake[:, 12].mean() == pytest.approx(0.5, abs=0.07)
    assert np.nanmax(lake[FAR]) < 0.01
    assert np.nanmean(np.abs(result.abundances - truth)[FAR]) < 0.05
    assert np.nanmean(np.abs(result.shade - (1 - light))) < 0.06
    assert any("looks like shade" in note for note in result.notes)
    assert (
        unmix.solve(pixels, library_with(0.02 * SPECTRA[2], "auto"), model="linear")["lake"][FAR & (light < 0.8)].mean()
        > 0.25
    )


def test_where_water_has_its_own_colour_the_spectra_find_it_anywhere():
    pixels, truth, _ = lake_and_shade(SPECTRA[2])
    truth[5, 30] = [0.6, 0, 0.4]  # a ditch, far from the lake
    pixels[5, 30] = truth[5, 30] @ SPECTRA
    result = unmix.solve(pixels, library_with(SPECTRA[2], "auto"), model="auto")
    assert result.record["model"]["halo"] == 0
    assert result["lake"][5, 30] == pytest.approx(0.4, abs=0.01)
    assert np.abs(result.abundances - truth).mean() < 0.01


@pytest.mark.parametrize("model", MODELS)
def test_blocks_threads_and_chunks_change_nothing(model):
    pixels, known = lake_and_shade(0.003 * SPECTRA[2])[0], library_with(0.02 * SPECTRA[2], model)
    options = {"model": model, **MODELS[model]}
    whole = unmix.solve(pixels, known, threads=1, **options)
    blocks = unmix.solve(pixels, known, threads=2, block_pixels=50, **options)
    lazy = unmix.xr.solve(xr.DataArray(pixels, dims=("y", "x", "band")).chunk(y=9, x=13), known, **options).compute()
    for name, layer in whole.layers.items():
        np.testing.assert_array_equal(blocks.layers[name], layer)
        np.testing.assert_allclose(lazy[name], layer, atol=1e-6)


def test_mesma_names_the_spectrum_that_it_gives_a_lake():
    pixels, known = lake_and_shade(0.003 * SPECTRA[2])[0], library_with(0.02 * SPECTRA[2], "mesma")
    result = unmix.solve(pixels, known, model="mesma")
    assert set(result.models[:, :12, 2].ravel() % 3) == {2}
    assert (result.models[FAR][:, 2] == -1).all()
    np.testing.assert_allclose(result.abundances[:, :13].sum(axis=-1), 1)


def test_a_table_has_no_neighbours():
    pixels, truth, _ = lake_and_shade(0.003 * SPECTRA[2])
    rows, truth = pixels.reshape(-1, 40), truth.reshape(-1, 3)
    few = unmix.solve(rows, library_with(0.02 * SPECTRA[2], "auto"), model="auto")
    assert few.record["model"]["reason"] == "without neighbours, shade cannot be told from 'lake'"
    lake = unmix.solve(rows, library_with(0.02 * SPECTRA[2], "regression"), model="auto")["lake"]
    assert lake[truth[:, 2] == 1].min() > 0.97
    assert lake[truth[:, 2] == 0].mean() < 0.01
