"""Read the files of field spectrometers as reflectance: ASD, SVC and Spectral Evolution."""

import re
import struct
from pathlib import Path

import numpy as np

from unmix.data.library import Library
from unmix.read.libraries.building import check_band_count, one_spectrum
from unmix.utils.arrays import Bools, Floats
from unmix.utils.cells import number_rows, split_at_spaces
from unmix.utils.errors import InputError
from unmix.utils.files import as_input_error, first_bytes

ASD_VERSION = re.compile(rb"ASD|asd|as[2-8]")
ASD_HEADER_BYTES = 484
MAX_ASD_BYTES = 4 << 20
# Where the fields are in the header.
ASD_DATA_TYPE_AT = 186
ASD_WAVELENGTHS_AT = 191  # the first wavelength and the step, followed by the code of the number format
ASD_BAND_COUNT_AT = 204
ASD_NUMBER_FORMATS = {0: "<f4", 2: "<f8"}
ASD_REFLECTANCE_TYPE = 1
# Whether there is a reference, two times, and the length of a description that follows.
ASD_REFERENCE_HEADER = struct.Struct("<HddH")

NO_REFERENCE = (
    "The file holds no measurement of a white reference, so it gives no reflectance. "
    "Divide the spectrum by a reference in the instrument's software, and export the result as text."
)


# ASD


def is_asd(path: Path) -> bool:
    """Tell whether a file starts with the binary header of an ASD file."""
    header = first_bytes(path, ASD_HEADER_BYTES)
    return bool(ASD_VERSION.match(header)) and b"\0" in header


def read_asd(path: Path) -> Library:
    """Read an ASD file: a header, the target's counts and, since version 2, a second header and the reference's."""
    data = first_bytes(path, MAX_ASD_BYTES)
    with as_input_error("This ASD file is cut short", struct.error, ValueError), np.errstate(invalid="ignore"):
        (data_type,) = struct.unpack_from("B", data, ASD_DATA_TYPE_AT)
        is_reflectance = data_type == ASD_REFLECTANCE_TYPE
        wavelengths, target = _read_asd_target(data)
        if data[:3].lower() == b"asd":  # version 1 stores only what was on the screen
            if not is_reflectance:
                raise InputError(NO_REFERENCE)
            return _named_after_file(path, wavelengths, target.astype(float))
        has_reference, reference = _read_asd_reference(data, target)
    if not has_reference and not is_reflectance:
        raise InputError(NO_REFERENCE)
    return _named_after_file(path, wavelengths, _divide_by_reference(target, reference))


def _read_asd_target(data: bytes) -> tuple[Floats, Floats]:
    """Return the wavelengths of an ASD file, and the target's values."""
    first_wavelength, step, number_format = struct.unpack_from("<ffB", data, ASD_WAVELENGTHS_AT)
    (band_count,) = struct.unpack_from("<H", data, ASD_BAND_COUNT_AT)
    if number_format not in ASD_NUMBER_FORMATS or not (0 < first_wavelength < 1e5 and 0 < step < 1e3):
        raise InputError("The file's ASD header is damaged, or has a number format that is not known.")
    target = np.frombuffer(data, ASD_NUMBER_FORMATS[number_format], count=band_count, offset=ASD_HEADER_BYTES)
    wavelengths = first_wavelength + step * np.arange(band_count, dtype=float)
    return wavelengths, target


def _read_asd_reference(data: bytes, target: Floats) -> tuple[bool, Floats]:
    """Return whether an ASD file says that it has a reference, and the reference's values, which follow the target."""
    header_start = ASD_HEADER_BYTES + target.nbytes
    has_reference, _, _, description_bytes = ASD_REFERENCE_HEADER.unpack_from(data, header_start)
    values_start = header_start + ASD_REFERENCE_HEADER.size + description_bytes
    return bool(has_reference), np.frombuffer(data, target.dtype, count=len(target), offset=values_start)


# SVC


def is_svc(text: str) -> bool:
    """Tell whether a text starts as the files of SVC and GER do."""
    return bool(re.match(r"\s*/\*\*\* *(Spectra Vista|GER)", text, re.IGNORECASE))


