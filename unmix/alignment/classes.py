"""The material that each spectrum of a library adds to."""

from dataclasses import replace
from unicodedata import normalize

from unmix.core.errors import InputError
from unmix.core.library import Library
from unmix.core.settings import LibraryUse


def with_classes(library: Library, use: LibraryUse, whole_library: bool) -> Library:
    """Leave one attribute, ``class``: the output band that each spectrum adds to.

    A model for a ``whole_library`` takes any column that groups the spectra, where none is named for it.
    """
    tidy = {label: _one_spelling(values) for label, values in library.attributes.items()}
    grouping = [label for label, values in tidy.items() if len(set(values)) < len(values)]
    named = [label for label in grouping if label.strip().lower() in ("class", "classes")]
    if whole_library or use.prune:
        named += [label for label in grouping if all(tidy[label])]
    column = use.class_column or next(iter(named), "name")
    classes = replace(library, attributes=tidy).column(column)
    if "" in classes:
        raise InputError(f"The spectrum '{library.names[classes.index('')]}' has no class in the column '{column}'.")
    if len(set(classes)) < len(classes):
        library = library.noting(
            f"The library's {len(classes)} spectra form {len(set(classes))} classes, by '{column}'."
        )
    return replace(library, attributes={"class": classes})


def _one_spelling(classes: tuple[str, ...]) -> tuple[str, ...]:
    """Spreadsheets let "Soil" and "soil." creep in."""
    first: dict[str, str] = {}
    return tuple(first.setdefault(normalize("NFKC", name).strip(" .").casefold(), name) for name in classes)
