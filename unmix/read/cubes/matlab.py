"""Open the MATLAB files of the usual benchmarks.

Such a file holds either an array of (rows, cols, bands), or a flat matrix of bands × pixels with the scalars nRow and
nCol beside it. MATLAB counts the pixels of a flat matrix down the columns of the image.
"""

import math
import re
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import BLOCK_BYTES, ArraySource, Cube, Encoding, Source, check_dimensions
from unmix.data.grid import Grid
from unmix.read.cubes.compressed import UnpackedSource
from unmix.read.cubes.netcdf import hdf5
from unmix.read.cubes.netcdf.dimensions import BANDS, COLUMNS, ROWS, text_of
from unmix.read.cubes.netcdf.variables import Variable
from unmix.read.cubes.raw import RawSource
from unmix.read.cubes.views import TransposedSource
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError
from unmix.utils.files import as_input_error, first_bytes

MATLAB_SIGNATURE = b"MATLAB"
NUMERIC_CLASS = re.compile(r"double|single|logical|u?int\d+")
WAVELENGTH_VARIABLE = re.compile(r"wave_?len(gth)?s?|wl|wvl|lambda", re.IGNORECASE)
MAX_LISTED_MATRICES = 12


@dataclass(frozen=True)
class Matrix:
    """A numeric variable of a MATLAB file, whose values have not been read.

    Attributes
    ----------
    name : str
        The variable's name.
    shape : tuple of int
        Its shape, as MATLAB gives it.
    load : callable
        Reads all its values.
    hdf5_variable : Variable or None
        The stored array if the file is of version 7.3, which is HDF5 with the axes reversed.
    """

    name: str
    shape: tuple[int, ...]
    load: Callable[[], Array]
    hdf5_variable: Variable | None = None

    @property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self.shape)

    def is_flat_cube(self, image_shape: tuple[int, int] | None) -> bool:
        """Tell whether the matrix has two axes, and one of them counts the pixels of an image of (rows, cols)."""
        return image_shape is not None and len(self.shape) == 2 and math.prod(image_shape) in self.shape


def recognises(path: Path) -> bool:
    """Tell whether a file is a MATLAB file."""
    return first_bytes(path, len(MATLAB_SIGNATURE)) == MATLAB_SIGNATURE


def open_matlab(path: Path, name: str | None = None) -> Cube:
    """Open the variable of some name, or by default the largest cube in the file."""
    matrices = _list_matrices(path)
    image_shape = _stated_image_shape(matrices)
    if name is None:
        matrix = _main_matrix(path, matrices, image_shape)
    else:
        matrix = _named_matrix(matrices, name)

    is_flat = matrix.is_flat_cube(image_shape)
    if image_shape is not None and is_flat:
        rows, cols = image_shape
        band_count = matrix.size // (rows * cols)
    elif len(matrix.shape) == 2:
        rows, cols = matrix.shape
        band_count = 1
    else:
        rows, cols, band_count = matrix.shape
    check_dimensions(rows, cols, band_count)

    return Cube(
        source=_open_values(matrix, (rows, cols, band_count), is_flat),
        bands=Bands.from_file(band_count, _wavelengths(matrices, band_count)),
        grid=Grid((rows, cols)),
        encoding=Encoding.of(band_count),
        format=f"MATLAB {matrix.name}",
        files=(path,),
    )


def list_v5_variables(path: Path) -> list[tuple[str, tuple[int, ...], str]]:
    """Return the name, shape and class of each variable in a file from before version 7.3."""
    from scipy.io import whosmat

    with _refusing_damage():
        return list(whosmat(str(path), appendmat=False))


def load_v5_variable(path: Path, name: str) -> Array:
    """Read one variable of a file from before version 7.3."""
    from scipy.io import loadmat

    with _refusing_damage():
        variables = loadmat(str(path), appendmat=False, variable_names=[name])
        return np.asarray(variables[name])


def _refusing_damage() -> AbstractContextManager[None]:
    """Return a context that turns the errors that SciPy raises for a damaged file into an InputError."""
    from scipy.io.matlab import MatReadError

    errors = (MatReadError, ValueError, TypeError, IndexError, zlib.error)
    return as_input_error("The file cannot be read as a MATLAB file, or is damaged", *errors)


def _list_matrices(path: Path) -> list[Matrix]:
    """Return the numeric variables of a file of any version."""
    matrices = []
    if b"7.3" in first_bytes(path, 16):
        variables, _ = hdf5.list_variables(path)
        for variable in variables:
            matlab_class = text_of(variable.attributes.get("MATLAB_class", "double"))
            is_internal = variable.name.startswith("#")
            if NUMERIC_CLASS.fullmatch(matlab_class) and not is_internal:
                matrices.append(Matrix(variable.name, variable.shape[::-1], variable.read, hdf5_variable=variable))
    else:
        for name, shape, matlab_class in list_v5_variables(path):
            if NUMERIC_CLASS.fullmatch(matlab_class):
                matrices.append(Matrix(name, shape, load=partial(load_v5_variable, path, name)))
    return matrices


