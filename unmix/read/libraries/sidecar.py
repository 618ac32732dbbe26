"""``<name>.unmix.npz``: all that a saved library's own format cannot hold.

While the library's file is as it was written, the sidecar gives the library whole. Once a user has edited the file,
the file counts, and each spectrum that is still the same keeps its origin and its spread.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.bands import Bands
from unmix.data.endmembers import Endmembers, as_endmembers
from unmix.data.library import Library
from unmix.data.library_files import sidecar_of
from unmix.data.origins import Count, CountTrial, Match, Origin
from unmix.utils.archive import read_archive
from unmix.utils.errors import InputError
from unmix.utils.files import digest_of

SAME_SPECTRUM = 1e-3  # of its peak, which allows for a spreadsheet's rounding


def with_sidecar(path: Path, read: Callable[[Path], Library]) -> Library:
    """The library in a file, which ``read`` reads, with what its sidecar adds."""
    if not (sidecar := sidecar_of(path)).is_file():
        return read(path)
    saved, forms = _read_sidecar(sidecar)
    for digests in (form for form in forms if path.suffix.lower() in form):
        files = [path if suffix == path.suffix.lower() else path.with_suffix(suffix) for suffix in digests]
        if all(map(Path.is_file, files)) and list(map(digest_of, files)) == list(digests.values()):
            return replace(saved, files=(*files, sidecar))
    edited = read(path)
    return _with_spread(edited, saved, sidecar) if isinstance(saved, Endmembers) else edited


def _read_sidecar(path: Path) -> tuple[Library, list[dict[str, str]]]:
    try:
        described, arrays = read_archive(path)
        library = Library(arrays["spectra"], described["names"], Bands(**described["bands"]), described["attributes"])
        if "origins" in described:
            origins, count = tuple(map(_origin, described["origins"])), _count(described["count"])
            library = Endmembers(**vars(library), origins=origins, deviations=arrays["deviations"], count=count)
            library = replace(library, extractor=described.get("extractor"))
        return library, described["forms"]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path.name}, beside it, is damaged. Delete that file to use the spectra alone.") from error


def _origin(fields: dict[str, Any]) -> Origin:
    return replace(Origin(**fields), matches=tuple(Match(**match) for match in fields["matches"]))


def _count(fields: dict[str, Any] | None) -> Count | None:
    return replace(Count(**fields), curve=tuple(CountTrial(**step) for step in fields["curve"])) if fields else None


def _with_spread(edited: Library, saved: Endmembers, sidecar: Path) -> Library:
    try:
        saved = saved.resample(edited.bands)
    except InputError:  # another library has taken the name
        return edited
    found = as_endmembers(edited, saved.deviations.shape[1])
    origins, deviations, kept = list(found.origins), found.deviations.copy(), False
    for row, spectrum in enumerate(edited.spectra):
        differences = np.nan_to_num(np.abs(saved.spectra - spectrum)).max(axis=1)
        closest = int(differences.argmin())
        overlap = np.isfinite(saved.spectra[closest] + spectrum).any()
        if overlap and differences[closest] <= SAME_SPECTRUM * np.nanmax(np.abs(spectrum)):
            origins[row], deviations[row], kept = saved.origins[closest], saved.deviations[closest], True
    if not kept:
        return edited
    return replace(found, origins=tuple(origins), deviations=deviations, files=(*edited.files, sidecar))
