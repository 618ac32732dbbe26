"""The functions that return arrays."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from unmix.core.arrays import Array
from unmix.core.bands import describe_bands
from unmix.core.errors import InputError
from unmix.core.grid import Window
from unmix.core.result import SINGLE_BAND_LAYERS, Example, Result
from unmix.core.settings import Settings
from unmix.core.workers import Workers, serial_blas
from unmix.formats.libraries import as_library
from unmix.pipeline.job import Job, prepare, with_colour
from unmix.pipeline.scene import is_array, open_scene


def solve(data: Any, endmembers: Any, **options: Any) -> Result:
    """Estimate each material's fraction in every pixel.

    The default model minimises ‖r − Mᵀα‖² subject to α ≥ 0 and Σα = 1, exactly.

    ``data`` is a cube, a path, or an array (..., bands). A cube is screened for fill and bad bands; an array
    is solved as it is, with NaN for any pixel that holds one. ``endmembers`` is a `Library`, a path, or an
    array (n, bands). ``options`` are those of `unmix.run`, such as ``model`` and ``threads``.

    >>> spectra = [[0.1, 0.5, 0.2], [0.3, 0.3, 0.4]]
    >>> solve([[0.15, 0.45, 0.25], [0.9, 0.0, 0.9]], spectra).abundances.round(3)
    array([[0.75, 0.25],
           [0.  , 1.  ]])
    """
    settings = Settings.of(options)
    settings.refuse(("scheduler", "north_up", "match", "extractor"), "does not apply to solve")
    workers, library = Workers(settings.threads), as_library(endmembers)
    with serial_blas(), open_scene(data, settings, workers, trust_arrays=True) as scene:
        cube, bare = scene.cube, is_array(data)
        if bare and library.bands.count != cube.bands.count:
            raise InputError(
                f"Pixels of shape {np.shape(data)} and spectra of shape {library.spectra.shape} "
                "must have the same number of bands on their last axis."
            )
        job, _ = prepare(scene, library, settings, check_units=not bare or bool(library.files))
        job = job if bare else with_colour(job)
        maps = solve_all(job, workers)
        if not bare:
            return with_examples(job, as_result(job, maps))
    shape = np.shape(data)[:-1] if settings.window is None else cube.grid.shape
    return as_result(job, {name: values.reshape(*shape, values.shape[-1]) for name, values in maps.items()})


def empty_maps(job: Job, shape: tuple[int, int], dtype: type = np.float64) -> dict[str, Array]:
    return {
        name: np.empty((*shape, len(bands)), np.int32 if name == "models" else dtype)
        for name, bands in job.layers.items()
    }


def solve_all(job: Job, workers: Workers) -> dict[str, Array]:
    """Every output as (rows, cols, bands)."""
    maps, windows = empty_maps(job, job.cube.grid.shape), job.windows()

    def fill(job: Job, window: Window) -> None:
        for part, layers, _ in job.solve(window):
            for name, values in layers.items():
                target = maps[name][part.moved(window.row, window.col).slices]
                target[:] = values.T.reshape(target.shape)

    for _ in workers.map(fill, job, windows, item_bytes=job.cube.bytes_in(windows)):
        pass
    return maps


def as_result(job: Job, maps: dict[str, Array], step: int = 1) -> Result:
    layers: dict[str, Any] = {
        name: values[..., 0] if name in SINGLE_BAND_LAYERS else values for name, values in maps.items()
    }
    dropped = [f"Left out {describe_bands(bands)}: {reason}." for reason, bands in job.screen.dropped.items()]
    library = job.model.library
    return Result(
        names=job.layers["abundances"],
        library=library,
        grid=job.cube.grid,
        step=step,
        notes=(*job.notes, *dropped),
        **layers,
    )


def with_examples(job: Job, result: Result, ends: Sequence[tuple[int, int]] = ()) -> Result:
    """Read the best, a typical and the worst pixel again. ``ends`` places the two that a preview may lack."""
    fitted = np.flatnonzero(np.isfinite(result.rmse))
    if not len(fitted):
        return result
    ranks = [0, len(fitted) // 2, len(fitted) - 1]
    chosen = fitted[np.argpartition(result.rmse.ravel()[fitted], ranks)[ranks]]
    places = (np.column_stack(np.divmod(chosen, result.rmse.shape[1])) * result.step).tolist()
    places[::2] = ends or places[::2]
    spectra = np.full((2, 3, job.cube.bands.count), np.nan)
    stored = np.concatenate([job.cube.read_stored(Window(row, col, 1, 1))[0].copy() for row, col in places])
    spectra[0][:, job.screen.used] = observed = job.screen.physical(stored)
    spectra[1][:, job.screen.used] = modelled = job.model.reconstruct(observed)
    errors = np.sqrt(np.mean((observed - modelled) ** 2, axis=1)).tolist()
    examples = (
        Example(label, row, col, errors[index], *spectra[:, index])
        for index, (label, (row, col)) in enumerate(zip(("Best", "Typical", "Worst"), places, strict=True))
    )
    return replace(result, examples=tuple(examples))
