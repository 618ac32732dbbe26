"""Libraries with a text file for each spectrum: USGS splib07 and ECOSTRESS."""

import re
from pathlib import Path

import numpy as np

from unmix.core.arrays import Floats
from unmix.core.bands import Bands
from unmix.core.cube import check_dimensions
from unmix.core.errors import InputError, MissingFileError
from unmix.core.library import Library
from unmix.formats.cells import decimal_sign, is_number, to_number
from unmix.formats.files import read_text, reading
from unmix.formats.libraries.envi import NOT_A_SPECTRUM

USGS_TITLE = re.compile(r"\s*\S+ +Record=\d+:(.*)")
USGS_INSTRUMENT = re.compile(r"\s+(ASD[A-Z]{2}|BECK|NIC4|AVIRIS)[a-z]*\s+[A-Z]{4}$")
ECOSTRESS_COLUMNS = ("type", "class", "subclass")


class NotASpectrumError(InputError):
    """A table of wavelengths or error bars that lies among the spectra."""


def _usgs_record(text: str) -> tuple[str, Floats]:
    title = USGS_TITLE.match(text)
    if not title:
        raise InputError("It does not begin with a USGS record's title.")
    cells = [(number, line.strip()) for number, line in enumerate(text[title.end() :].split("\n"), 1) if line.strip()]
    check_dimensions(1, 1, len(cells))
    decimal = decimal_sign(cell for _, cell in cells)
    return " ".join(title[1].split()), np.array([to_number(cell, decimal, number) for number, cell in cells])


def read_usgs(path: Path, text: str) -> Library:
    """A title and one value a line. The wavelengths are in another file, in this folder or one above."""
    title, values = _usgs_record(text)
    if NOT_A_SPECTRUM.match(title) or path.name.lower().startswith("errorbars"):
        raise NotASpectrumError(f"It holds '{title}', which goes with the spectra but is not one.")
    instrument = found[1] if (found := USGS_INSTRUMENT.search(title)) else ""
    wavelengths = _usgs_companion(path, "wavelength", instrument[:3], len(values))
    if wavelengths is None:
        raise MissingFileError(
            f"Its wavelengths are in a USGS file named '*Wavelengths*' with {len(values)} values, "
            "and there is none in its folder or the one above."
        )
    fwhm = _usgs_companion(path, "bandpass|resolution", instrument, len(values))
    bands = Bands.from_file(len(values), wavelengths, fwhm)
    return Library(values[None], (title,), bands)


def _usgs_companion(path: Path, kind: str, instrument: str, count: int) -> Floats | None:
    for folder in (path.absolute().parent, path.absolute().parent.parent):
        named = [other for other in folder.glob("*.[tT][xX][tT]") if re.search(f"_({kind})", other.name.lower())]
        for other in sorted(named, key=lambda other: (instrument not in other.name, other.name)):
            with reading(other):
                if USGS_TITLE.match(text := read_text(other)) and len(values := _usgs_record(text)[1]) == count:
                    return values
    return None


def is_ecostress(text: str) -> bool:
    return bool(re.match(r"\s*name\s*:", text, re.IGNORECASE))


def read_ecostress(text: str) -> Library:
    """``Key: value`` lines, then wavelength and value on each line."""
    fields: dict[str, str] = {}
    rows: list[tuple[int, list[str]]] = []
    for number, line in enumerate(text.split("\n"), 1):
        cells = line.split()
        if cells and (rows or (len(cells) == 2 and all(map(is_number, cells)))):
            if len(cells) != 2:
                raise InputError(f"Line {number} should hold a wavelength and a value: '{line.strip()[:60]}'.")
            rows.append((number, cells))
        elif ":" in line:
            key, _, value = line.partition(":")
            fields.setdefault(key.strip().lower(), " ".join(value.split()))
    if not rows:
        raise NotASpectrumError("It describes a sample, but holds no spectrum.")
    check_dimensions(1, 1, len(rows))
    decimal = decimal_sign(cell for _, cells in rows for cell in cells)
    wavelengths, values = np.array([[to_number(cell, decimal, number) for cell in cells] for number, cells in rows]).T
    if "percent" in fields.get("y units", "").lower():
        values = values / 100
    return Library(
        values[None].copy(),
        (fields.get("name") or "unnamed",),
        Bands.from_file(len(rows), wavelengths, unit=fields.get("x units", "")),
        {column: (fields[column],) for column in ECOSTRESS_COLUMNS if fields.get(column)},
    )
