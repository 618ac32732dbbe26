"""netCDF, HDF5 and Zarr cubes, which go by the names of their dimensions."""

import pickle
import subprocess
import sys
from itertools import permutations

import h5py
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import rasterio.warp
import xarray as xr
import zarr
from building import PIXELS, TRANSFORM, WAVELENGTHS, assert_unmixes, write_tiff
from rasterio.crs import CRS

import unmix
from unmix.read.cubes.opening import is_product
from unmix.read.data_arrays import cube_from_data_array

X, Y = 500000 + 15 * (np.arange(12) + 0.5), 4100000 - 15 * (np.arange(10) + 0.5)
UTM = {"crs_wkt": CRS.from_epsg(32611).wkt}


def dataset(mapping=UTM, **attributes):
    cube = xr.DataArray(PIXELS, {"y": Y, "x": X, "wavelength": WAVELENGTHS}, attrs={"grid_mapping": "crs"} | attributes)
    return xr.Dataset({"rho": cube, "crs": ((), 0, mapping)})


def write_hdf5(data, path, **storage):
    """As netCDF-4 keeps dimensions."""
    with h5py.File(path, "w") as file:
        for name, variable in data.variables.items():
            options = storage if variable.ndim > 2 else {}
            file.create_dataset(name, data=variable.values, **options).attrs.update(variable.attrs)
        for name, variable in data.data_vars.items():
            for axis, dimension in zip(file[name].dims, variable.dims, strict=True):
                file[dimension].make_scale(dimension)
                axis.attach_scale(file[dimension])
    return path


def save(data, folder, kind="netCDF-4"):
    if kind.startswith("Zarr"):
        pytest.importorskip("xarray", "2025.1", reason="older versions cannot write through zarr 3")
        data.to_zarr(folder / "a.zarr", zarr_format=int(kind[-1]), consolidated=False)
        return folder / "a.zarr"
    if kind == "classic":
        data.to_netcdf(folder / "a.nc", engine="scipy")
        return folder / "a.nc"
    return write_hdf5(data, folder / "a.nc", **({"chunks": (3, 4, 5), "compression": 1} if kind == "chunked" else {}))


def assert_is_the_scene(cube, tolerance=1e-6):
    np.testing.assert_allclose(cube.read(), PIXELS, atol=tolerance)
    np.testing.assert_allclose(cube.read((2, 3, 4, 5)), PIXELS[2:6, 3:8], atol=tolerance)
    np.testing.assert_allclose(cube.bands.wavelengths, WAVELENGTHS)
    assert (cube.grid.transform, cube.grid.crs.to_epsg()) == (TRANSFORM, 32611)


@pytest.mark.parametrize("kind", ["netCDF-4", "chunked", "classic", "Zarr 2", "Zarr 3"])
def test_any_order_of_dimensions_and_of_rows(tmp_path, kind):
    for number, order in enumerate(permutations(["y", "x", "wavelength"])):
        (folder := tmp_path / str(number)).mkdir()
        path = save(dataset().transpose(*order).sortby("y", ascending=number % 2 == 0), folder, kind)
        assert_is_the_scene(pickle.loads(pickle.dumps(unmix.open_cube(path))))
    assert_unmixes(path)


@pytest.mark.filterwarnings("ignore:The data type")
@pytest.mark.parametrize("kind", ["classic", "Zarr 2", "Zarr 3"])
def test_packed_values_and_band_names_as_xarray_writes_them(tmp_path, kind):
    names = [f"B{number}" for number in range(40)]
    data = dataset().rename(wavelength="band").assign_coords(band=names).expand_dims(time=[7]).copy(deep=True)
    data.rho[0, 0, 0] = np.nan
    data.rho.encoding = {"dtype": "int16", "scale_factor": 1e-4, "add_offset": 0.5, "_FillValue": -32000}
    cube = unmix.open_cube(save(data, tmp_path, kind))
    np.testing.assert_allclose(cube.read(), data.rho[0], atol=1e-4)
    assert (cube.bands.names, cube.bands.wavelengths) == (tuple(names), None)


