"""Several libraries that are given together, as one. They may differ in unit, bands, class column and names."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.library import Library, column_or_names
from unmix.data.maps import Maps
from unmix.data.pairing import pairs_in_order
from unmix.pipeline.fitted import StoredModel
from unmix.prepare.classes import class_column
from unmix.prepare.units.resolver import in_one_unit
from unmix.read.libraries.builtin import Cover
from unmix.read.libraries.opening import as_library
from unmix.read.places.picks import Picks
from unmix.read.spectra_or_places import spectra_or_places
from unmix.utils.errors import InputError, UsageError
from unmix.utils.names import numbered_names, plain_name, some_of
from unmix.write.folder import BATCH_RECORD, RUN_RECORD, stored_record


def is_list_of_libraries(source: Any) -> bool:
    """A list may also hold the rows of one array."""
    kinds = (str, os.PathLike, Mapping)
    return isinstance(source, list | tuple) and any(isinstance(own, kinds) or hasattr(own, "spectra") for own in source)


def is_count(source: Any) -> bool:
    """Whether ``endmembers`` asks for the materials to be found in the scene."""
    if isinstance(source, str):
        return source.strip().lower() == "auto" or source.strip().lstrip("+-").isdecimal()
    return source is None or isinstance(source, int | float | np.number)


def is_model(source: Any) -> bool:
    """Whether ``endmembers`` is a fitted model, its file, or results that hold one."""
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, StoredModel | Maps)
    path = Path(source).expanduser()
    records = filter(None, (stored_record(path / name) for name in (RUN_RECORD, BATCH_RECORD)))
    return path.suffix.lower() == ".npz" or any("simulation" not in record for record in records)


def read_libraries(source: Any, column: str | None) -> Library:
    """One library, or a list of them. ``column`` is the user's choice of class column."""
    if not is_list_of_libraries(source):
        return as_library(source)
    parts = [_read_part(own, column) for own in source]
    if len(parts) == 1:
        return parts[0]
    labels = [str(own) if isinstance(own, str | os.PathLike) else f"library {n}" for n, own in enumerate(source, 1)]
    parts = _on_coarsest_bands(in_one_unit(parts, labels), labels)
    parts = _with_distinct_numbers(_with_one_class_column(parts, labels, column))
    whole = parts[0].join(*parts[1:])
    if shared := [name for name, count in Counter(n for part in parts for n in set(part.names)).items() if count > 1]:
        whole = whole.noting(
            f"Several libraries have {some_of(sorted(shared))}. Spectra of one name are one material, unless their "
            "classes differ."
        )
    if any(isinstance(part, Cover) for part in parts):  # so that it still gets the scene's water
        return Cover(whole.spectra, whole.names, whole.bands, whole.attributes, files=whole.files, notes=whole.notes)
    return whole


def _read_part(source: Any, column: str | None) -> Library:
    if is_count(source):
        raise UsageError(
            f"Only libraries can be joined, and '{source}' asks for materials to be found in the scene. To find them "
            "around spectra that you have, give those as `known`, and the number of all materials as `endmembers`."
        )
    if is_model(source):
        raise UsageError(f"Only libraries can be joined, and '{source}' is a fitted model. Join its endmembers.csv.")
    if isinstance(part := spectra_or_places(source, column), Picks):
        raise UsageError(
            f"Only libraries can be joined, and '{source}' holds places. Run with the places alone, and join the "
            "endmembers.csv of that run. Or give them as `known`, to find the scene's other materials around them."
        )
    return part


def _on_coarsest_bands(parts: list[Library], labels: list[str]) -> list[Library]:
    """A library that has the cube's bands is mostly the coarsest. Interpolating it would blur it a second time."""
    spacings = [
        np.inf if own.wavelengths is None or own.count == 1 else float(np.median(np.diff(own.centres)))
        for own in (part.bands for part in parts)
    ]
    coarsest = int(np.argmax(spacings))
    bands, target = parts[coarsest].bands, labels[coarsest]

    def moved(part: Library, label: str) -> Library:
        if pairs_in_order(part.bands, bands):
            return part
        try:
            part = part.resample(bands)
        except InputError as error:
            raise InputError(
                f"The {part.bands.count} bands of {label} cannot be paired with the {bands.count} of {target}. "
                "Give both libraries wavelengths, or the same bands."
            ) from error
        if np.isnan(part.spectra).all():
            raise InputError(f"The wavelengths of {label} cover none of the bands of {target}.")
        return part.noting(f"The spectra of {label} were resampled to the {bands.count} bands of {target}.")

    return list(map(moved, parts, labels))


def _with_one_class_column(parts: list[Library], labels: list[str], column: str | None) -> list[Library]:
    """A library that lacks the chosen column keeps its own classes."""
    own_columns = [class_column(part) for part in parts]
    if column is None:
        if len({plain_name(own) for own in own_columns if own}) > 1:
            found = ", ".join(f"'{own}' in {label}" for own, label in zip(own_columns, labels, strict=True) if own)
            raise InputError(
                f"The libraries group their spectra by different columns: {found}. Name one as `class_column`, and a "
                "library that lacks it keeps its own. Or give `class_column='name'` for no classes."
            )
        return parts
    has_column = [plain_name(column) in map(plain_name, part.attributes) for part in parts]
    return [
        replace(part, attributes={**part.attributes, column: column_or_names(part, own)}).noting(
            f"There is no column '{column}' in {label}, so its classes are those of '{own}'."
        )
        if own and any(has_column) and not has
        else part
        for part, label, own, has in zip(parts, labels, own_columns, has_column, strict=True)
    ]


def _with_distinct_numbers(parts: list[Library]) -> list[Library]:
    """The 'endmember 1' of one library is not the 'endmember 1' of another."""
    numbered, seen = set(numbered_names(sum(map(len, parts)))), set[str]()
    distinct = []
    for number, part in enumerate(parts, 1):
        distinct.append(part.rename({name: f"{name} of library {number}" for name in seen.intersection(part.names)}))
        seen |= numbered.intersection(part.names)
    return distinct
