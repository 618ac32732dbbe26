"""Every flat keyword, gathered from the classes, and the functions that take it."""

import inspect
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any, TypeVar

from unmix.endmembers import EXTRACTORS
from unmix.models import MODELS
from unmix.pipeline.options.methods import Methods
from unmix.utils.parameters import Parameter, Parameters, describe_parameters, either
from unmix.utils.settings import Execution, Extraction, LibraryUse, Reading, Writing

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def sections() -> dict[str, dict[str, Parameter]]:
    """The keywords under the headings of ``--help-all`` and the manual. A shared one stands under the first."""
    owners: dict[str, list[type[Parameters]]] = {
        "Methods": [Methods],
        "Finding endmembers": [Extraction, *EXTRACTORS.values()],
        "Libraries": [LibraryUse],
        "Pixels and bands": [Reading],
        "Models": list(MODELS.values()),
        "Output": [Writing],
        "Execution": [Execution],
    }
    found: dict[str, dict[str, Parameter]] = {title: {} for title in owners}
    for title, classes in owners.items():
        for name, own in chain.from_iterable(describe_parameters(owner).items() for owner in classes):
            if not any(name in section for section in found.values()):
                found[title][name] = own
    return found


@cache
def all_keywords() -> dict[str, Parameter]:
    return {name: own for section in sections().values() for name, own in section.items()}


def models_taking(keyword: str) -> list[str]:
    """The models that a keyword is for; none if it is not about models."""
    if keyword == "uncertainty":
        return [name for name, model in MODELS.items() if model().needs.uncertainty]
    if keyword not in (*sections()["Models"], "transform"):
        return []
    return [name for name, model in MODELS.items() if keyword in describe_parameters(model)]


def with_models_in_help(keyword: str) -> Parameter:
    own, models = all_keywords()[keyword], models_taking(keyword)
    return replace(own, help=f"{own.help} For the {either(models)} model.") if models else own


@cache
def keywords_of(function: str) -> tuple[str, ...]:
    section = {title: set(keywords) for title, keywords in sections().items()}
    reading = section["Pixels and bands"] | {"threads", "block_pixels"}
    solving = set(all_keywords()) - section["Output"] - {"scheduler"}
    finding = reading | section["Finding endmembers"]
    wanted = {
        "run": set(all_keywords()),
        "solve": solving,
        "apply": reading | {"uncertainty", "library_scale"},
        "xr.solve": solving - {"window", "mask", "invert_mask", "white", "dark", "uncertainty"},
        "extract_endmembers": finding | {"extractor", "transform", "seed", "select", "class_column", "library_scale"},
        "pick_endmembers": reading | {"class_column", "seed"},
        "count_endmembers": reading | {"counter", "seed"},
        "info": section["Pixels and bands"],
    }[function]
    return tuple(name for name in all_keywords() if name in wanted)


def with_keywords(name: str) -> Callable[[Function], Function]:
    """Show a function's keywords in its signature and its docstring, in place of ``**options``."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        entries = ""
        for keyword in keywords_of(name):
            if keyword not in signature.parameters:
                added = with_models_in_help(keyword)
                own.append(inspect.Parameter(keyword, inspect.Parameter.KEYWORD_ONLY, default=added.default))
                entries += added.as_numpydoc(keyword)
        function.__signature__ = signature.replace(parameters=own)  # type: ignore[attr-defined]
        function.__doc__ = re.sub(r"(?m)^\*\*options\n( +.*\n)+", lambda _: entries, inspect.getdoc(function) or "")
        return function

    return decorate
