"""Telling rows, columns and bands apart by the names of an array's dimensions."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

ROWS, COLUMNS, BANDS = range(3)
NAMES = {
    ROWS: r"y(_?dim)?|ortho_y|r?lat(itude)?s?|northings?|rows?|(number_of_|scan_?)?lines?|(down|along)_?track",
    COLUMNS: r"x(_?dim)?|ortho_x|r?lon(g|gitude)?s?|eastings?|col(umn)?s?|samples?|pixels(_per_line)?|a?cross_?track",
    BANDS: r".*(band|wavelength|wavenumber|channel).*|wl|wvl|wave?l?|lambda|spectral",
}
TIME_NAMES = ("time", "t", "date")
ATTRIBUTES = {
    ROWS: r"y|(grid_)?latitude|projection_y_coordinate|degrees?[_ ]?n(orth)?",
    COLUMNS: r"x|(grid_)?longitude|projection_x_coordinate|degrees?[_ ]?e(ast)?",
    BANDS: r".*wavelength|nm|nanomet(er|re)s?",
}


def text_of(value: Any) -> str:
    """An attribute or a small dataset as text, however it was wrapped."""
    items = np.asarray(value).ravel()
    if not len(items):
        return ""
    return items[0].decode(errors="replace") if isinstance(items[0], bytes) else str(items[0])


def role_of(name: str, attributes: Mapping[str, Any]) -> int | None:
    """What a dimension counts, by the CF attributes of its coordinates, or else by its name."""
    said = [text_of(attributes[key]).lower() for key in ("axis", "standard_name", "units") if key in attributes]
    for forms, words in ((ATTRIBUTES, said), (NAMES, [name.lower()])):
        for role, form in forms.items():
            if any(re.fullmatch(form, word) for word in words):
                return role
    return None


def role_in(data: Any, dim: Hashable) -> int | None:
    """`role_of` for a dimension of a DataArray."""
    return role_of(str(dim), data[dim].attrs if dim in data.coords else {})


def axes_of(roles: Sequence[int | None], shape: Sequence[int]) -> tuple[int | None, ...] | None:
    """Complete the roles of an array's axes, if they leave no doubt. An extra axis of length 1 keeps None."""
    known = [role for role in roles if role is not None]
    if len(known) != len(set(known)):
        return None
    missing = [role for role in (ROWS, COLUMNS, BANDS) if role not in known]
    unknown = [axis for axis, role in enumerate(roles) if role is None]
    longer = [axis for axis in unknown if shape[axis] > 1]
    if len(unknown) > len(missing):
        unknown = longer
    if len(unknown) < len(missing) and BANDS in missing:  # an image of one band
        missing.remove(BANDS)
    # Once the bands are known, rows come before columns.
    if len(unknown) != len(missing) or (BANDS in missing and len(missing) > 1):
        return None
    completed = dict(zip(unknown, missing, strict=True))
    return tuple(completed.get(axis, role) for axis, role in enumerate(roles))
