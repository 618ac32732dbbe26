"""Several cubes with one fitted model. A batch can be interrupted, and then does only what is missing.

Nothing of an earlier batch is removed until what replaces it exists.
"""

import hashlib
import logging
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from datetime import date
from pathlib import Path

from unmix.core.errors import BatchError, OtherBandsError, OutputExistsError, UnmixError
from unmix.core.files import replacing, writing
from unmix.core.settings import LibraryUse, PathLike
from unmix.core.workers import Workers, serial_blas
from unmix.data.endmembers import Endmembers
from unmix.data.library import Library
from unmix.data.library_files import LIBRARY_FILES, write_library
from unmix.formats.edited_files import keeping_styles, renew
from unmix.formats.geojson import write_source_pixels
from unmix.formats.libraries import read_library
from unmix.formats.libraries.builtin import Cover
from unmix.formats.picks import Picks
from unmix.formats.result_folder import (
    BATCH_RECORD,
    MODEL_FILE,
    RUN_RECORD,
    Record,
    check_writable,
    plain,
    stored_record,
    write_record,
    written_files,
)
from unmix.formats.staging import claimed, staged
from unmix.models.stored import StoredModel
from unmix.pipeline.calibrating import split_rename
from unmix.pipeline.cluster import ClusterWorkers
from unmix.pipeline.common_model import Common, failure, fit_across
from unmix.pipeline.fingerprint import fingerprint
from unmix.pipeline.fitting import materials_for
from unmix.pipeline.joining import is_count
from unmix.pipeline.mosaic import MOSAIC, MOSAIC_FILES, mosaic_files
from unmix.pipeline.record import describe_origins, file_stamps
from unmix.pipeline.request import Request
from unmix.pipeline.result import SOURCE_PIXELS_FILE, model_files
from unmix.pipeline.scene_names import file_behind, scene_names
from unmix.pipeline.scene_table import scene_table
from unmix.pipeline.settings import Settings
from unmix.pipeline.single import Run, run_scene
from unmix.prepare.classes import with_new_names

TABLE, PAGE = "scenes.csv", "report.html"
TOP_FILES = (*LIBRARY_FILES, MODEL_FILE, SOURCE_PIXELS_FILE, *MOSAIC_FILES, PAGE, TABLE, BATCH_RECORD)


@dataclass(frozen=True, eq=False)
class Batch:
    """The folder of a batch. `run` makes one for a list of cubes, and it can stand wherever a path does.

    Attributes
    ----------
    folder : Path
        It has a folder for each scene, named after its cube.
    record : dict
        The content of ``batch.json``.
    runs : dict of str to Run
        The scenes that are done.
    reused : tuple of str
        Those that an earlier attempt had finished.
    failed : dict of str to str
        The other scenes, each with the cause.
    """

    folder: Path
    record: Record
    runs: dict[str, Run]
    reused: tuple[str, ...]
    failed: dict[str, str]

    @property
    def mosaic(self) -> Path | None:
        """The VRT of all scenes' abundances, if they share a coordinate system."""
        return self.folder / MOSAIC if MOSAIC in self.record["files"] else None

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"<Batch: {self.folder}, {len(self.runs)} done and {len(self.failed)} failed>"


@dataclass(eq=False)
class _Attempt:
    """One fitted model, and the record that goes with it."""

    stored: StoredModel | None
    library: Library
    """It is fitted anew to a cube that has other bands, and to every cube if there is no model for all."""
    record: Record
    failed: dict[str, str]
    publish: Callable[[], None] | None = None
    """Puts them into the folder, if they are not there yet."""

    def ensure_published(self) -> None:
        if self.publish:
            self.publish()
            self.publish = None


