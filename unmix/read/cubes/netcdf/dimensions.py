"""Tell rows, columns and bands apart by the names and attributes of an array's dimensions.

What a dimension counts is called its role. A role is ROWS, COLUMNS or BANDS, or None if it is unknown.
"""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

# The roles are also the positions of the axes in a cube of (rows, cols, bands).
ROWS = 0
COLUMNS = 1
BANDS = 2

NAME_PATTERNS = {
    ROWS: r"y(_?dim)?|ortho_y|r?lat(itude)?s?|northings?|rows?|(number_of_|scan_?)?lines?|(down|along)_?track",
    COLUMNS: r"x(_?dim)?|ortho_x|r?lon(g|gitude)?s?|eastings?|col(umn)?s?|samples?|pixels(_per_line)?|a?cross_?track",
    BANDS: r".*(band|wavelength|wavenumber|channel).*|wl|wvl|wave?l?|lambda|spectral",
}
"""For each role, the names of dimensions that have it, in lower case."""
ATTRIBUTE_PATTERNS = {
    ROWS: r"y|(grid_)?latitude|projection_y_coordinate|degrees?[_ ]?n(orth)?",
    COLUMNS: r"x|(grid_)?longitude|projection_x_coordinate|degrees?[_ ]?e(ast)?",
    BANDS: r".*wavelength|nm|nanomet(er|re)s?",
}
"""For each role, the values of the attributes in `ROLE_ATTRIBUTES` that show it, in lower case."""
ROLE_ATTRIBUTES = ("axis", "standard_name", "units")
TIME_NAMES = ("time", "t", "date")


def role_of(name: str, attributes: Mapping[str, Any]) -> int | None:
    """Return the role of a dimension, by the CF attributes of its coordinate, or else by its name."""
    attribute_texts = [text_of(attributes[key]).lower() for key in ROLE_ATTRIBUTES if key in attributes]
    role = _first_matching_role(ATTRIBUTE_PATTERNS, attribute_texts)
    if role is not None:
        return role
    return _first_matching_role(NAME_PATTERNS, [name.lower()])


def role_in(data: Any, dim: Hashable) -> int | None:
    """Return the role of a dimension of a DataArray."""
    if dim in data.coords:
        return role_of(str(dim), data[dim].attrs)
    return role_of(str(dim), {})


def complete_roles(roles: Sequence[int | None], shape: Sequence[int]) -> tuple[int | None, ...] | None:
    """Give the missing roles to an array's unknown axes, or return None if there is more than one way to do so.

    An extra axis of length 1 keeps the role None.
    """
    known_roles = [role for role in roles if role is not None]
    if len(known_roles) != len(set(known_roles)):
        return None

    missing_roles = [role for role in (ROWS, COLUMNS, BANDS) if role not in known_roles]
    unknown_axes = [axis for axis, role in enumerate(roles) if role is None]
    if len(unknown_axes) > len(missing_roles):
        unknown_axes = [axis for axis in unknown_axes if shape[axis] > 1]
    if len(unknown_axes) < len(missing_roles) and BANDS in missing_roles:  # an image of one band
        missing_roles.remove(BANDS)
    if len(unknown_axes) != len(missing_roles):
        return None

    # Rows are taken to come before columns, but the bands could be anywhere.
    if BANDS in missing_roles and len(missing_roles) > 1:
        return None
    completed = list(roles)
    for axis, role in zip(unknown_axes, missing_roles, strict=True):
        completed[axis] = role
    return tuple(completed)


def text_of(value: Any) -> str:
    """Return an attribute or a small dataset as text, whether it is bytes, a string, a number or an array of those."""
    items = np.asarray(value).ravel()
    if len(items) == 0:
        return ""
    if isinstance(items[0], bytes):
        return items[0].decode(errors="replace")
    return str(items[0])


def _first_matching_role(patterns: Mapping[int, str], texts: Sequence[str]) -> int | None:
    """Return the first role whose pattern matches one of some texts."""
    for role, pattern in patterns.items():
        if any(re.fullmatch(pattern, text) for text in texts):
            return role
    return None
