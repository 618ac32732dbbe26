"""Planet's Tanager, in HDF-EOS5: a swath in sensor geometry, or a grid on the map."""

import re
from pathlib import Path
from typing import Any

from affine import Affine

from unmix.data.bands import Bands
from unmix.data.cube import Cube, Encoding
from unmix.data.grid import Grid
from unmix.read.cubes.envi.map_info import parse_crs
from unmix.read.cubes.netcdf.cf_attributes import cf_encoding
from unmix.read.cubes.netcdf.dimensions import text_of
from unmix.read.cubes.netcdf.hdf5 import FILL, choose, number_of, source_of
from unmix.read.cubes.views import JoinedSource, MaskedSource
from unmix.utils.errors import InputError

GRID, SWATH = "HDFEOS/GRIDS/HYP", "HDFEOS/SWATHS/HYP"
QUANTITIES = ("surface_reflectance", "toa_radiance", "surface_reflectance_uncertainty")
VARIABLES = tuple(f"{group}/Data Fields/{quantity}" for group in (GRID, SWATH) for quantity in QUANTITIES)
MASKS = ("beta_cloud_mask", "beta_cirrus_mask")


def read_tanager(path: Path, file: Any, name: str | None) -> Cube | None:
    if (dataset := choose(file, VARIABLES, name)) is None:
        return None
    source, (rows, cols, count) = source_of(path, dataset, "bsq")
    if (flags := dataset.parent.get("nodata_pixels")) is not None and flags.shape == (rows, cols):
        source = MaskedSource(source, mask=source_of(path, flags, None)[0], mask_is_flag=True)
    lists = dataset.attrs if "wavelengths" in dataset.attrs else choose(file, VARIABLES).attrs
    bands = Bands.from_file(count, lists["wavelengths"], lists.get("fwhm"), lists.get("good_wavelengths"))
    grid, notes = Grid((rows, cols)), ["It is a swath, so the maps have no position. The ortho product has one."]
    if GRID in dataset.name:
        grid, notes = _grid(file, rows, cols), []
    encoding = cf_encoding(dataset.attrs, count, FILL)
    label = "Tanager " + dataset.name.rpartition("/")[2].replace("_", " ")
    quality, masks = None, {name: dataset.parent[name] for name in MASKS if name in dataset.parent}
    if masks:
        layers = JoinedSource([(source_of(path, mask, None)[0], None) for mask in masks.values()])
        quality = Cube(layers, Bands(len(masks), names=tuple(masks)), grid, Encoding.of(len(masks)))
    return Cube(source, bands, grid, encoding, label, (path,), tuple(notes), quality=quality)


def _grid(file: Any, rows: int, cols: int) -> Grid:
    description = text_of(file["HDFEOS INFORMATION/StructMetadata.0"][()])

    def corner(key: str) -> tuple[float, float]:
        if not (found := re.search(key + r"\s*=\s*\(([^,]+),([^)]+)\)", description)):
            raise InputError(f"Its StructMetadata.0 has no {key}.")
        return float(found[1]), float(found[2])

    # In HDF-EOS, these are the outer corners of the corner pixels.
    (left, top), (right, bottom) = corner("UpperLeftPointMtrs"), corner("LowerRightMtrs")
    transform = Affine((right - left) / cols, 0, left, 0, (bottom - top) / rows, top)
    return Grid((rows, cols), transform, parse_crs(f"EPSG:{int(number_of(file[GRID].attrs, 'epsg_code'))}"))
