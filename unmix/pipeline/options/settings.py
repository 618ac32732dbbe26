"""From the flat keywords of one call to the classes that they belong to."""

import difflib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from unmix.endmembers import EXTRACTORS
from unmix.endmembers.base import Extractor
from unmix.models import MODELS
from unmix.models.base import Model
from unmix.pipeline.options.keyword_table import all_keywords, keywords_of, models_taking, sections
from unmix.pipeline.options.methods import Methods
from unmix.utils.errors import UsageError
from unmix.utils.parameters import Catalogue, Parameters, describe_parameters, either
from unmix.utils.settings import Execution, Extraction, LibraryUse, Reading, Writing
from unmix.utils.workers import Workers

P = TypeVar("P", bound=Parameters)


@dataclass(frozen=True)
class Settings:
    """The parts of a call's configuration. Each part goes only to the folder that uses it."""

    reading: Reading
    extraction: Extraction
    extractor: Extractor
    library: LibraryUse
    model: Model
    methods: Methods
    writing: Writing
    execution: Execution

    @classmethod
    def of(cls, function: str, keywords: Mapping[str, Any]) -> Self:
        """Check a function's keywords. None means that one was not given."""
        given = {name: value for name, value in keywords.items() if value is not None}
        for name in keywords:
            _require_known(name, function, name in given)

        def part(owner: type[P]) -> P:
            return owner(**{name: given[name] for name in describe_parameters(owner) if name in given})

        methods = part(Methods)
        model, extractor = _method(methods.model, MODELS, given), _method(methods.extractor, EXTRACTORS, given)
        _refuse_for_other_models(model, given)
        parts = part(Reading), part(Extraction), extractor, part(LibraryUse), model, methods
        return cls(*parts, part(Writing), part(Execution))

    def flat(self) -> dict[str, Any]:
        """Every keyword with its value. The model and the extractor are given by their names."""
        values = {name: described.default for name, described in all_keywords().items()}
        for part in (self.reading, self.extraction, self.library, self.methods, self.writing, self.execution):
            values |= vars(part)
        for method in (self.extractor, self.model):
            values |= {name: value for name, value in vars(method).items() if _is_for_methods(name)}
        seeds = [getattr(part, "seed", 0) for part in (self.methods, self.model, self.extractor)]
        names = {"model": MODELS.name_of(self.model), "extractor": EXTRACTORS.name_of(self.extractor)}
        return values | names | {"seed": max(seeds)}

    def changed(self) -> dict[str, Any]:
        """The keywords whose values are not the defaults of their classes."""
        defaults = {name: described.default for name, described in all_keywords().items()}
        own = describe_parameters(type(self.model))
        defaults |= {name: own[name].default for name in filter(_is_for_methods, own)}
        return {name: value for name, value in self.flat().items() if not _is_same(value, defaults[name])}

    def refuse(self, names: Sequence[str], reason: str) -> None:
        """Raise if any of some keywords was given, since ignoring it would mislead."""
        for name in filter(self.changed().__contains__, names):
            raise UsageError(f"`{name}` {reason}.")

    @property
    def calibration(self) -> Any:
        """``calibrate``, whether it came as a keyword or in the model."""
        own = getattr(self.model, "calibrate", None) if type(self.model) in MODELS.values() else None
        return self.methods.calibrate if own is None else own

    def workers(self) -> Workers:
        return Workers(self.execution.threads, block_pixels=self.execution.block_pixels)

    def portable(self) -> "Settings":
        """For other machines, which have other working folders and no use for the cluster's client."""
        parts = {name: _with_absolute_paths(getattr(self, name)) for name in ("reading", "methods", "model")}
        return replace(self, **parts, execution=replace(self.execution, scheduler=None))


def _require_known(name: str, function: str, is_given: bool) -> None:
    if name not in all_keywords():
        near = difflib.get_close_matches(name, keywords_of(function), 1)
        raise UsageError(f"There is no setting '{name}'." + (f" Did you mean '{near[0]}'?" if near else ""))
    if is_given and name not in keywords_of(function):
        raise UsageError(f"`{name}` does not apply to {function}.")


@cache
def _is_for_methods(keyword: str) -> bool:
    """A model from outside the package may have a parameter such as ``window``, which is not the keyword."""
    return any(keyword in describe_parameters(owner) for owner in (*MODELS.values(), *EXTRACTORS.values()))


def _method(chosen: "str | P", catalogue: Catalogue[P], given: Mapping[str, Any]) -> P:
    """An instance, with the flat keywords that are among its parameters."""
    instance = catalogue[chosen]() if isinstance(chosen, str) else chosen
    own = describe_parameters(type(instance))
    changes = {name: given[name] for name in own if name in given and _is_for_methods(name)}
    if not changes:
        return instance
    result = replace(instance, **changes)
    for name in changes:
        before = getattr(instance, name)
        if not _is_same(before, own[name].default) and not _is_same(before, getattr(result, name)):
            raise UsageError(f"`{name}` is given twice: as a keyword, and in {type(instance).__name__}(...).")
    return result


def _refuse_for_other_models(model: Model, given: Mapping[str, Any]) -> None:
    own = describe_parameters(type(model))
    others = [
        name
        for name, described in sections()["Models"].items()
        if name in given and name not in own and not _is_same(given[name], described.default)
    ]
    if "uncertainty" in given and not model.needs.uncertainty:
        others.append("uncertainty")
    if "transform" in given and "transform" not in own and "match" not in given:
        others.append("transform")
    for name in others:
        models = either([f"`model='{other}'`" for other in models_taking(name)])
        raise UsageError(f"`{name}` applies only to {models}.")


def _is_same(value: Any, other: Any) -> bool:
    if value is None or other is None or value is other:
        return value is other
    if isinstance(other, tuple) and isinstance(value, list | tuple):
        return tuple(value) == other
    return bool(np.isscalar(value) and np.isscalar(other) and value == other)


def _with_absolute_paths(part: P) -> P:
    paths = {
        name: Path(value).expanduser().absolute()
        for name, described in describe_parameters(type(part)).items()
        if described.takes_a_file
        and isinstance(value := getattr(part, name), str | os.PathLike)
        and os.path.exists(Path(value).expanduser())  # noqa: PTH110 (Path.exists raises on an overlong name)
    }
    return replace(part, **paths) if paths else part
