"""EMIT's netCDF products: pixels in sensor geometry, and a lookup table that places them."""

from pathlib import Path
from typing import Any

import numpy as np

from unmix.core.arrays import Bools
from unmix.core.bands import Bands
from unmix.core.cube import Cube, check_dimensions
from unmix.core.errors import InputError
from unmix.core.grid import Grid, Lookup
from unmix.formats.cubes.hdf5 import gdal_transform, holds, netcdf_encoding, open_hdf5, source_of, text_of
from unmix.formats.envi_map import parse_crs

VARIABLES = ("reflectance", "reflectance_uncertainty", "radiance")


def recognises(path: Path) -> bool:
    return holds(path, "sensor_band_parameters")


def is_mask(path: Path) -> bool:
    return holds(path, "sensor_band_parameters/mask_bands")


def open_emit(path: Path) -> Cube:
    if is_mask(path):
        raise InputError("It is an EMIT mask file, not a cube. Pass it as `mask`.")
    with open_hdf5(path) as file:
        name = next((name for name in VARIABLES if name in file), None)
        if name is None:
            raise InputError(f"This EMIT file has none of {', '.join(VARIABLES)}.")
        source, (rows, cols, count) = source_of(path, file[name], "bip")
        table = file["sensor_band_parameters"]
        bands = Bands.from_file(count, table["wavelengths"], table.get("fwhm"), table.get("good_wavelengths"))
        grid = _grid(file, (rows, cols))
        return Cube(source, bands, grid, netcdf_encoding(file[name], count), f"EMIT {name}", (path,))


def _grid(file: Any, shape: tuple[int, int]) -> Grid:
    if "location/glt_x" not in file:
        return Grid(shape)
    height, width = file["location/glt_x"].shape
    check_dimensions(height, width, 1)
    # The table counts from 1, and has 0 or a fill value where no pixel falls.
    cols, rows = (np.nan_to_num(file[f"location/glt_{axis}"][()]).astype(np.int32) for axis in "xy")
    if rows.max() > shape[0] or cols.max() > shape[1]:
        raise InputError(
            f"Its lookup table reaches row {rows.max()} and column {cols.max()} "
            f"of an image with {shape[0]} rows and {shape[1]} columns."
        )
    index = np.where((rows > 0) & (cols > 0), (rows - 1) * shape[1] + cols - 1, -1)
    transform, crs = gdal_transform(file.attrs["geotransform"]), parse_crs(text_of(file.attrs["spatial_ref"]))
    return Grid(shape, lookup=Lookup(Grid((height, width), transform, crs), index, shape))


def read_flags(path: Path) -> tuple[dict[str, Bools], Grid]:
    """A mask file's flags by name. Its aerosol and water-vapour bands are not flags."""
    with open_hdf5(path) as file:
        names = [text_of(name) for name in file["sensor_band_parameters/mask_bands"][()]]
        values = file["mask"][()]
        flags = {name: values[..., i] > 0.5 for i, name in enumerate(names) if "flag" in name.lower()}
        if not flags:
            raise InputError(f"None of its bands is a flag: {', '.join(names)}.")
        return flags, _grid(file, values.shape[:2])
