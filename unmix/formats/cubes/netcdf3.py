"""Classic netCDF files, which are not HDF5. xarray writes them when it has only SciPy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from unmix.core.arrays import Array
from unmix.core.errors import InputError
from unmix.formats.cubes.variables import Variable
from unmix.formats.files import first_bytes, reading


def recognises(path: Path) -> bool:
    return first_bytes(path, 4) in (b"CDF\1", b"CDF\2")


@contextmanager
def _mapped(path: Path) -> Iterator[Any]:
    """The file is mapped only while it is read, since its pages count against the process."""
    from scipy.io import netcdf_file

    with reading(path), path.open("rb") as stream:
        try:
            file = netcdf_file(stream, mmap=True)
        except (ValueError, TypeError, LookupError) as error:
            raise InputError(f"The netCDF file is incomplete or damaged: {error}") from error
        with file:
            yield file


class ClassicVariable(Variable):
    def read(self, index: Any = ...) -> Array:
        with _mapped(self.path) as file:
            return np.array(file.variables[self.name].data[index])


def list_variables(path: Path) -> tuple[list[Variable], dict[str, Any]]:
    def described(name: str, stored: Any) -> Variable:
        # SciPy has no public list of a variable's attributes.
        return ClassicVariable(path, name, stored.data.shape, stored.data.dtype, stored.dimensions, stored._attributes)

    with _mapped(path) as file:
        return [described(*item) for item in file.variables.items()], dict(file._attributes)
