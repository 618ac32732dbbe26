"""Read the arrays of classic netCDF files, which are not HDF5. xarray writes such files when it has only SciPy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from unmix.read.cubes.netcdf.variables import DAMAGE_ERRORS, Variable
from unmix.utils.arrays import Array
from unmix.utils.files import as_input_error, first_bytes, reading

SIGNATURES = (b"CDF\1", b"CDF\2")


def recognises(path: Path) -> bool:
    """Tell whether a file is a classic netCDF file."""
    return first_bytes(path, 4) in SIGNATURES


def list_variables(path: Path) -> tuple[list[Variable], dict[str, Any]]:
    """Return a file's arrays, and the attributes of the file itself."""
    with _open_netcdf3(path) as dataset:
        variables: list[Variable] = []
        for name, array in dataset.variables.items():
            variables.append(ClassicVariable(path, name, array.shape, array.dtype, array.dims, array.attrs))
        return variables, dataset.attrs


class ClassicVariable(Variable):
    """An array in a classic netCDF file."""

    def read(self, index: Any = ...) -> Array:
        """Open the file, and read ``array[index]``. By default, read all the values."""
        with _open_netcdf3(self.path) as dataset:
            return np.asarray(dataset.variables[self.name][index])


@contextmanager
def _open_netcdf3(path: Path) -> Iterator[Any]:
    """Open a file as an undecoded Dataset. Keep it open only briefly, since its mapped pages count as used memory."""
    import xarray

    refusing_damage = as_input_error("The netCDF file is incomplete or damaged", *DAMAGE_ERRORS)
    with reading(path), refusing_damage, xarray.open_dataset(path, engine="scipy", decode_cf=False) as dataset:
        yield dataset
