"""PRISMA L2D: two detectors' cubes with descending bands, joined into one."""

from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine

from unmix.data.bands import Bands
from unmix.data.cube import Cube, Encoding
from unmix.data.grid import Grid
from unmix.read.cubes.envi.map_info import parse_crs
from unmix.read.cubes.netcdf.hdf5 import number_of, source_of
from unmix.read.cubes.views import JoinedSource
from unmix.utils.errors import InputError

FIELDS = "HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields"
LARGEST_DN = 65535
PIXEL_METRES = 30.0


def read_prisma(path: Path, file: Any, name: str | None) -> Cube | None:
    if FIELDS not in file or name is not None:
        return None
    parts, tables, shapes = [], [], set()
    for detector in ("Vnir", "Swir"):
        source, (rows, cols, count) = source_of(path, file[f"{FIELDS}/{detector.upper()}_Cube"], "bil")
        listed = Bands(count, file.attrs[f"List_Cw_{detector}"], file.attrs[f"List_Fwhm_{detector}"])
        assert listed.wavelengths is not None and listed.fwhm is not None
        ascending = np.argsort(listed.wavelengths)
        chosen = ascending[listed.wavelengths[ascending] > 0]
        least, most = (float(np.ravel(file.attrs[f"L2Scale{detector}{end}"])[0]) for end in ("Min", "Max"))
        parts.append((source, chosen))
        shapes.add((rows, cols))
        tables += [(listed.wavelengths[i], listed.fwhm[i], (most - least) / LARGEST_DN, least) for i in chosen]
    if len(shapes) > 1:
        raise InputError(f"Its two detectors' images differ in size: {shapes}.")
    wavelengths, fwhm, gain, offset = np.transpose(tables)
    bands = Bands.from_file(len(tables), wavelengths, fwhm)
    encoding = Encoding.of(bands.count, gain, offset, nodata=0)
    return Cube(JoinedSource(parts), bands, _grid(file.attrs, rows, cols), encoding, "PRISMA L2D", (path,))


def _pixel_size(corners: list[float], count: int) -> float:
    """The corners are the centres of the corner pixels. They are float32, which rounds a northing to half a metre."""
    span, rounding = max(corners) - min(corners), float(np.spacing(np.float32(max(map(abs, corners)))))
    if not span or count == 1 or abs(span - (count - 1) * PIXEL_METRES) <= 2 * rounding:
        return PIXEL_METRES
    return span / (count - 1)


def _grid(attributes: Any, rows: int, cols: int) -> Grid:
    def corners(axis: str) -> list[float]:
        found = (number_of(attributes, f"Product_{corner}corner_{axis}") for corner in ("UL", "UR", "LL", "LR"))
        return [value for value in found if value is not None]

    x, y = corners("easting"), corners("northing")
    if not (x and y):
        raise InputError("It gives no corner positions (Product_ULcorner_easting and the like).")
    width, height = _pixel_size(x, cols), _pixel_size(y, rows)
    transform = Affine(width, 0, min(x) - width / 2, 0, -height, max(y) + height / 2)
    return Grid((rows, cols), transform, parse_crs(f"EPSG:{int(number_of(attributes, 'Epsg_Code'))}"))
