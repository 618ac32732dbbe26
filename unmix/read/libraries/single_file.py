"""Reading one file of spectra, in whichever format it is."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from unmix.data.library import Library
from unmix.read.cubes.envi.envi_cube import find_header
from unmix.read.libraries.ecostress import is_ecostress, read_ecostress
from unmix.read.libraries.enmapbox import VECTOR_SUFFIXES, read_enmapbox_library
from unmix.read.libraries.envi import read_ascii_plot, read_envi_library
from unmix.read.libraries.envi_roi import is_roi_export, read_roi_export
from unmix.read.libraries.matlab import read_matlab_library
from unmix.read.libraries.relab import is_relab, read_relab
from unmix.read.libraries.spectrometers import is_asd, is_sed, is_svc, read_asd, read_sed, read_svc
from unmix.read.libraries.table import read_table, read_workbook
from unmix.read.libraries.usgs import USGS_TITLE, BandList, band_lists_in, read_usgs
from unmix.read.places.records import WORKBOOK_SUFFIXES
from unmix.utils.errors import InputError
from unmix.utils.files import beside, first_bytes, is_hdf5, is_tiff, read_text

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".asc")
SPECTROMETER_SUFFIXES = (".asd", ".sig", ".sed")
DELETED_BELOW, DELETED_ABOVE = -999.0, 1e30


def read_file(path: Path, usgs_lists_in: Callable[[Path], list[BandList]] = band_lists_in) -> Library:
    suffix = path.suffix.lower()
    if suffix in VECTOR_SUFFIXES:
        library = read_enmapbox_library(path)
    elif suffix in WORKBOOK_SUFFIXES:
        library = read_workbook(path)
    elif suffix == ".mat":
        library = read_matlab_library(path)
    elif is_asd(path):
        library = read_asd(path)
    elif suffix not in TEXT_SUFFIXES + SPECTROMETER_SUFFIXES and (header := find_header(path)):
        return without_deleted_values(read_envi_library(header, None if header == path else path))
    else:
        _check_is_text(path)
        library = _read_text_file(path, read_text(path), usgs_lists_in)
    return without_deleted_values(replace(library, files=(path,)))


def _check_is_text(path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix in (".sli", ".lib"):
        raise InputError(f"An ENVI library needs its header, {path.stem}.hdr, beside it.")
    if suffix == ".asd" and b"\0" in first_bytes(path, 256):
        raise InputError("It does not begin as an ASD file of version 1 to 8 does.")
    if first_bytes(path, 4) in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
        raise InputError("It is a workbook or an archive. Save it as CSV or .xlsx, or unpack it.")
    if is_tiff(path) or is_hdf5(path) or suffix == ".spc":
        raise InputError("It is not a spectral library.")


def _read_text_file(path: Path, text: str, usgs_lists_in: Callable[[Path], list[BandList]]) -> Library:
    if text.lstrip()[:20].upper().startswith("ENVI ASCII PLOT"):
        return read_ascii_plot(text)
    if is_roi_export(text):
        return read_roi_export(text)
    if is_svc(text) or path.suffix.lower() == ".sig":
        return read_svc(path, text)
    if is_sed(text) or path.suffix.lower() == ".sed":
        return read_sed(path, text)
    if is_relab(path, text):
        return read_relab(path, text)
    if USGS_TITLE.match(text):
        return read_usgs(path, text, usgs_lists_in)
    if is_ecostress(text):
        return read_ecostress(text)
    if not re.search(r"\d[.,]\d", text) and (owners := beside(path, f"{path.stem}.sli")):
        raise InputError(f"It holds no spectra, and may be the table of classes for {owners[0].name}. Name that file.")
    return read_table(text)


def without_deleted_values(library: Library) -> Library:
    """Turn each convention for "no value" into NaN."""
    spectra = library.spectra.astype(np.float64, order="C")
    spectra[~((spectra > DELETED_BELOW) & (spectra < DELETED_ABOVE)) | ~library.bands.good] = np.nan
    if len(library) > 1:  # field spectra often have their water-vapour bands set to zero
        spectra[:, ~np.nan_to_num(spectra).any(axis=0)] = np.nan
    return replace(library, spectra=spectra)
