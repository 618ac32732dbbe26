"""One scene of a batch: whether it is done already, and doing it."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import date
from pathlib import Path

from unmix.data.grid import Grid
from unmix.data.library import Library
from unmix.pipeline.fitted import StoredModel
from unmix.pipeline.options.settings import Settings
from unmix.pipeline.record import file_stamps
from unmix.pipeline.request import Request
from unmix.pipeline.scene_names import file_behind
from unmix.pipeline.single import Run, run_scene
from unmix.read.cubes.opening import open_cube
from unmix.read.cubes.scenes import is_date_of_series
from unmix.results.stack import SceneMaps, Stack
from unmix.series.common_model import Unclear, failure
from unmix.series.fingerprint import checksum
from unmix.utils.dates import date_in
from unmix.utils.errors import NothingClearError, OtherBandsError, UnmixError
from unmix.utils.settings import PathLike
from unmix.utils.workers import Workers
from unmix.write.edited_files import keeping_styles
from unmix.write.folder import RUN_RECORD, Record, stored_record
from unmix.write.staging import claimed


def is_of_a_batch(folder: Path) -> bool:
    return "batch" in (stored_record(folder / RUN_RECORD) or {})


def date_of(cube: PathLike, name: str) -> date | None:
    """For a scene that has no results to say so."""
    return _date_and_grid(cube, name)[0]


def _date_and_grid(cube: PathLike, name: str) -> tuple[date | None, Grid | None]:
    with suppress(UnmixError), open_cube(cube) as opened:
        return opened.day or date_in(opened.product.name) or date_in(name), opened.grid.on_map
    return date_in(name), None


def are_a_series(scenes: dict[str, PathLike]) -> bool:
    """Whether cubes that are not unmixed yet show the same ground on several dates."""
    dated: list[SceneMaps] = []
    for name, cube in scenes.items():
        if is_date_of_series(cube):
            return True
        day, grid = _date_and_grid(cube, name)
        dated += [SceneMaps(name, Path(), {"cube": {"date": day.isoformat()}}, grid, {})] if day and grid else []
    return bool(dated) and Stack(dated, {}).is_series


def finished(folder: Path, cube: PathLike, stamp: str) -> Run | None:
    record = stored_record(folder / RUN_RECORD)
    if not record or record.get("batch") != stamp or record.get("source") != str(cube):
        return None
    inputs = record["inputs"]
    # A series changes whenever dates are added, and the time of a Zarr folder says nothing of its content.
    if "checksum" in record and ((file := file_behind(cube)).is_dir() or file_stamps([file]) != inputs[:1]):
        if not _has_checksum(cube, record["checksum"]):
            return None
        inputs = inputs[1:]
    is_unchanged = file_stamps(Path(stamp["path"]) for stamp in inputs) == inputs
    return Run(folder, record) if is_unchanged and all((folder / name).exists() for name in record["files"]) else None


def _has_checksum(cube: PathLike, expected: str) -> bool:
    try:
        return checksum(cube) == expected
    except UnmixError:  # running it will say why
        return False


def run_one(
    shared: tuple[StoredModel | None, StoredModel | Library, Settings, Record],
    task: tuple[PathLike, Path, float | None],
    workers: Workers | None = None,
) -> Run | Unclear | str:
    (stored, request, settings, start), (cube, folder, factor) = shared, task
    workers = workers or Workers(1, block_pixels=settings.execution.block_pixels)

    def run_with(request: Request, factor: float | None) -> Run:
        writing = replace(settings.writing, overwrite=settings.writing.overwrite or is_of_a_batch(folder))
        own = replace(settings, library=replace(settings.library, library_scale=factor), writing=writing)
        return replace(run_scene(cube, request, folder, own, start, workers), preview=None)

    try:
        start = start | {"source": str(cube), "scene": folder.name}
        start |= {"checksum": checksum(cube)} if is_date_of_series(cube) else {}
        with claimed(folder), nullcontext() if settings.writing.overwrite else keeping_styles(folder):
            if isinstance(request, StoredModel):
                return run_with(request, settings.library.library_scale)
            with suppress(OtherBandsError):
                if stored:  # any factor of the user's is part of it
                    return run_with(stored, factor or (settings.library.library_scale and 1))
            return run_with(request, factor or settings.library.library_scale)
    except NothingClearError as error:
        return Unclear(failure(cube, error))
    except Exception as error:  # whatever one cube does, the others go on
        return failure(cube, error)
