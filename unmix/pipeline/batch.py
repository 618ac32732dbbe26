"""Several cubes with one set of endmembers. A batch can be interrupted, and then does only what is missing."""

import hashlib
import json
import logging
import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.core.errors import BatchError, OutputExistsError
from unmix.core.library import Library
from unmix.core.settings import Settings
from unmix.core.version import __version__
from unmix.core.workers import Workers, serial_blas
from unmix.formats.geojson import write_source_pixels
from unmix.formats.libraries import read_library
from unmix.models.alignment import with_classes
from unmix.pipeline.cluster import ClusterWorkers
from unmix.pipeline.common_endmembers import failure, fit_across
from unmix.pipeline.finding import Request
from unmix.pipeline.folder import (
    BATCH_RECORD,
    RUN_RECORD,
    check_writable,
    staged,
    stored_record,
    writing,
    written_files,
)
from unmix.pipeline.record import EXECUTION_SETTINGS, Record, describe_origins, file_stamps, plain, write_record
from unmix.pipeline.scene_names import scene_names
from unmix.pipeline.scene_table import write_scene_table
from unmix.pipeline.single import LIBRARY_FILES, SOURCE_PIXELS_FILE, Run, run_scene, write_library

TABLE = "scenes.csv"
DEVIATIONS_FILE = "endmember_deviations.npy"
TOP_FILES = (*LIBRARY_FILES, SOURCE_PIXELS_FILE, DEVIATIONS_FILE, TABLE, BATCH_RECORD)


@dataclass(frozen=True, eq=False)
class Batch:
    """The folder of a batch. Scenes are named after their cubes."""

    folder: Path
    record: Record
    """The content of ``batch.json``."""
    runs: dict[str, Run]
    reused: tuple[str, ...]
    """The scenes that an earlier, interrupted attempt had finished."""
    failed: dict[str, str]

    def __fspath__(self) -> str:
        return str(self.folder)


def run_batch(
    paths: Sequence[Path], request: Request, folder: Path, settings: Settings, start: Record, workers: Workers
) -> Batch:
    scenes = scene_names(paths, TOP_FILES)
    # With many cubes each worker of a cluster takes whole ones, and writes their results too.
    by_scene = isinstance(workers, ClusterWorkers) and len(scenes) >= workers.count
    key = _fingerprint(request, settings, scenes)
    record = stored_record(folder / BATCH_RECORD)
    failed: dict[str, str] = {}
    if record and record.get("fingerprint") != key and not settings.overwrite:
        raise OutputExistsError(
            f"{folder} holds a batch with other settings, cubes or endmembers. "
            "Use --overwrite to replace it, or -o for another folder."
        )
    if not record or record.get("fingerprint") != key or (settings.overwrite and record.get("finished")):
        record, failed = _begin(scenes, request, folder, settings, start | {"fingerprint": key}, workers, by_scene)
    library = request if isinstance(request, Library) else _stored_endmembers(folder)
    # Scenes count as done only if they were made with exactly these spectra.
    start = start | {"batch": hashlib.sha256(record["attempt"].encode() + library.spectra.tobytes()).hexdigest()}

    done = {name: run for name, path in scenes.items() if (run := _finished(folder / name, path, start))}
    runs, missing = dict(done), [name for name in scenes if name not in done and name not in failed]
    own = replace(settings, match=None)
    tasks = [(scenes[name], folder / name, record["unit_factors"].get(name)) for name in missing]
    if by_scene:
        outcomes = workers.map(_run_one, (library, own, start), tasks, "Unmixing scenes")
    else:
        outcomes = (_run_one((library, own, start), task, workers) for task in tasks)
    for name, outcome in zip(missing, outcomes, strict=True):
        if isinstance(outcome, Run):
            runs[name] = outcome
        else:
            failed[name] = outcome
        logging.getLogger("unmix").info("%s: %s", name, "done" if name in runs else "failed")

    runs = {name: runs[name] for name in scenes if name in runs}
    with writing(folder):
        for name in filter(lambda name: _is_of_a_batch(folder / name), failed):
            _remove_results(folder / name)
        write_scene_table(folder / TABLE, scenes, runs, failed)
        known = record["scenes"] | {name: str(path) for name, path in scenes.items()}
        record |= {"scenes": known, "failed": failed, "finished": True}
        write_record(folder / f".{BATCH_RECORD}", record)
        (folder / f".{BATCH_RECORD}").replace(folder / BATCH_RECORD)
    batch = Batch(folder, record, runs, tuple(done), failed)
    if failed:
        raise BatchError(f"{len(failed)} of {len(scenes)} cubes failed:\n" + "\n".join(failed.values()), batch)
    return batch


