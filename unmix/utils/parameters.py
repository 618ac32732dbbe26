"""Classes whose constructor is their whole configuration.

A parameter is defined once, in its field: its default, its check and its help. The docstrings, the keywords, the
command's options and the manual's tables are all derived from that.

This module imports nothing heavy, because ``unmix --help`` uses it.
"""

import inspect
import math
import numbers
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

from unmix.utils.errors import UsageError

T = TypeVar("T")


@dataclass(frozen=True)
class Parameter:
    """The metadata of one field."""

    default: Any
    metavar: str = ""
    """How the command shows the value, with a word for each argument. Empty for a flag."""
    types: str = ""
    """How a docstring names the types."""
    help: str = ""
    expected: str = ""
    convert: Callable[[Any], Any] = lambda value: value
    """Gives the value in its standard form, or raises ValueError or TypeError."""
    argument_type: type = str
    choices: tuple[str, ...] = ()

    @property
    def argument_count(self) -> int:
        return len(self.metavar.split())

    @property
    def takes_a_file(self) -> bool:
        return "FILE" in self.metavar or "LIBRARY" in self.metavar

    def as_numpydoc(self, name: str) -> str:
        default = "optional" if self.default in (None, ()) else f"default {self.default!r}"
        return f"{name} : {self.types}, {default}\n{textwrap.indent(textwrap.fill(self.help, 100), '    ')}\n"


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """A frozen dataclass that checks its fields, and lists them in its docstring."""

    def __init_subclass__(cls) -> None:
        # This runs before @dataclass does, so the class's own fields are still its attributes.
        every = cls.__dataclass_fields__ | {name: own for name, own in vars(cls).items() if isinstance(own, Field)}
        entries = [
            own.metadata["parameter"].as_numpydoc(name) for name, own in every.items() if "parameter" in own.metadata
        ]
        if entries and cls.__doc__ and "Parameters\n" not in cls.__doc__:
            summary, *sections = re.split(r"\n\n(?=.+\n---)", inspect.cleandoc(cls.__doc__))
            cls.__doc__ = "\n\n".join([summary, "Parameters\n----------\n" + "".join(entries).rstrip(), *sections])

    def __post_init__(self) -> None:
        for name, own in describe_parameters(type(self)).items():
            value = getattr(self, name)
            if value is None and own.default is None:
                continue
            try:
                object.__setattr__(self, name, own.convert(value))
            except UsageError:
                raise
            except (TypeError, ValueError):
                raise UsageError(f"`{name}` must be {own.expected}, not {value!r}.") from None


def describe_parameters(owner: type[Parameters]) -> dict[str, Parameter]:
    """The fields of a class by name. Those of a model from outside the package have only a default."""
    return {
        own.name: own.metadata.get("parameter") or Parameter(None if own.default is MISSING else own.default)
        for own in fields(owner)
    }


def parameter(default: Any, metavar: str, types: str, *, help: str, **details: Any) -> Any:
    """A field with a `Parameter` as its metadata."""
    return field(default=default, metadata={"parameter": Parameter(default, metavar, types, help, **details)})


def require(condition: object) -> None:
    if not condition:
        raise ValueError


def is_whole(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def flag(default: bool = False, *, help: str) -> Any:
    def convert(value: Any) -> bool:
        require(value in (True, False))
        return bool(value)

    return parameter(default, "", "bool", help=help, expected="True or False", convert=convert)


def whole(default: int | None, least: int, most: int | None = None, metavar: str = "N", *, help: str) -> Any:
    def convert(value: Any) -> int:
        require(is_whole(value) and least <= value <= (most or 2**63))
        return int(value)

    expected = f"a whole number from {least} " + (f"to {most:,}" if most else "up")
    return parameter(default, metavar, "int", help=help, expected=expected, convert=convert, argument_type=int)


def number(
    default: float | None, expected: str, is_valid: Callable[[float], bool], metavar: str = "VALUE", *, help: str
) -> Any:
    def convert(value: Any) -> float:
        require(isinstance(value, numbers.Real) and is_valid(float(value)))
        return float(value)

    return parameter(default, metavar, "float", help=help, expected=expected, convert=convert, argument_type=float)


def factor(*, help: str) -> Any:
    return number(None, "finite and above 0", lambda value: 0 < value < math.inf, "FACTOR", help=help)


def choice(default: str | None, *others: str, help: str) -> Any:
    names = others if default is None else (default, *others)

    def convert(value: Any) -> str:
        require(isinstance(value, str) and value.lower() in names)
        return str(value).lower()

    expected = "one of " + ", ".join(names)
    return parameter(default, "NAME", "str", help=help, expected=expected, convert=convert, choices=names)


def listed(value: Any, item: Callable[[Any], T]) -> tuple[T, ...]:
    """Take a sequence, one number, or text such as ``2,3``."""
    if isinstance(value, str | numbers.Real):
        value = str(value).replace(",", " ").split()
    return tuple(map(item, value))


def several(
    default: Any, metavar: str, expected: str, is_valid: Callable[..., bool], item: type = float, *, help: str
) -> Any:
    """A number for each word of ``metavar``. ``is_valid`` takes them as its arguments."""

    def convert(value: Any) -> tuple[Any, ...]:
        values = listed(value, float)
        require(is_valid(*values) and (item is float or all(own.is_integer() for own in values)))
        return tuple(map(item, values))

    types = f"tuple of {item.__name__}"
    return parameter(default, metavar, types, help=help, expected=expected, convert=convert, argument_type=item)


def seed_parameter() -> Any:
    return whole(0, least=0, help="For random starts and draws.")


def error_bars_parameter(always: bool = False) -> Any:
    if always:
        return parameter(True, "", "bool", help="Always true for this model.", convert=lambda _: True)
    return flag(help="Also give a standard deviation for each fraction.")


def transform_parameter() -> Any:
    return choice(
        None,
        "continuum",
        "derivative",
        help="Solve and match by the shapes of features: continuum for the absorptions of minerals, or derivative for "
        "peaks on a background.",
    )


def calibration_parameter() -> Any:
    return parameter(
        None,
        "KNOWN",
        "path, array, dict, DataFrame, Run or Result",
        help="Known fractions to learn a correction and its error bars from: anything that validate takes as a "
        "reference. With no library, its classes become the materials. Or the results of an earlier calibration.",
    )


class Catalogue(Mapping[str, type[T]], Generic[T]):
    """Classes by the names that the command gives them. Each is imported when it is first needed."""

    def __init__(self, **import_paths: str) -> None:
        self.import_paths = import_paths

    def __getitem__(self, name: str) -> type[T]:
        found: type[T] = resolve_name(self.import_paths[name])
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(self.import_paths)

    def __len__(self) -> int:
        return len(self.import_paths)

    def name_of(self, instance: object) -> str:
        """The command's name for an instance's class or, if the command does not know it, the class's own."""
        kind = type(instance)
        names = [name for name, path in self.import_paths.items() if path == f"{kind.__module__}:{kind.__qualname__}"]
        return names[0] if names else kind.__name__


def either(names: Sequence[str]) -> str:
    """Join alternatives.

    >>> either(["linear", "scaled", "mesma"]), either(["linear"])
    ('linear, scaled or mesma', 'linear')
    """
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
