"""From data and a request to a `Job`: fit a model unless one is given, and join it to the scene."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from unmix.data.library import Library
from unmix.data.outputs import fraction_names
from unmix.endmembers.class_means import class_means
from unmix.endmembers.finding import Search
from unmix.endmembers.pool import Pool
from unmix.models.base import FittedModel, Model
from unmix.models.smooth import smoothed
from unmix.pipeline.calibrating import (
    FromSamples,
    Visit,
    calibrated,
    library_from_samples,
    model_for,
    reference_of,
    split_rename,
)
from unmix.pipeline.fitted import StoredModel
from unmix.pipeline.job import COLOUR, Job, Surroundings
from unmix.pipeline.options.settings import Settings
from unmix.pipeline.record import describe_model
from unmix.pipeline.request import Request
from unmix.prepare.align import align
from unmix.prepare.classes import require_known_classes, with_classes
from unmix.prepare.picking import Picked
from unmix.prepare.problem import Needs, Problem
from unmix.prepare.scene import PreparedScene, open_scene
from unmix.prepare.units.resolver import PROBE_SPECTRA
from unmix.read.libraries.builtin import Cover
from unmix.read.places.picks import Picks
from unmix.utils.class_pairing import parse_changes
from unmix.utils.errors import InputError
from unmix.utils.settings import LibraryUse
from unmix.utils.workers import Workers, serial_blas

MOST_PICKED = 50  # spectra of a class


@contextmanager
def open_for(data: Any, request: Request, settings: Settings, workers: Workers, **how: bool) -> Iterator[PreparedScene]:
    """``how`` is for `open_scene`."""
    needed_of = request.needed_of if isinstance(request, StoredModel) else None
    given = request.model.library if isinstance(request, StoredModel) else request
    endmembers, stated = given if isinstance(given, Library | Picks) else None, settings.methods.uncertainty
    opening = open_scene(data, settings.reading, workers, stated, needed_of=needed_of, endmembers=endmembers, **how)
    with serial_blas(), opening as scene:
        yield scene


def job_for(
    scene: PreparedScene, request: Request, settings: Settings, search: Search | None = None
) -> tuple[Job, Problem]:
    if isinstance(request, StoredModel):
        stored, (model, problem) = request, request.meet(scene, settings.library.library_scale)
        library = problem.library
    else:
        # With given endmembers, a window changes nothing. Those that are found belong to the window.
        whole = scene.without_window() if isinstance(request, Library | Picks | FromSamples) else scene
        stored, problem = fit_to(whole, request, settings, search=search)
        model, library, problem = stored.model, stored.model.library, problem.within(scene)
    screen = problem.uncertainty_screen
    stated = (scene.uncertainty, screen) if scene.uncertainty and screen else None
    job = Job(scene.cube, problem.screen, stored, model, library, problem.reflectance, problem.unit, stated)
    if model.halo and scene.cube.shape != scene.uncropped.shape:
        job = replace(job, surroundings=Surroundings(scene.uncropped, scene.uncropped_uncertainty, scene.origin))
    return job, problem


def fit_to(
    scene: PreparedScene,
    request: Library | Picks | FromSamples | int | None,
    settings: Settings,
    picked: Library | None = None,
    pool: Pool | None = None,
    visit: Visit | None = None,
    search: Search | None = None,
) -> tuple[StoredModel, Problem]:
    """Fit the model to the spectra that were given or picked, or to those that are found in the scene.

    A batch brings the spectra at any places, and the pool for extraction, from all its cubes. It can also visit them.
    A ``search`` that is under way gives the endmembers that it has so far.
    """
    use, known, samples = settings.library, settings.calibration, None
    model, choice = model_for(settings.model, known, isinstance(request, FromSamples))
    visit = visit or (lambda work: [work(scene.without_window())])
    if isinstance(request, FromSamples):
        reference = reference_of(known, parse_changes(use.rename), use.class_column)
        (library, samples), use = library_from_samples(request, reference, scene, visit), LibraryUse(library_scale=1)
    elif isinstance(request, Picks):
        library, use = _from_picked(picked or Picked.of(request, scene).library(request), model, use)
    elif isinstance(request, Library):
        library = request
    else:
        how = settings.extractor, settings.extraction, use
        library = search.found if search else Search(scene, request, *how, picked, pool).settled()
        use = LibraryUse(library_scale=1, rename=use.rename)
    materials, aside, needs = materials_for(model, library, use)
    use, of_reference = (use, {}) if known is None else split_rename(use, materials)
    looks_at_scene = needs.sample or settings.methods.smooth or known is not None
    problem = align(materials, aside, scene, use, replace(needs, sample=looks_at_scene))
    fitted = model.fit(problem)
    _check_declaration(fitted, type(model).__name__, problem.has_neighbours)
    # Pruning one class is a job of its own, whose result is the smaller library.
    is_given = not scene.as_given and not any(origin.support for origin in library.origins)
    if is_given and not use.prune and len(problem.materials) == len(fraction_names(fitted.outputs)) == 1:
        raise InputError(
            f"'{problem.materials[0]}' is the only material, so it would fill every pixel. Give it as `known` in place "
            "of `endmembers`, and the scene's other materials are found around it."
        )
    if settings.methods.smooth:
        fitted = smoothed(fitted, problem)
    fitted = fitted.chosen(*choice) if choice else fitted
    if known is not None:
        fitted = calibrated(fitted, problem, known, of_reference, visit, samples)
    pixels = None
    if use.library_scale and library is request and len(values := problem.sample(PROBE_SPECTRA)):
        spectra = np.full((len(values), scene.cube.bands.count), np.nan)
        spectra[:, problem.screen.used] = values * problem.unit
        pixels = Library.of(spectra)
    description = describe_model(settings.model)
    return StoredModel(fitted, problem.reflectance, pixels, needs, scene.as_given, description), problem


def materials_for(model: Model, library: Library, use: LibraryUse) -> tuple[Library, Library | None, Needs]:
    """A library's materials with their classes, what the model sets aside, and its needs. This takes no scene."""
    library, aside = model.set_aside(library)
    if use.select is not None:
        library = library.select(use.select)
    needs = model.needs_for(with_classes(library, use) if use.class_column else library)
    if needs.whole_library or use.prune:
        require_known_classes(library, use)
    return with_classes(library, use, by_mineral=needs.chooses), aside, needs


