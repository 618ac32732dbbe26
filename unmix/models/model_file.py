"""A fitted model as arrays and JSON.

Each object is listed with the name of its class and its attributes, after the objects that it holds. Reading imports
nothing that the file names, and calls no constructor: it only gives those attributes to classes of the kinds below.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.bands import Bands
from unmix.data.library import Library
from unmix.data.origins import Count, CountTrial, Match, Origin
from unmix.data.outputs import Output
from unmix.models import MODELS
from unmix.models.base import FittedModel, Model
from unmix.models.bundles import Draw
from unmix.models.calibration.correction import Correction
from unmix.models.calibration.gaussian_process import GaussianProcess
from unmix.models.error_bars import ErrorBars
from unmix.models.regression.kernel_ridge import KernelRidge
from unmix.models.shade.water import Water
from unmix.prepare.problem import Needs
from unmix.prepare.transforms import Transform
from unmix.solver.least_squares import LeastSquares
from unmix.utils.archive import read_archive, write_archive
from unmix.utils.errors import InputError
from unmix.utils.version import __version__

MODEL_FORMAT = 1
KINDS = (
    *(FittedModel, Model, Transform, LeastSquares, ErrorBars, KernelRidge, Water, Draw, Needs),
    *(Correction, GaussianProcess),
    *(Library, Bands, Output, Origin, Match, Count, CountTrial),
)


def listed_objects(content: Any) -> list[Any]:
    """All that a value holds, and last the value itself. Raises an error if any of it cannot be stored."""
    objects: list[Any] = []
    places: dict[int, int] = {}
    alive = []  # so that no id is used twice

    def described(value: Any, holder: str) -> Any:
        if value is None or isinstance(value, bool | int | float | str | np.bool_ | np.integer | np.floating):
            return value.item() if isinstance(value, np.generic) else value
        if type(value) in (list, tuple):
            return {type(value).__name__: [described(item, holder) for item in value]}
        if type(value) is dict:
            return {"dict": [[described(part, holder) for part in item] for item in value.items()]}
        if id(value) not in places:
            objects.append(value if type(value) is np.ndarray and not value.dtype.hasobject else whole(value, holder))
            places[id(value)] = len(objects) - 1
            alive.append(value)
        return {"object": places[id(value)]}

    def whole(value: Any, holder: str) -> Any:
        kind = type(value)
        if not isinstance(value, KINDS):
            raise InputError(
                f"The model cannot be saved, since {holder} holds a {kind.__name__}, and not arrays or text."
            )
        own = replace(value, files=()) if isinstance(value, Library) else value
        kept = [name for name in vars(own) if not isinstance(getattr(kind, name, None), cached_property)]
        attributes = [[name, described(vars(own)[name], f"{kind.__name__}.{name}")] for name in kept]
        return {"class": _name_of(kind), "attributes": attributes}

    try:
        last = described(content, "it")
    except RecursionError:
        raise InputError("The model cannot be saved, since its parts hold each other.") from None
    return [*objects, last]


def digest(objects: list[Any]) -> str:
    def of_array(values: np.ndarray) -> Any:
        return [values.dtype.str, values.shape, hashlib.sha256(values.tobytes()).hexdigest()]

    return hashlib.sha256(json.dumps(objects, default=of_array).encode()).hexdigest()


def write_model_file(path: Path, objects: list[Any]) -> None:
    heading = {"program": "unmix", "model_format": MODEL_FORMAT, "version": __version__, "sha256": digest(objects)}
    write_archive(path, heading | {"objects": objects}, {})


def read_model_file(path: Path) -> Any:
    """The value whose `listed_objects` were written."""
    heading, _ = read_archive(path)
    if not isinstance(heading, dict) or "model_format" not in heading:
        raise InputError("It is not a model from unmix.")
    if heading["model_format"] not in range(1, MODEL_FORMAT + 1):
        raise InputError(
            f"It is in format {heading['model_format']}, from unmix {heading.get('version')}. Upgrade unmix."
        )
    if digest(heading.get("objects", [])) != heading.get("sha256"):
        raise InputError("It is damaged: it has changed since unmix wrote it.")
    objects: list[Any] = []
    classes = _known_classes()

    def restored(entry: Any) -> Any:
        match entry:
            case {"list": items}:
                return list(map(restored, items))
            case {"tuple": items}:
                return tuple(map(restored, items))
            case {"dict": items}:
                return {restored(key): restored(value) for key, value in items}
            case {"object": place}:
                return objects[place]
            case {"class": name, "attributes": attributes}:
                value: Any = object.__new__(_class_named(name, classes))
                vars(value).update({key: restored(own) for key, own in attributes})
                return value
        return entry

    for entry in heading["objects"]:
        objects.append(restored(entry))
    return objects[-1]


def _name_of(kind: type) -> str:
    """The package's own classes may move between modules."""
    return kind.__name__ if kind.__module__.startswith("unmix.") else f"{kind.__module__}:{kind.__name__}"


def _with_subclasses(kind: Any) -> Iterator[type]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _with_subclasses(subclass)


def _known_classes() -> dict[str, type]:
    list(MODELS.values())  # which imports the package's own
    return {_name_of(own): own for kind in KINDS for own in _with_subclasses(kind)}


def _class_named(name: str, known: dict[str, type]) -> type:
    """A script's own class is found under whichever name the script was imported."""
    module, _, bare = name.rpartition(":")
    elsewhere = [kind for own, kind in known.items() if module and own.endswith(f":{bare}")]
    if name not in known and len(elsewhere) != 1:
        raise InputError(f"It needs the class {bare}, of {module or 'unmix'}. In Python, import that first.")
    return known[name] if name in known else elsewhere[0]
