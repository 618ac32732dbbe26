"""Classes whose constructor is their whole configuration.

A parameter is defined once: its type, default and check in its field, and its meaning in the docstring of its
class. The keywords, the command's options and the manual's tables are all derived from that.

This module imports nothing heavy, because ``unmix --help`` uses it.
"""

import inspect
import math
import numbers
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

from unmix.core.errors import UsageError

T = TypeVar("T")


@dataclass(frozen=True)
class Kind:
    """The values that a parameter takes, and how the command spells them."""

    metavar: str = ""
    """Empty for a flag."""
    expected: str = ""
    convert: Callable[[Any], Any] = lambda value: value
    """Gives the value in its one form, or raises ValueError or TypeError."""
    word: type = str
    words: int = 1


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """A frozen dataclass that checks its fields."""

    def __post_init__(self) -> None:
        for own in fields(self):
            kind, value = own.metadata.get("kind", Kind()), getattr(self, own.name)
            if value is None and own.default is None:
                continue
            try:
                object.__setattr__(self, own.name, kind.convert(value))
            except UsageError:
                raise
            except (TypeError, ValueError):
                raise UsageError(f"`{own.name}` must be {kind.expected}, not {value!r}.") from None


def parameter(default: Any, metavar: str = "", **kind: Any) -> Any:
    """A field with a `Kind`."""
    return field(default=default, metadata={"kind": Kind(metavar, **kind)})


def require(condition: object) -> None:
    if not condition:
        raise ValueError


def is_whole(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def flag(default: bool = False) -> Any:
    def convert(value: Any) -> bool:
        require(value in (True, False))
        return bool(value)

    return parameter(default, expected="True or False", convert=convert)


def whole(default: int | None, least: int, most: int | None = None, metavar: str = "N") -> Any:
    def convert(value: Any) -> int:
        require(is_whole(value) and least <= value <= (most or 2**63))
        return int(value)

    expected = f"a whole number from {least} " + (f"to {most:,}" if most else "up")
    return parameter(default, metavar, expected=expected, convert=convert, word=int)


def number(default: float | None, expected: str, holds: Callable[[float], bool], metavar: str = "VALUE") -> Any:
    def convert(value: Any) -> float:
        require(isinstance(value, numbers.Real) and holds(float(value)))
        return float(value)

    return parameter(default, metavar, expected=expected, convert=convert, word=float)


def factor() -> Any:
    return number(None, "finite and above 0", lambda value: 0 < value < math.inf, "FACTOR")


def choice(default: str | None, *others: str) -> Any:
    names = others if default is None else (default, *others)

    def convert(value: Any) -> str:
        require(isinstance(value, str) and value.lower() in names)
        return str(value).lower()

    return parameter(default, "NAME", expected="one of " + ", ".join(names), convert=convert)


def listed(value: Any, item: Callable[[Any], T]) -> tuple[T, ...]:
    """Take a sequence, one number, or text such as ``2,3``."""
    if isinstance(value, str | numbers.Real):
        value = str(value).replace(",", " ").split()
    return tuple(map(item, value))


def several(default: Any, metavar: str, expected: str, holds: Callable[..., bool], word: type = float) -> Any:
    """A number for each word of ``metavar``. ``holds`` takes them as its arguments."""

    def convert(value: Any) -> tuple[Any, ...]:
        values = listed(value, float)
        require(holds(*values) and (word is float or all(item.is_integer() for item in values)))
        return tuple(map(word, values))

    return parameter(default, metavar, expected=expected, convert=convert, word=word, words=len(metavar.split()))


def seed_parameter() -> Any:
    return whole(0, least=0)


def transform_parameter() -> Any:
    return choice(None, "continuum", "derivative")


@dataclass(frozen=True)
class Described:
    """All that is known of one parameter."""

    name: str
    default: Any
    kind: Kind
    annotation: Any
    type_text: str
    text: str


def describe_parameters(owner: Any) -> dict[str, Described]:
    """The fields of a class of `Parameters`, with their entries in its docstring."""
    return _describe(owner)


@cache
def _describe(owner: Any) -> dict[str, Described]:
    section = re.search(r"^Parameters\n-+\n(.*?)(?=^\S+\n-+$|\Z)", inspect.getdoc(owner) or "", re.M | re.S)
    entries = re.findall(r"^(\w+) : (.*)\n((?: +.*\n?)+)", section[1] if section else "", re.M)
    documented = {name: (type_text, " ".join(text.split())) for name, type_text, text in entries}
    return {
        own.name: Described(
            own.name,
            None if own.default is MISSING else own.default,
            own.metadata.get("kind", Kind("VALUE")),
            own.type,
            *documented.get(own.name, ("", "")),
        )
        for own in fields(owner)
    }


class Catalogue(Mapping[str, type[T]], Generic[T]):
    """Classes by the names that the command gives them. Each is imported when it is first needed."""

    def __init__(self, **homes: str) -> None:
        self.homes = homes

    def __getitem__(self, name: str) -> type[T]:
        found: type[T] = resolve_name(self.homes[name])
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(self.homes)

    def __len__(self) -> int:
        return len(self.homes)

    def name_of(self, instance: object) -> str:
        """The command's name for an instance's class or, if the command does not know it, the class's own."""
        kind = type(instance)
        names = [name for name, home in self.homes.items() if home == f"{kind.__module__}:{kind.__qualname__}"]
        return names[0] if names else kind.__name__


def either(names: Sequence[str]) -> str:
    """Join alternatives.

    >>> either(["linear", "scaled", "mesma"]), either(["linear"])
    ('linear, scaled or mesma', 'linear')
    """
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
