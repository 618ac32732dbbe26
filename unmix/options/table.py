"""Every flat keyword, gathered from the classes, and the functions that take it."""

import inspect
import re
import textwrap
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

from unmix.core.parameters import Described, describe_parameters, either
from unmix.core.settings import Execution, Finding, LibraryUse, Reading, Writing
from unmix.endmembers import EXTRACTORS
from unmix.models import MODELS
from unmix.options.methods import Methods

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def sections() -> dict[str, dict[str, Described]]:
    """The keywords under the headings of ``--help-all`` and the manual. A shared one stands under the first."""
    methods = describe_parameters(Methods)
    owners: dict[str, list[Any]] = {
        "Methods": [Methods],
        "Finding endmembers": [Finding, *EXTRACTORS.values()],
        "Libraries": [LibraryUse],
        "Pixels and bands": [Reading],
        "Models": list(MODELS.values()),
        "Output": [Writing],
        "Execution": [Execution],
    }
    found: dict[str, dict[str, Described]] = {}
    for title, classes in owners.items():
        found[title] = {}
        for described in (item for owner in classes for item in describe_parameters(owner).values()):
            if title == "Methods" or described.name not in methods:
                found[title].setdefault(described.name, described)
    return found


@cache
def all_keywords() -> dict[str, Described]:
    return {name: described for section in sections().values() for name, described in section.items()}


def models_taking(keyword: str) -> list[str]:
    """The models that a keyword is for; none if it is not about models."""
    if keyword == "uncertainty":
        return [name for name, model in MODELS.items() if model().needs.uncertainty]
    if keyword not in (*sections()["Models"], "transform"):
        return []
    return [name for name, model in MODELS.items() if keyword in describe_parameters(model)]


def explanation(described: Described) -> str:
    models = models_taking(described.name)
    return described.text + (f" For the {either(models)} model." if models else "")


@cache
def keywords_of(function: str) -> tuple[str, ...]:
    section = {title: set(keywords) for title, keywords in sections().items()}
    reading = section["Pixels and bands"] | {"threads", "block_pixels"}
    solving = (
        reading | section["Libraries"] | section["Models"] | {"model", "transform", "smooth", "seed", "uncertainty"}
    )
    finding = reading | section["Finding endmembers"]
    wanted = {
        "run": set(all_keywords()),
        "solve": solving,
        "xr.solve": solving - {"window", "mask", "invert_mask", "mask_flags", "white", "dark", "uncertainty"},
        "extract_endmembers": finding | {"extractor", "transform", "seed", "select", "class_column", "library_scale"},
        "pick_endmembers": reading | {"class_column", "seed"},
        "count_endmembers": reading | {"counter", "seed"},
        "info": section["Pixels and bands"],
    }[function]
    return tuple(name for name in all_keywords() if name in wanted)


def own_defaults(function: str) -> dict[str, Any]:
    """`solve` is the solver, so it chooses no model by itself."""
    return {"model": "linear"} if function in ("solve", "xr.solve") else {}


def with_keywords(name: str) -> Callable[[Function], Function]:
    """Show a function's keywords in its signature and its docstring, in place of ``**options``."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        added = [all_keywords()[keyword] for keyword in keywords_of(name) if keyword not in signature.parameters]
        added = [replace(item, default=own_defaults(name).get(item.name, item.default)) for item in added]
        keywords = [
            inspect.Parameter(item.name, inspect.Parameter.KEYWORD_ONLY, default=item.default) for item in added
        ]
        function.__signature__ = signature.replace(parameters=[*own, *keywords])  # type: ignore[attr-defined]
        entries = "".join(map(_entry, added))
        function.__doc__ = re.sub(r"(?m)^\*\*options\n( +.*\n)+", lambda _: entries, inspect.getdoc(function) or "")
        return function

    return decorate


def _entry(described: Described) -> str:
    default = "optional" if described.default in (None, ()) else f"default {described.default!r}"
    text = textwrap.indent(textwrap.fill(explanation(described), 100), "    ")
    return f"{described.name} : {described.type_text}, {default}\n{text}\n"
