"""Open NEON's airborne reflectance, which lies in an HDF5 file under the name of the site."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import Cube, Encoding
from unmix.data.grid import Grid
from unmix.read.cubes.envi.map_info import transform_from_map_info
from unmix.read.cubes.netcdf.dimensions import text_of
from unmix.read.cubes.netcdf.hdf5 import number_attribute, open_cube_dataset
from unmix.read.gdal import parse_crs

BAD_WINDOW_KEYS = ("Band_Window_1_Nanometers", "Band_Window_2_Nanometers")
"""The attributes that each give the start and the end of a range of bad wavelengths."""


def read_neon(path: Path, file: Any, name: str | None) -> Cube | None:
    """Return the cube in an open HDF5 file, or None if the file or the named variable is not NEON's reflectance."""
    sites = [site for site in file if f"{site}/Reflectance/Reflectance_Data" in file]
    if not sites:
        return None
    if name is not None and not name.endswith("Reflectance_Data"):
        return None

    group = file[sites[0]]["Reflectance"]
    dataset = group["Reflectance_Data"]
    source, (rows, cols, band_count) = open_cube_dataset(path, dataset, usual_interleave="bip")
    return Cube(
        source=source,
        bands=_read_bands(group, dataset, band_count),
        grid=_read_grid(group, (rows, cols)),
        encoding=_read_encoding(dataset, band_count),
        format="NEON HDF5",
        files=(path,),
    )


def _read_bands(group: Any, dataset: Any, band_count: int) -> Bands:
    """Return the bands. Those within a bad window, which the group or the dataset may give, are bad."""
    spectral_data = group["Metadata/Spectral_Data"]
    bands = Bands.from_file(band_count, spectral_data["Wavelength"], spectral_data.get("FWHM"))
    is_good = bands.good
    for attributes in (group.attrs, dataset.attrs):
        for key in BAD_WINDOW_KEYS:
            if key in attributes and bands.wavelengths is not None:
                start, end = np.ravel(attributes[key]).astype(float)
                is_good &= (bands.wavelengths < start) | (bands.wavelengths > end)
    return replace(bands, declared_good=is_good)


def _read_grid(group: Any, shape: tuple[int, int]) -> Grid:
    """Return the grid, which NEON gives as ENVI's 'map info' and an EPSG code."""
    coordinate_system = group["Metadata/Coordinate_System"]
    map_info = text_of(coordinate_system["Map_Info"][()])
    transform = transform_from_map_info([item.strip() for item in map_info.split(",")])
    epsg_code = text_of(coordinate_system["EPSG Code"][()])
    return Grid(shape, transform, parse_crs(f"EPSG:{epsg_code}"))


def _read_encoding(dataset: Any, band_count: int) -> Encoding:
    """Return the encoding. The stored values are divided by the scale factor, unless that is missing or 0."""
    scale = number_attribute(dataset.attrs, "Scale_Factor")
    if not scale:
        scale = 1
    nodata = number_attribute(dataset.attrs, "Data_Ignore_Value")
    return Encoding.of(band_count, 1 / scale, nodata=nodata)
