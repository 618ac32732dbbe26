"""The material that each spectrum of a library adds to."""

import re
from dataclasses import replace

from unmix.data.library import Library
from unmix.utils.class_pairing import key_of, parse_changes
from unmix.utils.errors import InputError
from unmix.utils.names import one_spelling, renamed, some_of
from unmix.utils.settings import LibraryUse

CLASS_COLUMNS = ("class", "classes", "classname", "material", "cover", "landcover", "level1")
FILE_NAME = re.compile(r"\S+\.[a-z]{3}\s+(?=\S)")
WORD = re.compile(r"[^\W\d_][^\W\d_A-Z]+")


def with_classes(library: Library, use: LibraryUse, by_mineral: bool = False) -> Library:
    """Leave one attribute, ``class``: the output band that each spectrum adds to.

    Without a column of classes they are the names, or ``by_mineral`` the minerals in those.
    """
    column = use.class_column or class_column(library)
    if column is None and by_mineral and len(set(minerals := one_spelling(minerals_of(library)))) > 1:
        classes, rule = minerals, "the mineral in their names"
    else:
        classes, rule = _tidy(library).column(column or "name"), f"'{column or 'name'}'"
    if "" in classes:
        raise InputError(f"The spectrum '{library.names[classes.index('')]}' has no class in the column {rule}.")
    if len(set(classes)) < len(classes):
        library = library.noting(f"The library's {len(classes)} spectra form {len(set(classes))} classes, by {rule}.")
    return replace(library, attributes={"class": classes})


def with_new_names(library: Library, use: LibraryUse) -> Library:
    """Rename the classes of a library that has them. Those that get the same name become one."""
    if not use.rename:
        return library
    old = library.column("class")
    new = renamed(old, parse_changes(use.rename))
    names = (after if name == before else name for name, before, after in zip(library.names, old, new, strict=True))
    return replace(library, names=tuple(names), attributes={"class": new})


def class_column(library: Library) -> str | None:
    """The column that says that it holds the classes, if one does and a class repeats in it."""
    grouping = _grouping_columns(library)
    return next((label for name in CLASS_COLUMNS for label in grouping if key_of(label) == name), None)


def require_known_classes(library: Library, use: LibraryUse) -> None:
    """Where classes matter, another column that groups the spectra could hold them, or dates or sites."""
    if use.class_column or any(key_of(label) in CLASS_COLUMNS for label in library.attributes):
        return
    tidy = _tidy(library).attributes
    if columns := [label for label in _grouping_columns(library) if all(tidy[label]) and len(set(tidy[label])) > 1]:
        raise InputError(
            f"No column of the library says that it holds the classes, and {some_of(columns, 8)} could. Name it as "
            "`class_column`, or give `class_column='name'` if each name is a material."
        )


def _grouping_columns(library: Library) -> list[str]:
    return [label for label, values in _tidy(library).attributes.items() if len(set(values)) < len(values)]


def minerals_of(library: Library) -> tuple[str, ...]:
    return tuple(map(mineral_of, library.names))


def mineral_of(name: str) -> str:
    """A spectrum's name up to the code of its sample.

    >>> [mineral_of(name) for name in ("alunite1.spc Alunite GDS84 Na03", "Kaolinite_2", "red clay tile 3")]
    ['Alunite', 'Kaolinite', 'red clay tile']
    """
    first, *rest = (name[found.end() :] if (found := FILE_NAME.match(name)) else name).split() or [name]
    count = next((index for index, word in enumerate(rest) if not WORD.fullmatch(word)), len(rest))
    return re.sub(r"(?<=.)_\d+$", "", " ".join([first, *rest[:count]]))


def names_mineral(mixture: str, mineral: str) -> bool:
    """Whether a name has a mineral's, in full or cut short.

    >>> [names_mineral("Alunite0.5+Kaol_KGa-1", mineral) for mineral in ("Kaolinite", "Alunite", "Calcite")]
    [True, True, False]
    """
    stems = tuple(word.lower() for word in re.findall(r"[A-Za-z][a-z]{3,}", mixture))
    return mineral.isalpha() and mineral.lower().startswith(stems)


def are_mixtures(library: Library) -> list[bool]:
    """Which spectra are named as mixtures, such as 'Kaolin/Smect', of a mineral that the library also has pure."""
    minerals = minerals_of(library)
    pure = set(filter(str.isalpha, minerals))
    mixed = {
        name for name in set(minerals) if re.search("[+/]", name) and any(names_mineral(name, own) for own in pure)
    }
    return [name in mixed for name in minerals]


def _tidy(library: Library) -> Library:
    return replace(library, attributes={label: one_spelling(values) for label, values in library.attributes.items()})
