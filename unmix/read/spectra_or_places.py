"""Whether something that is given for endmembers holds their spectra, or their places."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from unmix.data.grid import Grid
from unmix.data.headings import BAND_LABEL, WAVELENGTH_LABEL, band_headings
from unmix.data.library import Library
from unmix.read.cubes.envi.envi_cube import find_header
from unmix.read.cubes.envi.header import Header
from unmix.read.libraries.builtin import is_builtin
from unmix.read.libraries.envi_roi import is_roi_export
from unmix.read.libraries.opening import as_library, is_library
from unmix.read.places.picked_labels import PickedLabels
from unmix.read.places.picks import PickedPlaces, Picks, records_from_pixels
from unmix.read.places.positions import position_of
from unmix.read.places.records import TEXT_SUFFIXES, WORKBOOK_SUFFIXES, Records, holds_records, read_records, records_of
from unmix.read.places.vectors import LAYER_MARK
from unmix.utils.errors import InputError
from unmix.utils.files import existing, is_tiff, read_text, reading

MOST_TABLE_BYTES = 4 << 20  # a larger table holds spectra
POSITION_WORDS = re.compile(r"\b(row|line|y|lat)|north|utm|coord", re.I)  # so that few libraries are split twice
RASTER_SUFFIXES = (".vrt", ".png", ".jp2", ".rst", ".gpkg")


def spectra_or_places(source: Any, class_column: str | None) -> Library | Picks:
    return source if isinstance(source, Picks) else read_picks(source, class_column) or as_library(source)


def read_picks(source: Any, class_column: str | None) -> Picks | None:
    """None for anything that may be a library."""
    if isinstance(source, Mapping):
        return PickedPlaces(records_of(records_from_pixels(source)), (), None)
    if not isinstance(source, str | os.PathLike) or is_builtin(source):
        return None
    path = existing(os.fspath(source).partition(LAYER_MARK)[0]).absolute()
    with reading(path):
        if path.suffix.lower() in TEXT_SUFFIXES and path.is_file():
            records = _table_of_places(path)
        elif path.suffix.lower() in WORKBOOK_SUFFIXES:
            records = None
            with suppress(InputError):
                records = sheet if _holds_places(sheet := read_records(path)) else None
        elif is_library(path):
            return None
        elif holds_records(source):
            records = read_records(source)
            records = records if records.vectors or _holds_places(records) else None
        else:
            return PickedLabels((path,), class_column) if _is_raster(path) else None
        if records is None:
            return None
        return PickedPlaces(records, records.vectors.files if records.vectors else (path,), class_column)


def _table_of_places(path: Path) -> Records | None:
    with suppress(InputError):  # the reader of libraries says what is wrong
        if path.stat().st_size <= MOST_TABLE_BYTES and not is_roi_export(text := read_text(path)):
            records = read_records(path) if POSITION_WORDS.search(text[:20_000]) else None
            return records if records and _holds_places(records) else None
    return None


def _holds_places(records: Records) -> bool:
    """A table of spectra may also say where they were taken."""
    has_bands = len(band_headings(records.headings).positions) > 1
    has_bands |= any(WAVELENGTH_LABEL.fullmatch(own) or BAND_LABEL.fullmatch(own) for own in records.headings)
    has_bands |= records.find("reflectance") is not None
    return position_of(records, Grid((0, 0))) is not None and not has_bands


def _is_raster(path: Path) -> bool:
    if not path.is_file():
        return False
    if is_tiff(path) or path.suffix.lower() in RASTER_SUFFIXES:
        return True
    if (found := find_header(path)) is None:
        return False
    header = Header.read(found)  # a library may fail to say that it is one
    return header.items("bands") == ["1"] and len(header.items("wavelength")) < 2 and not header.items("spectra names")