def test_a_data_array_is_understood_as_its_file_is(tmp_path):
    data = dataset(missing_value=-1.0, band_width=np.full(40, 20.0)).rename(wavelength="band", x="across", y="down")
    data = data.assign_coords(
        band=("band", 1e7 / WAVELENGTHS, {"units": "cm-1"}),
        across=("across", X, {"axis": "X"}),
        down=("down", Y, {"axis": "Y"}),
    ).transpose("across", "band", "down")
    for cube in unmix.open_cube(save(data, tmp_path)), cube_from_data_array(data.set_coords("crs").rho):
        assert_is_the_scene(cube)
        np.testing.assert_allclose(cube.bands.fwhm, 20 * WAVELENGTHS**2 / 1e7)
        assert cube.encoding.nodata == -1


def test_a_data_array_keeps_its_rows_when_they_start_in_the_south():
    cube = cube_from_data_array(dataset(wavelength_range="VNIR and SWIR").set_coords("crs").rho.sortby("y"))
    np.testing.assert_allclose(cube.read(), PIXELS[::-1], atol=1e-6)
    assert cube.grid.transform[:6] == (15, 0, 500000, 0, 15, 4099850)


def test_arrays_whose_dimensions_have_no_names(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["cube"], file["about/wavelength"] = PIXELS.transpose(2, 0, 1), WAVELENGTHS.astype(">f8")
    lone = zarr.create_array(tmp_path / "a.zarr", shape=PIXELS.shape, dtype="f8")
    lone[:], lone.attrs["wavelength"] = PIXELS, WAVELENGTHS.tolist()
    for cube in map(unmix.open_cube, (tmp_path / "a.h5", tmp_path / "a.zarr")):
        np.testing.assert_allclose(cube.read(), PIXELS, atol=1e-6)
        np.testing.assert_allclose(cube.bands.wavelengths, WAVELENGTHS)


def test_zarr_without_its_extra_says_how_to_install_it(tmp_path, monkeypatch):
    zarr.create_array(tmp_path / "a.zarr", shape=(2, 3, 4), dtype="f8")
    monkeypatch.setitem(sys.modules, "zarr", None)
    with pytest.raises(
        unmix.UnmixError, match=r"a\.zarr: Reading Zarr needs the zarr extra .* `pip install .\.\[zarr\].`"
    ):
        unmix.open_cube(tmp_path / "a.zarr")


def test_other_files_do_not_load_xarray(tmp_path):
    code = "import sys, unmix; unmix.open_cube(sys.argv[1]).read(); assert 'xarray' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, write_tiff(tmp_path / "a.tif")], check=True)


def test_every_way_to_mark_missing_values(tmp_path):
    data = dataset(_FillValue=-1.0, missing_value=[0.5, 0.25], valid_max=2.0).copy(deep=True)
    data.rho[0, :4, 0] = [-1, 0.5, 0.25, 3]
    assert np.argwhere(np.isnan(unmix.open_cube(save(data, tmp_path)).read())).tolist() == [[0, x, 0] for x in range(4)]


def test_band_lists_beside_numbered_bands(tmp_path):
    lists = {"wavelengths": WAVELENGTHS / 1000, "fwhm": np.full(40, 0.01), "good_wavelengths": np.arange(40) > 0}
    data = dataset().rename(wavelength="bands").assign_coords(bands=np.arange(3, 83, 2))
    assert unmix.open_cube(save(data, tmp_path)).bands.wavelengths is None
    cube = unmix.open_cube(save(data.assign({name: ("bands", values) for name, values in lists.items()}), tmp_path))
    assert_is_the_scene(cube)
    assert (cube.bands.fwhm[0], cube.bands.good.sum()) == (10, 39)


def test_coordinates_count_before_a_transform_that_a_crop_left_behind(tmp_path):
    assert_is_the_scene(unmix.open_cube(save(dataset(UTM | {"GeoTransform": "499700 15 0 4100600 0 -15"}), tmp_path)))


def test_a_projection_given_only_by_its_parameters(tmp_path):
    mapping = {"grid_mapping_name": "transverse_mercator", "longitude_of_central_meridian": -117.0}
    mapping |= {"scale_factor_at_central_meridian": 0.9996, "false_easting": 5e5, "latitude_of_projection_origin": 0.0}
    data = dataset(mapping | {"semi_major_axis": 6378137.0, "inverse_flattening": 298.257223563})
    data = data.assign_coords(
        x=("x", X / 1000, {"units": "km", "axis": "X"}), y=("y", Y / 1000, {"units": "km", "axis": "Y"})
    )
    grid = unmix.open_cube(save(data, tmp_path, "classic")).grid
    corner = rasterio.warp.transform(grid.crs, "EPSG:32611", [grid.transform.c], [grid.transform.f])
    np.testing.assert_allclose(np.ravel(corner), [500000, 4100000])


def test_latitudes_in_float32_and_uneven_ones(tmp_path):
    data = dataset().drop_vars("crs").rename(y="lat", x="lon")
    data = data.assign_coords(
        lat=np.float32(34.5 - 5e-4 * np.arange(10)), lon=np.float32(-120.5 + 5e-4 * np.arange(12))
    )
    grid = unmix.open_cube(save(data, tmp_path)).grid
    np.testing.assert_allclose(grid.transform[:6], (5e-4, 0, -120.50025, 0, -5e-4, 34.50025), atol=2e-6)
    assert grid.crs.to_epsg() == 4326
    uneven = unmix.open_cube(save(data.isel(lat=[0, 1, 5]), tmp_path))
    assert (uneven.grid.transform, "not evenly spaced" in uneven.notes[0]) == (None, True)


@pytest.mark.parametrize(("driver", "name"), [("netCDF", "a.nc"), ("Zarr", "a.zarr")])
def test_cubes_as_gdal_writes_them(tmp_path, driver, name):
    rasterio.shutil.copy(write_tiff(tmp_path / "a.tif"), tmp_path / name, driver=driver)
    cube = unmix.open_cube(tmp_path / name)
    np.testing.assert_allclose(cube.read(), PIXELS, atol=1e-6)
    assert (cube.grid.transform, cube.grid.crs.to_epsg()) == (TRANSFORM, 32611)
    assert driver != "Zarr" or is_product(tmp_path / name)


def test_one_of_several_cubes_is_named_as_in_gdal(tmp_path):
    path = save(dataset().assign(error=dataset().rho * 0), tmp_path)
    with pytest.raises(unmix.UnmixError, match=r'several images \(error, rho\).*NETCDF:".*a\.nc":error'):
        unmix.open_cube(path)
    for name in (f'NETCDF:"{path}":rho', f"netcdf:{path}:rho", f'HDF5:"{path}"://rho'):
        assert_is_the_scene(cube := unmix.open_cube(name))
        assert cube.files == (path,)
    with pytest.raises(unmix.UnmixError, match="no image named 'tau'"):
        unmix.open_cube(f'NETCDF:"{path}":tau')


def test_axes_in_doubt_are_refused(tmp_path):
    for data, message in [
        (dataset().rename(x="a", y="b", wavelength="c"), r"\(b: 10, a: 12, c: 40\) do not tell its rows from"),
        (dataset().assign(rho=dataset().rho.expand_dims(depth=[1, 2])), "more than three dimensions"),
        (dataset().assign(rho=dataset().rho.expand_dims(time=[1, 2])), "2 dates"),
    ]:
        with pytest.raises(unmix.UnmixError, match=message):
            unmix.open_cube(save(data, tmp_path))


@pytest.mark.parametrize("kind", ["netCDF-4", "classic"])
def test_a_truncated_file_is_refused(tmp_path, kind):
    path = save(dataset(), tmp_path, kind)
    path.write_bytes(path.read_bytes()[:20000])
    with pytest.raises(unmix.UnmixError, match=r"a\.nc"):
        unmix.open_cube(path).read()
