"""Read USGS splib07 as text, which has a file for each spectrum and lists its bands in files of their own.

Each file is one *record*: a line with a title, and then a value on each line.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unmix.data.bands import Bands
from unmix.data.library import Library
from unmix.read.libraries.building import NotASpectrumError, check_band_count
from unmix.utils.arrays import Floats
from unmix.utils.cells import number_rows, split_at_spaces
from unmix.utils.errors import InputError, MissingFileError
from unmix.utils.files import read_text, reading

FIRST_LINE = re.compile(r"\s*(?P<collection>\S+) +Record=\d+:(?P<title>.*)")
# A spectrum's title ends with its instrument, letters for its purity, and the kind of measurement.
USGS_INSTRUMENT = re.compile(r"[\s_](ASD[A-Z]{2}|BECK|NIC4|AVIRIS)[a-z_]*[\s_]+[A-Z]{4}$")
# Patterns in the titles of the other kinds of record, in the order in which they are told apart.
OTHER_RECORDS = {
    "error bars": r"error ?bars",
    "response": r"\bsrf\b|response",
    "fwhm": r"bandpass|fwhm|resolution",
    "wavenumber": r"wavenumber",
    "wavelength": r"wavelength|\bwaves\b|\bwavl",
}
BAND_LIST_KINDS = ("fwhm", "wavenumber", "wavelength")


class UsgsRecord(NamedTuple):
    """The content of one file."""

    collection: str
    """The first word of the file in lower case, such as splib07a or s07_av95."""
    title: str
    values: Floats


@dataclass(frozen=True)
class BandList:
    """A record that describes the bands."""

    kind: str
    """One of `BAND_LIST_KINDS`."""
    record: UsgsRecord


BandListFinder = Callable[[Path], list[BandList]]


def is_usgs(text: str) -> bool:
    """Tell whether a text starts as a USGS record does."""
    return bool(FIRST_LINE.match(text))


def read_usgs(path: Path, text: str, lists_in: BandListFinder) -> Library:
    """Read one spectrum. ``lists_in`` finds its wavelengths, which are in the file's folder or in the one above."""
    spectrum = _parse_record(text)
    if kind_of_record(spectrum.title) != "spectrum" or path.name.lower().startswith("errorbars"):
        raise NotASpectrumError(f"The file holds '{spectrum.title}', which goes with the spectra but is not one.")
    folder = path.absolute().parent
    band_lists = _fitting_lists([*lists_in(folder), *lists_in(folder.parent)], spectrum)
    bands = _bands_from_lists(band_lists, band_count=len(spectrum.values))
    return Library(spectrum.values[None].copy(), (spectrum.title,), bands)


def band_lists_in(folder: Path) -> list[BandList]:
    """Read the lists of wavelengths, wavenumbers and widths in a folder, which are known by their files' names."""
    band_lists = []
    for path in sorted(folder.glob("*.[tT][xX][tT]")):
        kind = kind_of_record(path.stem)
        if kind not in BAND_LIST_KINDS:
            continue
        with reading(path):
            text = read_text(path)
            if is_usgs(text):
                band_lists.append(BandList(kind, _parse_record(text)))
    return band_lists


def kind_of_record(title: str) -> str:
    """Tell what a record holds by its title or its file's name: a "spectrum", or one of `OTHER_RECORDS`."""
    words = title.replace("_", " ").lower()
    if USGS_INSTRUMENT.search(title) and not words.startswith("errorbars"):
        return "spectrum"
    for kind, pattern in OTHER_RECORDS.items():
        if re.search(pattern, words):
            return kind
    return "spectrum"


def _parse_record(text: str) -> UsgsRecord:
    """Split a text that `is_usgs` has accepted."""
    first_line = FIRST_LINE.match(text)
    assert first_line is not None
    rows = split_at_spaces(text[first_line.end() :].split("\n"), start=0)
    check_band_count(len(rows))
    return UsgsRecord(
        collection=first_line["collection"].lower(),
        title=" ".join(first_line["title"].split()),
        values=number_rows(rows, width=1)[:, 0],
    )


def _fitting_lists(band_lists: list[BandList], spectrum: UsgsRecord) -> list[BandList]:
    """Keep the lists that can describe a spectrum's bands. Those of its collection and its instrument come first."""
    fitting = [band_list for band_list in band_lists if len(band_list.record.values) == len(spectrum.values)]
    if spectrum.collection.startswith("s07"):  # each year of AVIRIS has 224 bands, at its own wavelengths
        fitting = [band_list for band_list in fitting if band_list.record.collection == spectrum.collection]
    return sorted(fitting, key=lambda band_list: _mismatch(band_list.record, spectrum))


def _mismatch(band_record: UsgsRecord, spectrum: UsgsRecord) -> tuple[bool, bool]:
    """Tell whether a list of bands is of another collection than a spectrum, and whether of another instrument."""
    instrument = USGS_INSTRUMENT.search(spectrum.title)
    lacks_instrument = instrument is not None and instrument[1] not in band_record.title
    return band_record.collection != spectrum.collection, lacks_instrument


def _bands_from_lists(band_lists: list[BandList], band_count: int) -> Bands:
    """Describe the bands by the first list of each kind."""
    values_by_kind: dict[str, Floats] = {}
    for band_list in band_lists:
        if band_list.kind not in values_by_kind:
            values_by_kind[band_list.kind] = np.maximum(band_list.record.values, 0)  # a deleted value becomes 0

    if "wavelength" in values_by_kind:
        bands = Bands.from_file(band_count, values_by_kind["wavelength"], values_by_kind.get("fwhm"))
    elif "wavenumber" in values_by_kind:
        bands = Bands.from_file(band_count, values_by_kind["wavenumber"], unit="wavenumber")
    else:
        raise MissingFileError(
            f"The spectrum's wavelengths are in a USGS file named '*Wavelengths*' with {band_count} values, "
            "and there is none of its set in its folder or the one above."
        )
    if bands.wavelengths is None:
        raise InputError("The USGS file of wavelengths for this spectrum holds no wavelengths.")
    return bands
