"""Reading a spectral library in whichever format it is."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.core.errors import InputError
from unmix.core.library import Library
from unmix.formats.cubes import is_cube_folder
from unmix.formats.cubes.envi import find_header
from unmix.formats.cubes.envi import recognises as is_envi
from unmix.formats.data_arrays import is_data_array, library_from_data_array
from unmix.formats.envi_header import Header
from unmix.formats.files import beside, existing, first_bytes, is_hdf5, is_tiff, read_text, reading
from unmix.formats.libraries.envi import read_ascii_plot, read_envi_library
from unmix.formats.libraries.table import read_table
from unmix.formats.libraries.text import USGS_TITLE, NotASpectrumError, is_ecostress, read_ecostress, read_usgs
from unmix.formats.sidecar import with_sidecar

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".asc")
DELETED_BELOW, DELETED_ABOVE = -999.0, 1e30


def read_library(source: Any) -> Library:
    """Read an ENVI library, a CSV table, an ENVI plot, USGS or ECOSTRESS text, or a folder of such text."""
    path = existing(source)
    with reading(path):
        return _read_folder(path) if path.is_dir() else with_sidecar(path, _read_file)


def is_library(path: Path) -> bool:
    """Whether a path holds a table of spectra, and not an image."""
    if path.is_dir():
        return not is_cube_folder(path)
    if path.suffix.lower() in (*TEXT_SUFFIXES, ".sli"):
        return True
    return is_envi(path) and (header := find_header(path)) is not None and Header.read(header).is_library


def as_library(source: Any) -> Library:
    """A library from whatever stands for one: itself, a path, spectral's library, or an (n, bands) array."""
    if isinstance(source, Library):
        return source
    if isinstance(source, str) or hasattr(source, "__fspath__"):
        return read_library(source)
    if is_data_array(source):
        return library_from_data_array(source)
    if hasattr(source, "spectra") and hasattr(source, "bands"):
        return _without_deleted_values(Library.of(source.spectra, source.names, source.bands.centers))
    return Library.of(source)


def _read_file(path: Path) -> Library:
    if path.suffix.lower() not in TEXT_SUFFIXES and (header := find_header(path)):
        return _without_deleted_values(read_envi_library(header, None if header == path else path))
    if path.suffix.lower() in (".sli", ".lib"):
        raise InputError(f"An ENVI library needs its header, {path.stem}.hdr, beside it.")
    if first_bytes(path, 4) in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
        raise InputError("It is a workbook or an archive. Save it as CSV, or unpack it.")
    if is_tiff(path) or is_hdf5(path) or path.suffix.lower() == ".spc":
        raise InputError("It is not a spectral library.")
    text = read_text(path)
    if text.lstrip().upper().startswith("ENVI ASCII PLOT"):
        library = read_ascii_plot(text)
    elif USGS_TITLE.match(text):
        library = read_usgs(path, text)
    elif is_ecostress(text):
        library = read_ecostress(text)
    elif (owners := beside(path, f"{path.stem}.sli")) and not re.search(r"\d[.,]\d", text):
        raise InputError(f"It holds no spectra, and may be the table of classes for {owners[0].name}. Name that file.")
    else:
        library = read_table(text)
    return _without_deleted_values(replace(library, files=(path,)))


def _without_deleted_values(library: Library) -> Library:
    """Turn each convention for "no value" into NaN."""
    spectra = library.spectra.astype(np.float64)
    spectra[~((spectra > DELETED_BELOW) & (spectra < DELETED_ABOVE)) | ~library.bands.good] = np.nan
    if len(library) > 1:  # field spectra often have their water-vapour bands set to zero
        spectra[:, ~np.nan_to_num(spectra).any(axis=0)] = np.nan
    return replace(library, spectra=spectra)


def _read_folder(folder: Path) -> Library:
    parts = []
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        aside = path.name.lower().startswith(("readme", "licen")) or ".ancillary." in path.name
        if path.suffix.lower() not in TEXT_SUFFIXES or hidden or aside or not path.is_file():
            continue
        try:
            with reading(path):
                part = _read_file(path)
        except NotASpectrumError:
            continue
        if part.bands.wavelengths is None:
            raise InputError(f"{path.name} has no wavelengths, so it cannot be joined to the other spectra.")
        # A file of two bare columns is named by its file.
        anonymous = len(part) == 1 and part.names[0].lower().startswith(("endmember 1", "reflectance", "value"))
        parts.append(replace(part, names=(path.stem,)) if anonymous else part)
    if not parts:
        raise InputError("The folder holds no spectra in text files.")
    return parts[0].join(*parts[1:])
