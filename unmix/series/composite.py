"""The typical fractions of a period, or tiles joined into one scene, as an ordinary folder of results."""

import os
from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np

from unmix.data.grid import Window
from unmix.data.maps import Tile
from unmix.pipeline.cluster import start_workers
from unmix.pipeline.record import describe_content
from unmix.pipeline.result import Result, result_files, write_small_files
from unmix.pipeline.single import Run
from unmix.pipeline.streaming import DOMINANT, MapFiles, dominant
from unmix.pipeline.verdict.judging import GRADES, in_points
from unmix.pipeline.verdict.tally import Tally
from unmix.prepare.screening.rules import Status
from unmix.results.stack import Stack, blocks_of
from unmix.series.fractions import Fractions
from unmix.series.pages import PAGE, SIDE, composite_page
from unmix.utils.arrays import Array
from unmix.utils.dates import period
from unmix.utils.errors import UsageError
from unmix.utils.settings import Execution, PathLike
from unmix.utils.workers import Progress, serial_blas
from unmix.write.colours import dominant_legend
from unmix.write.folder import RUN_RECORD, Record, check_writable, plain, write_record
from unmix.write.geotiff import small_gdal_cache, thinned
from unmix.write.staging import claimed, staged


def composite(
    results: Any,
    output: PathLike | None = None,
    *,
    start: Any = None,
    end: Any = None,
    overwrite: bool = False,
    threads: int | None = None,
    scheduler: Any = None,
    progress: Progress | None = None,
) -> Run:
    """Write the typical fractions of a period, or join tiles into one scene. Memory does not grow with the area.

    Each material gets its median over the clear dates, so a cloud that a mask has missed does not count. The
    fractions are then scaled to their usual sum. Scenes on different grids come to the finest.

    Parameters
    ----------
    results : path, Batch or list
        The folder of a batch, or a list of results with the same materials.
    output : path, optional
        The folder for the composite. By default it is named after the batch.
    start, end : str or date, optional
        The first and the last day, as "2018-06-01". A month or a year stands for all of it.
    overwrite : bool, default False
        Replace earlier results there.
    threads : int, optional
        How many threads work at once. By default, one for each core.
    scheduler : str or distributed.Client, optional
        Run on this Dask cluster, whose workers see the same files.
    progress : callable, optional
        Called as ``progress(stage, done, total)`` as blocks finish.

    Returns
    -------
    Run
        A folder of results. Its further maps are ``dates``, the number of clear ones, and ``scatter``, the standard
        error that their differences give.

    Raises
    ------
    UnmixError
        If no scene lies in the period, or the scenes have different materials.

    Examples
    --------
    >>> summer = composite("series", "summer", start="2018-06", end="2018-09")  # doctest: +SKIP
    """
    days, execution = period(start, end), Execution(threads=threads, scheduler=scheduler)
    folder = output_folder(output, results, "_".join(["composite", *(str(day)[:10] for day in (start, end) if day)]))
    fractions = Fractions.of(stack := Stack.of(results).between(*days))
    grid, outputs, legend = fractions.grid, fractions.outputs, dominant_legend(fractions.materials, False)
    files = [*result_files(outputs, True, False), PAGE, RUN_RECORD]
    windows, tally = blocks_of(grid, fractions.depth), Tally()
    with claimed(folder), small_gdal_cache(), serial_blas(), start_workers(execution, progress) as workers:
        check_writable(folder, files, stack.files, overwrite)
        with staged(folder, stack.files, overwrite) as staging:
            with MapFiles(staging, grid, outputs, len(fractions.materials), threads=workers.count) as maps:
                blocks = workers.map(_typical_in, fractions, windows, "Joining")
                for window, (layers, own) in zip(windows, blocks, strict=True):
                    maps.write(window, layers)
                    tally.add(own)
                maps.finish(legend)
            content = describe_content(outputs, fractions.library, tally, True, False)
            record = plain(fractions.described() | content | _totals(fractions, tally) | {"files": files})
            layers = {own.name: np.moveaxis(thinned(staging / f"{own.name}.tif", SIDE), 0, -1) for own in outputs}
            layers |= {own.name: layers[own.name][..., 0] for own in outputs if not own.bands}
            preview = Result(layers, outputs, fractions.library, grid, record=record)
            write_small_files(staging, preview, legend)
            (staging / PAGE).write_bytes(composite_page(folder.resolve().name, preview))
            write_record(staging / RUN_RECORD, record)
    return Run(folder, record)


def output_folder(output: PathLike | None, results: Any, ending: str) -> Path:
    if output is not None:
        return Path(output).expanduser()
    first = results[0] if isinstance(results, list | tuple) and results else results
    if not isinstance(first, str | os.PathLike):
        raise UsageError("Results that have no folder need an `output` folder.")
    folder = Path(os.path.abspath(Path(first).expanduser()))  # noqa: PTH100 (resolve would follow links)
    return folder.parent / f"{folder.name[:100]}_{ending}"


def _typical_in(fractions: Fractions, window: Window) -> tuple[dict[str, Array], Tally]:
    layers = fractions.typical(window)
    valid = ~np.isnan(layers["abundances"][0])
    flat = {name: values.reshape(len(values), -1).astype(float) for name, values in layers.items()}
    tile = Tile(window, flat, np.where(valid.ravel(), Status.VALID, Status.MISSING))
    layers[DOMINANT] = dominant(layers["abundances"], valid)
    return layers, Tally.of(tile, fractions.outputs, fractions.grid, np.inf)


def _totals(fractions: Fractions, tally: Tally) -> Record:
    """The verdict is that of the middle scene, as the fractions are."""
    pixels = {"total": tally.sums["status"].sum(), "valid": tally.modelled}
    verdicts = [scene.record.get("verdict") or {} for scene in fractions.stack.scenes]
    verdicts = [own for own in verdicts if own.get("expected_error") is not None]
    totals = {"pixels": pixels, "fit": {"mean_rmse": tally.mean("rmse")}}
    if not verdicts:
        return totals
    grade = GRADES[median_high(GRADES.index(own["grade"]) for own in verdicts)]
    error = median_high(own["expected_error"] for own in verdicts)
    cause = f"That is the grade of the middle scene, whose fractions should be off by {in_points(error)}."
    return totals | {
        "verdict": {"grade": grade, "expected_error": error, "cause": cause, "next_step": "", "findings": []}
    }
