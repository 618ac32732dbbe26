"""Arrays with named dimensions, as HDF5, netCDF and Zarr keep them, and reading one as a cube."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.cube import Source, check_dimensions
from unmix.data.grid import Window
from unmix.read.cubes.cache import CachedSource
from unmix.read.cubes.netcdf.dimensions import BANDS, COLUMNS, ROWS, TIME_NAMES
from unmix.read.cubes.raw import AXES, ChunkedSource, RawSource
from unmix.read.cubes.views import TransposedSource
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError

DAMAGE_ERRORS = (ValueError, TypeError, LookupError, RuntimeError)
"""What h5py, SciPy and zarr raise on a damaged file."""
Axes = Sequence[int | None]
"""For each axis of an array: ROWS, COLUMNS, BANDS, or None for an extra one, such as time."""


@dataclass(frozen=True, eq=False)
class Variable(ABC):
    """An array in a file. It holds nothing open, so it can be pickled."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    dimensions: tuple[str, ...]
    """Empty for those that have no name."""
    attributes: Mapping[str, Any]
    chunks: tuple[int, ...] | None = None
    offset: int | None = None
    """Where the values start in the file, if they lie there plainly, one after the other."""
    is_compressed: bool = False
    first: int = 0
    """Which image is read along an extra axis."""

    @abstractmethod
    def read(self, index: Any = ...) -> Array: ...

    @property
    def own_name(self) -> str:
        """Its name without its group."""
        return self.name.rpartition("/")[2]

    @property
    def sizes(self) -> dict[Any, int]:
        """As xarray has them. A dimension with no name of its own goes by its position."""
        names = ["time" if name in TIME_NAMES else name for name in self.dimensions]
        keys = (name if name and names.count(name) == 1 else axis for axis, name in enumerate(names))
        return dict(zip(keys, self.shape, strict=True))

    def at_time(self, index: int) -> "Variable":
        """One date of a series. If the dates lie one after the other in the file, it is still read plainly."""
        if self.offset is None or next(iter(self.sizes)) != "time":
            return replace(self, offset=None, first=index)
        return replace(self, offset=self.offset + index * math.prod(self.shape[1:]) * self.dtype.itemsize)

    def as_cube(self, axes: Axes) -> tuple[Source, tuple[int, int, int]]:
        """Its values, and their (rows, cols, bands)."""
        if self.dtype.kind not in "fiub" or len(axes) != len(self.shape):
            raise InputError(f"'{self.name}' is not a cube of numbers: it is {self.dtype}, {self.shape}.")
        rows, cols, bands = (int(self.shape[axes.index(role)]) if role in axes else 1 for role in range(3))
        check_dimensions(rows, cols, bands)
        if axes.index(ROWS) > axes.index(COLUMNS):
            swapped = [{ROWS: COLUMNS, COLUMNS: ROWS}.get(role, role) if role is not None else None for role in axes]
            return TransposedSource(self.as_cube(swapped)[0], rows), (rows, cols, bands)
        if self.offset is None:
            chunked = VariableSource(self, axes, (rows, cols, bands))
            source = chunked.streamable()
            is_cached = self.is_compressed and source is chunked
            return CachedSource(chunked, chunked.shape, self.path) if is_cached else source, chunked.shape
        # Plain reads run in parallel, which h5py's do not.
        order = tuple(role for role in axes if role is not None)
        interleave = next((name for name in AXES if AXES[name] == order), "bsq")
        return RawSource(self.path, (rows, cols, bands), self.dtype, interleave, self.offset), (rows, cols, bands)


class VariableSource(ChunkedSource):
    def __init__(self, variable: Variable, axes: Axes, shape: tuple[int, int, int]) -> None:
        self.variable, self.axes = variable, axes
        self.path, self.shape, self.dtype = variable.path, shape, variable.dtype
        chunks = dict(zip(axes, variable.chunks or (), strict=False))
        rows, cols, self.chunk_bands = (min(chunks.get(role, 1), shape[role]) for role in range(3))
        self.chunk = (rows, cols)

    def read_bands(self, window: Window, bands: slice) -> Array:
        wanted = (*window.slices, bands)
        values = self.variable.read(tuple(self.variable.first if role is None else wanted[role] for role in self.axes))
        values = values.astype(self.dtype, copy=False).transpose(np.argsort([r for r in self.axes if r is not None]))
        return values if BANDS in self.axes else values[..., None]
