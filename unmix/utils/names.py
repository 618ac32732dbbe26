"""The names of spectra and materials, as users type them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from unicodedata import normalize

from unmix.utils.errors import InputError, UnknownNameError


def numbered_names(count: int) -> tuple[str, ...]:
    return tuple(f"endmember {number}" for number in range(1, count + 1))


def some_of(names: Sequence[str], most: int = 6) -> str:
    """Quote the first few names."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(f"'{name}'" for name in names[:most]) + rest


def unused_name(name: str, taken: Iterable[str]) -> str:
    """The name, or else the first of name_2, name_3... that is free. GeoPackages and some disks ignore the case."""
    taken = {other.casefold() for other in taken}
    candidates = (name, *(f"{name}_{number}" for number in range(2, len(taken) + 2)))
    return next(own for own in candidates if own.casefold() not in taken)


def printable(names: Iterable[str]) -> tuple[str, ...]:
    """Control characters are not allowed in XML, and would steer a terminal."""
    return tuple(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]+", " ", name).strip() for name in names)


def plain_name(name: str) -> str:
    """A name without differences of case and spacing."""
    return re.sub(r"\s*,\s*", ",", " ".join(name.replace("_", " ").casefold().split()))


def one_spelling(classes: Iterable[str]) -> tuple[str, ...]:
    """Spreadsheets let "Soil" and "soil." creep in. The first spelling counts."""
    first: dict[str, str] = {}
    return tuple(first.setdefault(normalize("NFKC", name).strip(" .").casefold(), name) for name in classes)


def find_name(wanted: object, names: Sequence[str]) -> str | None:
    """The one name that is meant: itself, in any case and spacing, or by whole words that only it has.

    >>> find_name("Water", ["endmember 1 (water?)", "endmember 2"])
    'endmember 1 (water?)'
    """
    if not isinstance(wanted, str) or not wanted.strip():
        return None
    if wanted in names:
        return wanted
    words = rf"(?<!\w){re.escape(plain_name(wanted))}(?!\w)"
    for matches in (re.fullmatch, re.search):
        if found := {name for name in names if matches(words, plain_name(name))}:
            return found.pop() if len(found) == 1 else None
    return None


def require_name(wanted: object, names: Sequence[str], kind: str = "material") -> str:
    """What `find_name` finds, or an error that lists the names."""
    if (found := find_name(wanted, names)) is None:
        known = some_of(list(dict.fromkeys(names)), 20)
        raise UnknownNameError(f"No single {kind} is named {wanted!r}. There are {known}.")
    return found


def renamed(names: Sequence[str], changes: Mapping[str, str]) -> tuple[str, ...]:
    """Apply changes whose old names are typed as `find_name` takes them."""
    exact = {}
    for old, new in changes.items():
        found = require_name(old, names)
        if not isinstance(new, str) or not printable([new])[0]:
            raise InputError(f"The new name of '{found}' must be some text, not {new!r}.")
        exact[found] = new
    return printable(exact.get(name, name) for name in names)


def percent(share: float | None) -> str:
    if share is None:
        return "–"
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def items(record: Mapping[str, Any], count: int = 2) -> str:
    """The word for what was unmixed."""
    singular, plural = ("pixel", "pixels") if record["cube"]["is_image"] else ("spectrum", "spectra")
    return singular if count == 1 else plural
