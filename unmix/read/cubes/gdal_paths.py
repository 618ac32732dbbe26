"""GDAL's own names for a dataset, such as ``/vsizip/a.zip/b.tif`` and ``NETCDF:"a.nc":reflectance``."""

import os
import re
from pathlib import Path

PREFIX = re.compile(r"/vsi\w+[/\\]|vrt://|([A-Z][A-Z0-9_]+|(?i:netcdf|hdf5|zarr)):(?!//)")
ARCHIVE = re.compile(r"/vsi(?:zip|tar|gzip|7z|rar)[/\\](.*)", re.DOTALL)
VARIABLE = re.compile(r'(?:NETCDF|HDF5|ZARR|MATLAB):(?:"([^"]+)"|((?:[a-z]:)?[^:]+))(?::(.*))?', re.IGNORECASE)


def is_gdal_path(text: str) -> bool:
    """Whether text is one of GDAL's names and not a file's. ``Path`` would spoil it by joining its slashes."""
    return bool(PREFIX.match(text)) and not os.path.lexists(text)


def variable_in(text: str) -> tuple[str, str | None] | None:
    """The file and the variable that a name such as ``NETCDF:"a.nc":reflectance`` gives."""
    found = VARIABLE.fullmatch(text)
    return (found[1] or found[2], (found[3] or "").strip("/") or None) if found else None


def archive_in(text: str) -> tuple[Path, str] | None:
    """The local archive that a ``/vsizip/`` path or its like names, and the path inside it."""
    if not (found := ARCHIVE.fullmatch(text)):
        return None
    parts = re.sub(r"^\{(.*)\}", r"\1", found[1]).replace(os.sep, "/").split("/")
    for end in range(1, len(parts) + 1):
        if os.path.isfile(archive := "/".join(parts[:end])):  # noqa: PTH113 (Path.is_file raises on an overlong name)
            return Path(archive), "/".join(parts[end:]).replace("\\", "/")
    return None


def local_file(text: str) -> Path | None:
    """The file on this computer behind any of GDAL's names, if there is one."""
    if not is_gdal_path(text):
        return Path(text) if os.path.lexists(text) else None
    if inner := ARCHIVE.fullmatch(text):
        if is_gdal_path(nested := inner[1].lstrip("{").replace("}", "")):
            return local_file(nested)
        return found[0] if (found := archive_in(text)) else None
    if text.startswith("/vsi"):
        return None
    if text.startswith("vrt://"):
        return local_file(text.removeprefix("vrt://").partition("?")[0])
    parts = re.findall(r'"([^"]+)"', text) or re.findall(r"(?:\b[A-Za-z]:[\\/])?[^:]+", text)[1:]
    return next(filter(None, map(local_file, parts)), None)