def run_batch(
    paths: Sequence[PathLike], request: Request, folder: Path, settings: Settings, start: Record, workers: Workers
) -> Batch:
    scenes = scene_names(paths, TOP_FILES)
    if isinstance(request, Cover):  # so that all scenes have the same bands
        request = replace(request, always_has_water=True)
    key, earlier = fingerprint(request, settings, scenes.values()), stored_record(folder / BATCH_RECORD)
    overwrite = settings.writing.overwrite
    if earlier and earlier.get("fingerprint") != key and not overwrite:
        raise OutputExistsError(
            f"{folder} holds a batch with other settings, cubes or endmembers, or from another version. "
            "Use `overwrite=True` to replace it, or another `output`."
        )
    if earlier and earlier.get("fingerprint") == key and not (overwrite and earlier.get("finished")):
        library = (
            request if isinstance(request, Library) else replace(read_library(folder / LIBRARY_FILES[0]), files=())
        )
        stored = replace(StoredModel.read(folder), files=()) if MODEL_FILE in earlier["files"] else None
        attempt = _Attempt(stored, library, earlier, {})
    else:
        attempt = _begin(scenes, request, folder, settings, start | {"fingerprint": key}, workers)
    if not earlier:
        attempt.ensure_published()

    # Scenes count as done only if they were made with exactly these spectra.
    stamp = hashlib.sha256(attempt.record["attempt"].encode() + attempt.library.spectra.tobytes()).hexdigest()
    done = {name: run for name, path in scenes.items() if (run := _finished(folder / name, path, stamp))}
    runs, failed = dict(done), dict(attempt.failed)
    missing = {name: path for name, path in scenes.items() if name not in done and name not in failed}
    for name, outcome in _run_all(missing, request, attempt, folder, settings, start | {"batch": stamp}, workers):
        if isinstance(outcome, Run):
            runs[name] = outcome
            attempt.ensure_published()
        else:
            failed[name] = outcome
        logging.getLogger("unmix").info("%s: %s", name, "done" if name in runs else "failed")
    if attempt.publish:
        raise BatchError(f"No cube could be unmixed, so {folder} is as it was:\n" + "\n".join(failed.values()))

    for name in filter(lambda name: _is_of_a_batch(folder / name), failed):
        failed[name] += " Its folder still holds its earlier results."
    runs = {name: runs[name] for name in scenes if name in runs}
    record = attempt.record | plain(start)  # the cubes, and the folder that they were named from, may be others now
    if len(runs) > len(done) or "date" not in record:
        record["date"] = date.today().isoformat()
    batch = Batch(folder, _finish(folder, record, scenes, runs, failed), runs, tuple(done), failed)
    if failed:
        raise BatchError(f"{len(failed)} of {len(scenes)} cubes failed:\n" + "\n".join(failed.values()), batch)
    return batch


def _takes_whole_scenes(workers: Workers, scenes: int) -> bool:
    """With many cubes each worker of a cluster takes whole ones, and writes their results too."""
    return isinstance(workers, ClusterWorkers) and scenes >= workers.count


def _begin(
    scenes: dict[str, PathLike], request: Request, folder: Path, settings: Settings, start: Record, workers: Workers
) -> _Attempt:
    """Settle the model. Nothing is written yet."""
    sources, overwrite = (request, settings.extraction.match, settings.extraction.known), settings.writing.overwrite
    inputs = [*map(file_behind, scenes.values())]
    inputs += [file for source in sources if isinstance(source, StoredModel | Library | Picks) for file in source.files]
    inputs += [value for value in settings.changed().values() if isinstance(value, Path)]
    check_writable(folder, TOP_FILES, inputs, overwrite)
    earlier = stored_record(folder / BATCH_RECORD) or {}
    superseded = [name for name in (*earlier.get("scenes", ()), *earlier.get("superseded", ())) if name not in scenes]
    superseded = [name for name in dict.fromkeys(superseded) if Path(name).name == name and name != ".."]
    for name in (*scenes, *superseded):
        check_writable(folder / name, [], inputs, overwrite or _is_of_a_batch(folder / name))

    def across() -> Common:
        assert not isinstance(request, StoredModel)
        with serial_blas():
            return fit_across(scenes, request, settings, workers, _takes_whole_scenes(workers, len(scenes)))

    common, stored = None, request if isinstance(request, StoredModel) else None
    if isinstance(request, Library):
        library, (shown, _, needs) = request, materials_for(settings.model, request, settings.library)
        use = settings.library if settings.calibration is None else split_rename(settings.library, shown)[0]
        shown = shown if isinstance(shown, Cover) else with_new_names(shown, use)
        # Each scene holds its own few spectra of a whole library. After an error, each cube says what is wrong with it.
        with suppress(UnmixError):
            stored = None if needs.chooses or settings.methods.uncertainty is not None else across().stored
    else:
        stored = stored or (common := across()).stored
        library = shown = replace(stored.model.library, files=(), rows=())
    stored = None if stored is None or stored.obstacle else stored  # a resumed batch must find the same
    has_sources = is_count(request)
    count = shown.count
    record = start | {
        "attempt": secrets.token_hex(8),
        "scenes": {name: str(path) for name, path in scenes.items()},
        "superseded": superseded,
        "unit_factors": common.factors if common else {},
        "endmembers": [{"name": n} | origin for n, origin in zip(shown.names, describe_origins(shown), strict=False)],
        "extractor": shown.extractor if common and isinstance(shown, Endmembers) else None,
        "count": count and asdict(count),
        "notes": shown.notes if common else [],
        "files": [
            *LIBRARY_FILES,
            *model_files(stored),
            *([SOURCE_PIXELS_FILE] if has_sources else []),
            TABLE,
            BATCH_RECORD,
        ],
        "finished": False,
    }

    def publish() -> None:
        with staged(folder, inputs, overwrite) as staging:
            write_library(staging, shown)
            if stored:
                stored.write(staging / MODEL_FILE)
            if common and has_sources and isinstance(library, Endmembers):
                write_source_pixels(staging / SOURCE_PIXELS_FILE, library, common.grids, list(scenes))
            write_record(staging / BATCH_RECORD, plain(record))

    return _Attempt(stored, library, plain(record), dict(common.failed) if common else {}, publish)


