"""Open the image objects of the ``spectral`` package as cubes."""

import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import ArraySource, Cube, Encoding, Source
from unmix.data.grid import Grid, Window
from unmix.read.cubes.envi import envi_cube
from unmix.read.cubes.envi.header import Header
from unmix.read.cubes.envi.map_info import grid_from_header
from unmix.utils.arrays import Array


def is_spectral_image(image: object) -> bool:
    """Tell whether an object is an image of the ``spectral`` package, without importing that package."""
    return type(image).__module__.startswith("spectral.") and hasattr(image, "read_subregion")


def open_spectral_image(image: Any) -> Cube:
    """Open an image of the ``spectral`` package: a file, a loaded array, a sub-image or a transformed image."""
    from spectral.io import bilfile, bipfile, bsqfile, spyfile

    is_entire_file = isinstance(image, bsqfile.BsqFile | bilfile.BilFile | bipfile.BipFile)
    if is_entire_file and envi_cube.recognises(Path(image.filename)):
        return envi_cube.open_envi(Path(image.filename))  # spectral misreads some ENVI files

    rows, cols, band_count = image.shape
    is_transformed = isinstance(image, spyfile.TransformedImage)
    metadata = getattr(image, "metadata", None)
    if is_transformed or not metadata:
        metadata = {}
    header = Header.of(metadata)

    grid, notes = grid_from_header(header, (rows, cols))
    full_image = image
    if getattr(image, "parent", None):  # a sub-image, whose metadata is that of its parent
        full_image = image.parent
        full_grid = Grid(full_image.shape[:2], grid.transform, grid.crs)
        grid = full_grid.crop(Window(image.row_offset, image.col_offset, rows, cols))

    bands = header.bands(band_count)
    if bands.wavelengths is None and not is_transformed:
        bands = _with_band_centres(bands, full_image)

    source: Source
    if isinstance(image, np.ndarray):
        source = ArraySource(np.asarray(image))
    else:
        source = SpectralSource(image)

    files: tuple[Path, ...] = ()
    if getattr(image, "filename", None):
        files = (Path(image.filename),)
    return Cube(source, bands, grid, _remaining_encoding(header, band_count), "spectral image", files, notes)


def _with_band_centres(bands: Bands, image: Any) -> Bands:
    """Return the bands with the centres and widths in an image's ``bands`` attribute, if it has any."""
    band_info = getattr(image, "bands", None)
    if band_info is None or band_info.centers is None:
        return bands
    with_centres = Bands.from_file(bands.count, band_info.centers, band_info.bandwidths, bands.declared_good)
    return replace(with_centres, names=bands.names)


def _remaining_encoding(header: Header, band_count: int) -> Encoding:
    """Return the part of a header's encoding that ``spectral`` has not applied.

    ``spectral`` divides all values by the reflectance scale factor, even the no-data value, but applies no gains.
    """
    scale = header.reflectance_scale_factor
    declared = header.encoding(band_count)
    nodata = declared.nodata
    if nodata is not None:
        nodata /= scale
    return Encoding(declared.gain * scale, declared.offset, nodata)


class SpectralSource(Source):
    """The values of an image that ``spectral`` reads on demand."""

    _lock = threading.Lock()  # an image has only one position in its file

    def __init__(self, image: Any) -> None:
        self.image = image
        self.dtype = self.read(Window(0, 0, 1, 1)).dtype

    def read(self, window: Window) -> Array:
        """Return the values of a window, as (rows, cols, bands)."""
        with self._lock:
            values = np.asarray(self.image.read_subregion(*window.ranges))
        return values.reshape(window.height, window.width, -1)
