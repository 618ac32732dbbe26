"""Data to arrays."""

from typing import Any, Unpack

import numpy as np

from unmix.core.errors import InputError
from unmix.core.workers import serial_blas
from unmix.data.library import Library
from unmix.formats.picks import Picks
from unmix.pipeline.job import fit_model
from unmix.pipeline.joining import is_list_of_libraries
from unmix.pipeline.keyword_table import with_keywords
from unmix.pipeline.keywords import SolveKeywords
from unmix.pipeline.memory import as_result, in_callers_layout, solve_all, with_examples
from unmix.pipeline.record import describe_job, describe_settings
from unmix.pipeline.request import read_given
from unmix.pipeline.result import Result
from unmix.pipeline.settings import Settings
from unmix.prepare.scene import open_scene
from unmix.prepare.sources import is_plain_array


@with_keywords("solve")
def solve(data: Any, endmembers: Any, **options: Unpack[SolveKeywords]) -> Result:
    """Estimate each material's fraction in every pixel, in memory.

    For a pixel r and spectra M, the default model minimises ‖r − Mᵀα‖² subject to α ≥ 0 and Σα = 1, exactly.

    Fill and bad bands are left out and units are reconciled, as in `run`. The one exception is a plain array of pixels
    with a plain array of spectra. Those numbers are solved exactly as they are, but for bands that are NaN throughout.

    Parameters
    ----------
    data : path, Cube, Library, DataArray or array
        An image or a table of spectra. An array has its bands on the last axis.
    endmembers : Library, path, DataArray, array, dict or list
        The materials' spectra, of which an array has shape (n, bands). Or their places, as for `pick_endmembers`.
        A list of libraries or of their paths is joined.
    **options
        The command's options for reading, libraries and models, spelt with underscores.

    Returns
    -------
    Result
        With the pixels' own leading axes, as float64.

    Raises
    ------
    UnmixError
        If the data and the spectra do not fit each other, or an option does not apply.

    Examples
    --------
    >>> spectra = [[0.1, 0.5, 0.2], [0.3, 0.3, 0.4]]
    >>> solve([[0.15, 0.45, 0.25], [0.9, 0.0, 0.9]], spectra).abundances.round(3)
    array([[0.75, 0.25],
           [0.  , 1.  ]])
    """
    settings = Settings.of("solve", options)
    if isinstance(library := read_given(endmembers, settings), Picks) or not is_plain_array(data):
        return _solve(data, endmembers, library, settings)[0]
    if is_plain_array(endmembers) and not is_list_of_libraries(endmembers):
        return _solve(data, endmembers, library, settings, as_given=True)[0]
    # Most arrays are clean, and a full survey would take longer than solving them. One that is not gets it after all.
    result, was_quick = _solve(data, endmembers, library, settings, quick=settings.reading.mask is None)
    return _solve(data, endmembers, library, settings)[0] if was_quick and not result.valid.all() else result


def _solve(
    data: Any,
    endmembers: Any,
    library: Library | Picks,
    settings: Settings,
    as_given: bool = False,
    quick: bool = False,
) -> tuple[Result, bool]:
    """The result, and whether it rests on a quick survey."""
    workers, has_pictures = settings.workers(), not is_plain_array(data)
    opening = open_scene(data, settings.reading, workers, settings.methods.uncertainty, as_given=as_given, quick=quick)
    with serial_blas(), opening as scene:
        if as_given and isinstance(library, Library) and library.bands.count != scene.cube.bands.count:
            raise InputError(
                f"Pixels of shape {np.shape(data)} and spectra of shape {library.spectra.shape} "
                "must have the same number of bands on their last axis."
            )
        job, _ = fit_model(scene, library, settings.model, settings.library, settings.methods.smooth)
        job = job.with_colour() if has_pictures else job
        result = as_result(job, solve_all(job, workers), describe_job(job, describe_settings(endmembers, settings)))
        result = with_examples(job, result) if has_pictures else result
        scene.require_unchanged()
    return in_callers_layout(job, result), scene.whole.is_quick
