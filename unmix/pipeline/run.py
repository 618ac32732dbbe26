"""Files to files: one cube or many."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from unmix.core.cube import Cube
from unmix.core.errors import UsageError
from unmix.core.settings import PathLike, Settings
from unmix.core.workers import Progress
from unmix.pipeline.batch import Batch, run_batch
from unmix.pipeline.cluster import start_workers
from unmix.pipeline.finding import read_request
from unmix.pipeline.record import new_record
from unmix.pipeline.scene_names import cube_name
from unmix.pipeline.single import Run, run_scene


def run(
    cubes: Any,
    endmembers: Any = "auto",
    output: PathLike | None = None,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Run | Batch:
    """Unmix a cube into a folder of GeoTIFFs, as the command does.

    ``cubes`` is a path or an open cube, or a list of paths that share one set of endmembers. ``endmembers`` is
    a number, ``"auto"``, or a library or its path. ``options`` mirror the command's: ``--north-up`` is
    ``north_up=True``, and ``--no-report`` is ``report=False``. ``progress(stage, done, total)`` is called as
    blocks finish.

    If some cubes of a list fail, the rest are still written, and then `BatchError` is raised.
    """
    given = Settings.of(options)
    sources = list(cubes) if isinstance(cubes, list | tuple) else [cubes]
    if not sources or (len(sources) > 1 and not all(isinstance(source, str | os.PathLike) for source in sources)):
        raise UsageError("Give one cube, or a list of the paths of several.")
    if len(sources) > 1 and given.uncertainty is not None:
        raise UsageError("--uncertainty belongs to one cube. Run each cube alone, with the batch's endmembers.csv.")
    folder = Path(output).expanduser() if output is not None else _default_folder(sources)
    start = new_record(sources, endmembers, folder, given)
    request, settings = read_request(endmembers, given)
    with start_workers(settings, progress) as workers:
        # Other machines have other working folders, and have no use for the client.
        if len(sources) > 1 or settings.scheduler is not None:
            files = {name: _absolute(getattr(settings, name)) for name in ("mask", "uncertainty", "shade")}
            settings, sources = (replace(settings, scheduler=None, **files), [_absolute(s, True) for s in sources])
        if len(sources) == 1:
            return run_scene(sources[0], request, folder, settings, start, workers)
        return run_batch(sources, request, folder.absolute(), settings, start, workers)


def _absolute(source: Any, surely_path: bool = False) -> Any:
    is_path = isinstance(source, str | os.PathLike) and (surely_path or os.path.exists(source))  # noqa: PTH110
    return Path(source).expanduser().absolute() if is_path else source


def _default_folder(sources: list[Any]) -> Path:
    source = sources[0].files[0] if isinstance(sources[0], Cube) and sources[0].files else sources[0]
    if not isinstance(source, str | os.PathLike):
        raise UsageError("A cube that has no file name needs an output folder.")
    return Path(f"{cube_name(Path(source)) if len(sources) == 1 else 'batch'}_unmix")
