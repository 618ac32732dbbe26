"""Data as the user asked for it: opened, masked, cropped and surveyed. Every way in passes through here."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from unmix.core.cube import Cube
from unmix.core.errors import InputError, UsageError
from unmix.core.grid import Window
from unmix.core.settings import Reading
from unmix.core.workers import Workers
from unmix.formats.data_arrays import is_data_array
from unmix.formats.files import reading
from unmix.formats.masks import with_mask
from unmix.scene.sources import laid_like, opened
from unmix.scene.survey import Survey, require_pixels, survey_as_given, survey_cube


@dataclass(frozen=True, eq=False)
class Scene:
    cube: Cube
    survey: Survey
    uncertainty: Cube | None = None
    """The stated standard deviation of each value."""
    as_given: bool = False
    """Whether its numbers are taken as they are, with no screening and no check of units."""


@contextmanager
def open_described(data: Any, settings: Reading) -> Iterator[Cube]:
    """A cube with all that its file and the user say about its bands. No pixel is read."""
    if settings.band_dim is not None and not is_data_array(data):
        raise UsageError("`band_dim` applies only to a DataArray.")
    with opened(data, settings.band_dim) as cube:
        yield cube


@contextmanager
def open_scene(
    data: Any,
    settings: Reading,
    workers: Workers,
    uncertainty: Any = None,
    *,
    as_given: bool = False,
    may_be_empty: bool = False,
) -> Iterator[Scene]:
    with ExitStack() as stack:
        cube = stack.enter_context(open_described(data, settings))
        stated = None if uncertainty is None else stack.enter_context(opened(uncertainty, settings.band_dim))
        if stated is not None and stated.shape != cube.shape:
            raise InputError(f"The uncertainties have shape {stated.shape}, and the cube has {cube.shape}.")
        if settings.mask is not None:
            cube = with_mask(cube, laid_like(cube, settings.mask, data, settings.band_dim), settings.invert_mask)
        with reading(cube.files[0]) if cube.files else nullcontext():
            if settings.window is not None:
                window = Window(*settings.window)
                cube, stated = _cropped(cube, window), stated and stated.crop(window)
            survey = (survey_as_given if as_given else survey_cube)(cube, settings, workers)
            if not (as_given or may_be_empty):
                require_pixels(survey)
        yield Scene(cube, survey, stated, as_given)


def _cropped(cube: Cube, window: Window) -> Cube:
    if cube.layout is None:
        return cube.crop(window)
    if len(cube.layout.shape) != 2:
        raise UsageError("`window` needs one image with rows and columns. Use `mask` to choose among other pixels.")
    return replace(cube.crop(window), layout=replace(cube.layout, shape=(window.height, window.width)))
