"""Files to files: one cube or many."""

import os
from pathlib import Path
from typing import Any, Unpack, overload

from unmix.data.cube import Cube
from unmix.data.library import Library
from unmix.pipeline.cluster import start_workers
from unmix.pipeline.options.commands import describe_commands
from unmix.pipeline.options.keyword_table import with_keywords
from unmix.pipeline.options.keywords import RunKeywords
from unmix.pipeline.options.settings import Settings
from unmix.pipeline.record import describe_settings
from unmix.pipeline.request import read_request
from unmix.pipeline.scene_names import cube_name, describe_source, file_behind
from unmix.pipeline.single import Run, run_scene
from unmix.read.cubes.opening import is_gdal_path
from unmix.read.cubes.patterns import is_paths
from unmix.read.cubes.scenes import is_date_of_series, scenes_of
from unmix.read.data_arrays import as_data_array, is_data_array
from unmix.series.batch import Batch, run_batch
from unmix.utils.errors import UsageError
from unmix.utils.settings import PathLike
from unmix.utils.workers import Progress
from unmix.write.staging import claimed


@overload
def run(  # type: ignore[overload-overlap]
    cubes: list[Any] | tuple[Any, ...],
    endmembers: Any = "auto",
    output: PathLike | None = None,
    *,
    progress: Progress | None = None,
    **options: Unpack[RunKeywords],
) -> Batch: ...
@overload
def run(
    cubes: object,
    endmembers: Any = "auto",
    output: PathLike | None = None,
    *,
    progress: Progress | None = None,
    **options: Unpack[RunKeywords],
) -> Run: ...
@with_keywords("run")
def run(
    cubes: Any,
    endmembers: Any = "auto",
    output: PathLike | None = None,
    *,
    progress: Progress | None = None,
    **options: Unpack[RunKeywords],
) -> Run | Batch:
    """Unmix data into a folder of results, as the command does. Memory does not grow with the cube.

    Parameters
    ----------
    cubes : path, Cube, Library, DataArray, array, or list of paths
        An image, which gives GeoTIFFs, or a table of spectra, which gives CSV tables. The cubes of a list are a batch,
        and share one fitted model. The files of one scene's bands count as one cube, and a file with a time axis as
        one for each date.
    endmembers : int, "auto", Library, path, array, dict, list or Fitted, default "auto"
        How many materials to find, their spectra, or their places. With "auto" they are counted. A list of libraries or
        of their paths is joined. A fitted model, its file or its results is applied as it is.
    output : path, optional
        The folder for the results. By default it is named after the cube.
    progress : callable, optional
        Called as ``progress(stage, done, total)`` as blocks finish.
    **options
        Every option of the command, spelt with underscores.

    Returns
    -------
    Run or Batch
        A `Batch` for several scenes, and for a list of one cube.

    Raises
    ------
    BatchError
        If some cubes of a list fail. The rest are still written.
    UnmixError
        For any other bad input. Nothing is then written.

    Examples
    --------
    >>> import tempfile, unmix
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cube = unmix.simulate(f"{folder}/scene", rows=30, cols=40, bands=50)
    ...     unmix.run(cube, 3, f"{folder}/maps", report=False).read().abundances.shape
    (30, 40, 3)
    """
    given, is_batch = Settings.of("run", options), isinstance(cubes, list | tuple)
    if is_data_array(cubes := as_data_array(cubes)) and cubes.sizes.get("time") == 1:  # as data cubes give one date
        cubes = cubes.isel(time=0)
    sources = list(cubes) if is_batch else [cubes]
    if is_batch and not is_paths(sources):
        raise UsageError("Give one cube, or a list of the paths of several.")
    typed = sources
    if is_paths(sources):
        sources = scenes_of(typed)
        is_batch = len(sources) > 1 or (is_batch and sources == typed)
    if len(sources) > 1 and given.methods.uncertainty is not None:
        raise UsageError("`uncertainty` belongs to one cube. Run each cube alone, with the batch's endmembers.csv.")
    folder = Path(output).expanduser() if output is not None else _default_folder(sources[0], is_batch)
    start = describe_settings(endmembers, given) | describe_commands(typed, endmembers, folder, given)
    request, settings = read_request(endmembers, given)
    with claimed(folder), start_workers(settings.execution, progress) as workers:
        if is_batch or settings.execution.scheduler is not None:
            settings, sources = settings.portable(), list(map(_absolute, sources))
        if is_batch:
            return run_batch(sources, request, folder.absolute(), settings, start, workers)
        return run_scene(sources[0], request, folder, settings, start | describe_source(sources[0]), workers)


def _absolute(source: Any) -> Any:
    is_path = isinstance(source, os.PathLike) or (isinstance(source, str) and not is_gdal_path(source))
    return Path(source).expanduser().absolute() if is_path else source


def _default_folder(source: Any, is_batch: bool) -> Path:
    if is_batch and is_date_of_series(source):
        source, is_batch = file_behind(source), False
    if isinstance(source, Cube | Library) and source.files:
        source = source.files[0]
    if not isinstance(source, str | os.PathLike):
        raise UsageError("Data that has no file name needs an `output` folder.")
    return Path(f"{'batch' if is_batch else cube_name(source)}_unmix")