def _from_picked(picked: Library, model: Model, use: LibraryUse) -> tuple[Library, LibraryUse]:
    """A model for whole libraries gets some of each class's pixels, and any other their mean and spread."""
    library = picked if use.select is None else picked.select(use.select)
    classes = np.array(library.column("class"))
    if model.needs_for(library).whole_library or use.prune:
        rows = [np.flatnonzero(classes == name) for name in dict.fromkeys(classes)]
        library = library.take(np.concatenate([own[:: -(-len(own) // MOST_PICKED)] for own in rows]))
    else:
        library = class_means(library)
    return replace(library, rows=()), replace(use, select=None, class_column="class", library_scale=1)


def _check_declaration(fitted: FittedModel, name: str, has_neighbours: bool) -> None:
    roles = {output.name: output.role for output in fitted.outputs}
    if (roles.get("abundances"), roles.get("rmse")) != ("fractions", "rmse"):
        raise InputError(f"The outputs of {name} must include Output.fractions and Output.rmse.")
    if len(roles) < len(fitted.outputs) or COLOUR.name in roles:
        raise InputError(f"The outputs of {name} must have different names, and none may be '{COLOUR.name}'.")
    if fitted.halo and not has_neighbours:
        raise InputError(f"{name} looks at each pixel's neighbours, and a table or list of spectra has none.")


def unselected(request: Request, settings: Settings) -> Library | None:
    """The built-in library's further classes are extras, and leaving them out is no oversight."""
    if not isinstance(request, Library) or isinstance(request, Cover) or settings.library.select is None:
        return None
    library = settings.model.set_aside(request)[0]
    taken = set(library.select(settings.library.select).rows)
    rest = [index for index, row in enumerate(library.rows) if row not in taken]
    return library.take(rest) if rest else None
