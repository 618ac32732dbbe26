"""AVIRIS-3 and AVIRIS-NG netCDF: a group per quantity, as (band, y, x)."""

from pathlib import Path

from unmix.core.bands import Bands
from unmix.core.cube import Cube
from unmix.core.grid import Grid
from unmix.formats.cubes.hdf5 import gdal_transform, holds, netcdf_encoding, open_hdf5, source_of, text_of
from unmix.formats.envi_map import parse_crs

VARIABLES = ("reflectance/reflectance", "radiance/radiance", "uncertainty/uncertainty")


def recognises(path: Path) -> bool:
    return holds(path, *VARIABLES)


def open_aviris_netcdf(path: Path) -> Cube:
    with open_hdf5(path) as file:
        dataset = next(file[name] for name in VARIABLES if name in file)
        source, (rows, cols, count) = source_of(path, dataset, "bsq")
        bands = Bands.from_file(count, dataset.parent["wavelength"], dataset.parent.get("fwhm"))
        grid = Grid((rows, cols))
        for name in ("transverse_mercator", "projection"):
            if name in file:
                place = file[name].attrs
                crs = parse_crs(text_of(place["spatial_ref"]))
                grid = Grid((rows, cols), gdal_transform(place["GeoTransform"]), crs)
        return Cube(source, bands, grid, netcdf_encoding(dataset, count), "AVIRIS netCDF", (path,))
