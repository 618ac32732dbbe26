"""A model fitted to a scene: all that a thread, or another machine, needs to unmix any window of it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unmix.core.errors import InputError
from unmix.core.settings import LibraryUse
from unmix.data.bands import describe_bands
from unmix.data.cube import Cube
from unmix.data.library import Library
from unmix.data.outputs import Output, fraction_names
from unmix.endmembers.class_means import class_means
from unmix.formats.picks import Picks
from unmix.models.base import FittedModel, Model
from unmix.models.smooth import smoothed
from unmix.prepare.align import align
from unmix.prepare.classes import with_classes
from unmix.prepare.picking import Picked
from unmix.prepare.problem import Needs, Problem
from unmix.prepare.scene import Scene
from unmix.prepare.screen import Screen
from unmix.report.sketch import Sketch

MOST_PICKED = 50  # spectra of a class
TRUE_COLOUR_NM = (650, 550, 460)
COLOUR = Output("colour", ("red", "green", "blue"), role="picture")


@dataclass(frozen=True, eq=False)
class Job:
    cube: Cube
    screen: Screen
    model: FittedModel
    library: Library
    """As it is used, in the cube's physical unit."""
    reflectance: float | None
    """What a reflectance of 1 is in that unit, if it is known. The model sees values divided by it."""
    uncertainty: tuple[Cube, Screen] | None = None
    colour_bands: tuple[int, ...] = ()
    sketch: Sketch | None = None

    @property
    def unit(self) -> float:
        return self.reflectance or 1.0

    @property
    def outputs(self) -> tuple[Output, ...]:
        return (*self.model.outputs, COLOUR) if self.colour_bands else self.model.outputs

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.cube.notes, *self.library.notes, *self.model.notes)

    @property
    def dropped_notes(self) -> list[str]:
        return [f"Left out {describe_bands(bands)}: {reason}." for reason, bands in self.screen.dropped.items()]

    @property
    def files(self) -> list[Path]:
        return [*self.cube.files, *self.library.files, *(self.uncertainty[0].files if self.uncertainty else ())]

    def with_colour(self) -> "Job":
        """Also keep three bands for pictures: true colour where the cube has it, else spread over its range."""
        if not self.cube.has_neighbours:
            return self
        used = np.flatnonzero(self.screen.used)
        bands = [self.cube.bands.nearest(wavelength, self.screen.used, 60) for wavelength in TRUE_COLOUR_NM]
        spread = tuple(int(used[len(used) * share // 6]) for share in (4, 2, 1))
        return replace(self, colour_bands=spread if None in bands else tuple(band or 0 for band in bands))


def materials_for(model: Model, library: Library, use: LibraryUse) -> tuple[Library, Library | None, Needs]:
    """A library's materials with their classes, what the model sets aside, and its needs. This takes no scene."""
    library, aside = model.set_aside(library)
    if use.select is not None:
        library = library.select(use.select)
    needs = model.needs_for(with_classes(library, use, any_column=False) if use.class_column else library)
    return with_classes(library, use, needs.whole_library, by_mineral=needs.chooses), aside, needs


def from_picked(picked: Library, model: Model, use: LibraryUse) -> tuple[Library, LibraryUse]:
    """A model for whole libraries gets some of each class's pixels, and any other their mean and spread."""
    library = picked if use.select is None else picked.select(use.select)
    classes = np.array(library.column("class"))
    if model.needs_for(library).whole_library or use.prune:
        rows = [np.flatnonzero(classes == name) for name in dict.fromkeys(classes)]
        library = library.take(np.concatenate([own[:: -(-len(own) // MOST_PICKED)] for own in rows]))
    else:
        library = class_means(library)
    return replace(library, rows=()), replace(use, select=None, class_column="class", library_scale=1)


def fit_model(
    scene: Scene, library: Library | Picks, model: Model, use: LibraryUse, smooth: bool
) -> tuple[Job, Problem]:
    if isinstance(library, Picks):
        library, use = from_picked(Picked.of(library, scene).library(library), model, use)
    is_given = not scene.as_given and not any(origin.support for origin in library.origins)
    materials, aside, needs = materials_for(model, library, use)
    problem = align(materials, aside, scene, use, needs)
    fitted = model.fit(problem)
    _check_declaration(fitted, type(model).__name__, problem.has_neighbours)
    # Pruning one class is a job of its own, whose result is the smaller library.
    if is_given and not use.prune and len(problem.materials) == len(fraction_names(fitted.outputs)) == 1:
        raise InputError(
            f"'{problem.materials[0]}' is the only material, so it would fill every pixel. Give it as `known` in place "
            "of `endmembers`, and the scene's other materials are found around it."
        )
    fitted = smoothed(fitted, problem) if smooth else fitted
    screen = problem.uncertainty_screen
    stated = (scene.uncertainty, screen) if scene.uncertainty and screen else None
    return Job(scene.cube, problem.screen, fitted, fitted.library, problem.reflectance, stated), problem


def _check_declaration(fitted: FittedModel, name: str, has_neighbours: bool) -> None:
    roles = {output.name: output.role for output in fitted.outputs}
    if (roles.get("abundances"), roles.get("rmse")) != ("fractions", "rmse"):
        raise InputError(f"The outputs of {name} must include Output.fractions and Output.rmse.")
    if len(roles) < len(fitted.outputs) or COLOUR.name in roles:
        raise InputError(f"The outputs of {name} must have different names, and none may be '{COLOUR.name}'.")
    if fitted.halo and not has_neighbours:
        raise InputError(f"{name} looks at each pixel's neighbours, and a table or list of spectra has none.")
