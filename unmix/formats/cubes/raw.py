"""Uncompressed values on disk, and temporary copies of files that cannot be read a block at a time."""

import tempfile
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from unmix.core.arrays import Array
from unmix.core.cube import BLOCK_BYTES, Source
from unmix.core.errors import InputError
from unmix.core.grid import Window
from unmix.formats.files import reading

AXES = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
"""The file's axes, as positions in (rows, cols, bands)."""
LARGEST_CHUNK_STACK = 128 << 20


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
        if window.width == cols:
            return self._read_rows(window.row, window.height)
        values = self._allocate(window.height, window.width)
        step = max(1, BLOCK_BYTES // (cols * bands * self.dtype.itemsize))
        for top in range(0, window.height, step):
            rows = self._read_rows(window.row + top, min(step, window.height - top))
            values[top : top + step] = rows[:, window.slices[1]]
        return values

    def _allocate(self, rows: int, cols: int) -> Array:
        axes, shape = AXES[self.interleave], (rows, cols, self.shape[2])
        return np.empty([shape[axis] for axis in axes], self.dtype).transpose(np.argsort(axes))

    def _read_rows(self, top: int, height: int) -> Array:
        rows, cols, _ = self.shape
        values = self._allocate(height, cols)
        in_file_order = values.transpose(AXES[self.interleave])
        runs = in_file_order if self.interleave == "bsq" else in_file_order[None]
        row_bytes = runs[0].nbytes // height
        with reading(self.path), self.path.open("rb") as file:
            for index, run in enumerate(runs):
                file.seek(self.offset + (index * rows + top) * row_bytes)
                if file.readinto(run.view(np.uint8)) != run.nbytes:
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
                with tempfile.NamedTemporaryFile(prefix="unmix-", delete=False) as file:
                    self._remove = weakref.finalize(self, Path(file.name).unlink, missing_ok=True)
                    self.unpack(file)  # type: ignore[arg-type]
                self._copy = replace(self.layout, path=Path(file.name))
            copy = self._copy
        return copy.read(window)

    def close(self) -> None:
        if self._copy is not None:
            self._copy = None
            self._remove()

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
        (rows, cols, bands), (height, width) = self.shape, self.chunk
        for first in range(0, bands, self.chunk_bands):
            for top in range(0, rows, height):
                for left in range(0, cols, width):
                    window = Window(top, left, min(height, rows - top), min(width, cols - left))
                    chunk = self.read_bands(window, slice(first, min(first + self.chunk_bands, bands)))
                    for band, plane in enumerate(chunk.transpose(2, 0, 1), first):
                        for row, run in enumerate([plane] if window.width == cols else plane, top):
                            file.seek(((band * rows + row) * cols + left) * self.dtype.itemsize)
                            file.write(run.tobytes())
