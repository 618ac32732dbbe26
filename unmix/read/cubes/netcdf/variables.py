"""Represent the arrays of HDF5, netCDF and Zarr files in one way, and read such an array as a cube."""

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
from unmix.read.cubes.compressed import ChunkedSource
from unmix.read.cubes.netcdf.dimensions import BANDS, COLUMNS, ROWS, TIME_NAMES
from unmix.read.cubes.raw import FILE_AXES, RawSource
from unmix.read.cubes.views import TransposedSource
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError

DAMAGE_ERRORS = (ValueError, TypeError, LookupError, RuntimeError)
"""The errors that h5py, SciPy and zarr raise for a damaged file."""
Axes = Sequence[int | None]
"""The role of each axis of an array: ROWS, COLUMNS, BANDS, or None for an extra axis, such as time."""


@dataclass(frozen=True, eq=False)
class Variable(ABC):
    """An array in a file. The object holds nothing open, so it can be pickled.

    Attributes
    ----------
    path : Path
        The file, or the Zarr folder.
    name : str
        The array's name, with its group.
    shape : tuple of int
        The length of each axis.
    dtype : numpy.dtype
        The type of the values.
    dimensions : tuple of str
        The name of each axis, which is empty for an axis that has no name.
    attributes : mapping
        The array's metadata.
    chunks : tuple of int or None
        The shape of a chunk, if the array is stored in chunks.
    offset : int or None
        The byte at which the values start in the file, if they lie there uncompressed and in one piece.
    is_compressed : bool
        Whether the chunks are compressed.
    extra_axis_index : int
        The image that is read along an extra axis, such as time.
    """

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    dimensions: tuple[str, ...]
    attributes: Mapping[str, Any]
    chunks: tuple[int, ...] | None = None
    offset: int | None = None
    is_compressed: bool = False
    extra_axis_index: int = 0

    @abstractmethod
    def read(self, index: Any = ...) -> Array:
        """Open the file, and read ``array[index]``. By default, read all the values."""

    @property
    def base_name(self) -> str:
        """The array's name without its group."""
        return without_group(self.name)

    @property
    def sizes(self) -> dict[Any, int]:
        """The length of each dimension by its name, as in xarray.

        A dimension of time is always called "time". A dimension without a unique name goes by its position.
        """
        names = ["time" if name in TIME_NAMES else name for name in self.dimensions]
        sizes: dict[Any, int] = {}
        for axis, (name, length) in enumerate(zip(names, self.shape, strict=True)):
            if name and names.count(name) == 1:
                sizes[name] = length
            else:
                sizes[axis] = length
        return sizes

    def at_time(self, index: int) -> "Variable":
        """Return the variable that reads one date of a series.

        If the dates lie uncompressed one after the other in the file, that date is still read as raw values.
        """
        if self.offset is None or next(iter(self.sizes)) != "time":
            return replace(self, offset=None, extra_axis_index=index)
        bytes_per_date = math.prod(self.shape[1:]) * self.dtype.itemsize
        return replace(self, offset=self.offset + index * bytes_per_date)

    def as_cube(self, axes: Axes) -> tuple[Source, tuple[int, int, int]]:
        """Return the values as a source, given the role of each axis, and the source's (rows, cols, bands)."""
        if self.dtype.kind not in "fiub" or len(axes) != len(self.shape):
            raise InputError(f"'{self.name}' is not a cube of numbers: it is {self.dtype}, {self.shape}.")
        rows = self._length_of(ROWS, axes)
        cols = self._length_of(COLUMNS, axes)
        bands = self._length_of(BANDS, axes)
        check_dimensions(rows, cols, bands)
        shape = (rows, cols, bands)

        if axes.index(ROWS) > axes.index(COLUMNS):
            column_by_column, _ = self.as_cube(_swap_rows_and_columns(axes))
            return TransposedSource(column_by_column, rows), shape
        if self.offset is not None:
            # Raw reads run in parallel, and those of h5py do not.
            return RawSource(self.path, shape, self.dtype, _interleave_of(axes), self.offset), shape

        chunked = VariableSource(self, axes, shape)
        source = chunked.streamable()
        if self.is_compressed and source is chunked:  # any other source already reads from an unpacked copy
            return CachedSource(chunked, shape, self.path), shape
        return source, shape

    def _length_of(self, role: int, axes: Axes) -> int:
        """Return the length of the axis that has a role, or 1 if no axis has that role."""
        if role not in axes:
            return 1
        return int(self.shape[axes.index(role)])


class VariableSource(ChunkedSource):
    """A variable's values as a cube of (rows, cols, bands), read through the library of the variable's format."""

    def __init__(self, variable: Variable, axes: Axes, shape: tuple[int, int, int]) -> None:
        self.variable = variable
        self.axes = axes
        self.path = variable.path
        self.shape = shape
        self.dtype = variable.dtype

        chunk_length_by_role = {}
        if variable.chunks is not None:
            chunk_length_by_role = dict(zip(axes, variable.chunks, strict=False))
        chunk_shape = [min(chunk_length_by_role.get(role, 1), shape[role]) for role in (ROWS, COLUMNS, BANDS)]
        self.chunk = (chunk_shape[ROWS], chunk_shape[COLUMNS])
        self.chunk_bands = chunk_shape[BANDS]

    def read_bands(self, window: Window, bands: slice) -> Array:
        """Return the stored values of some bands in a window, as (rows, cols, bands)."""
        rows, cols = window.slices
        index_by_role = {ROWS: rows, COLUMNS: cols, BANDS: bands, None: self.variable.extra_axis_index}
        index = tuple(index_by_role[role] for role in self.axes)
        values = self.variable.read(index).astype(self.dtype, copy=False)

        stored_order = [role for role in self.axes if role is not None]
        values = values.transpose(np.argsort(stored_order))
        if BANDS not in self.axes:
            return values[..., np.newaxis]
        return values


def without_group(name: str) -> str:
    """Return the last part of a name such as ``location/glt_x``."""
    return name.rpartition("/")[2]


def gdal_path_of(path: Path, variable_or_date: str) -> str:
    """Return the name by which `open_cube` opens one variable or one date of a netCDF file or a Zarr folder."""
    driver = "ZARR" if path.is_dir() else "NETCDF"
    return f'{driver}:"{path}":{variable_or_date}'


def _swap_rows_and_columns(axes: Axes) -> Axes:
    """Return the roles of some axes, with those of the rows and the columns exchanged."""
    swapped = list(axes)
    swapped[axes.index(ROWS)] = COLUMNS
    swapped[axes.index(COLUMNS)] = ROWS
    return swapped


def _interleave_of(axes: Axes) -> str:
    """Return ENVI's name for an order of axes in which the rows come before the columns."""
    stored_order = tuple(role for role in axes if role is not None)
    for interleave, file_axes in FILE_AXES.items():
        if file_axes == stored_order:
            return interleave
    return "bsq"  # an image without an axis of bands
