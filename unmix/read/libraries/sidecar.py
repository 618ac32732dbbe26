"""Read a library together with ``<name>.unmix.npz``, the sidecar that holds all that its own format cannot.

While the library's file is as it was written, the sidecar gives the whole library. Once a user has edited the file,
the file counts, and each spectrum that is still the same keeps its origin and its spread.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.bands import Bands
from unmix.data.endmembers import Endmembers, as_endmembers
from unmix.data.library import Library
from unmix.data.library_files import sidecar_of
from unmix.data.origins import Count, CountTrial, Match, Origin
from unmix.read.libraries.single_file import read_file
from unmix.utils.archive import read_archive
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError
from unmix.utils.files import digest_of

SAME_SPECTRUM_SHARE = 1e-3  # of its peak, by which a spectrum may differ, to allow for a spreadsheet's rounding

Digests = dict[str, str]
"""For one form in which the library was saved, the digest of each of its files, by the file's suffix."""


def read_with_sidecar(path: Path) -> Library:
    """Read the library in a file, with what its sidecar adds if it has one."""
    sidecar = sidecar_of(path)
    if not sidecar.is_file():
        return read_file(path)

    saved, forms = _read_sidecar(sidecar)
    for digests in forms:
        files = _unchanged_files(path, digests)
        if files:
            return replace(saved, files=(*files, sidecar))

    edited = read_file(path)
    if isinstance(saved, Endmembers):
        return _with_saved_origins_and_spread(edited, saved, sidecar)
    return edited


def _read_sidecar(path: Path) -> tuple[Library, list[Digests]]:
    """Return the library as it was saved, and the digests of each form in which it was written."""
    try:
        description, arrays = read_archive(path)
        bands = Bands(**description["bands"])
        library = Library(arrays["spectra"], description["names"], bands, description["attributes"])
        if "origins" in description:
            library = Endmembers(
                **vars(library),
                origins=tuple(map(_restore_origin, description["origins"])),
                deviations=arrays["deviations"],
                count=_restore_count(description["count"]),
                scene_count=description.get("scene_count"),
                extractor=description.get("extractor"),
            )
        return library, description["forms"]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"The library's file {path.name}, beside it, is damaged. Delete that file to use the spectra alone."
        ) from error


def _restore_origin(fields: dict[str, Any]) -> Origin:
    """Rebuild the origin of an endmember from its stored fields."""
    matches = tuple(Match(**match) for match in fields["matches"])
    return replace(Origin(**fields), matches=matches)


def _restore_count(fields: dict[str, Any] | None) -> Count | None:
    """Rebuild the record of how the endmembers were counted from its stored fields, if there are any."""
    if not fields:
        return None
    curve = tuple(CountTrial(**trial) for trial in fields["curve"])
    return replace(Count(**fields), curve=curve)


def _unchanged_files(path: Path, digests: Digests) -> list[Path]:
    """List the files of one saved form, if ``path`` is among them and all are as they were written."""
    path_suffix = path.suffix.lower()
    if path_suffix not in digests:
        return []
    files = [path if suffix == path_suffix else path.with_suffix(suffix) for suffix in digests]
    if not all(file.is_file() for file in files):
        return []
    if [digest_of(file) for file in files] != list(digests.values()):
        return []
    return files


def _with_saved_origins_and_spread(edited: Library, saved: Endmembers, sidecar: Path) -> Library:
    """Give each spectrum of an edited library that is still the same its saved origin and spread."""
    try:
        saved = saved.resample(edited.bands)
    except InputError:  # another library has taken the name
        return edited

    endmembers = as_endmembers(edited, saved.deviations.shape[1])
    origins = list(endmembers.origins)
    deviations = endmembers.deviations.copy()
    has_unchanged_spectrum = False
    for row, spectrum in enumerate(edited.spectra):
        saved_row = _find_same_spectrum(spectrum, saved.spectra)
        if saved_row is not None:
            origins[row] = saved.origins[saved_row]
            deviations[row] = saved.deviations[saved_row]
            has_unchanged_spectrum = True
    if not has_unchanged_spectrum:
        return edited
    return replace(endmembers, origins=tuple(origins), deviations=deviations, files=(*edited.files, sidecar))


def _find_same_spectrum(spectrum: Floats, saved_spectra: Floats) -> int | None:
    """Find the row of (spectra, bands) values that equals a spectrum, apart from rounding and missing bands."""
    largest_differences = np.nan_to_num(np.abs(saved_spectra - spectrum)).max(axis=1)
    closest_row = int(largest_differences.argmin())
    share_a_band = np.isfinite(saved_spectra[closest_row] + spectrum).any()
    if share_a_band and largest_differences[closest_row] <= SAME_SPECTRUM_SHARE * np.nanmax(np.abs(spectrum)):
        return closest_row
    return None
