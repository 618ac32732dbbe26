"""HDF5 and netCDF-4 files. GDAL mistakes their axes, so they are read with h5py."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.cube import Source
from unmix.read.cubes.netcdf.dimensions import COLUMNS, ROWS, axes_of, role_of, text_of
from unmix.read.cubes.netcdf.hdf5_chunks import can_inflate, read_inflated
from unmix.read.cubes.netcdf.variables import DAMAGE_ERRORS, Variable
from unmix.read.cubes.raw import AXES
from unmix.utils.arrays import Array
from unmix.utils.files import reading, refusing

FILL = -9999.0  # what NASA's and Planet's products use, whether or not they say so
REFERENCES = ("DIMENSION_LIST", "REFERENCE_LIST")
BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    import h5py

    malformed = refusing("A part of the product is missing or malformed", *DAMAGE_ERRORS)
    with reading(path), h5py.File(path, "r", rdcc_nbytes=0) as file, malformed:
        yield file


def choose(file: Any, usual: Sequence[str], name: str | None = None) -> Any:
    """The first of a product's usual datasets that the file has, or only the one that is named. None if it has none."""
    # GDAL writes the spaces in a name as underscores.
    wanted = [own for own in usual if name is None or own.replace(" ", "_") == name.replace(" ", "_")]
    return next((file[own] for own in wanted if own in file), None)


def number_of(attributes: Any, name: str, default: Any = None) -> Any:
    return float(np.ravel(attributes[name])[0]) if name in attributes else default


class Hdf5Variable(Variable):
    def read(self, index: Any = ...) -> Array:
        with open_hdf5(self.path) as file:
            dataset = file[self.name]
            if isinstance(index, tuple) and len(index) == dataset.ndim and can_inflate(dataset):
                return read_inflated(dataset, index)
            return np.asarray(dataset[index])


def attributes_of(holder: Any) -> dict[str, Any]:
    """Those that hold values. References to other parts of the file cannot be pickled."""
    values = {key: holder.attrs[key] for key in holder.attrs if key not in REFERENCES}
    return {key: value for key, value in values.items() if type(value).__module__.partition(".")[0] != "h5py"}


def variable_of(path: Path, dataset: Any) -> Variable:
    name, dimensions = dataset.name.lstrip("/"), []
    for dimension in dataset.dims:
        dimensions.append(dimension[0].name.rpartition("/")[2] if len(dimension) else dimension.label)
    if dataset.ndim == 1 and dataset.is_scale:
        dimensions = [name.rpartition("/")[2]]
    # A dataset that was never written has no place in the file.
    offset = dataset.id.get_offset() if dataset.id.get_storage_size() else None
    shape, attributes = dataset.shape or (), attributes_of(dataset)
    storage = dataset.chunks, offset, dataset.compression is not None
    return Hdf5Variable(path, name, shape, dataset.dtype, tuple(dimensions), attributes, *storage)


def list_variables(path: Path) -> tuple[list[Variable], dict[str, Any]]:
    """The arrays of every group, and the file's own attributes."""
    import h5py

    found = []

    def visit(_: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and not text_of(item.attrs.get("NAME", "")).startswith(BARE_DIMENSION):
            found.append(variable_of(path, item))

    with open_hdf5(path) as file:
        file.visititems(visit)
        return found, attributes_of(file)


def source_of(path: Path, dataset: Any, interleave: str | None) -> tuple[Source, tuple[int, int, int]]:
    """A product's cube, and its (rows, cols, bands). Named dimensions count first. An image has no interleave."""
    variable = variable_of(path, dataset)
    named = axes_of([role_of(name, {}) for name in variable.dimensions], variable.shape)
    return variable.as_cube(
        named if named and dataset.ndim > 2 else AXES[interleave] if interleave else (ROWS, COLUMNS)
    )
