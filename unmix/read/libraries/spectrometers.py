"""The files of field spectrometers, as reflectance: ASD, SVC and Spectral Evolution."""

import re
import struct
from pathlib import Path

import numpy as np

from unmix.data.library import Library
from unmix.read.libraries.building import check_band_count, one_spectrum
from unmix.utils.arrays import Bools, Floats
from unmix.utils.cells import number_rows, spaced_rows
from unmix.utils.errors import InputError
from unmix.utils.files import first_bytes, refusing

ASD_VERSION = re.compile(rb"ASD|asd|as[2-8]")
ASD_HEADER_BYTES, MAX_ASD_BYTES = 484, 4 << 20
ASD_NUMBER_TYPES = {0: "<f4", 2: "<f8"}
ASD_REFLECTANCE = 1
NO_REFERENCE = (
    "It holds no measurement of a white reference, so it gives no reflectance. "
    "Divide it by a reference in the instrument's software, and export the result as text."
)


def _spectrum(path: Path, wavelengths: Floats, reflectance: Floats) -> Library:
    name = path.stem if path.suffix[1:].isalpha() else path.name  # old ASD files count in their suffix: leaf.003
    return one_spectrum(name, wavelengths, reflectance)


def _ratio(target: Floats, reference: Floats) -> Floats:
    _check_reference(reference)
    with np.errstate(all="ignore"):
        return np.where(reference != 0, target / reference, np.nan)


def _check_reference(reference: Floats) -> None:
    """Where none was measured, the software fills it with zeros or ones."""
    if (reference == 0).all() or (reference == 1).all():
        raise InputError(NO_REFERENCE)


def is_asd(path: Path) -> bool:
    start = first_bytes(path, ASD_HEADER_BYTES)
    return bool(ASD_VERSION.match(start)) and b"\0" in start


def read_asd(path: Path) -> Library:
    """A header, the target's counts and, since version 2, a second header and the reference's counts."""
    data = first_bytes(path, MAX_ASD_BYTES)
    with refusing("This ASD file is cut short", struct.error, ValueError):
        (kind,) = struct.unpack_from("B", data, 186)
        start, step, number_type = struct.unpack_from("<ffB", data, 191)
        (count,) = struct.unpack_from("<H", data, 204)
        if number_type not in ASD_NUMBER_TYPES or not (0 < start < 1e5 and 0 < step < 1e3):
            raise InputError("Its ASD header is damaged, or has a number format that is not known.")
        with np.errstate(invalid="ignore"):
            target = np.frombuffer(data, ASD_NUMBER_TYPES[number_type], count, ASD_HEADER_BYTES)
            wavelengths = start + step * np.arange(count, dtype=float)
            if data[:3].lower() == b"asd":  # version 1 stores only what was on the screen
                if kind != ASD_REFLECTANCE:
                    raise InputError(NO_REFERENCE)
                return _spectrum(path, wavelengths, target.astype(float))
            end = ASD_HEADER_BYTES + target.nbytes
            has_reference, _, _, description_bytes = struct.unpack_from("<HddH", data, end)
            reference = np.frombuffer(data, target.dtype, count, end + 20 + description_bytes)
    if not has_reference and kind != ASD_REFLECTANCE:
        raise InputError(NO_REFERENCE)
    return _spectrum(path, wavelengths, _ratio(target, reference))


def _data_line(lines: list[str], pattern: str) -> int:
    found = [index for index, line in enumerate(lines) if re.fullmatch(pattern, line.strip(), re.IGNORECASE)]
    if not found or not any(line.strip() for line in lines[found[0] + 1 :]):
        raise InputError("It ends before its table of values.")
    return found[0]


def is_svc(text: str) -> bool:
    return bool(re.match(r"\s*/\*\*\* *(Spectra Vista|GER)", text, re.IGNORECASE))


def read_svc(path: Path, text: str) -> Library:
    """After ``data=``, each line has wavelength, reference, target and reflectance in percent."""
    lines = text.split("\n")
    rows = spaced_rows(lines, _data_line(lines, r"data *=") + 1)
    wavelengths, reference, _, percent = number_rows(rows, 4).T
    _check_reference(reference)
    kept = _outside_overlaps(wavelengths)
    return _spectrum(path, wavelengths[kept], percent[kept] / 100)


def _outside_overlaps(wavelengths: Floats) -> Bools:
    """Where two detectors overlap, each keeps its half, since both are noisy at their ends."""
    kept = np.ones(len(wavelengths), bool)
    for last in np.flatnonzero(np.diff(wavelengths) <= 0):
        middle = wavelengths[last : last + 2].mean()
        kept[: last + 1] &= wavelengths[: last + 1] <= middle
        kept[last + 1 :] &= wavelengths[last + 1 :] > middle
    return kept


def is_sed(text: str) -> bool:
    return bool(re.search(r"^Data:\s*\n(Chan\.#\s+)?Wvl\b", text[:10000], re.MULTILINE))


def read_sed(path: Path, text: str) -> Library:
    """After ``Data:`` come headings between tabs. Which columns there are depends on the instrument's settings."""
    lines = text.split("\n")
    start = _data_line(lines, "data:") + 1
    headings = re.split(r" *\t\s*| {2,}", lines[start].strip())
    table = number_rows(spaced_rows(lines, start + 1), len(headings))
    check_band_count(len(table))

    def column(pattern: str) -> Floats | None:
        found = [index for index, heading in enumerate(headings) if re.fullmatch(pattern, heading)]
        return table[:, found[0]] if found else None

    wavelengths, reference, target = column("Wvl"), column(r".*\(Ref\.\)|Ref\. DN"), column(r".*\(Target\)|Tgt\. DN")
    if wavelengths is None:
        raise InputError("Its table has no column 'Wvl'.")
    if reference is not None:
        _check_reference(reference)
    if (percent := column(r"(Reflect\.|Tgt\./Ref\.) *%")) is not None:
        return _spectrum(path, wavelengths, percent / 100)
    if (reflectance := column(r"(Reflect\.|Tgt\./Ref\.).*")) is not None:
        return _spectrum(path, wavelengths, reflectance)
    if reference is None or target is None:
        raise InputError(NO_REFERENCE)
    return _spectrum(path, wavelengths, _ratio(target, reference))
