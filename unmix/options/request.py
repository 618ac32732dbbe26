"""What ``endmembers`` asks for: spectra to use, a number to find, or a count."""

from dataclasses import replace
from typing import Any

import numpy as np

from unmix.core.errors import UsageError
from unmix.core.library import Library
from unmix.core.parameters import is_whole
from unmix.core.settings import LibraryUse
from unmix.formats.libraries import as_library
from unmix.options.settings import Settings

Request = Library | int | None
"""None asks for the materials to be counted."""


def read_request(endmembers: Any, settings: Settings) -> tuple[Request, Settings]:
    """Read the libraries before any time is spent on the cube. The library of ``match`` comes back ready for use."""
    if isinstance(endmembers, str) and endmembers.strip().lstrip("+-").isdecimal():
        endmembers = int(endmembers)
    automatic = endmembers is None or (isinstance(endmembers, str) and endmembers.strip().lower() == "auto")
    if not automatic and not isinstance(endmembers, int | float | np.number):
        settings.refuse(("match", "extractor", "counter"), "applies only when endmembers are found in the scene")
        return as_library(endmembers), settings
    if not automatic:
        if not (is_whole(endmembers) and endmembers >= 1):
            raise UsageError(f"`endmembers` must be a whole number from 1 up, 'auto' or a library, not {endmembers}.")
        settings.refuse(("counter",), "applies only when the materials are counted, with `endmembers='auto'`")
    count = None if automatic else int(endmembers)
    settings.refuse(("prune", "library_scale"), "needs a library as `endmembers`")
    if settings.finding.match is None:
        settings.refuse(("select", "class_column"), "needs a library, as `endmembers` or `match`")
        return count, settings
    match, use = as_library(settings.finding.match), settings.library
    match = match if use.select is None else match.select(use.select)
    if use.class_column:
        match = replace(match, names=match.column(use.class_column), attributes={})
    return count, replace(settings, finding=replace(settings.finding, match=match), library=LibraryUse())
