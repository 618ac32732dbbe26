"""Save a fitted model as arrays and JSON, and read it back.

The file holds a list of *objects*. Each is an array, or the name of a class with the attributes of one instance. An
object comes after all the objects that it holds, and refers to them by their positions in the list. The last entry is
the saved value itself.

Reading imports nothing that the file names, and calls no constructor. It only gives the stored attributes to new
instances of the classes in `KINDS`. So renaming one of those classes, or an attribute of its instances, breaks the
files that users have saved. Moving a class to another module is safe. The checksum also depends on the order in which
an instance's attributes were first set.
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
from unmix.models.regression.cone import Cone
from unmix.models.regression.kernel_ridge import KernelRidge
from unmix.models.shade.skylight import Skylight
from unmix.models.shade.water import Water
from unmix.prepare.problem import Needs
from unmix.prepare.transforms import Transform
from unmix.solver.least_squares import LeastSquares
from unmix.utils.archive import read_archive, write_archive
from unmix.utils.errors import InputError
from unmix.utils.version import __version__

MODEL_FORMAT = 1

# The classes that a file can hold, together with all their subclasses.
KINDS = (
    FittedModel,
    Model,
    Transform,
    LeastSquares,
    ErrorBars,
    KernelRidge,
    Cone,
    Water,
    Skylight,
    Draw,
    Needs,
    Correction,
    GaussianProcess,
    Library,
    Bands,
    Output,
    Origin,
    Match,
    Count,
    CountTrial,
)


def listed_objects(content: Any) -> list[Any]:
    """List all the objects that a value holds, and last the value itself. Raise an error if one cannot be stored."""
    lister = _ObjectLister()
    try:
        last_entry = lister.entry_for(content, holder="it")
    except RecursionError:
        raise InputError("The model cannot be saved, because its parts hold each other in a circle.") from None
    return [*lister.objects, last_entry]


def write_model_file(path: Path, objects: list[Any]) -> None:
    """Write the result of `listed_objects` to a file, with its checksum."""
    description = {
        "program": "unmix",
        "model_format": MODEL_FORMAT,
        "version": __version__,
        "sha256": digest(objects),
        "objects": objects,
    }
    write_archive(path, description, {})


def read_model_file(path: Path) -> Any:
    """Read the value whose `listed_objects` were written to a file."""
    description, _ = read_archive(path)
    _require_readable(description)
    classes = _known_classes()
    objects: list[Any] = []
    for entry in description["objects"]:
        objects.append(_restore(entry, objects, classes))
    return objects[-1]


def digest(objects: list[Any]) -> str:
    """Return the SHA-256 checksum of the result of `listed_objects`."""
    text = json.dumps(objects, default=_summary_of_array)
    return hashlib.sha256(text.encode()).hexdigest()


def _summary_of_array(values: np.ndarray) -> list[Any]:
    """Return an array's type, shape and checksum, which stand for the array in `digest`."""
    return [values.dtype.str, values.shape, hashlib.sha256(values.tobytes()).hexdigest()]


