"""Classic netCDF files, which are not HDF5. xarray writes them when it has only SciPy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from unmix.read.cubes.netcdf.variables import DAMAGE_ERRORS, Variable
from unmix.utils.arrays import Array
from unmix.utils.files import first_bytes, reading, refusing


def recognises(path: Path) -> bool:
    return first_bytes(path, 4) in (b"CDF\1", b"CDF\2")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """The file is mapped only while it is read, since its pages count against the process."""
    import xarray

    damaged = refusing("The netCDF file is incomplete or damaged", *DAMAGE_ERRORS)
    with reading(path), damaged, xarray.open_dataset(path, engine="scipy", decode_cf=False) as dataset:
        yield dataset


class ClassicVariable(Variable):
    def read(self, index: Any = ...) -> Array:
        with _opened(self.path) as dataset:
            return np.asarray(dataset.variables[self.name][index])


def list_variables(path: Path) -> tuple[list[Variable], dict[str, Any]]:
    with _opened(path) as dataset:
        stored = dataset.variables.items()
        return [ClassicVariable(path, name, v.shape, v.dtype, v.dims, v.attrs) for name, v in stored], dataset.attrs
