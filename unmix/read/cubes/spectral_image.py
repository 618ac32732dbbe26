"""Image objects of the ``spectral`` package."""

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


class SpectralSource(Source):
    _lock = threading.Lock()  # an image has one file position

    def __init__(self, image: Any) -> None:
        self.image = image
        self.dtype = self.read(Window(0, 0, 1, 1)).dtype

    def read(self, window: Window) -> Array:
        with self._lock:
            return np.asarray(self.image.read_subregion(*window.ranges)).reshape(window.height, window.width, -1)


def is_spectral_image(image: object) -> bool:
    return type(image).__module__.startswith("spectral.") and hasattr(image, "read_subregion")


def open_spectral_image(image: Any) -> Cube:
    from spectral.io import bilfile, bipfile, bsqfile, spyfile

    whole_file = isinstance(image, bsqfile.BsqFile | bilfile.BilFile | bipfile.BipFile)
    if whole_file and envi_cube.recognises(Path(image.filename)):
        return envi_cube.open_envi(Path(image.filename))  # spectral misreads some of these
    rows, cols, count = image.shape
    transformed = isinstance(image, spyfile.TransformedImage)
    header = Header.of({} if transformed else getattr(image, "metadata", None) or {})
    grid, notes = grid_from_header(header, (rows, cols))
    if parent := getattr(image, "parent", None):
        whole = Grid(parent.shape[:2], grid.transform, grid.crs)
        grid = whole.crop(Window(image.row_offset, image.col_offset, rows, cols))
    bands, known = header.bands(count), getattr(parent or image, "bands", None)
    if bands.wavelengths is None and not transformed and known is not None and known.centers is not None:
        bands = replace(Bands.from_file(count, known.centers, known.bandwidths, bands.declared_good), names=bands.names)

    # spectral has divided by the scale factor already, fill included, but applies no gains.
    source = ArraySource(np.asarray(image)) if isinstance(image, np.ndarray) else SpectralSource(image)
    scale, declared = header.number("reflectance scale factor") or 1.0, header.encoding(count)
    nodata = None if declared.nodata is None else declared.nodata / scale
    encoding = Encoding(declared.gain * scale, declared.offset, nodata)
    files = (Path(image.filename),) if getattr(image, "filename", None) else ()
    return Cube(source, bands, grid, encoding, "spectral image", files, notes)