def _fingerprint(request: Request, settings: Settings, scenes: dict[str, Path]) -> str:
    """A digest of all that decides the results, other than each cube's own content."""

    def content(value: Any) -> Any:
        if isinstance(value, Library):
            wavelengths = value.bands.wavelengths
            return [content(value.spectra), value.names, dict(value.attributes), content(wavelengths)]
        if isinstance(value, np.ndarray):
            return hashlib.sha256(value.tobytes()).hexdigest()
        return file_stamps([value]) if isinstance(value, Path) else value

    chosen = {name: content(value) for name, value in settings.changed().items() if name not in EXECUTION_SETTINGS}
    cubes = [] if isinstance(request, Library) else [str(path) for path in scenes.values()]
    text = json.dumps([__version__, content(request), chosen, cubes], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()


def _begin(
    scenes: dict[str, Path],
    request: Request,
    folder: Path,
    settings: Settings,
    start: Record,
    workers: Workers,
    by_scene: bool,
) -> tuple[Record, dict[str, str]]:
    """Settle the endmembers, and replace whatever batch was here with one that has no scenes yet."""
    given = request if isinstance(request, Library) else settings.match
    inputs = [*scenes.values(), *(given.files if given else ())]
    inputs += [path for path in (settings.mask, settings.shade) if isinstance(path, Path)]
    check_writable(folder, TOP_FILES, inputs, settings.overwrite)
    earlier = (stored_record(folder / BATCH_RECORD) or {}).get("scenes", {})
    replaced = [folder / name for name in {*earlier, *scenes} if Path(name).name == name and name != ".."]
    for scene in replaced:
        check_writable(scene, [], inputs, settings.overwrite)

    record = start | {"attempt": secrets.token_hex(8), "scenes": {name: str(path) for name, path in scenes.items()}}
    common = None
    if isinstance(request, Library):
        library = with_classes(request, settings)
    else:
        with serial_blas():
            common = fit_across(scenes, request, settings, workers, by_scene)
        if common.library is None:
            raise BatchError("No cube could be read:\n" + "\n".join(common.failed.values()))
        library = common.library
    origins = describe_origins(library)
    record |= {
        "unit_factors": common.factors if common else {},
        "endmembers": [{"name": name} | origin for name, origin in zip(library.names, origins, strict=False)],
        "count": library.count and asdict(library.count),
        "files": [name for name in TOP_FILES if common or name not in (SOURCE_PIXELS_FILE, DEVIATIONS_FILE)],
        "finished": False,
    }
    with staged(folder, inputs, settings.overwrite) as staging:
        write_library(staging, library)
        if common:
            write_source_pixels(staging / SOURCE_PIXELS_FILE, library, common.grids, list(scenes))
            np.save(staging / DEVIATIONS_FILE, np.asarray(library.deviations))
        write_record(staging / BATCH_RECORD, record := plain(record))
        for scene in replaced:
            _remove_results(scene)
    return record, dict(common.failed) if common else {}


def _stored_endmembers(folder: Path) -> Library:
    """A first attempt reads them back as a later one does, so that both give the same results."""
    library = read_library(folder / "endmembers.csv")
    deviations = np.load(path) if (path := folder / DEVIATIONS_FILE).exists() else None
    fits = deviations is not None and deviations.shape[::2] == library.spectra.shape
    return replace(library, deviations=deviations if fits else None, files=())


def _remove_results(folder: Path) -> None:
    for path in (files := written_files(folder)):
        path.unlink()
    if files and not any(folder.iterdir()):
        folder.rmdir()


def _is_of_a_batch(folder: Path) -> bool:
    return "batch" in (stored_record(folder / RUN_RECORD) or {})


def _finished(folder: Path, cube: Path, start: Record) -> Run | None:
    record = stored_record(folder / RUN_RECORD)
    if not record or record.get("batch") != start["batch"] or record.get("source") != str(cube):
        return None
    unchanged = file_stamps(Path(stamp["path"]) for stamp in record["inputs"]) == record["inputs"]
    return Run(folder, record) if unchanged and all((folder / name).exists() for name in record["files"]) else None


def _run_one(
    shared: tuple[Library, Settings, Record], task: tuple[Path, Path, float | None], workers: Workers | None = None
) -> Run | str:
    (library, settings, start), (cube, folder, factor) = shared, task
    settings = replace(settings, overwrite=settings.overwrite or _is_of_a_batch(folder))
    if factor is not None:
        settings = replace(settings, library_scale=factor)
    try:
        run = run_scene(cube, library, folder, settings, start | {"source": str(cube)}, workers or Workers(1))
    except Exception as error:  # whatever one cube does, the others go on
        return failure(cube, error)
    return replace(run, preview=None)
