"""``<name>.unmix.npz``: all that a saved library's own format cannot hold.

It is an archive of arrays and one JSON text, and holds no code. While the library's file is as it was written, the
sidecar gives the library whole. Once a user has edited the file, the file counts, and each spectrum that is still the
same keeps its origin and its spread.
"""

import hashlib
import json
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.core.arrays import Array
from unmix.core.bands import Bands
from unmix.core.endmembers import Count, Endmembers, Match, Origin, Step, as_endmembers
from unmix.core.errors import InputError
from unmix.core.library import Library

SUFFIX = ".unmix.npz"
SAME_SPECTRUM = 1e-3  # of its peak, which allows for a spreadsheet's rounding


def sidecar_of(path: Path) -> Path:
    return path.with_suffix(SUFFIX)


def write_sidecar(library: Library, forms: Sequence[Sequence[Path]]) -> None:
    """Each form is the files of one format in which the library has just been written, all under one name."""
    arrays = {"spectra": library.spectra}
    described: dict[str, Any] = {
        "forms": [{path.suffix.lower(): _digest(path) for path in files} for files in forms],
        "names": library.names,
        "attributes": dict(library.attributes),
        "bands": asdict(library.bands),
    }
    if isinstance(library, Endmembers):
        arrays["deviations"] = library.deviations
        described["origins"] = [asdict(origin) for origin in library.origins]
        described["count"] = library.count and asdict(library.count)
        described["extractor"] = library.extractor

    def set_aside(values: Array | np.generic) -> Any:
        if isinstance(values, np.generic):
            return values.item()
        arrays[key := f"array {len(arrays)}"] = values
        return {"array": key}

    text = json.dumps(described, default=set_aside).encode()
    np.savez(sidecar_of(forms[0][0]), description=np.frombuffer(text, np.uint8), **arrays)  # type: ignore[arg-type]


def with_sidecar(path: Path, read: Callable[[Path], Library]) -> Library:
    """The library in a file, which ``read`` reads, with what its sidecar adds."""
    if not (sidecar := sidecar_of(path)).is_file():
        return read(path)
    saved, forms = _read_sidecar(sidecar)
    for digests in (form for form in forms if path.suffix.lower() in form):
        files = [path if suffix == path.suffix.lower() else path.with_suffix(suffix) for suffix in digests]
        if all(map(Path.is_file, files)) and list(map(_digest, files)) == list(digests.values()):
            return replace(saved, files=(*files, sidecar))
    edited = read(path)
    return _with_spread(edited, saved, sidecar) if isinstance(saved, Endmembers) else edited


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_sidecar(path: Path) -> tuple[Library, list[dict[str, str]]]:
    try:
        with np.load(path) as arrays:

            def taken_back(fields: dict[str, Any]) -> Any:
                return arrays[fields["array"]] if isinstance(fields.get("array"), str) else fields

            described = json.loads(arrays["description"].tobytes(), object_hook=taken_back)
            bands = Bands(**described["bands"])
            library = Library(arrays["spectra"], described["names"], bands, described["attributes"])
            if "origins" in described:
                origins, count = tuple(map(_origin, described["origins"])), _count(described["count"])
                library = Endmembers(**vars(library), origins=origins, deviations=arrays["deviations"], count=count)
                library = replace(library, extractor=described.get("extractor"))
            return library, described["forms"]
    except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name}, beside it, is damaged. Delete that file to use the spectra alone.") from error


def _origin(fields: dict[str, Any]) -> Origin:
    return replace(Origin(**fields), matches=tuple(Match(**match) for match in fields["matches"]))


def _count(fields: dict[str, Any] | None) -> Count | None:
    return replace(Count(**fields), curve=tuple(Step(**step) for step in fields["curve"])) if fields else None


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
