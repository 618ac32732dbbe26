"""Zarr folders. xarray refuses a lone array, and one whose dimensions have no names, so the zarr package lists them."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from unmix.read.cubes.netcdf.variables import DAMAGE_ERRORS, Variable
from unmix.utils.arrays import Array
from unmix.utils.extras import needs_extra
from unmix.utils.files import read_xml, reading, refusing
from unmix.utils.quiet import ignoring


def recognises(path: Path) -> bool:
    return any((path / name).is_file() for name in (".zgroup", ".zarray", "zarr.json"))


def _zarr() -> Any:
    with needs_extra("zarr", "Reading Zarr"):
        import zarr
    return zarr


@contextmanager
def _opened(path: Path, name: str = "") -> Iterator[Any]:
    with reading(path), refusing("The Zarr data is damaged, or packed in an unknown way", *DAMAGE_ERRORS):
        yield _zarr().open(path / name, mode="r")


class ZarrVariable(Variable):
    def read(self, index: Any = ...) -> Array:
        with _opened(self.path, self.name) as array:
            return np.asarray(array[index])


def list_variables(path: Path) -> tuple[list[Variable], dict[str, Any]]:
    zarr = _zarr()
    with _opened(path) as root, ignoring(UserWarning):  # zarr warns of each file that is not its own
        members = root.members(max_depth=None) if isinstance(root, zarr.Group) else [("", root)]
        arrays = sorted((name, item) for name, item in members if isinstance(item, zarr.Array))
        attributes = dict(root.attrs)
        # Some versions of GDAL keep the coordinate system only in a file of their own.
        if (path / "pam.aux.xml").is_file() and (wkt := read_xml(path / "pam.aux.xml").findtext("Array/SRS")):
            attributes.setdefault("crs_wkt", wkt)
        return [_described(path, name, array) for name, array in arrays], attributes


def _described(path: Path, name: str, array: Any) -> Variable:
    attributes = dict(array.attrs)
    if array.metadata.zarr_format == 2:
        dimensions = attributes.get("_ARRAY_DIMENSIONS")
        if array.fill_value is not None and array.dtype.kind in "fiu":
            attributes.setdefault("_FillValue", array.fill_value)
    else:
        dimensions = array.metadata.dimension_names
        if isinstance(fill := attributes.get("_FillValue"), str) and array.dtype.kind == "f":  # as xarray writes it
            attributes["_FillValue"] = np.frombuffer(base64.b64decode(fill), "<f8")
    names = tuple(dimension or "" for dimension in dimensions or [""] * array.ndim)
    return ZarrVariable(path, name, array.shape, array.dtype, names, attributes, array.chunks)
