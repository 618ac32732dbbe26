"""Cubes in HDF5 and netCDF-4 files. GDAL mistakes their axes, so they are read with h5py."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine

from unmix.core.arrays import Array
from unmix.core.cube import Encoding, Source, check_dimensions
from unmix.core.errors import InputError, UnmixError
from unmix.core.grid import Window
from unmix.formats.cubes.raw import AXES, ChunkedSource, RawSource
from unmix.formats.files import is_hdf5, reading


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    import h5py

    with reading(path), h5py.File(path, "r", rdcc_nbytes=0) as file:
        try:
            yield file
        except UnmixError:
            raise
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"A part of the product is missing or malformed: {error}") from error


def holds(path: Path, *names: str) -> bool:
    """Whether a file is HDF5 with any of some paths in it."""
    if not is_hdf5(path):
        return False
    with open_hdf5(path) as file:
        return any(name in file for name in names)


class ChunkedDataset(ChunkedSource):
    def __init__(self, layout: RawSource, name: str, chunks: tuple[int, ...]) -> None:
        self.path, self.shape, self.dtype = layout.path, layout.shape, layout.dtype
        self.name, self.axes = name, AXES[layout.interleave]
        rows, cols, self.chunk_bands = (min(chunks[self.axes.index(axis)], self.shape[axis]) for axis in range(3))
        self.chunk = (rows, cols)

    def read_bands(self, window: Window, bands: slice) -> Array:
        wanted = (*window.slices, bands)
        with open_hdf5(self.path) as file:
            values = file[self.name][tuple(wanted[axis] for axis in self.axes)]
        return np.asarray(values).transpose(np.argsort(self.axes))


def source_of(path: Path, dataset: Any, interleave: str) -> tuple[Source, tuple[int, int, int]]:
    """A three-dimensional dataset, and its (rows, cols, bands)."""
    if dataset.ndim != 3 or dataset.dtype.kind not in "fiu":
        raise InputError(f"'{dataset.name}' is not a cube of numbers: it is {dataset.dtype}, {dataset.shape}.")
    rows, cols, bands = (int(dataset.shape[AXES[interleave].index(axis)]) for axis in range(3))
    check_dimensions(rows, cols, bands)
    offset = dataset.id.get_offset()
    layout = RawSource(path, (rows, cols, bands), dataset.dtype, interleave, offset or 0)
    if offset is not None:  # contiguous: plain reads run in parallel, which h5py's do not
        return layout, layout.shape
    return ChunkedDataset(layout, dataset.name, dataset.chunks or (1, 1, 1)).streamable(), layout.shape


def text_of(value: Any) -> str:
    """An attribute or a small dataset as text, however it was wrapped."""
    item = np.asarray(value).ravel()[0]
    return item.decode(errors="replace") if isinstance(item, bytes) else str(item)


def number_of(attributes: Any, name: str, default: Any = None) -> Any:
    if name not in attributes:
        return default
    value = np.asarray(attributes[name]).ravel()[0]
    return float(value)


def netcdf_encoding(dataset: Any, count: int, nodata: float = -9999.0) -> Encoding:
    gain, offset = number_of(dataset.attrs, "scale_factor", 1.0), number_of(dataset.attrs, "add_offset", 0.0)
    return Encoding.of(count, gain, offset, number_of(dataset.attrs, "_FillValue", nodata))


def gdal_transform(value: Any) -> Affine:
    """GDAL's six numbers, stored as an array or as text."""
    numbers = np.ravel(value) if np.size(value) > 1 else text_of(value).replace(",", " ").split()
    return Affine.from_gdal(*map(float, numbers))
