"""Open PRISMA's L2D product. The cubes of its two detectors, whose bands descend, are joined into one that ascends."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from affine import Affine

from unmix.data.bands import Bands
from unmix.data.cube import Cube, Encoding, Source
from unmix.data.grid import Grid
from unmix.read.cubes.netcdf.hdf5 import number_attribute, open_cube_dataset
from unmix.read.cubes.views import JoinedSource
from unmix.read.gdal import parse_crs
from unmix.utils.arrays import Floats, Ints
from unmix.utils.errors import InputError

DATA_FIELDS = "HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields"
LARGEST_STORED_VALUE = 65535
NOMINAL_PIXEL_METRES = 30.0


class Detector(NamedTuple):
    """The cube of one detector.

    ``band_indices`` are the bands of ``source`` that have a wavelength, in ascending order of wavelength. The other
    arrays have one entry for each of those bands.
    """

    source: Source
    image_shape: tuple[int, int]
    band_indices: Ints
    wavelengths: Floats
    fwhm: Floats
    gains: Floats
    offsets: Floats


def read_prisma(path: Path, file: Any, name: str | None) -> Cube | None:
    """Return the cube in an open HDF5 file, or None if the file is not PRISMA's L2D or a variable is named."""
    if DATA_FIELDS not in file or name is not None:
        return None
    vnir = _read_detector(path, file, "Vnir")
    swir = _read_detector(path, file, "Swir")
    if vnir.image_shape != swir.image_shape:
        raise InputError(
            f"The images of the product's two detectors differ in size: {vnir.image_shape} and {swir.image_shape}."
        )

    wavelengths = np.concatenate([vnir.wavelengths, swir.wavelengths])
    fwhm = np.concatenate([vnir.fwhm, swir.fwhm])
    gains = np.concatenate([vnir.gains, swir.gains])
    offsets = np.concatenate([vnir.offsets, swir.offsets])
    band_count = len(wavelengths)
    if band_count == 0:
        raise InputError("A part of the product is missing or malformed: no band has a wavelength.")
    return Cube(
        source=JoinedSource([(vnir.source, vnir.band_indices), (swir.source, swir.band_indices)]),
        bands=Bands.from_file(band_count, wavelengths, fwhm),
        encoding=Encoding.of(band_count, gains, offsets, nodata=0),
        grid=_read_grid(file.attrs, vnir.image_shape),
        format="PRISMA L2D",
        files=(path,),
    )


def _read_detector(path: Path, file: Any, detector: str) -> Detector:
    """Open the cube of the detector "Vnir" or "Swir", and read its bands and its scale."""
    dataset = file[f"{DATA_FIELDS}/{detector.upper()}_Cube"]
    source, (rows, cols, band_count) = open_cube_dataset(path, dataset, usual_interleave="bil")

    listed = Bands(band_count, file.attrs[f"List_Cw_{detector}"], file.attrs[f"List_Fwhm_{detector}"])
    assert listed.wavelengths is not None and listed.fwhm is not None
    ascending = np.argsort(listed.wavelengths)
    band_indices = ascending[listed.wavelengths[ascending] > 0]

    # The stored values span the range from the least to the greatest reflectance.
    least = float(np.ravel(file.attrs[f"L2Scale{detector}Min"])[0])
    greatest = float(np.ravel(file.attrs[f"L2Scale{detector}Max"])[0])
    return Detector(
        source=source,
        image_shape=(rows, cols),
        band_indices=band_indices,
        wavelengths=listed.wavelengths[band_indices],
        fwhm=listed.fwhm[band_indices],
        gains=np.full(len(band_indices), (greatest - least) / LARGEST_STORED_VALUE),
        offsets=np.full(len(band_indices), least),
    )


def _read_grid(attributes: Any, shape: tuple[int, int]) -> Grid:
    """Return the grid of an image of (rows, cols), from the centres of its corner pixels."""
    eastings = _corner_coordinates(attributes, "easting")
    northings = _corner_coordinates(attributes, "northing")
    if not eastings or not northings:
        raise InputError("The product gives no corner positions (Product_ULcorner_easting and the like).")

    rows, cols = shape
    width = _pixel_size(eastings, cols)
    height = _pixel_size(northings, rows)
    left = min(eastings) - width / 2
    top = max(northings) + height / 2
    epsg_code = int(number_attribute(attributes, "Epsg_Code"))
    return Grid(shape, Affine(width, 0, left, 0, -height, top), parse_crs(f"EPSG:{epsg_code}"))


def _corner_coordinates(attributes: Any, axis: str) -> list[float]:
    """Return the "easting" or the "northing" of each corner that the product gives."""
    keys = [f"Product_{corner}corner_{axis}" for corner in ("UL", "UR", "LL", "LR")]
    return [number_attribute(attributes, key) for key in keys if key in attributes]


def _pixel_size(corners: list[float], pixel_count: int) -> float:
    """Return the size of a pixel along one axis, from the centres of the corner pixels.

    The corners are float32, which rounds a northing to half a metre. So the nominal size applies if it fits them.
    """
    span = max(corners) - min(corners)
    if span == 0 or pixel_count == 1:
        return NOMINAL_PIXEL_METRES
    largest_coordinate = max(abs(corner) for corner in corners)
    rounding_error = float(np.spacing(np.float32(largest_coordinate)))
    nominal_span = (pixel_count - 1) * NOMINAL_PIXEL_METRES
    if abs(span - nominal_span) <= 2 * rounding_error:
        return NOMINAL_PIXEL_METRES
    return span / (pixel_count - 1)
