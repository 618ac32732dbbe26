"""A model prepared for a scene, and its application to one block."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from unmix.core.arrays import Array, Floats
from unmix.core.cube import Cube
from unmix.core.errors import InputError
from unmix.core.grid import Window
from unmix.core.library import Library
from unmix.core.result import empty_value
from unmix.core.settings import Settings
from unmix.core.workers import Workers
from unmix.formats.libraries import as_library
from unmix.models import MODELS
from unmix.models.alignment import align, with_classes
from unmix.models.base import Context, Layers, Model
from unmix.pipeline.scene import Scene
from unmix.screening.pixels import Pixels, Screen
from unmix.screening.sample import gather

TRUE_COLOUR_NM = (650, 550, 460)


@dataclass(frozen=True, eq=False)
class Job:
    """All that a thread, or another machine, needs to unmix any window."""

    cube: Cube
    screen: Screen
    model: Model
    noise: Cube | None = None
    colour_bands: tuple[int, ...] = ()

    @property
    def layers(self) -> dict[str, tuple[str, ...]]:
        return self.model.layers | ({"colour": ("red", "green", "blue")} if self.colour_bands else {})

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.cube.notes, *self.model.library.notes, *self.model.notes)

    def windows(self) -> list[Window]:
        # Outputs can outweigh the input where there are many classes.
        outputs = sum(map(len, self.layers.values()))
        wanted = self.model.settings.block_pixels
        return self.cube.blocks(wanted or (self.model.block_pixels if outputs > 64 else None))

    def solve(self, window: Window) -> Iterator[tuple[Window, Layers, Array]]:
        """Read a window once, and yield its parts with their outputs and each pixel's `Status`."""
        stated = (self.noise.read_stored(window), noise_screen(self.noise, self.screen)) if self.noise else None
        for part, pixels in Pixels.read(self.cube, window, self.screen, self.model.block_pixels):
            layers = self.model.apply(pixels, Pixels(stated[0][part.slices], stated[1]) if stated else None)
            if self.colour_bands:
                layers["colour"] = np.array([pixels.band(band) for band in self.colour_bands])
            if not pixels.valid.all():
                for name, values in layers.items():
                    values[:, ~pixels.valid] = empty_value(name)
            yield part, layers, pixels.status


def noise_screen(noise: Cube, screen: Screen) -> Screen:
    return Screen(screen.used, noise.encoding, (noise.encoding.nodata_as(noise.source.dtype), -9999.0))


def prepare(scene: Scene, library: Library, settings: Settings, check_units: bool = True) -> tuple[Job, Scene]:
    """Fit a library to a scene and build the model. The scene loses the bands that the library lacks."""
    cube, survey, shade = scene.cube, scene.survey, None
    if settings.shade is not None:
        library, shade = _take_shade(library, settings.shade)
    library = with_classes(library, settings)
    if shade is not None:
        shade = shade.resample(cube.bands)
        survey = survey.without(np.isnan(shade.spectra[0]), "not covered by the shade spectrum")
    library, survey = align(library, cube.bands, survey, settings, check_units)
    scene = replace(scene, survey=survey)
    context = Context(
        survey, settings, _stated_noise(scene), _in_units_of(library, shade, survey.screen) if shade else None
    )
    return Job(cube, survey.screen, MODELS[settings.model](library, context), scene.noise), scene


def _take_shade(library: Library, shade: object) -> tuple[Library, Library]:
    """The library without the shade spectrum, and that spectrum: one of its names, a file or an array."""
    if isinstance(shade, str) and shade in library.names:
        rows = [index for index, name in enumerate(library.names) if name != shade]
        spectrum, library = library.select([shade]), library.take(rows)
    else:
        is_values = isinstance(shade, np.ndarray | list | tuple)
        spectrum = Library.of(np.atleast_2d(shade)) if is_values else as_library(shade)  # type: ignore[call-overload]
        library = replace(library, files=(*library.files, *spectrum.files))
    if len(spectrum) != 1:
        raise InputError(f"The shade must be one spectrum, and there are {len(spectrum)}.")
    return library, spectrum


def _in_units_of(library: Library, shade: Library, screen: Screen) -> Floats:
    """Shade is too dark to show its units, so it is taken to be in the library's."""
    spectrum = shade.spectra[0, screen.used] * library.factor
    if spectrum.mean() > np.nanmean(library.spectra):
        raise InputError("The shade spectrum is brighter than the library. Give it in the library's units.")
    return np.asarray(spectrum)


def _stated_noise(scene: Scene) -> Floats | None:
    """The typical stated uncertainty of each used band."""
    index = scene.survey.sample.thinned(64).index
    if scene.noise is None or not len(index):
        return None
    screen = noise_screen(scene.noise, scene.survey.screen)
    pixels = Pixels(gather(scene.noise, index, Workers(1)).stored[None], screen)
    values = pixels.values()[pixels.valid]
    if not len(values) or np.median(values) < 0 or np.median(values) > np.abs(scene.survey.pixels(64)).mean():
        raise InputError(
            "The uncertainties must be standard deviations in the cube's units, and these are missing, "
            "negative or larger than the cube's own values."
        )
    return np.asarray(np.sqrt(np.mean(values**2, axis=0)))


def with_colour(job: Job) -> Job:
    """Also keep three bands for pictures: true colour where the cube has it, else spread over its range."""
    used = np.flatnonzero(job.screen.used)
    bands = [job.cube.bands.nearest(wavelength, job.screen.used, 60) for wavelength in TRUE_COLOUR_NM]
    spread = tuple(int(used[len(used) * share // 6]) for share in (4, 2, 1))
    return replace(job, colour_bands=spread if None in bands else tuple(band or 0 for band in bands))
