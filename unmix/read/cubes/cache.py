"""Caching decompressed pixels in a temporary file, since a run passes over a cube up to three times."""

import math
import shutil
import tempfile
import threading
from copy import copy as shallow_copy
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.cube import Source
from unmix.data.grid import Window
from unmix.read.cubes.raw import RawSource, write_window
from unmix.utils.arrays import Array

MIN_BYTES, MAX_BYTES = 16 << 20, 4 << 30
SHARE_OF_FREE_SPACE = 0.25


class CachedSource(Source):
    """It only saves time. Where there is no space for the copy, every pass decompresses the cube."""

    def __init__(self, source: Source, shape: tuple[int, int, int], path: Path) -> None:
        self.source, self.shape, self.path, self.dtype, self.chunk = source, shape, path, source.dtype, source.chunk
        self._lock, self._is_decided = threading.Lock(), False
        self._copy: RawSource | None = None

    def read(self, window: Window) -> Array:
        with self._lock:
            if not self._is_decided:
                self._is_decided, self._copy = True, self._new_copy()
        if (copy := self._copy) is None:
            return self.source.read(window)
        spans = zip(window.ranges, self.chunk, strict=True)
        chunks = tuple(slice(start // step, -(-stop // step)) for (start, stop), step in spans)
        if self._is_cached[chunks].all():
            return copy.read(window)
        (top, bottom), (left, right) = (
            (own.start * step, min(own.stop * step, size))
            for own, step, size in zip(chunks, self.chunk, copy.shape, strict=False)
        )
        values = self.source.read(whole := Window(top, left, bottom - top, right - left))
        try:
            with copy.path.open("r+b") as file:
                write_window(file, copy.shape[1], whole, values)
            self._is_cached[chunks] = True
        except OSError:
            self._copy = None
        return values[window.moved(-top, -left).slices]

    def _new_copy(self) -> RawSource | None:
        shape = self.shape
        size = math.prod(shape) * self.dtype.itemsize
        try:
            max_size = SHARE_OF_FREE_SPACE * shutil.disk_usage(tempfile.gettempdir()).free
            if not MIN_BYTES <= size <= min(MAX_BYTES, max_size):
                return None
            copy = RawSource(self.path, shape, self.dtype, "bip").empty_copy()
        except OSError:
            return None
        self._is_cached = np.zeros([-(-size // step) for size, step in zip(shape, self.chunk, strict=False)], bool)
        return copy

    def close(self) -> None:
        self._copy, self._is_decided = None, False

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker of a cluster gets the compressed source alone, since it reads each block once."""
        return shallow_copy, (self.source,)
