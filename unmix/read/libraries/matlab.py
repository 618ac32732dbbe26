"""The reference spectra that come with the usual benchmark scenes, in MATLAB files."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from unmix.data.bands import Bands
from unmix.data.library import Library
from unmix.read.cubes.matlab import list_v5_variables, load_v5_variable
from unmix.read.libraries.building import check_band_count, check_size
from unmix.utils.arrays import Array, as_floats
from unmix.utils.errors import InputError
from unmix.utils.names import numbered_names, some_of

# The benchmarks' names for their variables, in lower case and in order of preference.
SPECTRA = ("m", "e", "endmembers", "endmember", "spectra", "m0")
NAMES = ("cood", "names", "labels", "material_names")
WAVELENGTHS = ("wavelength", "wavelengths", "wavlen", "wl", "lambda")
MAX_UNNAMED_SPECTRA = 100

Shapes = dict[str, tuple[int, ...]]


def _shapes(path: Path) -> Shapes:
    try:
        return {name: shape for name, shape, _ in list_v5_variables(path)}
    except NotImplementedError as error:
        raise InputError("A library cannot be read from MATLAB's format 7.3. Save it with -v7.") from error


def _first(shapes: Shapes, wanted: tuple[str, ...]) -> str | None:
    return next((name for usual in wanted for name in shapes if name.lower() == usual), None)


def _spectra_variable(shapes: Shapes) -> str | None:
    """An image, too, may be a matrix named M. It has far more pixels than a scene has materials."""
    most = 10 * MAX_UNNAMED_SPECTRA if _first(shapes, NAMES) else MAX_UNNAMED_SPECTRA
    matrices = {name: shape for name, shape in shapes.items() if len(shape) == 2 and 1 < max(shape) <= 5000}
    return _first({name: shape for name, shape in matrices.items() if 0 < min(shape) <= most}, SPECTRA)


def is_matlab_library(path: Path) -> bool:
    """Whether the file has reference spectra and no image. Their abundances, which have no bands, may be there."""
    with suppress(InputError, OSError):
        shapes = _shapes(path)
        if (variable := _spectra_variable(shapes)) is None:
            return False
        bands, size = max(shapes[variable]), np.prod(shapes[variable])
        return not any(bands in shape and np.prod(shape) > 10 * size for shape in shapes.values())
    return False


def read_matlab_library(path: Path) -> Library:
    shapes = _shapes(path)
    if (variable := _spectra_variable(shapes)) is None:
        raise InputError(
            "It holds no reference spectra, which are a matrix named M, E or endmembers. "
            f"It has {some_of(list(shapes))}."
        )
    check_size(*shapes[variable])
    naming, placing = _first(shapes, NAMES), _first(shapes, WAVELENGTHS)
    spectra = as_floats(load_v5_variable(path, variable), f"'{variable}'")
    names = _names(load_v5_variable(path, naming)) if naming else ()
    wavelengths = as_floats(load_v5_variable(path, placing), f"'{placing}'").ravel() if placing else None
    if wavelengths is not None and len(wavelengths) not in spectra.shape:  # those of the sensor, before bands were cut
        wavelengths = None
    if wavelengths is not None:
        in_columns = len(wavelengths) == len(spectra)
    else:
        in_columns = len(names) == spectra.shape[1] if len(names) in spectra.shape else len(spectra) >= spectra.shape[1]
    spectra = spectra.T.copy() if in_columns else spectra
    check_band_count(spectra.shape[1])
    names = names if len(names) == len(spectra) else numbered_names(len(spectra))
    return Library(spectra, names, Bands.from_file(spectra.shape[1], wavelengths))


def _names(cells: Array) -> tuple[str, ...]:
    """Without the numbers in '1-tree' and '#1 Alunite'."""
    texts = ["".join(map(str, np.ravel(cell))).strip() for cell in cells.ravel()] if cells.dtype.kind in "OU" else []
    return tuple(re.sub(rf"^#?{number}[-. ]+(?=\S)", "", text) for number, text in enumerate(texts, 1))
