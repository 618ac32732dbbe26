"""Writing a library as a table, as an ENVI library, and as ``<name>.unmix.npz`` for what those cannot hold."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from unmix.data.band_names import band_key
from unmix.data.bands import Bands
from unmix.data.headings import ATTRIBUTE_MARK, has_words, marked
from unmix.utils.archive import write_archive
from unmix.utils.arrays import Floats
from unmix.utils.cells import write_csv
from unmix.utils.errors import InputError, OutputExistsError
from unmix.utils.files import digest_of, replacing

SUFFIX = ".unmix.npz"
LIBRARY_FILES = ("endmembers.csv", "endmembers.sli", "endmembers.hdr", f"endmembers{SUFFIX}")
IN_SIDECAR = ("names", "attributes", "bands", "origins", "count", "extractor")


class Spectra(Protocol):
    """What is written of a `Library`, whose ``save`` is built on this module."""

    @property
    def spectra(self) -> Floats: ...
    @property
    def names(self) -> tuple[str, ...]: ...
    @property
    def bands(self) -> Bands: ...
    @property
    def attributes(self) -> Mapping[str, tuple[str, ...]]: ...


def save_library(library: Spectra, path: Path, overwrite: bool) -> Path:
    if path.suffix.lower() not in (".csv", ".sli"):
        raise InputError(f"{path}: A library is saved as .csv or .sli.")
    is_table = path.suffix.lower() == ".csv"
    files = [path] if is_table else [path.with_suffix(".hdr"), path]
    for file in (*files, sidecar_of(path)):
        if os.path.lexists(file) and not (overwrite and (file == path or file == sidecar_of(path) or path.exists())):
            advice = "Choose another name." if overwrite else "Use `overwrite=True` to replace it."
            raise OutputExistsError(f"{file} exists. {advice}")
    with replacing(*files, sidecar_of(path)) as drafts:
        if is_table:
            write_table(drafts / path.name, library)
        else:
            write_envi_library(drafts / path.name, library, library.attributes.get("class"))
        write_sidecar(library, [[drafts / file.name for file in files]])
    return path


def write_library(folder: Path, library: Spectra) -> None:
    table, values, header, _ = (folder / name for name in LIBRARY_FILES)
    classes = library.attributes.get("class")
    write_table(table, library, classes)
    write_envi_library(values, library, classes)
    write_sidecar(library, [[table], [header, values]])


def write_table(path: Path, library: Spectra, classes: Sequence[str] | None = None) -> None:
    """A column for each spectrum and a row for each band.

    Below the names comes a row of ``classes``, where they differ from the names. Without ``classes``, each of the
    library's attributes has a row.
    """
    bands, attributes = library.bands, library.attributes
    if classes is not None:
        attributes = {} if tuple(classes) == library.names else {"class": tuple(classes)}
    axis: Sequence[object] = range(1, bands.count + 1)
    if bands.wavelengths is not None:
        axis = bands.wavelengths.tolist()
    elif bands.names is not None and any(map(band_key, bands.names)):
        axis = [name or number for number, name in enumerate(bands.names, 1)]
    rows: list[list[object]] = [["band" if bands.wavelengths is None else "wavelength_nm", *library.names]]
    for label, cells in attributes.items():
        like_a_band = bands.wavelengths is None and label != "class" and not has_words(cells)
        rows.append([ATTRIBUTE_MARK + label if like_a_band else marked(label), *cells])
    rows += [[position, *values] for position, values in zip(axis, library.spectra.T.tolist(), strict=True)]
    write_csv(path, rows)


def write_envi_library(path: Path, library: Spectra, classes: Sequence[str] | None = None) -> None:
    """Write ``path`` and its header. Missing bands hold zero and are flagged bad, as ENVI expects."""
    bands, known = library.bands, np.isfinite(library.spectra)
    np.where(known, library.spectra, 0).astype("<f8").tofile(path)
    write_header(
        path.with_suffix(".hdr"),
        {
            "samples": bands.count,
            "lines": len(library.names),
            "bands": 1,
            "header offset": 0,
            "file type": "ENVI Spectral Library",
            "data type": 5,
            "interleave": "bsq",
            "byte order": 0,
            "wavelength units": "Unknown" if bands.wavelengths is None else "Nanometers",
            "spectra names": library.names,
            "spectra classes": None if classes is None or tuple(classes) == library.names else classes,
            "band names": None if bands.wavelengths is not None else _band_names(bands),
            "wavelength": bands.wavelengths,
            "fwhm": bands.fwhm,
            "bbl": known.all(axis=0).astype(int),
        },
    )


def _band_names(bands: Bands) -> list[str] | None:
    """An empty name at the end of a list would be lost."""
    return None if bands.names is None else [name or f"Band {number}" for number, name in enumerate(bands.names, 1)]


def write_header(path: Path, fields: Mapping[str, object]) -> None:
    """Write a header. ENVI has no quoting, so its own punctuation is replaced within list items."""
    lines = ["ENVI"]
    for key, value in fields.items():
        if isinstance(value, list | tuple | np.ndarray):
            items = [" ".join(str(item).translate(str.maketrans(",{}", ";()")).split()).lstrip("; ") for item in value]
            # GDAL gives up at a line of 10,000 characters.
            rows = [", ".join(items[start : start + 12]) for start in range(0, len(items), 12)]
            value = "{" + ",\n ".join(rows) + "}"
        if value is not None:
            lines.append(f"{key} = {value}")
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def sidecar_of(path: Path) -> Path:
    return path.with_suffix(SUFFIX)


def write_sidecar(library: Spectra, forms: Sequence[Sequence[Path]]) -> None:
    """Each form is the files of one format in which the library has just been written, all under one name."""
    described = {name: value for name, value in vars(library).items() if name in IN_SIDECAR}
    described["forms"] = [{path.suffix.lower(): digest_of(path) for path in files} for files in forms]
    arrays = {name: value for name, value in vars(library).items() if name in ("spectra", "deviations")}
    write_archive(sidecar_of(forms[0][0]), described, arrays)
