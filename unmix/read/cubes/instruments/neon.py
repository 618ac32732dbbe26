"""NEON's airborne reflectance, in HDF5 under the site's name."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import Cube, Encoding
from unmix.data.grid import Grid
from unmix.read.cubes.envi.map_info import parse_crs, transform_from_map_info
from unmix.read.cubes.netcdf.dimensions import text_of
from unmix.read.cubes.netcdf.hdf5 import number_of, source_of


def read_neon(path: Path, file: Any, name: str | None) -> Cube | None:
    groups = [file[site]["Reflectance"] for site in file if f"{site}/Reflectance/Reflectance_Data" in file]
    if not groups or (name is not None and not name.endswith("Reflectance_Data")):
        return None
    group = groups[0]
    dataset, spectral = group["Reflectance_Data"], group["Metadata/Spectral_Data"]
    source, (rows, cols, count) = source_of(path, dataset, "bip")
    bands = Bands.from_file(count, spectral["Wavelength"], spectral.get("FWHM"))
    good = bands.good
    for holder in (group, dataset):
        for window in ("Band_Window_1_Nanometers", "Band_Window_2_Nanometers"):
            if window in holder.attrs and bands.wavelengths is not None:
                start, end = np.ravel(holder.attrs[window]).astype(float)
                good &= (bands.wavelengths < start) | (bands.wavelengths > end)

    place = group["Metadata/Coordinate_System"]
    transform = transform_from_map_info([item.strip() for item in text_of(place["Map_Info"][()]).split(",")])
    grid = Grid((rows, cols), transform, parse_crs(f"EPSG:{text_of(place['EPSG Code'][()])}"))
    scale, nodata = (number_of(dataset.attrs, "Scale_Factor") or 1, number_of(dataset.attrs, "Data_Ignore_Value"))
    encoding = Encoding.of(count, 1 / scale, nodata=nodata)
    return Cube(source, replace(bands, declared_good=good), grid, encoding, "NEON HDF5", (path,))
