"""What ``endmembers`` asks for: spectra to use, places to take them from, a number to find, or a count."""

from dataclasses import replace
from typing import Any

from unmix.core.errors import UsageError
from unmix.core.parameters import is_whole
from unmix.data.library import Library
from unmix.formats.picks import Picks
from unmix.formats.spectra_or_places import spectra_or_places
from unmix.pipeline.joining import is_count, is_list_of_libraries, read_libraries
from unmix.pipeline.settings import Settings

Request = Library | Picks | int | None
"""None asks for the materials to be counted."""


def read_request(endmembers: Any, settings: Settings) -> tuple[Request, Settings]:
    """Read the libraries before any time is spent on the cube. ``known`` and ``match`` come back ready for use."""
    if not is_count(endmembers):
        settings.refuse(
            ("known", "match", "extractor", "counter"), "applies only when endmembers are found in the scene"
        )
        return read_given(endmembers, settings), settings
    if isinstance(endmembers, str):
        endmembers = None if endmembers.strip().lower() == "auto" else int(endmembers)
    if endmembers is not None:
        if not (is_whole(endmembers) and endmembers >= 1):
            raise UsageError(f"`endmembers` must be a whole number from 1 up, 'auto' or a library, not {endmembers}.")
        settings.refuse(("counter",), "applies only when the materials are counted, with `endmembers='auto'`")
    settings.refuse(("prune",), "needs a library as `endmembers`")
    extraction, use = settings.extraction, settings.library
    match = None if extraction.match is None else read_libraries(extraction.match, use.class_column)
    if extraction.known is not None:
        extraction = replace(extraction, known=read_given(extraction.known, settings))
    else:
        settings.refuse(("library_scale",), "needs a library as `endmembers` or `known`")
        if match is None:
            settings.refuse(("select", "class_column"), "needs a library, as `endmembers`, `known` or `match`")
        if match is not None and use.select is not None:
            match = match.select(use.select)
        if match is not None and use.class_column:
            match = replace(match, names=match.column(use.class_column), attributes={})
    return None if endmembers is None else int(endmembers), replace(
        settings, extraction=replace(extraction, match=match)
    )


def read_given(source: Any, settings: Settings) -> Library | Picks:
    if is_list_of_libraries(source):
        return read_libraries(source, settings.library.class_column)
    given = spectra_or_places(source, settings.library.class_column)
    if isinstance(given, Picks):
        settings.refuse(("library_scale",), "does not apply to places, whose spectra are the cube's own")
    return given
