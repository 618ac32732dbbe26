"""Read ranges of wavelengths or of band numbers as users type them, and declare the parameters that take them."""

import numbers
import re
from collections.abc import Callable, Sequence
from typing import Any

from unmix.utils.errors import UsageError
from unmix.utils.parameters import parameter, require

Ranges = str | float | Sequence[str | float | Sequence[float]]

NUMBER_WITH_UNIT = r"\s*(\d+\.?\d*|\.\d+)\s*(?:nm|[uµμ]m)?\s*"
NUMBER_OR_RANGE = f"{NUMBER_WITH_UNIT}(?:[-–—:]{NUMBER_WITH_UNIT})?"


def parse_ranges(text: str) -> list[tuple[float, float]]:
    """Read inclusive ranges, or raise a ValueError. A single number is a range with equal ends.

    >>> parse_ranges("1340-1450 nm, 760")
    [(1340.0, 1450.0), (760.0, 760.0)]
    """
    ranges = []
    for part in re.split("[,;]", text):
        if not part.strip():
            continue
        match = re.fullmatch(NUMBER_OR_RANGE, part)
        if match is None:
            raise ValueError(part)
        ends = [float(end) for end in match.groups() if end is not None]
        ranges.append((min(ends), max(ends)))
    return ranges


def band_ranges(help: str) -> Any:
    """Declare a parameter that takes band numbers and ranges of them."""
    return _ranges_parameter(help, expected="ranges such as 104-108,150-163", convert=_as_text)


def wavelength_ranges(help: str) -> Any:
    """Declare a parameter that takes single wavelengths and ranges of them."""
    return _ranges_parameter(help, expected="ranges such as 1340-1450,1800-1950", convert=_as_unambiguous_text)


def wanted_wavelengths(help: str) -> Any:
    """Declare a parameter that takes ranges of wavelengths, but no single wavelengths."""
    return _ranges_parameter(help, expected="a range such as 2000-2500", convert=_as_text_of_intervals)


def _ranges_parameter(help: str, expected: str, convert: Callable[[Any], str]) -> Any:
    """Declare an optional parameter whose standard form is a text of ranges."""
    return parameter(None, "RANGES", "str or list", help=help, expected=expected, convert=convert)


def _as_text(value: Any) -> str:
    """Write a text, a number, or a list of numbers and pairs as a text that `parse_ranges` accepts."""
    if isinstance(value, str | numbers.Real):
        value = [value]
    parts = []
    for part in value:
        if isinstance(part, str | numbers.Real):
            parts.append(str(part))
        else:
            parts.append("-".join(map(str, part)))
    text = ",".join(parts)
    parse_ranges(text)  # only to check the text
    return text


def _as_unambiguous_text(value: Any) -> str:
    """Write ranges as text, but refuse a bare pair of numbers."""
    if not isinstance(value, str | numbers.Real) and _is_pair_of_numbers(value):
        first, last = value
        raise UsageError(
            f"The pair {first}, {last} could mean two wavelengths, or all that lie between them. "
            f"Write '{first},{last}' for the two, or '{first}-{last}' for the range."
        )
    return _as_text(value)


def _as_text_of_intervals(value: Any) -> str:
    """Write ranges as text, and require each to have a width. A bare pair of numbers is one range."""
    if not isinstance(value, str) and _is_pair_of_numbers(value):
        value = [value]
    text = _as_text(value)
    ranges = parse_ranges(text)
    require(len(ranges) > 0)
    require(all(first < last for first, last in ranges))
    return text


def _is_pair_of_numbers(values: Any) -> bool:
    """Tell whether a sequence holds exactly two numbers."""
    return len(values) == 2 and all(isinstance(value, numbers.Real) for value in values)
