"""Decide whether something that is given for the endmembers holds their spectra or their places, and read it."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unmix.data.grid import Grid
from unmix.data.headings import BAND_LABEL, WAVELENGTH_LABEL, band_headings
from unmix.data.library import Library
from unmix.read.cubes.envi.file_pairs import find_header
from unmix.read.cubes.envi.header import Header
from unmix.read.libraries.builtin import is_builtin
from unmix.read.libraries.envi_roi import is_roi_export
from unmix.read.libraries.opening import as_library, is_library
from unmix.read.places.named_groups import NamedGroups, holds_groups
from unmix.read.places.picks import PickedLabels, PickedPlaces, Picks
from unmix.read.places.positions import find_position_columns
from unmix.read.places.records import TEXT_SUFFIXES, WORKBOOK_SUFFIXES, Records, holds_records, read_records
from unmix.read.places.vectors import LAYER_MARK
from unmix.utils.errors import InputError
from unmix.utils.files import existing_path, is_tiff, read_text, reading

MAX_PLACES_BYTES = 4 << 20  # a larger table holds spectra
# Only text with one of these words near its start is parsed as places, so that few libraries are parsed twice.
POSITION_WORDS = re.compile(r"\b(row|line|y|lat)|north|utm|coord", re.IGNORECASE)
SEARCHED_CHARACTERS = 20_000
RASTER_SUFFIXES = (".vrt", ".png", ".jp2", ".rst", ".gpkg")


def spectra_or_places(source: Any, class_column: str | None) -> Library | Picks:
    """Read a source of endmembers as picks if it holds places, and otherwise as a library."""
    if isinstance(source, Picks):
        return source
    picks = read_picks(source, class_column)
    if picks is not None:
        return picks
    return as_library(source)


def read_picks(source: Any, class_column: str | None) -> Picks | None:
    """Read a dict of pixels, a table of places, a layer or a raster of labels. Return None for a possible library."""
    if isinstance(source, Mapping):
        return PickedPlaces.from_pixels(source)
    if not isinstance(source, str | os.PathLike) or is_builtin(source):
        return None
    path = existing_path(os.fspath(source).partition(LAYER_MARK)[0]).absolute()
    suffix = path.suffix.lower()
    with reading(path):
        if suffix in WORKBOOK_SUFFIXES or (suffix in TEXT_SUFFIXES and path.is_file()):
            records = _read_possible_places(path)
        elif is_library(path):
            return None
        elif holds_records(source):
            records = read_records(source)
        elif _may_be_label_raster(path):
            return PickedLabels((path,), class_column)
        else:
            return None

        if records is None:
            return None
        if records.vectors is not None:
            return PickedPlaces(records, records.vectors.files, class_column)
        if holds_groups(records):
            return NamedGroups(records, (path,), class_column)
        if _holds_places(records):
            return PickedPlaces(records, (path,), class_column)
        return None


def _read_possible_places(path: Path) -> Records | None:
    """Read a text file or a workbook as rows, unless it clearly holds spectra or cannot be read so."""
    try:
        if path.suffix.lower() in TEXT_SUFFIXES and not _may_be_text_of_places(path):
            return None
        return read_records(path)
    except InputError:  # the reader of libraries will say what is wrong
        return None


def _may_be_text_of_places(path: Path) -> bool:
    """Tell, without parsing it, whether a text file may be a table of places."""
    if path.stat().st_size > MAX_PLACES_BYTES:
        return False
    text = read_text(path)
    return not is_roi_export(text) and POSITION_WORDS.search(text[:SEARCHED_CHARACTERS]) is not None


def _holds_places(records: Records) -> bool:
    """Tell whether a table has positions and no spectra. A table of spectra may also say where they were taken."""
    has_spectra = (
        len(band_headings(records.headings).positions) > 1
        or any(map(WAVELENGTH_LABEL.fullmatch, records.headings))
        or any(map(BAND_LABEL.fullmatch, records.headings))
        or records.find("reflectance") is not None
    )
    any_grid = Grid((0, 0))
    return not has_spectra and find_position_columns(records, any_grid) is not None


def _may_be_label_raster(path: Path) -> bool:
    """Tell whether a file is a raster, by its format or by its ENVI header."""
    if not path.is_file():
        return False
    if is_tiff(path) or path.suffix.lower() in RASTER_SUFFIXES:
        return True
    header_path = find_header(path)
    if header_path is None:
        return False
    # An ENVI library has one band too, and its header may fail to say that it is a library.
    header = Header.read(header_path)
    return header.items("bands") == ["1"] and len(header.items("wavelength")) < 2 and not header.items("spectra names")
