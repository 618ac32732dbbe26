"""Read compressed files, and unpack those that cannot be read a window at a time."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from unmix.data.cube import Source
from unmix.data.grid import Grid, Window
from unmix.read.cubes.raw import RawSource, write_window
from unmix.utils.arrays import Array
from unmix.utils.files import reading

MAX_CHUNK_STACK_BYTES = 128 << 20
"""The most memory that the rows and columns of one chunk may take, with all their bands."""


class ChunkedSource(Source):
    """A file that is stored in chunks, and that can be read a few bands at a time.

    Attributes
    ----------
    path : Path
        The file.
    shape : tuple of int
        The numbers of rows, columns and bands.
    chunk_bands : int
        The number of bands that are decompressed together.
    """

    path: Path
    shape: tuple[int, int, int]
    chunk_bands: int

    def read_bands(self, window: Window, bands: slice) -> Array:
        """Return the stored values of some bands in a window, as (rows, cols, bands)."""
        raise NotImplementedError

    def read(self, window: Window) -> Array:
        """Return the stored values of all bands in a window, as (rows, cols, bands)."""
        return self.read_bands(window, slice(0, self.shape[2]))

    def streamable(self) -> Source:
        """Return a source of the same values that can be read in windows of bounded memory.

        That is usually this source itself. If all the bands of one chunk are too much to hold, as when each band is
        one chunk, the result reads from an unpacked copy.
        """
        bands = self.shape[2]
        chunk_rows, chunk_cols = self.chunk
        stack_bytes = chunk_rows * chunk_cols * bands * self.dtype.itemsize
        if stack_bytes <= MAX_CHUNK_STACK_BYTES or self.chunk_bands >= bands:
            return self
        layout = RawSource(self.path, self.shape, self.dtype, "bsq")
        return UnpackedSource(layout, self._write_as_bsq)

    def _write_as_bsq(self, file: BinaryIO) -> None:
        """Write all the values to a file in band-sequential order, one chunk at a time."""
        rows, cols, bands = self.shape
        for first_band in range(0, bands, self.chunk_bands):
            chunk_bands = slice(first_band, min(first_band + self.chunk_bands, bands))
            for window in Grid((rows, cols)).tiles(*self.chunk):
                planes = self.read_bands(window, chunk_bands).transpose(2, 0, 1)
                for band, plane in enumerate(planes, start=first_band):
                    # A BSQ file is one tall image, with each band below the one before.
                    write_window(file, cols, window.moved(band * rows, 0), np.ascontiguousarray(plane))


class UnpackedSource(Source):
    """A compressed file that is unpacked to a temporary file at the first read, so that it is decompressed once.

    Parameters
    ----------
    layout : RawSource
        The path of the compressed file, with the shape, type and interleave of the unpacked values.
    unpack : callable
        Writes the unpacked values to the open file that it is given.
    """

    def __init__(self, layout: RawSource, unpack: Callable[[BinaryIO], None]) -> None:
        self.layout = layout
        self.unpack = unpack
        self.dtype = layout.dtype
        self._lock = threading.Lock()
        self._copy: RawSource | None = None

    def read(self, window: Window) -> Array:
        """Return the stored values of a window, as (rows, cols, bands)."""
        return self._unpacked_copy().read(window)

    def close(self) -> None:
        """Let go of the temporary file, which removes it. A later read unpacks the file again."""
        self._copy = None

    def _unpacked_copy(self) -> RawSource:
        """Return the unpacked copy, and make it first if there is none."""
        with self._lock, reading(self.layout.path):
            if self._copy is None:
                copy = self.layout.empty_copy()
                with copy.path.open("r+b") as file:
                    self.unpack(file)
                self._copy = copy
            return self._copy

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the source without its lock and its temporary file."""
        return UnpackedSource, (self.layout, self.unpack)
