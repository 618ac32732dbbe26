"""A map and its overviews as compressed tiles. Each is compressed as soon as its last pixel arrives."""

import math
import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from isal import isal_zlib

from unmix.data.grid import Grid, Window
from unmix.utils.arrays import Array, Floats, bands_last, has_value
from unmix.utils.workers import Workers
from unmix.write.statistics import moments

TILE, SMALLEST_TILE, TILE_VALUES = 256, 64, 1 << 20


class Pyramid:
    """Level 0 is the map, and each further level has half the rows and columns. Only a few tiles are in memory."""

    def __init__(self, folder: Path, shape: tuple[int, int], bands: int, dtype: str, nodata: float) -> None:
        self.bands, self.dtype, self.nodata, self.side = bands, np.dtype(dtype), nodata, TILE
        while self.side > SMALLEST_TILE and bands * self.side**2 > TILE_VALUES:
            self.side //= 2
        self.shapes = [shape]
        while max(shape) > self.side:
            self.shapes.append(shape := (-(-shape[0] // 2), -(-shape[1] // 2)))
        self.moments: list[Floats] = []
        """Of each tile of the map."""
        self.spans: dict[tuple[int, Window], tuple[int, int]] = {}
        """By level and tile, the start and the length of its bytes."""
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._unfinished = _Unfinished(folder, bands * self.side**2 * self.dtype.itemsize)

    def tiles(self, level: int) -> list[Window]:
        return list(Grid(self.shapes[level]).tiles(self.side, self.side))

    def write(self, window: Window, values: Array, workers: Workers, level: int = 0) -> None:
        """Take (bands, rows, cols) values."""
        (rows, cols), side, finished = self.shapes[level], self.side, []
        for top in range(window.row // side * side, min(window.row + window.height, rows), side):
            for left in range(window.col // side * side, min(window.col + window.width, cols), side):
                tile = Window(top, left, min(side, rows - top), min(side, cols - left))
                part = tile.overlap(window)
                if self._unfinished.add(level, tile, part, values[:, *part.moved(-window.row, -window.col).slices]):
                    finished.append(tile)
        if finished:
            self.fill(finished, partial(self._unfinished.take, level), workers, level)

    def fill(self, tiles: Sequence[Window], read: Callable[[Window], Array], workers: Workers, level: int = 0) -> None:
        """Take whole tiles from a function, which any thread may call."""
        for tile, (compressed, half, own) in zip(tiles, workers.map(self._encode, (read, level), tiles), strict=True):
            self.spans[level, tile] = self._file.tell(), self._file.write(compressed)
            self.moments += [] if level else [own]
            if level + 1 < len(self.shapes):
                self.write(Window(tile.row // 2, tile.col // 2, *half.shape[1:]), half, workers, level + 1)

    def _encode(self, shared: tuple[Callable[[Window], Array], int], tile: Window) -> tuple[bytes, Array, Floats]:
        read, level = shared
        values = read(tile)
        if not has_value(values, self.nodata).any():
            return self._empty
        if values.shape[1:] != (self.side, self.side):
            margins = ((0, 0), (0, self.side - tile.height), (0, self.side - tile.width))
            values = np.pad(values, margins, constant_values=self.nodata)
        return _compressed(values), _halved(values), moments(values[: 0 if level else None], self.nodata)

    @cached_property
    def _empty(self) -> tuple[bytes, Array, Floats]:
        """Most tiles around a flight line are."""
        values = np.full((self.bands, self.side, self.side), self.nodata, self.dtype)
        return _compressed(values), _halved(values), moments(values, self.nodata)

    def read(self, level: int, tile: Window) -> bytes:
        start, length = self.spans[level, tile]
        self._file.seek(start)
        return self._file.read(length)

    def close(self) -> None:
        with self._file, self._unfinished.file:
            pass


def _compressed(values: Array) -> bytes:
    """This is deflate, which every reader knows, at three times the speed of GDAL's."""
    return isal_zlib.compress(bands_last(values).data, 1)


def _halved(values: Array) -> Array:
    """The mean of the known values in each square of four. Integers are categories, so they are never averaged."""
    if values.dtype.kind != "f":
        return values[:, ::2, ::2]

    def sums(terms: Array) -> Array:
        rows = terms[:, ::2] + terms[:, 1::2]
        return np.asarray(rows[..., ::2] + rows[..., 1::2])

    with np.errstate(all="ignore"):
        if (unknown := np.isnan(values)).any():
            return np.asarray(sums(np.where(unknown, 0, values)) / (4 - sums(unknown.view(np.uint8))))
        return sums(values) / 4


@dataclass
class _Pieces:
    slot: int
    pixels: int = 0
    stored: list[Window] = field(default_factory=list)


class _Unfinished:
    """The pieces of tiles that lack pixels. They wait in a file, since a row of tiles may be too large for memory.

    Each tile has a slot there, which the next one takes over.
    """

    def __init__(self, folder: Path, slot_bytes: int) -> None:
        self.file, self._slot_bytes = tempfile.TemporaryFile(dir=folder), slot_bytes  # noqa: SIM115
        self._lock = threading.Lock()
        self._pieces: dict[tuple[int, Window], _Pieces] = {}
        self._last: dict[tuple[int, Window], tuple[Window, Array]] = {}
        self._free: list[int] = []

    def add(self, level: int, tile: Window, part: Window, values: Array) -> bool:
        """Say whether the tile is now whole."""
        with self._lock:
            if (level, tile) not in self._pieces:
                slot = self._free.pop() if self._free else len(self._pieces) * self._slot_bytes
                self._pieces[level, tile] = _Pieces(slot)
            pieces = self._pieces[level, tile]
            if pieces.pixels + math.prod(part[2:]) == math.prod(tile[2:]):
                self._last[level, tile] = part, values
                return True
            self.file.seek(pieces.slot + pieces.pixels * len(values) * values.itemsize)
            self.file.write(np.ascontiguousarray(values).data)
            pieces.stored.append(part)
            pieces.pixels += math.prod(part[2:])
            return False

    def take(self, level: int, tile: Window) -> Array:
        last, values = self._last.pop((level, tile))
        whole = np.empty((len(values), tile.height, tile.width), values.dtype)
        whole[:, *last.moved(-tile.row, -tile.col).slices] = values
        with self._lock:
            pieces = self._pieces.pop((level, tile))
            self._free.append(pieces.slot)
            self.file.seek(pieces.slot)
            for part in pieces.stored:
                target = whole[:, *part.moved(-tile.row, -tile.col).slices]
                target[:] = np.frombuffer(self.file.read(target.nbytes), whole.dtype).reshape(target.shape)
        return whole