class _ObjectLister:
    """The growing list of the objects that a value holds. An object that is held twice is listed once."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self._position_by_id: dict[int, int] = {}
        self._originals: list[Any] = []  # kept alive, so that Python gives none of their ids to another object

    def entry_for(self, value: Any, holder: str) -> Any:
        """Describe a value for JSON, and list any objects in it. ``holder`` says where it is, for an error message."""
        if isinstance(value, np.bool_ | np.integer | np.floating | np.str_):
            return value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if type(value) in (list, tuple):
            return {type(value).__name__: [self.entry_for(item, holder) for item in value]}
        if type(value) is dict:
            pairs = [[self.entry_for(key, holder), self.entry_for(item, holder)] for key, item in value.items()]
            return {"dict": pairs}
        if id(value) not in self._position_by_id:
            self._add(value, holder)
        return {"object": self._position_by_id[id(value)]}

    def _add(self, value: Any, holder: str) -> None:
        """List an array or an instance, after all that it holds."""
        if type(value) is np.ndarray and not value.dtype.hasobject:
            entry: Any = value
        elif isinstance(value, KINDS):
            entry = self._entry_for_instance(value)
        else:
            raise InputError(
                f"The model cannot be saved, because {holder} holds a {type(value).__name__}. A saved model can hold "
                "only numbers, text, arrays, lists, tuples, dicts and other models."
            )
        self._position_by_id[id(value)] = len(self.objects)
        self.objects.append(entry)
        self._originals.append(value)

    def _entry_for_instance(self, instance: Any) -> dict[str, Any]:
        """Describe an instance by its class and its attributes, without those that are only cached."""
        kind = type(instance)
        if isinstance(instance, Library):
            instance = replace(instance, files=())  # a model that is shared must not show the user's folders
        attributes = []
        for name, value in list(vars(instance).items()):
            if not isinstance(getattr(kind, name, None), cached_property):
                attributes.append([name, self.entry_for(value, holder=f"{kind.__name__}.{name}")])
        return {"class": _stored_name(kind), "attributes": attributes}


def _require_readable(description: Any) -> None:
    """Raise an error unless a file's description is that of an undamaged model, in a format that is known."""
    if not isinstance(description, dict) or "model_format" not in description:
        raise InputError("The file is not a model from unmix. Give the results of an earlier run, or a saved model.")
    if description["model_format"] not in range(1, MODEL_FORMAT + 1):
        raise InputError(
            f"The model is in format {description['model_format']}, from unmix {description.get('version')}. "
            "Upgrade unmix to read it."
        )
    if digest(description.get("objects", [])) != description.get("sha256"):
        raise InputError(
            "The file is damaged: it has changed since unmix wrote it. Use a copy, or fit the model again."
        )


def _restore(entry: Any, objects: list[Any], classes: dict[str, type]) -> Any:
    """Return the value that an entry describes. ``objects`` are those that have been restored so far."""
    match entry:
        case {"list": items}:
            return [_restore(item, objects, classes) for item in items]
        case {"tuple": items}:
            return tuple(_restore(item, objects, classes) for item in items)
        case {"dict": pairs}:
            return {_restore(key, objects, classes): _restore(item, objects, classes) for key, item in pairs}
        case {"object": position}:
            return objects[position]
        case {"class": class_name, "attributes": attributes}:
            instance: Any = object.__new__(_find_class(class_name, classes))
            for name, attribute in attributes:
                vars(instance)[name] = _restore(attribute, objects, classes)  # a frozen class refuses setattr
            return instance
    return entry


def _stored_name(kind: type) -> str:
    """Return the name by which a file knows a class. That of a class of unmix has no module, so the class can move."""
    if kind.__module__.startswith("unmix."):
        return kind.__name__
    return f"{kind.__module__}:{kind.__name__}"


def _known_classes() -> dict[str, type]:
    """Return all the imported classes that a file can hold, by their stored names."""
    list(MODELS.values())  # imports the package's own models
    classes = {}
    for kind in KINDS:
        for subclass in _with_subclasses(kind):
            classes[_stored_name(subclass)] = subclass
    return classes


def _with_subclasses(kind: Any) -> Iterator[type]:
    """Yield a class and all the classes that derive from it."""
    yield kind
    for subclass in kind.__subclasses__():
        yield from _with_subclasses(subclass)


def _find_class(stored_name: str, classes: dict[str, type]) -> type:
    """Return the class with a stored name. A script's own class is found under whichever name the script has now."""
    if stored_name in classes:
        return classes[stored_name]
    module, _, class_name = stored_name.rpartition(":")
    if module:
        namesakes = [kind for name, kind in classes.items() if name.endswith(f":{class_name}")]
        if len(namesakes) == 1:
            return namesakes[0]
    else:
        module = "unmix"
    raise InputError(f"The model needs the class {class_name}, of {module}. In Python, import that class first.")
