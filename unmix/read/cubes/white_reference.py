"""Turning a laboratory camera's counts into reflectance, with images of a white panel and of darkness."""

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
"""A frame of the cube's size, or one line of (columns, bands) that serves every row."""


def calibrated(cube: Cube, white: Any, dark: Any = None) -> Cube:
    """The cube as reflectance: (counts − dark) / (white − dark).

    A reference is a path, a cube or an array of counts. With the cube's own size it applies pixel by pixel. With
    another number of rows, its rows are averaged. It may also be one spectrum.
    """
    with ExitStack() as stack:
        files = list(cube.files)

        def read(given: Any, option: str) -> Reference:
            image = _opened(given, option)
            if not isinstance(given, Cube):
                stack.enter_context(image)
            files.extend(image.files)
            return _reference(image, cube, option)

        no_counts = np.zeros(cube.shape[1:], np.float32)  # whatever offset the cube declares
        source = CalibratedSource(cube, read(white, "white"), no_counts if dark is None else read(dark, "dark"))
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
    def __init__(self, cube: Cube, white: Reference, dark: Reference) -> None:
        self.cube, self.white, self.dark = cube, white, dark
        self.dtype, self.chunk = np.dtype(np.float32), cube.source.chunk

    def read(self, window: Window) -> Array:
        dark, span = self._dark_and_span(window)
        values = _counts(self.cube, window)
        values -= dark
        values /= span
        return values

    def _dark_and_span(self, window: Window) -> tuple[Floats, Floats]:
        white, dark = (
            _counts(reference, window) if isinstance(reference, Cube) else reference[window.slices[1]]
            for reference in (self.white, self.dark)
        )
        return dark, np.where(white > dark, white - dark, np.float32(np.nan))

    def has_light(self) -> bool:
        return any(np.isfinite(self._dark_and_span(window)[1]).any() for window in self.cube.blocks())

    def close(self) -> None:
        for part in (self.cube, self.white, self.dark):
            if isinstance(part, Cube):
                part.close()


def _counts(image: Cube, window: Window) -> Floats:
    """Values with NaN where they are missing or saturated."""
    stored, dtype, encoding = image.read_stored(window), stored_dtype(image.source), image.encoding
    values = stored.astype(np.float32)
    if encoding.nodata is not None:
        values[stored == encoding.nodata_as(stored.dtype)] = np.nan
    if dtype.kind in "iu":
        values[stored == np.iinfo(dtype).max] = np.nan
    if encoding.converts:
        values *= encoding.gain
        values += encoding.offset
    return values


def _opened(given: Any, option: str) -> Cube:
    if not isinstance(given, np.ndarray | list | tuple):
        return open_cube(given)
    return cube_from_array(given if isinstance(given, np.ndarray) else as_floats(given, f"`{option}`"))


def _reference(image: Cube, cube: Cube, option: str) -> Reference:
    rows, cols, bands = image.shape
    if bands != cube.bands.count:
        raise InputError(f"`{option}` has {bands} bands, and the cube has {cube.bands.count}.")
    if not pairs_in_order(image.bands, cube.bands):
        raise InputError(f"`{option}` has other wavelengths than the cube, so it was taken with other settings.")
    if cols != cube.shape[1] and (rows, cols) != (1, 1):
        raise InputError(
            f"`{option}` has {cols} columns, and the cube has {cube.shape[1]}. "
            "A reference is scan lines of the cube's width, a frame of its size, or one spectrum."
        )
    if not (image.encoding.converts and cube.encoding.converts):  # then both hold the same plain counts
        image = replace(image, encoding=replace(cube.encoding, nodata=image.encoding.nodata))
    if image.shape == cube.shape:
        return image
    total, count = np.zeros((cols, bands)), np.zeros((cols, bands))
    for window in image.blocks():
        values = _counts(image, window)
        total[window.slices[1]] += np.nansum(values, axis=0, dtype=np.float64)
        count[window.slices[1]] += np.isfinite(values).sum(axis=0)
    mean = total / np.where(count > 0, count, np.nan)
    return np.broadcast_to(mean.astype(np.float32), cube.shape[1:])