def _stated_image_shape(matrices: list[Matrix]) -> tuple[int, int] | None:
    """Return the (rows, cols) that the scalars nRow and nCol give, if the file has both. Their names may be plural."""
    scalars = {matrix.name.lower().removesuffix("s"): matrix for matrix in matrices if matrix.size == 1}
    if "nrow" not in scalars or "ncol" not in scalars:
        return None
    rows = int(np.nan_to_num(scalars["nrow"].load()).item())
    cols = int(np.nan_to_num(scalars["ncol"].load()).item())
    check_dimensions(rows, cols, 1)
    return rows, cols


def _named_matrix(matrices: list[Matrix], name: str) -> Matrix:
    """Return the image or cube of some name."""
    for matrix in matrices:
        if matrix.name == name and len(matrix.shape) in (2, 3):
            return matrix
    raise InputError(f"The file has no image named '{name}'. It holds {_describe(matrices)}.")


def _main_matrix(path: Path, matrices: list[Matrix], image_shape: tuple[int, int] | None) -> Matrix:
    """Return the largest cube, since smaller ones are abundances. A file may also hold a single image, as a mask."""
    cubes = [matrix for matrix in matrices if len(matrix.shape) == 3 or matrix.is_flat_cube(image_shape)]
    if not cubes:
        if len(matrices) == 1 and len(matrices[0].shape) == 2:
            return matrices[0]
        raise InputError(
            f"The file holds {_describe(matrices)}. "
            "A cube is rows × columns × bands, or bands × pixels with nRow and nCol beside it."
        )

    largest_size = max(cube.size for cube in cubes)
    candidates = [cube for cube in cubes if cube.size == largest_size]
    with_three_axes = [cube for cube in candidates if len(cube.shape) == 3]
    if with_three_axes:
        candidates = with_three_axes
    if len(candidates) > 1:
        names = " or ".join(cube.name for cube in candidates)
        raise InputError(f'The cube could be {names}. Name it, as in MATLAB:"{path}":{candidates[0].name}')
    return candidates[0]


def _describe(matrices: list[Matrix]) -> str:
    """Return the names and shapes of the first few matrices, for an error message."""
    if not matrices:
        return "no numbers"
    descriptions = []
    for matrix in matrices[:MAX_LISTED_MATRICES]:
        shape = " × ".join(map(str, matrix.shape))
        descriptions.append(f"{matrix.name} ({shape})")
    return ", ".join(descriptions)


def _open_values(matrix: Matrix, shape: tuple[int, int, int], is_flat: bool) -> Source:
    """Return a matrix's values as a cube of (rows, cols, bands). A file from before version 7.3 is read into memory."""
    rows, cols, _ = shape
    is_bands_by_pixels = is_flat and matrix.shape[1] == rows * cols
    variable = matrix.hdf5_variable
    if variable is None:
        values = matrix.load()
        _check_is_real(values.dtype)
        if is_bands_by_pixels:
            values = values.T
        return ArraySource(values.reshape(shape, order="F"))

    if is_flat:
        return _open_flat_hdf5(variable, shape, is_bands_by_pixels)
    if len(variable.shape) == 2:
        source, _ = variable.as_cube((COLUMNS, ROWS))
    else:
        source, _ = variable.as_cube((BANDS, COLUMNS, ROWS))
    return source


def _open_flat_hdf5(variable: Variable, shape: tuple[int, int, int], is_bands_by_pixels: bool) -> Source:
    """Return the values of a flat matrix of version 7.3. They are stored like the raw file of the transposed image."""
    _check_is_real(variable.dtype)
    rows, cols, band_count = shape
    interleave = "bip" if is_bands_by_pixels else "bsq"
    layout = RawSource(variable.path, (cols, rows, band_count), variable.dtype, interleave)
    if variable.offset:
        layout.offset = variable.offset
        return TransposedSource(layout, rows)
    return TransposedSource(UnpackedSource(layout, unpack=partial(_write_plainly, variable)), rows)


def _check_is_real(dtype: np.dtype[Any]) -> None:
    """Refuse a numeric type that is not real."""
    if dtype.kind not in "fiub":
        raise InputError("The file's values are complex, and only real values can be unmixed.")


def _write_plainly(variable: Variable, file: BinaryIO) -> None:
    """Write the values of a chunked array with two axes to a file, in blocks of whole chunks."""
    rows_per_chunk = variable.chunks[0] if variable.chunks else 1
    chunk_row_bytes = rows_per_chunk * variable.shape[1] * variable.dtype.itemsize
    rows_per_block = rows_per_chunk * max(1, BLOCK_BYTES // chunk_row_bytes)
    for start in range(0, variable.shape[0], rows_per_block):
        block = variable.read(slice(start, start + rows_per_block))
        file.write(block.tobytes())


def _wavelengths(matrices: list[Matrix], band_count: int) -> Array | None:
    """Return the first variable that is named like wavelengths and has a value for each of several bands."""
    if band_count == 1:
        return None
    for matrix in matrices:
        if WAVELENGTH_VARIABLE.fullmatch(matrix.name) and matrix.size == band_count:
            return matrix.load().ravel()
    return None
