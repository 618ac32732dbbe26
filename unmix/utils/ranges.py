"""Ranges of wavelengths or of band numbers, as users type them."""

import numbers
import re
from collections.abc import Sequence
from typing import Any

from unmix.utils.errors import UsageError
from unmix.utils.parameters import parameter, require

Ranges = str | float | Sequence[str | float | Sequence[float]]


def parse_ranges(text: str) -> list[tuple[float, float]]:
    """Read inclusive ranges. A single number is a range with equal ends.

    >>> parse_ranges("1340-1450 nm, 760")
    [(1340.0, 1450.0), (760.0, 760.0)]
    """
    number = r"\s*(\d+\.?\d*|\.\d+)\s*(?:nm|[uµμ]m)?\s*"
    ranges = []
    for part in filter(str.strip, re.split("[,;]", text)):
        if not (found := re.fullmatch(f"{number}(?:[-–—:]{number})?", part)):
            raise ValueError(part)
        ends = float(found[1]), float(found[2] or found[1])
        ranges.append((min(ends), max(ends)))
    return ranges


def band_ranges(help: str) -> Any:
    return parameter(
        None, "RANGES", "str or list", help=help, expected="ranges such as 104-108,150-163", convert=_as_text
    )


def wavelength_ranges(help: str) -> Any:
    def convert(given: Any) -> str:
        if not isinstance(given, str | numbers.Real) and len(given) == 2 and all(map(_is_number, given)):
            first, last = given
            raise UsageError(
                f"The pair {first}, {last} could mean two wavelengths, or all that lie between them. "
                f"Write '{first},{last}' for the two, or '{first}-{last}' for the range."
            )
        return _as_text(given)

    return parameter(
        None, "RANGES", "str or list", help=help, expected="ranges such as 1340-1450,1800-1950", convert=convert
    )


def wanted_wavelengths(help: str) -> Any:
    def convert(given: Any) -> str:
        is_pair = not isinstance(given, str) and len(given) == 2 and all(map(_is_number, given))
        ranges = parse_ranges(text := _as_text([given] if is_pair else given))
        require(ranges and all(first < last for first, last in ranges))
        return text

    return parameter(None, "RANGES", "str or list", help=help, expected="a range such as 2000-2500", convert=convert)


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real)


def _as_text(given: Any) -> str:
    parts = [given] if isinstance(given, str | numbers.Real) else given
    text = ",".join(str(part) if isinstance(part, str | numbers.Real) else "-".join(map(str, part)) for part in parts)
    parse_ranges(text)
    return text
