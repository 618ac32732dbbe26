"""Which of the reference's classes go with which materials."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from unmix.utils.errors import InputError, UsageError
from unmix.utils.names import printable, some_of

HINTED = re.compile(r"(.+?) \((.+)\?\)")
AMOUNT = r"(?:fractions?|frac|abundances?|proportion|share|cover|percent(?:age)?|pct|true|truth|ref(?:erence)?|%)"
AMOUNT_AROUND = re.compile(rf"^(?:{AMOUNT}[\s_.-]+(?:of )?)+|(?:[\s_.-]+{AMOUNT}|\s*[(\[]{AMOUNT}[)\]]|%)+$", re.I)
ABBREVIATIONS = {"pv": "green", "gv": "green", "npv": "dry", "bs": "soil"}
"""Of fractional cover: photosynthetic or green vegetation, non-photosynthetic vegetation, and bare soil."""
SHAPEFILE_LETTERS = 10
MOST_LISTED = 12


@lru_cache(maxsize=4096)
def key_of(name: str) -> str:
    """A name without its case, and without the signs that programs put in place of spaces."""
    return re.sub(r"[\s_.-]+", "", normalize("NFKC", name).casefold()) or name


@dataclass(frozen=True)
class Pair:
    """One row of the outcome. Both sides are positions, and several are added up."""

    name: str
    classes: tuple[int, ...]
    materials: tuple[int, ...]


class Pairing:
    """The materials' names, with the user's changes to either side."""

    def __init__(self, materials: Sequence[str], rename: Any, unchosen: Sequence[str] = ()) -> None:
        """``unchosen`` are the library's other materials, which have no map."""
        self.mapped, self.materials, self.changes = tuple(materials), (*materials, *unchosen), parse_changes(rename)
        self._alike = {key for key, count in Counter(map(key_of, self.materials)).items() if count > 1}

    def _key(self, name: str) -> str:
        return name if key_of(name) in self._alike else key_of(name)

    def changed(self, name: str) -> str | None:
        """The new name that the user gave, which is empty for a class that is to be left out."""
        return next((new for old, new in self.changes.items() if self._key(old) == self._key(name)), None)

    def _spellings(self, material: str, classes: Sequence[str]) -> list[str]:
        """The names that a material answers to, with the surest first."""
        hinted = HINTED.fullmatch(material)
        own = [material, *(hinted.groups() if hinted else ())]
        # A change to a class of the reference is not also one to a material that only has it as a hint.
        is_class = hinted and self._key(hinted[2]) in map(self._key, classes)
        changes = (self.changed(name) for name in (own[:2] if is_class else own))
        return next(([new] for new in changes if new is not None), own)

    def pairs(self, classes: Sequence[str]) -> list[Pair]:
        """In the order of the materials. There may be none."""
        spellings = [list(filter(None, self._spellings(name, classes))) for name in self.materials]
        known = {self._key(name) for names in spellings for name in names}
        groups: dict[str, list[int]] = {}
        titles: dict[str, str] = {}
        for index, name in enumerate(classes):
            title, full = self._as_material(name, known, spellings), ABBREVIATIONS.get(key_of(name))
            if title is None and self.changed(name) is None and full in known - set(map(self._key, classes)):
                title = full
            if title is not None:
                groups.setdefault(self._key(title), []).append(index)
                titles.setdefault(self._key(title), title)
        members: dict[str, list[int]] = {}
        for index, names in enumerate(spellings):
            if chosen := next((name for name in names if self._key(name) in groups), None):
                members.setdefault(self._key(chosen), []).append(index)
                titles[self._key(chosen)] = chosen
        return [Pair(titles[key], tuple(groups[key]), tuple(own)) for key, own in members.items()]

    def _as_material(self, name: str, known: set[str], spellings: list[list[str]]) -> str | None:
        """A class's name as a material has it: 'soil' for 'Soil (%)' and 'soil_fraction'."""
        for own in (name, AMOUNT_AROUND.sub("", name)):
            new = self.changed(own)
            if new is not None or self._key(own) in known:
                title = own if new is None else new
                return title if self._key(title) in known else None
        if len(name) == SHAPEFILE_LETTERS:  # which cuts the names of its fields
            longer = {own for names in spellings for own in names if key_of(own[:SHAPEFILE_LETTERS]) == key_of(name)}
            return longer.pop() if len(longer) == 1 else None
        return None

    def require_pairs(self, classes: Sequence[str], described: str, others: Iterable[str] = ()) -> list[Pair]:
        """Refuse if nothing pairs, or if a change names neither a material, a class nor one of ``others``."""
        sides = f"The reference has {described}; the results have {some_of(self.materials, MOST_LISTED)}."
        hints = [part for name in self.materials if (hinted := HINTED.fullmatch(name)) for part in hinted.groups()]
        bare = [AMOUNT_AROUND.sub("", name) for name in classes]
        known = {self._key(name) for name in (*self.materials, *hints, *classes, *bare, *others)}
        if unknown := [old for old in self.changes if self._key(old) not in known]:
            raise InputError(f"`rename` has {some_of(unknown)}, which is no class and no material. {sides}")
        if not (pairs := self.pairs(classes)):
            raise InputError(f"No class has the name of a material. {sides} Pair them with `rename`: CLASS=MATERIAL.")
        return pairs


def listed(kind: str, names: Sequence[str]) -> str:
    return f"the {kind} {some_of(names, MOST_LISTED)}"


def parse_changes(rename: Any) -> dict[str, str]:
    """From a dict, or from text such as 'roof=impervious,6=water'. Only an old name may hold a comma there."""
    if isinstance(rename, Mapping):
        items = [(str(old), "" if new is None else str(new)) for old, new in rename.items()]
    elif rename is None or isinstance(rename, str):
        text = (rename or "").strip(", ")
        if text and not re.fullmatch(r"[^=]+=[^=,]*(?:,[^=]+=[^=,]*)*", text):
            raise UsageError(f'`rename` must be pairs such as "roof=impervious,6=water", not "{printable([text])[0]}".')
        items = re.findall(r"([^=]+)=([^=,]*),?", text)
    else:
        raise UsageError(f"`rename` must be a dict of old and new names, not a {type(rename).__name__}.")
    changes: dict[str, str] = {}
    for old, new in map(printable, items):
        if changes.setdefault(old, new) != new:
            raise UsageError(f"`rename` gives '{old}' two new names. To merge materials, give them the same new name.")
    return changes
