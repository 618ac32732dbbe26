"""AVIRIS-3, AVIRIS-5 and AVIRIS-NG netCDF: a group per quantity, on the map or with a lookup table."""

from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import Cube, check_dimensions
from unmix.data.grid import Grid
from unmix.read.cubes.envi.map_info import parse_crs
from unmix.read.cubes.netcdf.cf_attributes import cf_encoding
from unmix.read.cubes.netcdf.cf_grid import gdal_transform, through_lookup_table
from unmix.read.cubes.netcdf.dimensions import text_of
from unmix.read.cubes.netcdf.hdf5 import FILL, attributes_of, choose, number_of, source_of, variable_of
from unmix.read.cubes.netcdf.variables import Variable

VARIABLES = ("reflectance/reflectance", "radiance/radiance", "uncertainty/uncertainty")
TABLE = "geolocation_lookup_table"


def read_aviris_netcdf(path: Path, file: Any, name: str | None) -> Cube | None:
    if (dataset := choose(file, VARIABLES, name)) is None:
        return None
    source, (rows, cols, count) = source_of(path, dataset, "bsq")
    bands = Bands.from_file(count, dataset.parent["wavelength"], dataset.parent.get("fwhm"))
    grid = _grid(file, variable_of(path, dataset), (rows, cols))
    return Cube(source, bands, grid, cf_encoding(attributes_of(dataset), count, FILL), "AVIRIS netCDF", (path,))


def _grid(file: Any, variable: Variable, shape: tuple[int, int]) -> Grid:
    place = next((file[name].attrs for name in ("transverse_mercator", "projection") if name in file), None)
    if place is None:
        return Grid(shape)
    transform, crs = gdal_transform(place["GeoTransform"]), parse_crs(text_of(place["spatial_ref"]))
    if TABLE not in file or _is_on_map(variable, shape, file[TABLE]["line"].shape):
        return Grid(shape, transform, crs)
    height, width = file[TABLE]["line"].shape
    check_dimensions(height, width, 1)
    tables = []
    for dataset in (file[TABLE]["line"], file[TABLE]["sample"]):
        table = dataset[()]
        table[table == number_of(dataset.attrs, "_FillValue", FILL)] = 0
        tables.append(np.abs(table))  # a negative entry fills a gap with a neighbour
    return through_lookup_table(shape, tables[0], tables[1], Grid((height, width), transform, crs))


def _is_on_map(variable: Variable, shape: tuple[int, int], table_shape: tuple[int, int]) -> bool:
    """An orthorectified product may still carry the table that made it."""
    if "northing" in variable.dimensions:
        return True
    return shape == table_shape and "lines" not in variable.dimensions and variable.own_name != "radiance"
