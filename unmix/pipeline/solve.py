"""Fitting a model and applying it in memory: `fit`, `Fitted`, `read_model` and `solve`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from unmix.data.cube import cube_from_array
from unmix.data.library import Library
from unmix.data.outputs import fraction_names
from unmix.pipeline.fitted import StoredModel
from unmix.pipeline.fitting import job_for, open_for, unselected
from unmix.pipeline.job import Job
from unmix.pipeline.joining import is_count, is_list_of_libraries
from unmix.pipeline.memory import as_result, in_callers_layout, solve_all, with_examples
from unmix.pipeline.one_pass import Confirm, in_one_pass
from unmix.pipeline.options.keyword_table import with_keywords
from unmix.pipeline.options.keywords import ApplyKeywords, SolveKeywords
from unmix.pipeline.options.settings import Settings
from unmix.pipeline.record import describe_job, describe_settings, with_verdict
from unmix.pipeline.request import Request, read_request, stored_model_of
from unmix.pipeline.result import Result
from unmix.pipeline.scene_names import describe_source
from unmix.pipeline.verdict.thresholds import FitThresholds
from unmix.prepare.problem import Problem
from unmix.prepare.scene import PreparedScene
from unmix.prepare.sources import is_plain_array
from unmix.utils.errors import InputError, OutputExistsError
from unmix.utils.files import replacing
from unmix.utils.names import some_of
from unmix.utils.settings import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(StoredModel):
    """A fitted model: all that decides a pixel's fractions. `fit` and `read_model` make one.

    It holds the bands, the unit, the spectra, the chosen model and what that learnt. It can be given as ``endmembers``.
    """

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each fraction."""
        return fraction_names(self.model.outputs)

    @property
    def library(self) -> Library:
        """Its spectra, on the bands and in the unit of the data that it was fitted to, with NaN in unused bands."""
        return self.model.library

    @with_keywords("apply")
    def apply(self, data: Any, **options: Unpack[ApplyKeywords]) -> Result:
        """Unmix data with this model as it is. Nothing is chosen or learnt anew.

        Parameters
        ----------
        data : path, Cube, Library, DataArray or array
            It must have the bands that the model uses. Another unit is converted.
        **options
            The command's options for reading, spelt with underscores.

        Returns
        -------
        Result
            As from `solve`.

        Raises
        ------
        UnmixError
            If the data lacks some of those bands, or its unit stays in doubt.
        """
        Settings.of("apply", options)  # which refuses those that only `solve` takes
        return solve(data, self, **options)

    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write the model as arrays and plain text. `read_model` reads it back.

        Parameters
        ----------
        path : path
            Ending in ``.npz``.
        overwrite : bool, default False
            Replace a file of this name.

        Returns
        -------
        Path
            The file.

        Raises
        ------
        UnmixError
            If the file exists, or a model from outside the package holds more than arrays and text.
        """
        if (path := Path(path).expanduser()).suffix.lower() != ".npz":
            raise InputError(f"{path}: A model is saved as .npz.")
        if os.path.lexists(path) and not overwrite:
            raise OutputExistsError(f"{path} exists. Use `overwrite=True` to replace it.")
        with replacing(path) as drafts:
            self.write(drafts / path.name)
        return path

    def __repr__(self) -> str:
        name = self.model.choice[0] if self.model.choice else self.description["name"]
        return f"<Fitted: {name}, on {self.library.covered.sum()} bands, for {some_of(self.names)}>"


def _public(stored: StoredModel) -> Fitted:
    return Fitted(*(getattr(stored, own.name) for own in fields(stored)))


def read_model(source: PathLike | Result) -> Fitted:
    """Open a fitted model. No code is run from its file.

    Parameters
    ----------
    source : path, Run, Batch or Result
        A file from `Fitted.save`, or results, which hold their model. For a model from outside the package, import
        its classes first.

    Returns
    -------
    Fitted
        The model.

    Raises
    ------
    UnmixError
        If there is no model, or it is damaged or from a later release.
    """
    return _public(stored_model_of(source))


@with_keywords("solve")
def fit(data: Any, endmembers: Any = "auto", **options: Unpack[SolveKeywords]) -> Fitted:
    """Settle the bands, the unit, the spectra and the model for some data, to apply them to any other.

    Parameters
    ----------
    data : path, Cube, Library, DataArray or array
        An image or a table of spectra. An array has its bands on the last axis.
    endmembers : int, "auto", Library, path, DataArray, array, dict or list, default "auto"
        As for `solve`.
    **options
        Those of `solve`.

    Returns
    -------
    Fitted
        Applied to the same data, it gives what `solve` gives.

    Raises
    ------
    UnmixError
        If the data and the spectra do not fit each other, or an option does not apply.

    Examples
    --------
    >>> fitted = fit([[0.15, 0.45, 0.25]], [[0.1, 0.5, 0.2], [0.3, 0.3, 0.4]])
    >>> fitted.apply([0.2, 0.4, 0.3]).abundances.round(3)
    array([0.5, 0.5])
    """
    request, settings, as_given = _read_call(data, endmembers, options)
    with open_for(data, request, settings, settings.workers(), as_given=as_given) as scene:
        return _public(job_for(scene, request, settings)[0].stored)


@with_keywords("solve")
def solve(data: Any, endmembers: Any, **options: Unpack[SolveKeywords]) -> Result:
    """Estimate each material's fraction in every pixel, in memory. This is `fit` and then `Fitted.apply`.

    Fill and bad bands are left out, units are reconciled and the model is chosen, as in `run`. The one exception is a
    plain array of pixels with a plain array of spectra. Those numbers are solved exactly as they are, but for bands
    that are NaN throughout: for a pixel r and spectra M, the default is then the α ≥ 0 with Σα = 1 that minimises
    ‖r − Mᵀα‖².

    Parameters
    ----------
    data : path, Cube, Library, DataArray or array
        An image or a table of spectra. An array has its bands on the last axis.
    endmembers : Library, path, DataArray, array, dict, list, int, "auto" or Fitted
        The materials' spectra, of which an array has shape (n, bands), and a list of libraries is joined. Or their
        places, as for `pick_endmembers`; or how many to find; or a fitted model, its file or its results.
    **options
        The command's options, but for those of its files, spelt with underscores.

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
    request, settings, as_given = _read_call(data, endmembers, options)
    start, workers, has_pictures = describe_settings(endmembers, settings), settings.workers(), not is_plain_array(data)
    start |= describe_source(data)

    def solved(scene: PreparedScene, job: Job, problem: Problem, confirm: Confirm) -> tuple[Job, Result]:
        job = job.with_colour() if has_pictures else job
        thresholds = None if as_given else FitThresholds.of(job.model, problem, unselected(request, settings))
        maps, tally = solve_all(job, workers, thresholds.poor_rmse if thresholds else None)
        confirm(tally)
        record = describe_job(job, scene, start)
        if thresholds:
            record = with_verdict(record, job, tally, thresholds, is_count(request))
        result = as_result(job, maps, record)
        return job, with_examples(job, result) if has_pictures else result

    def attempt(quick: bool) -> Result:
        with open_for(data, request, settings, workers, as_given=as_given, quick=quick) as scene:
            job, result = in_one_pass(scene, request, settings, partial(solved, scene))
            scene.require_unchanged()
        if scene.whole.is_quick and not as_given and not result.valid.all():
            return attempt(quick=False)
        return in_callers_layout(job, result)

    # Most arrays are clean, and a full survey would take longer than solving them. One that is not gets it after all.
    return attempt(not has_pictures and isinstance(request, Library | StoredModel) and settings.reading.mask is None)


def _read_call(data: Any, endmembers: Any, options: Mapping[str, Any]) -> tuple[Request, Settings, bool]:
    """Also whether the numbers are taken exactly as they are given."""
    request, settings = read_request(endmembers, Settings.of("solve", options))
    if isinstance(request, StoredModel):
        return request, settings, request.as_given and is_plain_array(data)
    is_plain = is_plain_array(data) and is_plain_array(endmembers) and not is_list_of_libraries(endmembers)
    if not (is_plain and isinstance(request, Library)):
        return request, settings, False
    if cube_from_array(data).bands.count != request.bands.count:
        raise InputError(
            f"Pixels of shape {np.shape(data)} and spectra of shape {request.spectra.shape} "
            "must have the same number of bands on their last axis."
        )
    is_chosen = options.get("model") is not None or options.get("calibrate") is not None
    return request, settings if is_chosen else Settings.of("solve", {**options, "model": "linear"}), True