def read_svc(path: Path, text: str) -> Library:
    """Read a .sig file. After ``data=``, each line has wavelength, reference, target and reflectance in percent."""
    lines = text.split("\n")
    rows = split_at_spaces(lines, start=_table_start(lines, marker=r"data *="))
    wavelengths, reference, _, percent = number_rows(rows, width=4).T
    _check_reference(reference)
    is_kept = _outside_overlaps(wavelengths)
    return _named_after_file(path, wavelengths[is_kept], percent[is_kept] / 100)


def _outside_overlaps(wavelengths: Floats) -> Bools:
    """Mark the bands to keep. Where two detectors overlap, each keeps its half, since both are noisy at their ends."""
    is_kept = np.ones(len(wavelengths), bool)
    detector_starts = np.flatnonzero(np.diff(wavelengths) <= 0) + 1
    for start in detector_starts:
        middle = wavelengths[start - 1 : start + 1].mean()
        is_kept[:start] &= wavelengths[:start] <= middle
        is_kept[start:] &= wavelengths[start:] > middle
    return is_kept


# Spectral Evolution


def is_sed(text: str) -> bool:
    """Tell whether a text has the table with which Spectral Evolution's files end."""
    return bool(re.search(r"^Data:\s*\n(Chan\.#\s+)?Wvl\b", text[:10000], re.MULTILINE))


def read_sed(path: Path, text: str) -> Library:
    """Read a .sed file. After ``Data:`` come headings between tabs, which depend on the instrument's settings."""
    lines = text.split("\n")
    start = _table_start(lines, marker="data:")
    headings = re.split(r" *\t\s*| {2,}", lines[start].strip())
    table = number_rows(split_at_spaces(lines, start + 1), width=len(headings))
    check_band_count(len(table))

    wavelengths = _find_column(table, headings, "Wvl")
    if wavelengths is None:
        raise InputError("The file's table has no column 'Wvl'.")
    return _named_after_file(path, wavelengths, _sed_reflectance(table, headings))


def _sed_reflectance(table: Floats, headings: list[str]) -> Floats:
    """Return the reflectance that a .sed file's (bands, columns) table gives, or else its target over its reference."""
    reference = _find_column(table, headings, r".*\(Ref\.\)|Ref\. DN")
    if reference is not None:
        _check_reference(reference)
    percent = _find_column(table, headings, r"(Reflect\.|Tgt\./Ref\.) *%")
    if percent is not None:
        return percent / 100
    reflectance = _find_column(table, headings, r"(Reflect\.|Tgt\./Ref\.).*")
    if reflectance is not None:
        return reflectance
    target = _find_column(table, headings, r".*\(Target\)|Tgt\. DN")
    if reference is None or target is None:
        raise InputError(NO_REFERENCE)
    return _divide_by_reference(target, reference)


def _find_column(table: Floats, headings: list[str], pattern: str) -> Floats | None:
    """Return the first column whose heading matches a pattern, if there is one."""
    for position, heading in enumerate(headings):
        if re.fullmatch(pattern, heading):
            return table[:, position]
    return None


# What the formats share


def _table_start(lines: list[str], marker: str) -> int:
    """Return the position of the line after the first that matches a pattern. Something must follow that line."""
    for position, line in enumerate(lines):
        if re.fullmatch(marker, line.strip(), re.IGNORECASE):
            if any(later_line.strip() for later_line in lines[position + 1 :]):
                return position + 1
            break
    raise InputError("The file ends before its table of values.")


def _divide_by_reference(target: Floats, reference: Floats) -> Floats:
    """Return the reflectance of a target, with NaN where the white reference is 0."""
    _check_reference(reference)
    with np.errstate(all="ignore"):
        return np.where(reference != 0, target / reference, np.nan)


def _check_reference(reference: Floats) -> None:
    """Refuse a white reference that was not measured. The software then fills it with zeros or ones."""
    if (reference == 0).all() or (reference == 1).all():
        raise InputError(NO_REFERENCE)


def _named_after_file(path: Path, wavelengths: Floats, reflectance: Floats) -> Library:
    """Make a library of one spectrum, which has the name of its file."""
    name = path.stem
    if not path.suffix[1:].isalpha():  # old ASD files count in their suffix: leaf.003
        name = path.name
    return one_spectrum(name, wavelengths, reflectance)
