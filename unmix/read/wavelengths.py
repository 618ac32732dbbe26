"""The option ``wavelengths``: giving a cube the centres and widths that it does not declare."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.bands import Bands
from unmix.data.headings import UNIT, WAVELENGTH_LABEL
from unmix.data.sensors import reflectance_bands
from unmix.read.cubes.envi.header import Header
from unmix.read.cubes.instruments.aviris_classic import BANDS as AVIRIS_BANDS
from unmix.read.cubes.instruments.aviris_classic import read_band_table
from unmix.read.libraries.opening import is_library, read_library
from unmix.read.libraries.single_file import TEXT_SUFFIXES
from unmix.utils.arrays import Floats, as_floats
from unmix.utils.cells import Row, is_number, number_rows, split_rows
from unmix.utils.errors import InputError
from unmix.utils.files import existing, read_text, reading

CENTRE_LABEL = re.compile(r"\W*(band[ _]?)?cent(re|er|ral).*", re.IGNORECASE)
WIDTH_LABEL = re.compile(r"\W*(fwhm|(band[ _]?)?width|bandpass).*", re.IGNORECASE)
SPC_COLUMNS = 5  # centre, FWHM, their errors, and the channel


def with_wavelengths(bands: Bands, given: Any) -> Bands:
    """The bands with other centres, and with the widths that come with those.

    ``given`` is a list of numbers, the same as text, or the path of a table, an ENVI header, an AVIRIS .spc file or
    a library. It may leave out the bands that are bad or no reflectance.

    >>> with_wavelengths(Bands(3), "0.482, 0.561, 0.655").wavelengths
    array([482., 561., 655.])
    """
    listed = _listed(given, bands.count)
    if listed.wavelengths is None or listed.wavelengths.min() < 0:
        raise InputError("`wavelengths` must give the bands' centres, in nm or µm.")
    reflective = reflectance_bands(bands)
    for places in (np.ones(bands.count, bool), reflective, bands.good, bands.good & reflective):
        if places.sum() == listed.count:
            break
    else:
        raise InputError(f"`wavelengths` gives {listed.count} centres, and the cube has {bands.count} bands.")

    def placed(values: Any) -> Floats:
        spread = np.zeros(bands.count)
        spread[places] = values
        return spread

    centres = placed(listed.wavelengths)
    good = bands.good & (placed(listed.good) != 0) & (centres > 0)
    fwhm = None if listed.fwhm is None else placed(listed.fwhm)
    return Bands(bands.count, centres, fwhm, None if good.all() else good, bands.names)


def _listed(given: Any, count: int) -> Bands:
    if isinstance(given, str):
        words = re.sub(rf"({UNIT})\b", "", given, flags=re.IGNORECASE).strip("[]{}() ")
        if re.fullmatch(r"[\d.,;\s]+", words) and not os.path.exists(given):  # noqa: PTH110 (see `existing`)
            given = re.split(r"[,;\s]+", words.strip(",; \n"))
    if isinstance(given, str | os.PathLike):
        path = existing(given)
        with reading(path):
            return _in_file(path, count)
    centres = as_floats(given, "`wavelengths`")
    if centres.ndim != 1 or not centres.size:
        raise InputError("`wavelengths` must be a list of numbers, or the path of a file.")
    return Bands.from_file(len(centres), centres)


def _in_file(path: Path, count: int) -> Bands:
    suffix = path.suffix.lower()
    if suffix == ".hdr":
        header = Header.read(path)
        return header.bands(header.whole("samples" if header.is_library else "bands"))
    if suffix == ".spc" and count == AVIRIS_BANDS:
        return read_band_table(path)
    is_text = suffix in TEXT_SUFFIXES or (path.is_file() and not is_library(path))
    if is_text and (bands := _in_table(split_rows(read_text(path)))) is not None:
        return bands
    found = read_library(path).bands
    return Bands(found.count, found.wavelengths, found.fwhm)


def _in_table(rows: list[Row]) -> Bands | None:
    """Read a list of bands, or return None for what may be a library."""
    numbered = [row for row in rows if any(map(is_number, row.cells))]
    usual = np.median([row.width for row in numbered] or [0])
    body = [Row(row.line, row.cells[: row.width]) for row in numbered if row.width >= usual or is_number(row.cells[0])]
    if len(body) == 1 and all(map(is_number, body[0].cells)):
        return Bands.from_file(body[0].width, number_rows(body, body[0].width)[0])
    if not body:
        return None

    def column(position: int) -> Floats:
        return number_rows([Row(row.line, row.cells[position : position + 1]) for row in body], 1)[:, 0]

    above = [row.cells for row in rows if row.line < body[0].line and row.width == usual]
    headings = above[0] if above else []
    centres = [i for i, label in enumerate(headings) if WAVELENGTH_LABEL.fullmatch(label) or CENTRE_LABEL.match(label)]
    widths = [i for i, label in enumerate(headings) if WIDTH_LABEL.match(label)]
    if centres:
        unit = headings[centres[0]] if "number" in headings[centres[0]].lower() else ""
        return Bands.from_file(len(body), column(centres[0]), column(widths[0]) if widths else None, unit=unit)
    if usual > SPC_COLUMNS or not all(is_number(cell) for row in body for cell in row.cells):
        return None
    table = number_rows(body, int(usual))
    if table.shape[1] > 1 and table[0, 0] in (0, 1) and (np.diff(table[:, 0]) == 1).all():  # the bands' numbers
        table = table[:, 1:]
    has_widths = bool(widths) if headings else table.shape[1] in (2, SPC_COLUMNS)
    return Bands.from_file(len(table), table[:, 0], table[:, 1] if has_widths and table.shape[1] > 1 else None)
