"""The forms in which data comes. Each becomes a `Cube`, and is the same as the others from then on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import Cube, Layout, cube_from_array
from unmix.data.library import Library
from unmix.data.quality import is_layer_name
from unmix.read.cubes.opening import is_gdal_path, open_cube
from unmix.read.cubes.patterns import is_paths, is_pattern
from unmix.read.cubes.spectral_image import is_spectral_image
from unmix.read.cubes.white_reference import calibrated
from unmix.read.data_arrays import (
    as_data_array,
    cube_from_data_array,
    is_data_array,
    is_dataset,
    mask_from_data_array,
)
from unmix.read.libraries.opening import as_library, is_library, read_library
from unmix.utils.errors import InputError
from unmix.utils.files import existing, reading

TABLE_FORMAT = "table of spectra"


def is_plain_array(data: Any) -> bool:
    """Whether data is numbers alone, with no word on its bands or units."""
    described = isinstance(data, str | os.PathLike | Cube | Library) or hasattr(data, "spectra")
    return not (described or is_paths(data) or is_spectral_image(data) or is_data_array(data) or is_dataset(data))


@contextmanager
def opened(data: Any, band_dim: str | None = None, resolution: float | None = None) -> Iterator[Cube]:
    """A path, a cube, an image of ``spectral``, a DataArray, a library or an array. What is opened here is closed."""
    if isinstance(data, Cube):
        yield data
    elif is_data_array(data := as_data_array(data)):
        yield cube_from_data_array(data, band_dim)
    elif is_plain_array(data):
        yield cube_from_array(data)
    elif (table := _table(data)) is not None:
        yield cube_from_table(table)
    else:
        with open_cube(data, resolution) as cube:
            yield cube


def _table(data: Any) -> Library | None:
    if hasattr(data, "spectra"):
        return as_library(data)
    if not isinstance(data, str | os.PathLike) or (isinstance(data, str) and is_gdal_path(data)) or is_pattern(data):
        return None
    with reading(path := existing(data)):
        return read_library(path) if is_library(path) else None


def cube_from_table(table: Library) -> Cube:
    """One row of pixels that have names, and no neighbours."""
    return replace(
        cube_from_array(table.spectra),
        bands=table.bands,
        format=TABLE_FORMAT,
        files=table.files,
        notes=table.notes,
        layout=Layout((len(table),), labels=table.names),
    )


def laid_like(cube: Cube, mask: Any, data: Any, band_dim: str | None) -> Any:
    """A mask with the axes of the caller's pixels, in the cube's rows and columns. A path stays as it is."""
    if is_data_array(mask):
        values = laid_like(cube, mask_from_data_array(mask, data, band_dim), data, band_dim)
        if not is_layer_name(str(mask.name)) or values.dtype == bool:
            return values
        return replace(cube_from_array(values[..., None]), bands=Bands(1, names=(str(mask.name),)))
    if cube.layout is None or not isinstance(mask, np.ndarray | list):
        return mask
    order = cube.layout.order or range(len(cube.layout.shape))
    expected = tuple(cube.layout.shape[axis] for axis in order)
    if np.shape(mask) != expected:
        raise InputError(f"The mask has shape {np.shape(mask)}, and the pixels have {expected}.")
    return np.transpose(mask, np.argsort(order)).reshape(cube.grid.shape)


def with_references(cube: Cube, white: Any, dark: Any) -> Cube:
    """Counts as reflectance. A reference may also be a table, whose spectra are averaged."""
    references: list[Any] = []
    files: list[Path] = []
    for reference in (white, dark):
        if reference is not None and not is_plain_array(reference) and (table := _table(reference)) is not None:
            reference = table.resample(cube.bands).spectra.mean(axis=0)
            files += table.files
        references.append(cube_from_data_array(reference) if is_data_array(reference) else reference)
    cube = calibrated(cube, *references)
    return replace(cube, files=(*cube.files, *files))
