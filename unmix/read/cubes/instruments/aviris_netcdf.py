"""Open the netCDF products of AVIRIS-3, AVIRIS-5 and AVIRIS-NG.

A file has a group for each quantity. Its image is either on the map, or in sensor geometry with a lookup table.
"""

from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import Cube, check_dimensions
from unmix.data.grid import Grid
from unmix.read.cubes.netcdf.cf_attributes import cf_encoding
from unmix.read.cubes.netcdf.cf_grid import grid_with_lookup_table, parse_geotransform
from unmix.read.cubes.netcdf.dimensions import text_of
from unmix.read.cubes.netcdf.hdf5 import (
    USUAL_FILL_VALUE,
    attributes_of,
    find_dataset,
    number_attribute,
    open_cube_dataset,
    variable_of,
)
from unmix.read.cubes.netcdf.variables import Variable
from unmix.read.gdal import parse_crs
from unmix.utils.arrays import Array

CUBE_DATASETS = ("reflectance/reflectance", "radiance/radiance", "uncertainty/uncertainty")
GRID_MAPPINGS = ("transverse_mercator", "projection")
LOOKUP_TABLE = "geolocation_lookup_table"


def read_aviris_netcdf(path: Path, file: Any, name: str | None) -> Cube | None:
    """Return the cube in an open HDF5 file, or None if the file or the named variable is not such a product."""
    dataset = find_dataset(file, CUBE_DATASETS, name)
    if dataset is None:
        return None
    source, (rows, cols, band_count) = open_cube_dataset(path, dataset, usual_interleave="bsq")
    group = dataset.parent
    return Cube(
        source=source,
        bands=Bands.from_file(band_count, group["wavelength"], group.get("fwhm")),
        grid=_read_grid(file, variable_of(path, dataset), (rows, cols)),
        encoding=cf_encoding(attributes_of(dataset), band_count, default_nodata=USUAL_FILL_VALUE),
        format="AVIRIS netCDF",
        files=(path,),
    )


def _read_grid(file: Any, variable: Variable, shape: tuple[int, int]) -> Grid:
    """Return the grid of an image of (rows, cols): on the map, with a lookup table, or without a position."""
    mapping = find_dataset(file, GRID_MAPPINGS)
    if mapping is None:
        return Grid(shape)
    transform = parse_geotransform(mapping.attrs["GeoTransform"])
    crs = parse_crs(text_of(mapping.attrs["spatial_ref"]))
    if LOOKUP_TABLE not in file:
        return Grid(shape, transform, crs)

    table = file[LOOKUP_TABLE]
    if _is_on_map(variable, shape, table_shape=table["line"].shape):
        return Grid(shape, transform, crs)
    map_rows, map_cols = table["line"].shape
    check_dimensions(map_rows, map_cols, 1)
    source_rows = _read_lookup_indices(table["line"])
    source_cols = _read_lookup_indices(table["sample"])
    return grid_with_lookup_table(shape, source_rows, source_cols, Grid((map_rows, map_cols), transform, crs))


def _is_on_map(variable: Variable, shape: tuple[int, int], table_shape: tuple[int, int]) -> bool:
    """Tell whether an image is orthorectified. Such a product may still carry the lookup table that made it."""
    if "northing" in variable.dimensions:
        return True
    return shape == table_shape and "lines" not in variable.dimensions and variable.base_name != "radiance"


def _read_lookup_indices(dataset: Any) -> Array:
    """Read the rows or the columns of a lookup table. They count from 1, and are 0 where no pixel falls."""
    indices: Array = dataset[()]
    fill_value = number_attribute(dataset.attrs, "_FillValue", default=USUAL_FILL_VALUE)
    indices[indices == fill_value] = 0
    return np.abs(indices)  # a negative entry fills a gap with a neighbouring pixel
