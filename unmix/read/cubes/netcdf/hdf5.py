"""Read the arrays of HDF5 and netCDF-4 files. GDAL confuses their axes, so they are read with h5py."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.cube import Source
from unmix.read.cubes.netcdf.dimensions import COLUMNS, ROWS, complete_roles, role_of, text_of
from unmix.read.cubes.netcdf.hdf5_chunks import can_inflate, read_inflated
from unmix.read.cubes.netcdf.variables import DAMAGE_ERRORS, Variable, without_group
from unmix.read.cubes.raw import FILE_AXES
from unmix.utils.arrays import Array
from unmix.utils.files import as_input_error, reading

USUAL_FILL_VALUE = -9999.0
"""The no-data value of NASA's and Planet's products, whether or not they declare it."""
REFERENCE_ATTRIBUTES = ("DIMENSION_LIST", "REFERENCE_LIST")
BARE_DIMENSION_NAME = "This is a netCDF dimension but not a netCDF variable"
"""How the attribute NAME begins on a dataset that only stands for a dimension."""


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    """Open a file with h5py. Errors that a missing or malformed part causes inside the block become an InputError."""
    import h5py

    refusing_damage = as_input_error("A part of the product is missing or malformed", *DAMAGE_ERRORS)
    with reading(path), h5py.File(path, "r", rdcc_nbytes=0) as file, refusing_damage:
        yield file


class Hdf5Variable(Variable):
    """A dataset in an HDF5 file."""

    def read(self, index: Any = ...) -> Array:
        """Open the file, and read ``dataset[index]``. By default, read all the values."""
        with open_hdf5(self.path) as file:
            dataset = file[self.name]
            indexes_every_axis = isinstance(index, tuple) and len(index) == dataset.ndim
            if indexes_every_axis and can_inflate(dataset):
                return read_inflated(dataset, index)
            return np.asarray(dataset[index])


def list_variables(path: Path) -> tuple[list[Variable], dict[str, Any]]:
    """Return the arrays of every group, and the attributes of the file itself."""
    import h5py

    variables = []

    def add_if_array(_name: str, item: Any) -> None:
        """Add an item of the file to the variables, unless it is a group or only stands for a dimension."""
        if isinstance(item, h5py.Dataset) and not text_of(item.attrs.get("NAME", "")).startswith(BARE_DIMENSION_NAME):
            variables.append(variable_of(path, item))

    with open_hdf5(path) as file:
        file.visititems(add_if_array)
        return variables, attributes_of(file)


def variable_of(path: Path, dataset: Any) -> Variable:
    """Return the variable that reads a dataset after its file has been closed."""
    dimensions = _dimension_names(dataset)
    offset = None
    if dataset.id.get_storage_size() > 0:  # a dataset that was never written has no place in the file
        offset = dataset.id.get_offset()
    return Hdf5Variable(
        path=path,
        name=dataset.name.lstrip("/"),
        shape=() if dataset.shape is None else dataset.shape,
        dtype=dataset.dtype,
        dimensions=dimensions,
        attributes=attributes_of(dataset),
        chunks=dataset.chunks,
        offset=offset,
        is_compressed=dataset.compression is not None,
    )


def attributes_of(item: Any) -> dict[str, Any]:
    """Return the attributes of a dataset or a file, without references to other items, which cannot be pickled."""
    attributes = {}
    for key in item.attrs:
        if key in REFERENCE_ATTRIBUTES:
            continue
        value = item.attrs[key]
        package = type(value).__module__.partition(".")[0]
        if package != "h5py":
            attributes[key] = value
    return attributes


def number_attribute(attributes: Any, name: str, default: Any = None) -> Any:
    """Return an attribute as one float, even if it is stored as an array. If it is missing, return the default."""
    if name not in attributes:
        return default
    return float(np.ravel(attributes[name])[0])


def find_dataset(file: Any, usual_names: Sequence[str], name: str | None = None) -> Any:
    """Return the first of a product's usual datasets that a file has, or None. With ``name``, only that one counts."""
    for usual_name in usual_names:
        # GDAL writes the spaces in a name as underscores.
        is_wanted = name is None or usual_name.replace(" ", "_") == name.replace(" ", "_")
        if is_wanted and usual_name in file:
            return file[usual_name]
    return None


def open_cube_dataset(path: Path, dataset: Any, usual_interleave: str) -> tuple[Source, tuple[int, int, int]]:
    """Return the values of a product's cube, and their (rows, cols, bands).

    The names of the dataset's dimensions decide the order of the axes. If they do not tell it, the product's usual
    interleave applies.
    """
    return _open_dataset(path, dataset, usual_axes=FILE_AXES[usual_interleave])


def open_image_dataset(path: Path, dataset: Any) -> Source:
    """Return the values of a product's image of (rows, cols), such as a mask."""
    source, _ = _open_dataset(path, dataset, usual_axes=(ROWS, COLUMNS))
    return source


def _open_dataset(path: Path, dataset: Any, usual_axes: tuple[int, ...]) -> tuple[Source, tuple[int, int, int]]:
    """Return a dataset's values and their (rows, cols, bands), by its named dimensions or else by the usual axes."""
    variable = variable_of(path, dataset)
    named_axes = complete_roles([role_of(name, {}) for name in variable.dimensions], variable.shape)
    if named_axes is not None and dataset.ndim > 2:
        return variable.as_cube(named_axes)
    return variable.as_cube(usual_axes)


def _dimension_names(dataset: Any) -> tuple[str, ...]:
    """Return the name of each axis of a dataset: that of its dimension scale, or else its label."""
    names = []
    for dimension in dataset.dims:
        if len(dimension) > 0:
            names.append(without_group(dimension[0].name))
        else:
            names.append(dimension.label)
    if dataset.ndim == 1 and dataset.is_scale:  # the coordinates of a dimension have that dimension's name
        return (without_group(dataset.name),)
    return tuple(names)
