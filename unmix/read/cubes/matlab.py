"""MATLAB files of the usual benchmarks: a (rows, cols, bands) array, or bands × pixels with nRow and nCol."""

import math
import re
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import BLOCK_BYTES, ArraySource, Cube, Encoding, Source, check_dimensions
from unmix.data.grid import Grid
from unmix.read.cubes.netcdf import hdf5
from unmix.read.cubes.netcdf.dimensions import BANDS, COLUMNS, ROWS, text_of
from unmix.read.cubes.netcdf.variables import Variable
from unmix.read.cubes.raw import RawSource, UnpackedSource
from unmix.read.cubes.views import TransposedSource
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError
from unmix.utils.files import first_bytes, refusing

NUMERIC_CLASS = re.compile(r"double|single|logical|u?int\d+")
WAVELENGTH_NAME = re.compile(r"wave_?len(gth)?s?|wl|wvl|lambda", re.IGNORECASE)


@dataclass(frozen=True)
class Matrix:
    name: str
    shape: tuple[int, ...]
    """As MATLAB gives it."""
    load: Callable[[], Array]
    stored: Variable | None = None
    """In version 7.3, which is HDF5 with the axes reversed."""


def recognises(path: Path) -> bool:
    return first_bytes(path, 6) == b"MATLAB"


def open_matlab(path: Path, name: str | None = None) -> Cube:
    matrices = _list_matrices(path)
    size = _image_size(matrices)
    matrix = _choose(path, matrices, size, name)
    flat = size if size and _is_flat(matrix, size) else None
    shape = (*flat, math.prod(matrix.shape) // math.prod(flat)) if flat else (*matrix.shape, 1)
    rows, cols, count = shape[:3]
    check_dimensions(rows, cols, count)
    source = _source(matrix, (rows, cols, count), bool(flat))
    bands = Bands.from_file(count, _wavelengths(matrices, count))
    return Cube(source, bands, Grid((rows, cols)), Encoding.of(count), f"MATLAB {matrix.name}", (path,))


def _list_matrices(path: Path) -> list[Matrix]:
    if b"7.3" in first_bytes(path, 16):
        return [
            Matrix(variable.name, variable.shape[::-1], variable.read, variable)
            for variable in hdf5.list_variables(path)[0]
            if NUMERIC_CLASS.fullmatch(text_of(variable.attributes.get("MATLAB_class", "double")))
            and not variable.name.startswith("#")
        ]
    listed = [(name, shape) for name, shape, kind in list_v5_variables(path) if NUMERIC_CLASS.fullmatch(kind)]
    return [Matrix(name, shape, partial(load_v5_variable, path, name)) for name, shape in listed]


def list_v5_variables(path: Path) -> list[tuple[str, tuple[int, ...], str]]:
    """The name, shape and class of each variable in a file from before version 7.3."""
    from scipy.io import whosmat

    with _scipy_errors():
        return list(whosmat(str(path), appendmat=False))


def load_v5_variable(path: Path, name: str) -> Array:
    from scipy.io import loadmat

    with _scipy_errors():
        return np.asarray(loadmat(str(path), appendmat=False, variable_names=[name])[name])


def _scipy_errors() -> AbstractContextManager[None]:
    from scipy.io.matlab import MatReadError

    errors = (MatReadError, ValueError, TypeError, IndexError, zlib.error)
    return refusing("It cannot be read as a MATLAB file, or is damaged", *errors)


def _image_size(matrices: list[Matrix]) -> tuple[int, int] | None:
    scalars = {matrix.name.lower().removesuffix("s"): matrix for matrix in matrices if math.prod(matrix.shape) == 1}
    if "nrow" not in scalars or "ncol" not in scalars:
        return None
    rows, cols = (int(np.nan_to_num(scalars[name].load()).item()) for name in ("nrow", "ncol"))
    check_dimensions(rows, cols, 1)
    return rows, cols


def _is_flat(matrix: Matrix, size: tuple[int, int]) -> bool:
    return len(matrix.shape) == 2 and math.prod(size) in matrix.shape


def _choose(path: Path, matrices: list[Matrix], size: tuple[int, int] | None, name: str | None) -> Matrix:
    """The largest cube: smaller ones are abundances. A file with a single image is a mask."""
    listed = ", ".join(f"{m.name} ({' × '.join(map(str, m.shape))})" for m in matrices[:12]) or "no numbers"
    if name is not None:
        found = [matrix for matrix in matrices if matrix.name == name and len(matrix.shape) in (2, 3)]
        if not found:
            raise InputError(f"It has no image named '{name}'. It holds {listed}.")
        return found[0]
    cubes = [matrix for matrix in matrices if len(matrix.shape) == 3 or (size and _is_flat(matrix, size))]
    if not cubes and len(matrices) == 1 and len(matrices[0].shape) == 2:
        return matrices[0]
    if not cubes:
        raise InputError(
            f"It holds {listed}. A cube is rows × columns × bands, or bands × pixels with nRow and nCol beside it."
        )
    most = max(math.prod(cube.shape) for cube in cubes)
    largest = [cube for cube in cubes if math.prod(cube.shape) == most]
    largest = [cube for cube in largest if len(cube.shape) == 3] or largest
    if len(largest) > 1:
        names = " or ".join(cube.name for cube in largest)
        raise InputError(f'The cube could be {names}. Name it, as in MATLAB:"{path}":{largest[0].name}')
    return largest[0]


def _source(matrix: Matrix, shape: tuple[int, int, int], is_flat: bool) -> Source:
    """MATLAB counts pixels down the columns."""
    rows, cols, count = shape
    bands_first = is_flat and matrix.shape[1] == rows * cols
    if (stored := matrix.stored) and not is_flat:
        return stored.as_cube((BANDS, COLUMNS, ROWS)[-len(stored.shape) :])[0]
    values = stored or matrix.load()
    if values.dtype.kind not in "fiub":
        raise InputError("Its values are complex, and only real values can be unmixed.")
    if not isinstance(values, Variable):
        return ArraySource((values.T if bands_first else values).reshape(shape, order="F"))
    interleave = "bip" if bands_first else "bsq"
    layout = RawSource(values.path, (cols, rows, count), values.dtype, interleave, values.offset or 0)
    return TransposedSource(layout if values.offset else UnpackedSource(layout, partial(_unpack, values)), rows)


def _unpack(stored: Variable, file: BinaryIO) -> None:
    chunk = stored.chunks[0] if stored.chunks else 1
    step = chunk * max(1, BLOCK_BYTES // (chunk * stored.shape[1] * stored.dtype.itemsize))
    for start in range(0, stored.shape[0], step):
        file.write(stored.read(slice(start, start + step)).tobytes())


def _wavelengths(matrices: list[Matrix], count: int) -> Array | None:
    lists = (m for m in matrices if WAVELENGTH_NAME.fullmatch(m.name) and math.prod(m.shape) == count > 1)
    return next((matrix.load().ravel() for matrix in lists), None)
