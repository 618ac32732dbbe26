"""Convert a laboratory camera's counts to reflectance, with a white reference and a dark reference."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from unmix.data.cube import Cube, Encoding, Source, cube_from_array
from unmix.data.grid import Window
from unmix.data.pairing import pairs_in_order
from unmix.read.cubes.opening import open_cube
from unmix.read.cubes.views import stored_dtype
from unmix.utils.arrays import Array, Floats, as_floats
from unmix.utils.errors import InputError

Reference = Cube | Floats
"""A frame of the cube's size, or one line of (cols, bands) that applies to every row."""


def calibrate_to_reflectance(cube: Cube, white: Any, dark: Any = None) -> Cube:
    """Return the cube as reflectance: (counts − dark) / (white − dark).

    Each reference is a path, a cube or an array of counts. A reference of the cube's size applies pixel by pixel. If
    it has another number of rows, its rows are averaged. A reference may also be one spectrum.
    """
    with ExitStack() as opened_images:
        white_image = _open_image(white, "white", opened_images)
        white_reference = _as_reference(white_image, cube, "white")
        files = [*cube.files, *white_image.files]

        dark_reference: Reference
        if dark is None:
            dark_reference = np.zeros(cube.shape[1:], np.float32)  # 0, whatever offset the cube declares
        else:
            dark_image = _open_image(dark, "dark", opened_images)
            dark_reference = _as_reference(dark_image, cube, "dark")
            files.extend(dark_image.files)

        source = CalibratedSource(cube, white_reference, dark_reference)
        if not source.has_light():
            raise InputError("`white` is nowhere brighter than `dark`, or is saturated everywhere. Are they swapped?")

    return replace(
        cube,
        source=source,
        encoding=Encoding.of(cube.bands.count),
        format=f"{cube.format}, calibrated",
        files=tuple(dict.fromkeys(files)),
        origin=(0, 0),
    )


class CalibratedSource(Source):
    """A cube's counts as reflectance, computed as they are read. Values that cannot be calibrated are NaN."""

    def __init__(self, cube: Cube, white: Reference, dark: Reference) -> None:
        self.cube = cube
        self.white = white
        self.dark = dark
        self.dtype = np.dtype(np.float32)
        self.chunk = cube.source.chunk

    def read(self, window: Window) -> Array:
        """Return the reflectance in a window, as (rows, cols, bands)."""
        dark, white_minus_dark = self._dark_and_range(window)
        values = _read_counts(self.cube, window)
        values -= dark
        values /= white_minus_dark
        return values

    def has_light(self) -> bool:
        """Tell whether the white reference is brighter than the dark one anywhere."""
        for window in self.cube.blocks():
            _, white_minus_dark = self._dark_and_range(window)
            if np.isfinite(white_minus_dark).any():
                return True
        return False

    def close(self) -> None:
        """Release the files of the cube and of its references."""
        for image in (self.cube, self.white, self.dark):
            if isinstance(image, Cube):
                image.close()

    def _dark_and_range(self, window: Window) -> tuple[Floats, Floats]:
        """Return the dark counts in a window, and white − dark, which is NaN where white is not the brighter."""
        white = _reference_counts(self.white, window)
        dark = _reference_counts(self.dark, window)
        return dark, np.where(white > dark, white - dark, np.float32(np.nan))


def _open_image(reference: Any, option: str, opened_images: ExitStack) -> Cube:
    """Return the value of an option as a cube. One that is opened here is closed with ``opened_images``."""
    if isinstance(reference, Cube):
        return reference
    if isinstance(reference, np.ndarray):
        image = cube_from_array(reference)
    elif isinstance(reference, list | tuple):
        image = cube_from_array(as_floats(reference, f"`{option}`"))
    else:
        image = open_cube(reference)
    return opened_images.enter_context(image)


def _as_reference(image: Cube, cube: Cube, option: str) -> Reference:
    """Return an image as a reference for a cube: the image itself if it has the cube's size, or else its mean row."""
    _check_fits(image, cube, option)
    # Unless both declare a scale or an offset, both hold the same plain counts.
    if not (image.encoding.converts and cube.encoding.converts):
        image = replace(image, encoding=replace(cube.encoding, nodata=image.encoding.nodata))
    if image.shape == cube.shape:
        return image
    return np.broadcast_to(_mean_row(image), cube.shape[1:])


def _check_fits(image: Cube, cube: Cube, option: str) -> None:
    """Refuse a reference whose bands or width differ from the cube's."""
    rows, cols, bands = image.shape
    if bands != cube.bands.count:
        raise InputError(f"`{option}` has {bands} bands, and the cube has {cube.bands.count}.")
    if not pairs_in_order(image.bands, cube.bands):
        raise InputError(f"`{option}` has other wavelengths than the cube, so it was taken with other settings.")
    is_one_spectrum = rows == 1 and cols == 1
    if cols != cube.shape[1] and not is_one_spectrum:
        raise InputError(
            f"`{option}` has {cols} columns, and the cube has {cube.shape[1]}. "
            "A reference must be scan lines of the cube's width, a frame of the cube's size, or one spectrum."
        )


def _mean_row(image: Cube) -> Floats:
    """Return the mean of an image's rows as (cols, bands), without its missing and saturated values."""
    _, cols, bands = image.shape
    total = np.zeros((cols, bands))
    count = np.zeros((cols, bands))
    for window in image.blocks():
        _, window_cols = window.slices
        values = _read_counts(image, window)
        total[window_cols] += np.nansum(values, axis=0, dtype=np.float64)
        count[window_cols] += np.isfinite(values).sum(axis=0)
    mean = total / np.where(count > 0, count, np.nan)
    return mean.astype(np.float32)


def _reference_counts(reference: Reference, window: Window) -> Floats:
    """Return a reference's counts in a window: (rows, cols, bands) for a frame, and (cols, bands) for a line."""
    if isinstance(reference, Cube):
        return _read_counts(reference, window)
    _, window_cols = window.slices
    return reference[window_cols]


def _read_counts(image: Cube, window: Window) -> Floats:
    """Return the counts in a window as (rows, cols, bands), with NaN where they are missing or saturated."""
    stored = image.read_stored(window)
    file_dtype = stored_dtype(image.source)
    encoding = image.encoding

    counts = stored.astype(np.float32)
    if encoding.nodata is not None:
        counts[stored == encoding.nodata_as(stored.dtype)] = np.nan
    if file_dtype.kind in "iu":
        saturated_count = np.iinfo(file_dtype).max
        counts[stored == saturated_count] = np.nan
    if encoding.converts:
        counts *= encoding.gain
        counts += encoding.offset
    return counts
