"""Read and write windows of uncompressed values that lie in a file in BSQ, BIL or BIP order."""

import io
import math
from dataclasses import dataclass, replace
from operator import mul
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from unmix.data.cube import BLOCK_BYTES, Source
from unmix.data.grid import Grid, Window
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError
from unmix.utils.files import reading
from unmix.utils.temporary import temporary_file

FILE_AXES = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
"""For each interleave, the file's axes from the slowest to the fastest. 0 is rows, 1 is columns and 2 is bands."""

MIN_SEEK_BYTES = 16 << 10
"""A gap of up to this size between the wanted parts of two rows is read and discarded. A larger one is skipped."""

READ_BUFFER_BYTES = 4096
"""Python's default buffer, which is 128 KiB from version 3.14, would be filled for each short run of values."""


@dataclass(eq=False)
class RawSource(Source):
    """A cube's uncompressed values in a file.

    The values are read with ordinary reads. The pages of a memory map would count as memory that the process uses.

    Attributes
    ----------
    path : Path
        The data file.
    shape : tuple of int
        The numbers of rows, columns and bands.
    dtype : numpy.dtype
        The type of the values, with their byte order.
    interleave : str
        "bsq", "bil" or "bip".
    offset : int
        The number of bytes before the first value.
    """

    path: Path
    shape: tuple[int, int, int]
    dtype: np.dtype[Any]
    interleave: str
    offset: int = 0

    def read(self, window: Window) -> Array:
        """Return the stored values of a window, as (rows, cols, bands)."""
        _, cols, bands = self.shape
        row_bytes = cols * bands * self.dtype.itemsize
        gap_bytes = (cols - window.width) * self.dtype.itemsize
        if self.interleave == "bip":
            gap_bytes *= bands

        if window.width == cols or gap_bytes > MIN_SEEK_BYTES or row_bytes > BLOCK_BYTES:
            return self._read_runs(window)
        return self._read_full_rows_and_crop(window, rows_per_read=BLOCK_BYTES // row_bytes)

    def empty_copy(self) -> "RawSource":
        """Return a source of the same layout in an empty temporary file.

        The file is removed when nothing refers to the new source any more.
        """
        copy = replace(self)
        copy.path = temporary_file(copy)
        return copy

    def _read_runs(self, window: Window) -> Array:
        """Read a window with one read for each run. A run is a stretch of wanted values without a gap in the file."""
        axes = FILE_AXES[self.interleave]
        values = self._allocate(window.height, window.width)
        values_in_file_order = values.transpose(axes)

        # These lists have one entry for each axis of the file, from the slowest to the fastest.
        file_shape = [self.shape[axis] for axis in axes]
        window_corner = [(window.row, window.col, 0)[axis] for axis in axes]
        byte_strides = [math.prod(file_shape[axis + 1 :]) * self.dtype.itemsize for axis in range(3)]
        corner_position = self.offset + sum(map(mul, window_corner, byte_strides))

        # A run spans the last axis that the window covers only in part, and all the axes after that one.
        partial_axes = [axis for axis in range(3) if values_in_file_order.shape[axis] < file_shape[axis]]
        first_run_axis = max(partial_axes, default=0)

        with reading(self.path), io.BufferedReader(io.FileIO(self.path), READ_BUFFER_BYTES) as file:
            for run_index in np.ndindex(values_in_file_order.shape[:first_run_axis]):
                run = values_in_file_order[run_index]
                file.seek(corner_position + sum(map(mul, run_index, byte_strides)))
                bytes_read = file.readinto(run.view(np.uint8).data)
                if bytes_read != run.nbytes:
                    raise InputError(
                        "The file became shorter while it was being read. Check that no other program is changing it."
                    )
        return values

    def _read_full_rows_and_crop(self, window: Window, rows_per_read: int) -> Array:
        """Read a window by reading its rows at the file's full width, and keeping the window's columns."""
        cols = self.shape[1]
        _, wanted_cols = window.slices
        values = self._allocate(window.height, window.width)
        for strip in Grid((window.height, cols)).tiles(rows_per_read, cols):
            strip_rows, _ = strip.slices
            strip_in_file = strip.moved(window.row, 0)
            values[strip_rows] = self._read_runs(strip_in_file)[:, wanted_cols]
        return values

    def _allocate(self, rows: int, cols: int) -> Array:
        """Return an empty (rows, cols, bands) array whose memory is in the same order as the file."""
        axes = FILE_AXES[self.interleave]
        shape = (rows, cols, self.shape[2])
        in_file_order = np.empty([shape[axis] for axis in axes], self.dtype)
        return in_file_order.transpose(np.argsort(axes))


def write_window(file: BinaryIO, cols: int, window: Window, values: Array) -> None:
    """Write (rows, cols) or (rows, cols, bands) values to their window in a file whose rows have ``cols`` pixels."""
    pixel_bytes = math.prod(values.shape[2:]) * values.itemsize
    if window.width == cols and values.flags.c_contiguous:
        file.seek((window.row * cols + window.col) * pixel_bytes)
        file.write(np.asarray(values).view(np.uint8).data)
        return

    # Going row by row, no more than one row is ever copied.
    for row, row_values in enumerate(values, start=window.row):
        file.seek((row * cols + window.col) * pixel_bytes)
        file.write(np.ascontiguousarray(row_values).view(np.uint8).data)
