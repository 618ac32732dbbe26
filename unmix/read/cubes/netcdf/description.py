"""Describe a variable of a file as a DataArray without pixels, and find which of its axes are rows, columns and bands.

With such a description, one set of functions reads the bands and the position of both files and users' DataArrays.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from unmix.read.cubes.netcdf.cf_attributes import BAND_LIST_NAMES, SCENE_FACTS, band_list, cf_encoding
from unmix.read.cubes.netcdf.cf_grid import mapping_names
from unmix.read.cubes.netcdf.dimensions import BANDS, TIME_NAMES, complete_roles, role_in, role_of, text_of
from unmix.read.cubes.netcdf.variables import Axes, Variable
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError


def describe(image: Variable, variables: Sequence[Variable]) -> Any:
    """Return an image as a DataArray, with the coordinates, band lists and grid mapping among a file's variables.

    The DataArray's pixels are zeros that take no memory.
    """
    import xarray

    dims = list(image.sizes)
    group = image.name.removesuffix(image.base_name)
    # If several variables have the same name, the one in the image's group counts.
    same_group_first = sorted(variables, key=lambda variable: variable.name != group + variable.base_name)

    coords = {}
    for variable in same_group_first:
        name = variable.base_name
        if name in coords:
            continue
        if name in mapping_names(image.attributes):
            coords[name] = xarray.Variable((), 0, variable.attributes)
        elif _is_scene_fact(variable, image):
            standard_name = "time" if name in TIME_NAMES else name
            coords[standard_name] = _decode_scene_fact(variable)
        else:
            axis = _labelled_axis(variable, image)
            if axis is not None:
                coords[name] = xarray.Variable([dims[axis]], _read_labels(variable), variable.attributes)

    pixels = np.broadcast_to(np.int8(0), image.shape)
    return xarray.DataArray(pixels, xarray.Coordinates(coords, indexes={}), dims, attrs=image.attributes)


def find_axes(image: Variable, description: Any) -> Axes:
    """Return the role of each axis of an image, or raise an error if the roles are in doubt."""
    if description.sizes.get("time") == 1:
        # The single time is set apart, so that it is not taken for the bands.
        axes = list(find_axes(image, description.isel(time=0)))
        axes.insert(description.dims.index("time"), None)
        return axes

    roles = [role_in(description, dim) for dim in description.dims]
    if BANDS not in roles and description.ndim > 2:
        # A list of wavelengths may fit only one of the unknown axes.
        unknown_axes = [axis for axis, role in enumerate(roles) if role is None]
        fitting_axes = [axis for axis in unknown_axes if band_list(description, description.dims[axis], "wavelength")]
        if len(fitting_axes) == 1:
            roles[fitting_axes[0]] = BANDS

    completed_roles = complete_roles(roles, description.shape)
    if completed_roles is None:
        raise _unclear_axes_error(image, description)
    return completed_roles


def _is_scene_fact(variable: Variable, image: Variable) -> bool:
    """Tell whether a variable gives a fact such as the time: once, or once for each of the image's dates."""
    if variable.base_name not in (*SCENE_FACTS, *TIME_NAMES):
        return False
    return all(dim == "time" and dim in image.sizes for dim in variable.sizes)


def _decode_scene_fact(variable: Variable) -> Any:
    """Read a variable as one of xarray's, and turn its numbers into dates if it has a unit of time."""
    import xarray

    attributes = {key: text_of(variable.attributes[key]) for key in ("units", "calendar") if key in variable.attributes}
    dataset = xarray.Dataset({"fact": (list(variable.sizes), variable.read(), attributes)})
    with suppress(ValueError, OverflowError):  # a unit of time that has no fixed length
        dataset = xarray.decode_cf(dataset)
    return dataset["fact"].variable


def _labelled_axis(variable: Variable, image: Variable) -> int | None:
    """Return the axis of an image for which a variable holds the coordinates or a band list, if that is clear."""
    is_list = len(variable.shape) == 1 or variable.dtype.kind == "S"  # text may have a second axis, for its letters
    if not is_list:
        return None

    same_length_axes = [axis for axis, length in enumerate(image.shape) if variable.shape[:1] == (length,)]
    names = image.dimensions
    axes = [axis for axis in same_length_axes if names[axis] and names[axis] == variable.base_name]
    if not axes and _is_band_list(variable):
        axes = _possible_band_axes(variable, image, same_length_axes)
    if len(axes) != 1:
        return None
    return axes[0]


def _is_band_list(variable: Variable) -> bool:
    """Tell whether a variable holds numbers, and is named like a list of wavelengths, widths or good bands."""
    if variable.dtype.kind not in "fiub":
        return False
    return any(pattern.fullmatch(variable.base_name) for pattern in BAND_LIST_NAMES.values())


def _possible_band_axes(variable: Variable, image: Variable, same_length_axes: list[int]) -> list[int]:
    """Return the axes of an image to which a band list may belong.

    In plain HDF5, dimensions have no names, so an unnamed dimension fits any dimension of the same length.
    """
    list_dimension = variable.dimensions[0]
    band_axes = []
    unknown_axes = []
    for axis in same_length_axes:
        image_dimension = image.dimensions[axis]
        if list_dimension and image_dimension and list_dimension != image_dimension:
            continue
        role = role_of(image_dimension, {})
        if role == BANDS:
            band_axes.append(axis)
        elif role is None:
            unknown_axes.append(axis)

    if band_axes:
        return band_axes
    return unknown_axes


def _read_labels(variable: Variable) -> Array:
    """Read the coordinates or the band list in a variable, as text or as unpacked numbers."""
    values = variable.read()
    if values.ndim == 2:  # netCDF keeps text letter by letter
        return np.array([b"".join(letters) for letters in values])
    encoding = cf_encoding(variable.attributes, len(values))
    if encoding.converts:
        return values * encoding.gain + encoding.offset
    return values


def _unclear_axes_error(image: Variable, description: Any) -> InputError:
    """Return the error for an image whose rows, columns and bands cannot be told apart."""
    names = [name if name else "unnamed" for name in image.dimensions]
    sizes = ", ".join(f"{name}: {size}" for name, size in zip(names, image.shape, strict=True))
    long_axis_count = sum(length > 1 for length in description.shape)
    if long_axis_count > 3:
        return InputError(f"'{image.name}' has more than three dimensions ({sizes}). Save one image of it.")
    return InputError(
        f"The file's layout is not that of a known product, and the dimensions of '{image.name}' ({sizes}) "
        "do not tell its rows from its bands. Name the dimensions y, x and wavelength."
    )
