import sys

import dask
import numpy as np
import pytest
import rioxarray
import xarray as xr
from building import NAMES, PIXELS, SPECTRA, TRANSFORM, TRUTH, WAVELENGTHS, library, scene, write_envi, write_tiff

import unmix


def never(*_, **__):
    raise AssertionError("Something was computed.")


@pytest.mark.parametrize("chunks", [None, {"y": 3, "x": 5}, {"wl": 7, "time": 1}])
@pytest.mark.parametrize("order", [("time", "y", "x", "wl"), ("wl", "x", "time", "y")])
def test_any_order_and_chunks(order, chunks):
    coords = {"time": [1, 2], "y": np.arange(10), "wl": WAVELENGTHS[::-1]}
    data = xr.DataArray([PIXELS[..., ::-1]] * 2, coords, ("time", "y", "x", "wl")).transpose(*order)
    with dask.config.set(scheduler=never):
        result = unmix.xr.solve(data.chunk(chunks) if chunks else data, library(), band_dim="wl")
    assert bool(result.chunks) == bool(chunks)
    assert result.abundances.dims == tuple("material" if dim == "wl" else dim for dim in order)
    assert tuple(result.material) == NAMES
    np.testing.assert_allclose(result.abundances.sel(time=2).transpose("y", "x", "material"), TRUTH, atol=1e-9)


def test_rioxarray_keeps_its_crs_and_its_fill_is_masked(tmp_path):
    stored, truth = np.round(PIXELS * 1e4), TRUTH.copy()
    stored[0], stored[..., 7], truth[0] = -32768, -32768, np.nan
    path = write_tiff(tmp_path / "a.tif", stored, "int16", nodata=-32768)
    for options in ({}, {"masked": True}):
        result = unmix.xr.solve(rioxarray.open_rasterio(path, chunks={"y": 1}, **options), SPECTRA)
        assert (result.rio.crs.to_epsg(), result.abundances.rio.transform()) == (32611, TRANSFORM)
        np.testing.assert_allclose(result.abundances.transpose("y", "x", ...), truth, atol=2e-3)


@pytest.mark.parametrize("model", ["scaled", "mesma", "bundles"])
def test_every_model_gives_what_solve_gives(tmp_path, model):
    cube = write_envi(tmp_path, scene(noise=1e-3)[0])
    result = unmix.xr.solve(rioxarray.open_rasterio(tmp_path / "cube.img", chunks=5), library(), model=model).compute()
    expected = unmix.solve(cube, library(), model=model).layers
    assert set(result) == set(expected) - {"colour"}
    for name in result:
        np.testing.assert_allclose(result[name].transpose("y", "x", ...), expected[name], atol=1e-6)


def test_a_large_array_whose_sampled_lines_are_empty():
    values = np.full((300, 100, 40), np.nan)
    values[:10, :12] = PIXELS * 1e4
    result = unmix.xr.solve(xr.DataArray(values, dims=("y", "x", "band")).chunk(y=50), SPECTRA)
    np.testing.assert_allclose(result.abundances[:10, :12], TRUTH, atol=1e-9)


def test_mistakes_show_at_once(monkeypatch):
    data = xr.DataArray(PIXELS, dims=("y", "x", "band")).chunk()
    with pytest.raises(unmix.UnmixError, match="dimension 'wl'"):
        unmix.xr.solve(data, SPECTRA, band_dim="wl")
    with pytest.raises(unmix.UnmixError, match="39 bands"):
        unmix.xr.solve(data, SPECTRA[:, 1:])
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(unmix.UnmixError, match=r"pip install.*\[dask\]"):
        unmix.xr.solve(data, SPECTRA)
