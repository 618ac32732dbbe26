"""Provide ``builtin:cover``: green, dry and soil from the ``earthlib`` package, for users who have no library."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from unmix.data.library import Library
from unmix.read.libraries.envi import read_envi_library
from unmix.utils.errors import InputError
from unmix.utils.names import plain_name

PREFIX = "builtin:"
CLASS_BY_EARTHLIB_NAME = {"vegetation": "green", "npv": "dry", "bare": "soil", "built": "built", "burned": "burned"}
USUAL_CLASSES = ("green", "dry", "soil")
OPTIONAL_CLASSES = ("built", "burned")
WATER = "water"
CREDIT = (
    "The library is earthlib's (Christopher Anderson, MIT licence), from the soils of ICRAF and ISRIC, canopies "
    "simulated with PROSAIL, and field spectra of the Joint Fire Science Program, UCSB, UW, BNL, NASA and USGS."
)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Cover(Library):
    """The built-in library. It has no spectrum of water, so a run adds one from the scene."""

    always_has_water: bool = False
    """Whether water gets a band even in a scene that has none."""

    def select(self, wanted: str | Iterable[str]) -> "Cover":
        """Select spectra as in any library, except that ``built``, ``burned`` and ``water`` can be added.

        If only those three are named, the classes that the library has are kept beside them.
        """
        if isinstance(wanted, str):
            wanted = wanted.split(",")
        terms = [term for term in wanted if term.strip()]
        wanted_names = {plain_name(term) for term in terms}
        present_classes = list(dict.fromkeys(self.column("class")))

        terms = [term for term in terms if plain_name(term) != WATER]
        if wanted_names <= {*OPTIONAL_CLASSES, WATER}:
            terms = [*present_classes, *terms]
        additions = []
        for name in OPTIONAL_CLASSES:
            if name in wanted_names and name not in present_classes:
                additions.append(read_earthlib().select(name).scaled(self.factor).resample(self.bands))
        selected = self.join(*additions).select(terms)
        return Cover(**vars(selected), always_has_water=self.always_has_water or WATER in wanted_names)


def is_builtin(source: Any) -> bool:
    """Tell whether a source names a built-in library."""
    return isinstance(source, str) and source.strip().lower().startswith(PREFIX)


def read_builtin(source: str) -> Cover:
    """Read the built-in library that a source names, with its usual classes."""
    name = source.strip().lower().removeprefix(PREFIX).strip()
    if name != "cover":
        raise InputError(f"There is no built-in library '{source}'. The only one is builtin:cover.")
    return Cover(**vars(read_earthlib().select(USUAL_CLASSES)))


@cache
def read_earthlib() -> Library:
    """Read earthlib's small set, whose spectra its author chose to differ from each other."""
    from importlib.util import find_spec

    package = find_spec("earthlib")  # importing it would load pandas
    if package is None or package.origin is None:
        raise InputError("builtin:cover needs the earthlib package. Install it with: pip install earthlib")
    folder = Path(package.origin).parent / "data"
    library = read_envi_library(folder / "optimized.sli.hdr", folder / "optimized.sli")
    attributes = {
        "class": tuple(CLASS_BY_EARTHLIB_NAME[name] for name in library.column("LEVEL_2")),
        "type": library.column("LEVEL_3"),
    }
    return replace(library, attributes=attributes, files=(), notes=(CREDIT,))
