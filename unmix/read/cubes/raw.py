"""Uncompressed values on disk, and temporary copies of files that cannot be read a block at a time."""

import io
import math
import operator
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from unmix.data.cube import BLOCK_BYTES, Source
from unmix.data.grid import Grid, Window
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError
from unmix.utils.files import reading
from unmix.utils.temporary import temporary_file

AXES = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
"""The file's axes, as positions in (rows, cols, bands)."""
LARGEST_CHUNK_STACK = 128 << 20
MIN_SEEK_BYTES = 16 << 10


@dataclass(eq=False)
class RawSource(Source):
    """Plain reads, not a memory map, whose pages would count against the process."""

    path: Path
    shape: tuple[int, int, int]
    dtype: np.dtype[Any]
    interleave: str
    offset: int = 0

    def read(self, window: Window) -> Array:
        _, cols, bands = self.shape
        row_bytes = cols * bands * self.dtype.itemsize
        skipped_bytes = (cols - window.width) * self.dtype.itemsize * (bands if self.interleave == "bip" else 1)
        if window.width == cols or skipped_bytes > MIN_SEEK_BYTES or row_bytes > BLOCK_BYTES:
            return self._read_runs(window)
        values = self._allocate(window.height, window.width)
        for part in Grid((window.height, cols)).tiles(BLOCK_BYTES // row_bytes, cols):
            values[part.slices[0]] = self._read_runs(part.moved(window.row, 0))[:, window.slices[1]]
        return values

    def empty_copy(self) -> "RawSource":
        """The same layout in a temporary file, which goes when nothing refers to the copy."""
        copy = replace(self)
        copy.path = temporary_file(copy)
        return copy

    def _allocate(self, rows: int, cols: int) -> Array:
        axes, shape = AXES[self.interleave], (rows, cols, self.shape[2])
        return np.empty([shape[axis] for axis in axes], self.dtype).transpose(np.argsort(axes))

    def _read_runs(self, window: Window) -> Array:
        """One read for each run of values that lie together in the file."""
        axes, values = AXES[self.interleave], self._allocate(window.height, window.width)
        in_file_order = values.transpose(axes)
        sizes = [self.shape[axis] for axis in axes]
        corner = [(window.row, window.col, 0)[axis] for axis in axes]
        strides = [math.prod(sizes[axis + 1 :]) * self.dtype.itemsize for axis in range(3)]
        first = self.offset + sum(map(operator.mul, corner, strides))
        # The last axis that the window cuts, and those after it, make one run.
        cut = max((axis for axis in range(3) if in_file_order.shape[axis] < sizes[axis]), default=0)
        # Python's own buffer, 128 KiB from 3.14, would be filled for each short run.
        with reading(self.path), io.BufferedReader(io.FileIO(self.path), 4096) as file:
            for index in np.ndindex(in_file_order.shape[:cut]):
                run = in_file_order[index]
                file.seek(first + sum(map(operator.mul, index, strides)))
                if file.readinto(run.view(np.uint8).data) != run.nbytes:
                    raise InputError("It became shorter while it was being read.")
        return values


class UnpackedSource(Source):
    """Unpacks a file to a temporary one at the first read, so that no pass decompresses it again."""

    def __init__(self, layout: RawSource, unpack: Callable[[BinaryIO], None]) -> None:
        self.layout, self.unpack, self.dtype = layout, unpack, layout.dtype
        self._lock = threading.Lock()
        self._copy: RawSource | None = None

    def read(self, window: Window) -> Array:
        with self._lock, reading(self.layout.path):
            if self._copy is None:
                copy = self.layout.empty_copy()
                with copy.path.open("r+b") as file:
                    self.unpack(file)
                self._copy = copy
            copy = self._copy
        return copy.read(window)

    def close(self) -> None:
        self._copy = None

    def __reduce__(self) -> tuple[Any, ...]:
        return UnpackedSource, (self.layout, self.unpack)


class ChunkedSource(Source):
    """A compressed file that can also be read a few bands at a time."""

    path: Path
    shape: tuple[int, int, int]
    chunk_bands: int

    def read_bands(self, window: Window, bands: slice) -> Array:
        raise NotImplementedError

    def read(self, window: Window) -> Array:
        return self.read_bands(window, slice(0, self.shape[2]))

    def streamable(self) -> Source:
        """Itself, unless all the bands of one chunk are too much to hold, as with a chunk per band."""
        bands = self.shape[2]
        stack = self.chunk[0] * self.chunk[1] * bands * self.dtype.itemsize
        if stack <= LARGEST_CHUNK_STACK or self.chunk_bands >= bands:
            return self
        return UnpackedSource(RawSource(self.path, self.shape, self.dtype, "bsq"), self._unpack)

    def _unpack(self, file: BinaryIO) -> None:
        rows, cols, bands = self.shape
        for first in range(0, bands, self.chunk_bands):
            for window in Grid((rows, cols)).tiles(*self.chunk):
                chunk = self.read_bands(window, slice(first, min(first + self.chunk_bands, bands)))
                for band, plane in enumerate(chunk.transpose(2, 0, 1), first):
                    write_window(file, cols, window.moved(band * rows, 0), np.ascontiguousarray(plane))


def write_window(file: BinaryIO, cols: int, window: Window, values: Array) -> None:
    """Put (rows, cols) or (rows, cols, bands) values in their place, in a file of rows that are ``cols`` wide."""
    pixel_bytes = math.prod(values.shape[2:]) * values.itemsize
    is_one_run = window.width == cols and values.flags.c_contiguous  # otherwise only a row is copied at a time
    for row, run in enumerate([values] if is_one_run else values, window.row):
        file.seek((row * cols + window.col) * pixel_bytes)
        file.write(np.ascontiguousarray(run).view(np.uint8).data)
