"""``builtin:cover``: green, dry and soil from the ``earthlib`` package, for users who own no library."""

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
CLASSES = {"vegetation": "green", "npv": "dry", "bare": "soil", "built": "built", "burned": "burned"}
USUAL_CLASSES, FURTHER_CLASSES, WATER = ("green", "dry", "soil"), ("built", "burned"), "water"
CREDIT = (
    "The library is earthlib's (Christopher Anderson, MIT licence), from the soils of ICRAF and ISRIC, canopies "
    "simulated with PROSAIL, and field spectra of the Joint Fire Science Program, UCSB, UW, BNL, NASA and USGS."
)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Cover(Library):
    """The built-in library. It has no water, so a run adds the scene's own."""

    always_has_water: bool = False
    """Whether water gets a band even in a scene that has none."""

    def select(self, wanted: str | Iterable[str]) -> "Cover":
        """As for any library, but ``built``, ``burned`` and ``water`` are added to the classes that it has."""
        terms = [term for term in (wanted.split(",") if isinstance(wanted, str) else wanted) if term.strip()]
        names, own = {plain_name(term) for term in terms}, dict.fromkeys(self.column("class"))
        terms = [term for term in terms if plain_name(term) != WATER]
        if names <= {*FURTHER_CLASSES, WATER}:
            terms = [*own, *terms]
        further = [read_earthlib().select(name) for name in FURTHER_CLASSES if name in names and name not in own]
        chosen = self.join(*(part.scaled(self.factor).resample(self.bands) for part in further)).select(terms)
        return Cover(**vars(chosen), always_has_water=self.always_has_water or WATER in names)


def is_builtin(source: Any) -> bool:
    return isinstance(source, str) and source.strip().lower().startswith(PREFIX)


def read_builtin(source: str) -> Cover:
    if source.strip().lower().removeprefix(PREFIX).strip() != "cover":
        raise InputError(f"There is no built-in library '{source}'. The only one is builtin:cover.")
    return Cover(**vars(read_earthlib().select(USUAL_CLASSES)))


@cache
def read_earthlib() -> Library:
    """Its small set, whose spectra its author chose to differ from each other. Importing it would load pandas."""
    from importlib.util import find_spec

    if (package := find_spec("earthlib")) is None or package.origin is None:
        raise InputError("builtin:cover needs the earthlib package. Install it with: pip install earthlib")
    values = Path(package.origin).parent / "data" / "optimized.sli"
    library = read_envi_library(values.with_name(values.name + ".hdr"), values)
    attributes = {
        "class": tuple(CLASSES[name] for name in library.column("LEVEL_2")),
        "type": library.column("LEVEL_3"),
    }
    return replace(library, attributes=attributes, files=(), notes=(CREDIT,))
