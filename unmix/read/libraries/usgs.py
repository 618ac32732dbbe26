"""USGS splib07 as text: a file for each spectrum, and the bands in files of their own."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unmix.data.bands import Bands
from unmix.data.library import Library
from unmix.read.libraries.building import NotASpectrumError, check_band_count
from unmix.utils.arrays import Floats
from unmix.utils.cells import number_rows, spaced_rows
from unmix.utils.errors import InputError, MissingFileError
from unmix.utils.files import read_text, reading

USGS_TITLE = re.compile(r"\s*(\S+) +Record=\d+:(.*)")
# A spectrum's title ends with its instrument, letters for its purity, and the kind of measurement.
USGS_INSTRUMENT = re.compile(r"[\s_](ASD[A-Z]{2}|BECK|NIC4|AVIRIS)[a-z_]*[\s_]+[A-Z]{4}$")
# The other records, in the order in which they are told apart.
OTHER_RECORDS = {
    "error bars": r"error ?bars",
    "response": r"\bsrf\b|response",
    "fwhm": r"bandpass|fwhm|resolution",
    "wavenumber": r"wavenumber",
    "wavelength": r"wavelength|\bwaves\b|\bwavl",
}


@dataclass(frozen=True)
class BandList:
    kind: str
    collection: str
    """The first word of the title, such as splib07a or s07_AV95."""
    title: str
    values: Floats


def kind_of_record(title: str) -> str:
    """What a record holds, by its title or its file's name."""
    words = title.replace("_", " ").lower()
    if not USGS_INSTRUMENT.search(title) or words.startswith("errorbars"):
        for kind, pattern in OTHER_RECORDS.items():
            if re.search(pattern, words):
                return kind
    return "spectrum"


def _record(text: str) -> tuple[str, str, Floats]:
    found = USGS_TITLE.match(text)
    assert found is not None
    rows = spaced_rows(text[found.end() :].split("\n"), 0)
    check_band_count(len(rows))
    return found[1].lower(), " ".join(found[2].split()), number_rows(rows, 1)[:, 0]


def band_lists_in(folder: Path) -> list[BandList]:
    lists = []
    for path in sorted(folder.glob("*.[tT][xX][tT]")):
        if (kind := kind_of_record(path.stem)) in ("fwhm", "wavenumber", "wavelength"):
            with reading(path):
                if USGS_TITLE.match(text := read_text(path)):
                    lists.append(BandList(kind, *_record(text)))
    return lists


def read_usgs(path: Path, text: str, lists_in: Callable[[Path], list[BandList]] = band_lists_in) -> Library:
    """A title and one value a line. The wavelengths are in another file, in this folder or one above."""
    collection, title, values = _record(text)
    if kind_of_record(title) != "spectrum" or path.name.lower().startswith("errorbars"):
        raise NotASpectrumError(f"It holds '{title}', which goes with the spectra but is not one.")
    instrument = found[1] if (found := USGS_INSTRUMENT.search(title)) else ""
    folder = path.absolute().parent
    lists = [other for other in [*lists_in(folder), *lists_in(folder.parent)] if len(other.values) == len(values)]
    if collection.startswith("s07"):  # each year of AVIRIS has 224 bands, at its own wavelengths
        lists = [other for other in lists if other.collection == collection]
    lists.sort(key=lambda other: (other.collection != collection, instrument not in other.title))

    def first(kind: str) -> Floats | None:
        return next((np.maximum(other.values, 0) for other in lists if other.kind == kind), None)  # 0 if deleted

    if (wavelengths := first("wavelength")) is not None:
        bands = Bands.from_file(len(values), wavelengths, first("fwhm"))
    elif (wavenumbers := first("wavenumber")) is not None:
        bands = Bands.from_file(len(values), wavenumbers, unit="wavenumber")
    else:
        raise MissingFileError(
            f"Its wavelengths are in a USGS file named '*Wavelengths*' with {len(values)} values, "
            "and there is none of its set in its folder or the one above."
        )
    if bands.wavelengths is None:
        raise InputError("The USGS file of its wavelengths holds none.")
    return Library(values[None].copy(), (title,), bands)
