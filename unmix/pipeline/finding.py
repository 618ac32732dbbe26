"""Where a run's endmembers come from: a library, or the scene itself."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from unmix.core.errors import UsageError
from unmix.core.grid import Grid
from unmix.core.library import Library
from unmix.core.settings import Settings, is_whole
from unmix.core.workers import Workers, serial_blas
from unmix.endmembers.extract import count_pool, extract
from unmix.endmembers.naming import with_hints, with_matches
from unmix.endmembers.pool import Pool, gather_pool
from unmix.formats.libraries import as_library
from unmix.pipeline.scene import open_scene

Request = Library | int | None
"""Spectra to use, a number to find, or None to count them."""


def read_request(endmembers: Any, settings: Settings) -> tuple[Request, Settings]:
    """Understand ``--endmembers``, and read the libraries before any time is spent on the cube."""
    if isinstance(endmembers, str) and endmembers.strip().lstrip("+-").isdecimal():
        endmembers = int(endmembers)
    automatic = endmembers is None or (isinstance(endmembers, str) and endmembers.strip().lower() == "auto")
    if not automatic and not isinstance(endmembers, int | float | np.number):
        settings.refuse(("match", "extractor", "counter"), "applies only when endmembers are found in the scene")
        return as_library(endmembers), settings
    if not automatic and not (is_whole(endmembers) and endmembers >= 1):
        raise UsageError(f"--endmembers must be a whole number from 1 up, 'auto' or a library, not {endmembers}.")
    settings.refuse(("prune", "library_scale"), "needs a library as --endmembers")
    if settings.match is None:
        settings.refuse(("select", "class_column"), "needs a library, as --endmembers or --match")
        return None if automatic else int(endmembers), settings
    match = as_library(settings.match)
    match = match if settings.select is None else match.select(settings.select)
    match = replace(match, names=match.column(settings.class_column or "name"))
    return None if automatic else int(endmembers), replace(settings, match=match, select=None, class_column=None)


def find_endmembers(pool: Pool, count: int | None, grids: Sequence[Grid], settings: Settings) -> Library:
    """Extract, place on the map and name."""
    found = extract(pool, count, settings)
    origins = []
    for origin in found.origins:
        scenes = np.zeros(len(origin.pixels), int) if origin.scenes is None else origin.scenes
        positions = np.full(origin.pixels.shape, np.nan)
        for scene in np.unique(scenes):
            if (places := grids[scene].locate(*origin.pixels[scenes == scene].T)) is not None:
                positions[scenes == scene] = places
        origins.append(replace(origin, positions=None if np.isnan(positions).all() else positions))
    found = with_hints(replace(found, origins=tuple(origins)))
    return found if settings.match is None else with_matches(found, settings.match)


def extract_endmembers(data: Any, count: int | str = "auto", **options: Any) -> Library:
    """Find the spectra of a scene's pure materials, from the darkest to the brightest.

    ``data`` is a cube, a path, or an array (..., bands). Fill and bad bands are left out, and the spectra
    are NaN in those bands. ``options`` are those of `unmix.run`, such as ``seed``, ``extractor``, ``match``.

    >>> spectra = np.array([[0.1, 0.5, 0.2], [0.3, 0.4, 0.4]])
    >>> fractions = np.linspace([0, 1], [1, 0], 11)
    >>> extract_endmembers(fractions @ spectra, 2).spectra.round(3)
    array([[0.1, 0.5, 0.2],
           [0.3, 0.4, 0.4]])
    """
    request, settings = read_request(count, Settings.of(options))
    if isinstance(request, Library):
        raise UsageError("The count must be a whole number or 'auto'.")
    workers = Workers(settings.threads)
    with serial_blas(), open_scene(data, settings, workers) as scene:
        return find_endmembers(gather_pool(scene.cube, scene.survey, workers), request, [scene.cube.grid], settings)


def count_endmembers(data: Any, method: str = "elbow", **options: Any) -> int:
    """Estimate how many materials a scene holds, by ``"elbow"`` or ``"hysime"``.

    ``extract_endmembers(data).count`` has the evidence too.
    """
    settings = Settings.of({"counter": method} | options)
    workers = Workers(settings.threads)
    with serial_blas(), open_scene(data, settings, workers) as scene:
        return count_pool(gather_pool(scene.cube, scene.survey, workers), settings).endmembers
