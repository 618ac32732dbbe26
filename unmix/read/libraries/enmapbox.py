"""The EnMAP-Box's libraries: GeoPackage or GeoJSON features, each with its spectrum as JSON in a field."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.bands import Bands
from unmix.data.library import Library
from unmix.read.libraries.building import NotASpectrumError, check_band_count, joined
from unmix.read.libraries.wide_table import named_by
from unmix.utils.arrays import Array, as_floats
from unmix.utils.errors import InputError
from unmix.utils.files import refusing
from unmix.utils.quiet import ignoring

PROFILE_SUFFIXES = (".gpkg", ".geojson", ".json")
VECTOR_SUFFIXES = (*PROFILE_SUFFIXES, ".shp", ".shx", ".dbf", ".kml", ".kmz", ".gml", ".fgb")
# How Python's pickle and Qt's binary JSON begin. The first could run any code, and the second needs Qt.
OLD_ENCODINGS = (b"\x80", b"qbjs")

Columns = dict[str, Array]


def is_enmapbox_library(path: Path) -> bool:
    with suppress(InputError):
        return any(_profile_fields(columns) for columns in _layers(path, most=100))
    return False


def read_enmapbox_library(path: Path) -> Library:
    layers = [(columns, fields) for columns in _layers(path) if (fields := _profile_fields(columns))]
    if not layers:
        raise NotASpectrumError(
            "It is a vector file without spectra: no field holds the EnMAP-Box's spectral profiles. "
            "If its fields are the bands' values, save its table as CSV."
        )
    columns, fields = layers[0]
    field = "profiles" if "profiles" in fields else fields[0]
    profiles = {row: part for row, cell in enumerate(columns[field]) if (part := _profile(cell, row))}
    if not profiles:
        raise InputError(f"Its field '{field}' holds no values.")
    described = {
        label: tuple(_as_text(cells[row]) for row in profiles)
        for label, cells in columns.items()
        if label not in fields and not any(isinstance(cell, bytes) for cell in cells)
    }
    names, attributes = named_by({label: cells for label, cells in described.items() if any(cells)}, len(profiles))
    notes = []
    if len(fields) > 1 or len(layers) > 1:
        notes.append(f"The library has several fields of spectra, and the first layer's '{field}' is used.")
    if empty := len(columns[field]) - len(profiles):
        notes.append(f"{empty} of the library's features have no spectrum, and are left out.")
    library = joined(list(profiles.values()))
    return Library(library.spectra, names, library.bands, attributes, notes=tuple(notes))


def _layers(path: Path, most: int | None = None) -> Iterator[Columns]:
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    with refusing("It cannot be read as a vector file", DataSourceError, DataLayerError, ValueError):
        for layer, _ in pyogrio.list_layers(path):
            with ignoring(Warning):  # of fields whose type does not matter here
                about, _, _, cells = pyogrio.raw.read(path, layer=layer, read_geometry=False, max_features=most)
            yield dict(zip(about["fields"], cells, strict=True))


def _profile_fields(columns: Columns) -> list[str]:
    def is_profile(cell: Any) -> bool:
        if isinstance(cell, bytes):
            return cell.startswith(OLD_ENCODINGS) or is_profile(cell.decode(errors="replace"))
        return isinstance(cell, str) and cell.lstrip().startswith("{") and '"y"' in cell

    return [label for label, cells in columns.items() if any(map(is_profile, cells))]


def _profile(cell: str | bytes | None, row: int) -> Library | None:
    if not cell:
        return None
    if isinstance(cell, bytes) and cell.startswith(OLD_ENCODINGS):
        raise InputError("Its spectra are in the binary form of an old EnMAP-Box. Export it from there as GeoJSON.")
    try:
        profile = json.loads(cell)
        if not profile or not profile.get("y"):
            return None
        values = as_floats(profile["y"], "Its values").reshape(1, len(profile["y"]))
        check_band_count(values.size)
        unit = str(profile.get("xUnit") or "")
        bands = Bands.from_file(values.size, profile.get("x") or None, None, profile.get("bbl") or None, unit)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"The spectrum of feature {row + 1} cannot be read: {error}") from error
    return Library(np.where(bands.good, values, np.nan), (f"feature {row + 1}",), bands)


def _as_text(cell: Any) -> str:
    if isinstance(cell, np.floating):  # as whole numbers come, where some are missing
        return "" if np.isnan(cell) else str(cell).removesuffix(".0")
    return "" if cell is None else str(cell)
