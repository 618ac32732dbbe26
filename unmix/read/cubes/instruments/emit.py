"""EMIT's netCDF products: pixels in sensor geometry, and a lookup table that places them."""

import re
from pathlib import Path
from typing import Any

from unmix.data.bands import Bands
from unmix.data.cube import Cube, Encoding, check_dimensions
from unmix.data.grid import Grid
from unmix.read.cubes.envi.map_info import parse_crs
from unmix.read.cubes.netcdf.cf_attributes import cf_encoding
from unmix.read.cubes.netcdf.cf_grid import gdal_transform, through_lookup_table
from unmix.read.cubes.netcdf.dimensions import text_of
from unmix.read.cubes.netcdf.hdf5 import FILL, attributes_of, choose, open_hdf5, source_of
from unmix.utils.errors import InputError
from unmix.utils.files import is_hdf5, reading

VARIABLES = ("reflectance", "reflectance_uncertainty", "radiance")
WAVELENGTHS, MASK_BANDS = "sensor_band_parameters/wavelengths", "sensor_band_parameters/mask_bands"
GRANULE = re.compile(r"EMIT_L[12]\w_(?:RFL|RAD)_\d{3}_(\d{8}T\d{6})")


def is_mask(path: Path) -> bool:
    with reading(path):
        if not (path.is_file() and is_hdf5(path)):
            return False
    with open_hdf5(path) as file:
        return MASK_BANDS in file


def read_emit(path: Path, file: Any, name: str | None) -> Cube | None:
    if not (WAVELENGTHS in file or MASK_BANDS in file) or name not in (None, *VARIABLES):
        return None
    if MASK_BANDS in file:
        raise InputError("It is an EMIT mask file, not a cube. Pass it as `mask`.")
    if (dataset := choose(file, VARIABLES, name)) is None:
        raise InputError(f"It has none of {name or ', '.join(VARIABLES)}.")
    source, (rows, cols, count) = source_of(path, dataset, "bip")
    table = file["sensor_band_parameters"]
    bands = Bands.from_file(count, file[WAVELENGTHS], table.get("fwhm"), table.get("good_wavelengths"))
    grid, label = _grid(file, (rows, cols)), f"EMIT {dataset.name.lstrip('/')}"
    encoding = cf_encoding(attributes_of(dataset), count, FILL)
    return Cube(source, bands, grid, encoding, label, (path,), quality=_mask_beside(path))


def _grid(file: Any, shape: tuple[int, int]) -> Grid:
    if "location/glt_x" not in file:
        return Grid(shape)
    height, width = file["location/glt_x"].shape
    check_dimensions(height, width, 1)
    transform, crs = gdal_transform(file.attrs["geotransform"]), parse_crs(text_of(file.attrs["spatial_ref"]))
    rows, cols = file["location/glt_y"][()], file["location/glt_x"][()]
    return through_lookup_table(shape, rows, cols, Grid((height, width), transform, crs))


def open_mask(path: Path) -> Cube:
    with open_hdf5(path) as file:
        source, (rows, cols, count) = source_of(path, file["mask"], "bip")
        bands = Bands(count, names=tuple(text_of(name) for name in file[MASK_BANDS][()]))
        return Cube(source, bands, _grid(file, (rows, cols)), Encoding.of(count), "EMIT mask", (path,))


def _mask_beside(path: Path) -> Cube | None:
    """The granule's own mask, which has the same time in its name. Of several versions, the latest."""
    found = GRANULE.match(path.name)
    masks = sorted(path.parent.glob(f"EMIT_L2A_MASK_???_{found[1]}*.nc")) if found else []
    return open_mask(masks[-1]) if masks else None
