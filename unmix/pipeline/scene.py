"""A cube as the user asked for it: opened, masked, cropped and surveyed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from unmix.core.cube import Cube, cube_from_array
from unmix.core.errors import InputError
from unmix.core.grid import Window
from unmix.core.settings import Settings
from unmix.core.workers import Workers
from unmix.formats.cubes import open_cube
from unmix.formats.cubes.spectral_image import is_spectral_image
from unmix.formats.files import reading
from unmix.formats.masks import with_mask
from unmix.screening.survey import SAMPLE_PIXELS, Survey, require_pixels, survey_cube

ARRAY_SAMPLE_PIXELS = 256


@dataclass(frozen=True, eq=False)
class Scene:
    cube: Cube
    survey: Survey
    noise: Cube | None = None
    """The stated uncertainty of each value."""


def is_array(data: Any) -> bool:
    named = isinstance(data, str | Cube) or hasattr(data, "__fspath__")
    return not named and not is_spectral_image(data)


@contextmanager
def open_scene(
    data: Any,
    settings: Settings,
    workers: Workers,
    *,
    trust_arrays: bool = False,
    may_be_empty: bool = False,
) -> Iterator[Scene]:
    """Open a path, a cube or an array. A trusted array is solved as it is: only its NaNs are left out."""
    with ExitStack() as stack:

        def opened(source: Any) -> Cube:
            if isinstance(source, Cube):
                return source
            return cube_from_array(source) if is_array(source) else stack.enter_context(open_cube(source))

        cube = opened(data)
        noise = None if settings.uncertainty is None else opened(settings.uncertainty)
        if noise is not None and noise.shape != cube.shape:
            raise InputError(f"The uncertainties have shape {noise.shape}, and the cube has {cube.shape}.")
        if settings.mask is not None:
            cube = with_mask(cube, settings.mask, settings.invert_mask)
        with reading(cube.files[0]) if cube.files else nullcontext():
            if settings.window is not None:
                window = Window(*settings.window)
                cube, noise = cube.crop(window), noise and noise.crop(window)
            if trust_arrays and is_array(data):
                size = SAMPLE_PIXELS if settings.wants_error_bars else ARRAY_SAMPLE_PIXELS
                survey = survey_cube(cube, settings, workers, judge=False, size=size)
            else:
                survey = survey_cube(cube, settings, workers)
                if not may_be_empty:
                    require_pixels(survey)
        yield Scene(cube, survey, noise)
