"""Data as the user asked for it: opened, described, surveyed, masked and cropped. Every way in passes through here."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import Cube
from unmix.data.grid import Window
from unmix.data.library import Library
from unmix.data.sensors import Sensor, identify
from unmix.prepare.screening.masking import with_masks
from unmix.prepare.screening.survey import (
    ScreenedSample,
    require_bands,
    require_pixels,
    survey_as_given,
    survey_cube,
    survey_if_clean,
    survey_part,
)
from unmix.prepare.sources import laid_like, opened, with_references
from unmix.prepare.units.encodings import UnitEvidence, refuse_negative, with_given_scale, with_sensor_encoding
from unmix.prepare.units.sentinel2_offset import with_one_offset
from unmix.read.data_arrays import as_data_array, is_data_array
from unmix.read.places.picks import Picks
from unmix.read.wavelengths import with_wavelengths
from unmix.utils.arrays import Bools
from unmix.utils.errors import InputError, UsageError
from unmix.utils.files import reading
from unmix.utils.settings import Reading
from unmix.utils.workers import Workers

VIEWERS_FILES = (".aux.xml", ".ovr")  # which QGIS rewrites as it shows a cube


@dataclass(frozen=True, eq=False)
class PreparedScene:
    cube: Cube
    """With the user's mask and window."""
    survey: ScreenedSample
    uncropped: Cube
    """With the mask alone."""
    whole: ScreenedSample
    """The survey of the cube's clear pixels, without them."""
    units: UnitEvidence
    declared_gain: float
    """The file's own, which the survey's may differ from."""
    stamps: dict[Path, tuple[int, int] | None]
    """The size and time of each file that is read, from before the first pixel was."""
    workers: Workers
    """For any further pass over the cube."""
    uncertainty: Cube | None = None
    """The stated standard deviation of each value."""
    as_given: bool = False
    """Whether its numbers are taken as they are, with no screening and no check of units."""
    uncropped_uncertainty: Cube | None = None
    is_masked: bool = False
    """Whether the user gave a mask."""

    @property
    def origin(self) -> tuple[int, int]:
        """The row and column at which the window begins."""
        return self.cube.origin[0] - self.uncropped.origin[0], self.cube.origin[1] - self.uncropped.origin[1]

    def without_window(self) -> "PreparedScene":
        if self.cube.shape == self.uncropped.shape:
            return self
        survey = survey_part(self.whole, self.uncropped, (0, 0), self.workers) if self.is_masked else self.whole
        return replace(self, cube=self.uncropped, survey=survey, uncertainty=self.uncropped_uncertainty)

    def require_unchanged(self) -> None:
        """Results from a file that was rewritten meanwhile would be part old and part new."""
        for path, stamp in _stamps(self.stamps).items():
            if stamp != self.stamps[path]:
                raise InputError(f"{path}: It changed while it was being read. Run again when it is complete.")


@contextmanager
def open_described(data: Any, settings: Reading) -> Iterator[tuple[Cube, Sensor | None]]:
    """A cube with all that its file and the user say about its bands, and its sensor. No pixel is read."""
    if settings.band_dim is not None and not is_data_array(data):
        raise UsageError("`band_dim` applies only to a DataArray.")
    with opened(with_one_offset(data, settings), settings.band_dim, settings.resolution) as cube:
        with _naming(cube):
            size = cube.grid.transform and np.hypot(cube.grid.transform.a, cube.grid.transform.d)
            if settings.resolution and not np.isclose(settings.resolution, size or 0, rtol=0.02):
                raise UsageError("`resolution` applies only to a scene that has a file for each band.")
            bands = cube.bands if settings.wavelengths is None else with_wavelengths(cube.bands, settings.wavelengths)
            bands, sensor, notes = identify(
                bands, settings.sensor or (cube.product.sensor if bands is cube.bands else None)
            )
        yield replace(cube, bands=bands, notes=(*cube.notes, *notes)), sensor


@contextmanager
def open_scene(
    data: Any,
    settings: Reading,
    workers: Workers,
    uncertainty: Any = None,
    *,
    as_given: bool = False,
    quick: bool = False,
    may_be_empty: bool = False,
    needed_of: Callable[[Bands], Bools] | None = None,
    endmembers: Library | Picks | None = None,
) -> Iterator[PreparedScene]:
    """``needed_of`` tells which of the cube's bands a fitted model needs. Any ``endmembers`` decide about snow."""
    with ExitStack() as stack:
        data = as_data_array(data)
        cube, sensor = stack.enter_context(open_described(data, settings))
        stated = None if uncertainty is None else stack.enter_context(opened(uncertainty, settings.band_dim))
        if stated is not None and stated.shape != cube.shape:
            raise InputError(f"The uncertainties have shape {stated.shape}, and the cube has {cube.shape}.")
        declared_gain = float(cube.encoding.gain.mean())
        cube = _in_physical_values(cube, settings)
        if settings.white is not None:
            stack.callback(cube.close)  # a whole frame of reference is read as the cube is
        stamps = _stamps([*cube.files, *(stated.files if stated else ())])
        mask = None if settings.mask is None else laid_like(cube, settings.mask, data, settings.band_dim)
        with _naming(cube) if mask is None else nullcontext():
            cube, masked = with_masks(cube, mask, settings, endmembers)
        part = _cropped(masked, settings)
        with _naming(cube):
            surveyor = survey_as_given if as_given else survey_if_clean if quick else survey_cube
            needed = needed_of(cube.bands) if needed_of else None
            whole = surveyor(cube, settings, workers, needed)
            if needed is not None:
                require_bands(whole.screen, needed)
            units = UnitEvidence()
            if not as_given or settings.offset is not None:
                whole, units = with_sensor_encoding(cube, whole, sensor, settings)
                refuse_negative(cube, whole, settings)
            survey = whole
            if masked is not cube or settings.window is not None:
                survey = survey_part(whole, part, Window(*settings.window or cube.grid.whole)[:2], workers)
            if not (as_given or may_be_empty):
                require_pixels(survey)
        cropped = stated.crop(Window(*settings.window)) if stated and settings.window is not None else stated
        scene = PreparedScene(part, survey, masked, whole, units, declared_gain, stamps, workers, cropped, as_given)
        yield replace(scene, uncropped_uncertainty=stated, is_masked=masked is not cube)


def _naming(cube: Cube) -> Any:
    return reading(Path(cube.product.name or cube.files[0])) if cube.files else nullcontext()


def _in_physical_values(cube: Cube, settings: Reading) -> Cube:
    if settings.nodata is not None:
        cube = replace(cube, encoding=replace(cube.encoding, nodata=settings.nodata))
    if settings.white is not None:
        return with_references(cube, settings.white, settings.dark)
    return with_given_scale(cube, settings)


def _cropped(cube: Cube, settings: Reading) -> Cube:
    if settings.window is None:
        return cube
    if cube.layout is not None and len(cube.layout.shape) != 2:
        raise UsageError("`window` needs one image with rows and columns. Use `mask` to choose among other pixels.")
    window = Window(*settings.window)
    with _naming(cube):
        return replace(cube.crop(window), layout=cube.layout and replace(cube.layout, shape=window[2:]))


def _stamps(paths: Iterable[Path]) -> dict[Path, tuple[int, int] | None]:
    watched = (path for path in paths if not path.name.lower().endswith(VIEWERS_FILES))
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None for path in watched}
