"""ENVI's spectral libraries, with a table of classes beside them, and its ASCII plot files."""

import difflib
import re
from contextlib import closing
from pathlib import Path

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import check_dimensions
from unmix.data.grid import Window
from unmix.data.library import Library
from unmix.read.cubes.envi.envi_cube import find_data, open_values
from unmix.read.cubes.envi.header import Header
from unmix.read.libraries.building import check_size
from unmix.read.libraries.usgs import USGS_INSTRUMENT, kind_of_record
from unmix.utils.cells import is_number, number_rows, spaced_rows, split_rows
from unmix.utils.errors import InputError
from unmix.utils.files import beside, read_text, reading
from unmix.utils.names import numbered_names

# USGS keeps its wavelengths, band widths and error bars among the spectra.
NOT_A_SPECTRUM = re.compile(r"error ?bars|wavelengths? |bandpass|resolution +in|wavenumber", re.IGNORECASE)


def read_envi_library(header_path: Path, data_path: Path | None) -> Library:
    with reading(header_path):
        header = Header.read(header_path)
        count, width, depth = header.shape
        if depth != 1 or not (header.is_library or header.text("spectra names")):
            raise InputError("It is an image, not a spectral library.")
        check_dimensions(count, 1, width)
        check_size(count, width)
        names = tuple(header.items("spectra names")) or numbered_names(count)
        if len(names) != count:
            raise InputError(f"It has {len(names)} names for {count} spectra. A name may hold a comma.")
        data_path = data_path or find_data(header_path, header)
        source, notes = open_values(data_path, header)
        encoding = header.encoding(width)
        with closing(source):
            stored = source.read(Window(0, 0, count, width))[..., 0]
        with np.errstate(all="ignore"):
            missing = (stored == encoding.nodata_as(stored.dtype)) | (stored <= -9999) & (encoding.offset == 0)
            spectra = np.where(missing, np.nan, stored * encoding.gain + encoding.offset)
        bands = header.bands(width)
    classes = tuple(header.items("spectra classes"))
    attributes, tables = _class_table(data_path, names) if not classes else ({}, ())
    if len(classes) == count:
        attributes = {"class": classes}
    library = Library(spectra, names, bands, attributes, files=(header_path, data_path, *tables), notes=notes)
    real = _rows_of_spectra(names)
    if len(real) == count:
        return library
    return library.take(real).noting(f"{count - len(real)} rows of the library are not spectra, and are left out.")


def _rows_of_spectra(names: tuple[str, ...]) -> list[int]:
    if any(map(USGS_INSTRUMENT.search, names)):  # where 'HyMap2 wavelengths 126ch' cannot be a user's spectrum
        return [index for index, name in enumerate(names) if kind_of_record(name) == "spectrum"]
    return [index for index, name in enumerate(names) if not NOT_A_SPECTRUM.match(name)]


def _class_table(data_path: Path, names: tuple[str, ...]) -> tuple[dict[str, tuple[str, ...]], tuple[Path, ...]]:
    """The columns of a CSV of the same name, matched to the spectra by the column that has their names."""

    def plain(name: str) -> str:
        return re.sub(r"[\s,;-]+", " ", name).strip().casefold()

    wanted = [plain(name) for name in names]
    for path in beside(data_path, f"{data_path.stem}.csv", f"{data_path.name}.csv"):
        with reading(path):
            rows = split_rows(read_text(path))
            width = int(np.median([row.width for row in rows] or [0]))
            table = [[*row.cells, *[""] * width] for row in rows if row.width >= min(width, 2)]
            columns = {cells[0]: list(cells[1:]) for cells in zip(*table, strict=False) if cells[0]}
            hits = {label: len(set(wanted) & set(map(plain, cells))) for label, cells in columns.items()}
            if not any(hits.values()):
                if len(table) == len(names) + 1 and not is_number(table[1][0]):  # no names, but a row for each
                    return {label: tuple(cells) for label, cells in columns.items()}, (path,)
                continue  # some other file of that name
            listed = [plain(cell) for cell in columns.pop(max(hits, key=lambda label: hits[label]))]
            listed = _with_misspellings_corrected(listed, wanted)
            if absent := [names[index] for index in _rows_of_spectra(names) if wanted[index] not in listed]:
                raise InputError(f"This table of classes has no row for the spectrum '{absent[0]}'.")
            positions = {name: [i for i, other in enumerate(listed) if other == name] for name in set(wanted)}
            # Spectra of the same name take its rows in turn.
            order = [found.pop(0) if len(found := positions[name]) > 1 else (found or [0])[0] for name in wanted]
            return {label: tuple(cells[i] for i in order) for label, cells in columns.items()}, (path,)
    return {}, ()


def _with_misspellings_corrected(listed: list[str], wanted: list[str]) -> list[str]:
    """Where a table has the spectra's rows in their order, a name that is spelt a little differently is the same."""
    odd = [(own, other) for own, other in zip(listed, wanted, strict=False) if own != other]
    is_in_order = len(listed) == len(wanted) and len(odd) <= len(wanted) // 20
    are_alike = all(own not in wanted and difflib.get_close_matches(own, [other], 1, 0.8) for own, other in odd)
    return wanted if is_in_order and are_alike else listed


def read_ascii_plot(text: str) -> Library:
    """``Column 2: name~~1`` lines, then a row of numbers for each band."""
    lines = text.split("\n")
    labels = {i: found[1] for i, line in enumerate(lines) if (found := re.match(r"\s*Column \d+:(.*)", line))}
    if len(labels) < 2:
        raise InputError("This ENVI plot file names no columns of spectra.")
    rows = spaced_rows(lines, max(labels) + 1)
    check_dimensions(len(labels), 1, len(rows))
    table = number_rows(rows, len(labels))
    names = tuple(label.partition("~~")[0].strip() for label in list(labels.values())[1:])
    return Library(table[:, 1:].T.copy(), names, Bands.from_file(len(table), table[:, 0]))