def _finish(
    folder: Path, record: Record, scenes: dict[str, PathLike], runs: dict[str, Run], failed: dict[str, str]
) -> Record:
    """A cube that failed may be a mistyped name, so the scenes of a replaced batch go only when none has failed."""
    superseded = [name for name in record["superseded"] if name not in scenes]
    with writing(folder):
        while superseded and not failed:
            _remove_results(folder / superseded.pop())
        mosaic, reason = mosaic_files(folder, runs)
        known = record["scenes"] | {name: str(path) for name, path in scenes.items()}
        record = record | {"scenes": known, "superseded": superseded, "failed": failed, "no_mosaic": reason}
        contents = {TABLE: scene_table(scenes, runs, failed)} | {name: mosaic.get(name) for name in MOSAIC_FILES}
        if record["settings"]["report"]:
            from unmix.pipeline.batch_page import batch_page

            contents[PAGE] = batch_page(folder / PAGE, record, runs)
        digests = renew(folder, contents, record.get("digests", {}))
        files = [*(name for name in record["files"] if name not in contents), *digests]
        record |= {"files": files, "digests": digests, "finished": True}
        with replacing(folder / BATCH_RECORD) as drafts:
            write_record(drafts / BATCH_RECORD, record)
    return record


def _remove_results(folder: Path) -> None:
    if not _is_of_a_batch(folder):
        return
    for path in reversed(written_files(folder)):  # the record last, since it lists the others
        path.unlink()
    if not any(folder.iterdir()):
        folder.rmdir()


def _is_of_a_batch(folder: Path) -> bool:
    return "batch" in (stored_record(folder / RUN_RECORD) or {})


def _finished(folder: Path, cube: PathLike, stamp: str) -> Run | None:
    record = stored_record(folder / RUN_RECORD)
    if not record or record.get("batch") != stamp or record.get("source") != str(cube):
        return None
    unchanged = file_stamps(Path(stamp["path"]) for stamp in record["inputs"]) == record["inputs"]
    return Run(folder, record) if unchanged and all((folder / name).exists() for name in record["files"]) else None


def _run_all(
    scenes: dict[str, PathLike],
    request: Request,
    attempt: _Attempt,
    folder: Path,
    settings: Settings,
    start: Record,
    workers: Workers,
) -> Iterator[tuple[str, Run | str]]:
    settings = replace(settings, extraction=replace(settings.extraction, match=None, known=None))
    if not isinstance(request, StoredModel | Library):  # the spectra come from the cubes, and are settled
        request, settings = attempt.library, replace(settings, library=LibraryUse(class_column="class"))
    shared = (attempt.stored, request, settings, start)
    tasks = [(path, folder / name, attempt.record["unit_factors"].get(name)) for name, path in scenes.items()]
    if _takes_whole_scenes(workers, len(scenes)):
        return zip(scenes, workers.map(_run_one, shared, tasks, "Unmixing scenes"), strict=True)
    return zip(scenes, (_run_one(shared, task, workers) for task in tasks), strict=True)


def _run_one(
    shared: tuple[StoredModel | None, StoredModel | Library, Settings, Record],
    task: tuple[PathLike, Path, float | None],
    workers: Workers | None = None,
) -> Run | str:
    (stored, request, settings, start), (cube, folder, factor) = shared, task
    workers = workers or Workers(1, block_pixels=settings.execution.block_pixels)

    def run_with(request: Request, factor: float | None) -> Run:
        writing = replace(settings.writing, overwrite=settings.writing.overwrite or _is_of_a_batch(folder))
        own = replace(settings, library=replace(settings.library, library_scale=factor), writing=writing)
        return replace(run_scene(cube, request, folder, own, start | {"source": str(cube)}, workers), preview=None)

    try:
        with claimed(folder), nullcontext() if settings.writing.overwrite else keeping_styles(folder):
            if isinstance(request, StoredModel):
                return run_with(request, settings.library.library_scale)
            with suppress(OtherBandsError):
                if stored:  # any factor of the user's is part of it
                    return run_with(stored, factor or (settings.library.library_scale and 1))
            return run_with(request, factor or settings.library.library_scale)
    except Exception as error:  # whatever one cube does, the others go on
        return failure(cube, error)
