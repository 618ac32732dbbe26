"""Several cubes with one fitted model. A batch can be interrupted, and then does only what is missing.

Nothing of an earlier batch is removed until what replaces it exists.
"""

import hashlib
import logging
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import date
from pathlib import Path

from unmix.data.endmembers import Endmembers
from unmix.data.library import Library
from unmix.data.library_files import LIBRARY_FILES, write_library
from unmix.pipeline.calibrating import earlier_calibration, split_rename
from unmix.pipeline.cluster import ClusterWorkers
from unmix.pipeline.fitted import StoredModel
from unmix.pipeline.fitting import materials_for
from unmix.pipeline.joining import is_count
from unmix.pipeline.options.settings import Settings
from unmix.pipeline.record import describe_origins
from unmix.pipeline.request import Request
from unmix.pipeline.result import SOURCE_PIXELS_FILE, model_files
from unmix.pipeline.scene_names import file_behind, scene_names
from unmix.pipeline.single import Run
from unmix.prepare.classes import with_new_names
from unmix.read.libraries.builtin import Cover
from unmix.read.libraries.opening import read_library
from unmix.read.places.picks import Picks
from unmix.series.batch_scene import are_a_series, date_of, finished, is_of_a_batch, run_one
from unmix.series.common_model import Common, Unclear, fit_across
from unmix.series.fingerprint import fingerprint
from unmix.series.mosaic import MOSAIC, MOSAIC_FILES, mosaic_files
from unmix.series.scene_table import scene_table
from unmix.utils.dates import date_in
from unmix.utils.errors import BatchError, OutputExistsError, UnmixError, UsageError
from unmix.utils.files import replacing, require_closed, writing
from unmix.utils.settings import LibraryUse, PathLike
from unmix.utils.workers import Workers, serial_blas
from unmix.write.edited_files import renew
from unmix.write.folder import (
    BATCH_RECORD,
    MODEL_FILE,
    Record,
    check_writable,
    plain,
    stored_record,
    write_record,
    written_files,
)
from unmix.write.geojson import write_source_pixels
from unmix.write.staging import staged

TABLE, PAGE = "scenes.csv", "report.html"
MOST_PAGES = 12  # dates that each get their own report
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
        The scenes that could not be unmixed, each with the cause. Dates with nothing clear are not among them.
    """

    folder: Path
    record: Record
    runs: dict[str, Run]
    reused: tuple[str, ...]
    failed: dict[str, str]

    @property
    def mosaic(self) -> Path | None:
        """The VRT of all scenes' abundances, if they share a coordinate system and are no series."""
        return self.folder / MOSAIC if MOSAIC in self.record["files"] else None

    @property
    def unclear(self) -> tuple[str, ...]:
        """The scenes of dates that have no clear pixel, and so no results."""
        return tuple(self.record["unclear"])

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
    learns = settings.calibration is not None and earlier_calibration(settings.calibration) is None
    if learns and are_a_series(scenes):
        raise UsageError("Known samples belong to one date. Use `calibrate` on that, and its results as `endmembers`.")
    earlier, overwrite = stored_record(folder / BATCH_RECORD), settings.writing.overwrite
    key = fingerprint(request, settings, _fitted_on(scenes, None if overwrite else earlier))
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
    done = {name: run for name, path in scenes.items() if (run := finished(folder / name, path, stamp))}
    runs, failed, unclear = dict(done), dict(attempt.failed), dict[str, Record]()
    missing = {name: path for name, path in scenes.items() if name not in done and name not in failed}
    if missing:
        require_closed(path for own in ("", *missing) for path in written_files(folder / own))
    if len(set(map(date_in, scenes))) > MOST_PAGES:  # a page takes several times as long as a small date
        settings = replace(settings, writing=replace(settings.writing, report=False))
    for name, outcome in _run_all(missing, request, attempt, folder, settings, start | {"batch": stamp}, workers):
        if isinstance(outcome, Run):
            runs[name] = outcome
            attempt.ensure_published()
        elif isinstance(outcome, Unclear) and (day := date_of(scenes[name], name)):
            unclear[name] = {"date": day.isoformat(), "cause": outcome.cause.removeprefix(f"{scenes[name]}: ")}
        else:
            failed[name] = outcome.cause if isinstance(outcome, Unclear) else outcome
        status = "done" if name in runs else "nothing clear" if name in unclear else "failed"
        logging.getLogger("unmix").info("%s: %s", name, status)
    if attempt.publish:
        causes = [*failed.values(), *(own["cause"] for own in unclear.values())]
        raise BatchError(f"No cube could be unmixed, so {folder} is as it was:\n" + "\n".join(causes))

    for name in filter(lambda name: is_of_a_batch(folder / name), failed):
        failed[name] += " Its folder still holds its earlier results."
    runs = {name: runs[name] for name in scenes if name in runs}
    record = attempt.record | plain(start)  # the cubes, and the folder that they were named from, may be others now
    record["unclear"] = {name: own for name, own in record.get("unclear", {}).items() if name not in scenes} | unclear
    if len(runs) > len(done) or "date" not in record:
        record["date"] = date.today().isoformat()
    batch = Batch(folder, _finish(folder, record, scenes, runs, failed), runs, tuple(done), failed)
    if failed or not runs:
        causes = [*failed.values()] or [own["cause"] for own in unclear.values()]
        raise BatchError(f"{len(causes)} of {len(scenes)} cubes failed:\n" + "\n".join(causes), batch)
    return batch


def _fitted_on(scenes: dict[str, PathLike], earlier: Record | None) -> list[str]:
    """The cubes that decide the endmembers. Dates that are added to a series keep those that it has."""
    cubes, first = list(map(str, scenes.values())), (earlier or {}).get("fitted_on", [])
    added = (date_of(cube, name) for name, cube in scenes.items() if str(cube) not in first)
    return first if first and set(first) < set(cubes) and all(added) else cubes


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
        check_writable(folder / name, [], inputs, overwrite or is_of_a_batch(folder / name))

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
        "fitted_on": list(map(str, scenes.values())),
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
        contents = {TABLE: scene_table(scenes, runs, failed, record["unclear"])} | {
            name: mosaic.get(name) for name in MOSAIC_FILES
        }
        if record["settings"]["report"]:
            from unmix.series.batch_page import batch_page

            contents[PAGE] = batch_page(folder / PAGE, record, runs)
        digests = renew(folder, contents, record.get("digests", {}))
        files = [*(name for name in record["files"] if name not in contents), *digests]
        record |= {"files": files, "digests": digests, "finished": True}
        with replacing(folder / BATCH_RECORD) as drafts:
            write_record(drafts / BATCH_RECORD, record)
    return record


def _remove_results(folder: Path) -> None:
    if not is_of_a_batch(folder):
        return
    for path in reversed(written_files(folder)):  # the record last, since it lists the others
        path.unlink()
    if not any(folder.iterdir()):
        folder.rmdir()


def _run_all(
    scenes: dict[str, PathLike],
    request: Request,
    attempt: _Attempt,
    folder: Path,
    settings: Settings,
    start: Record,
    workers: Workers,
) -> Iterator[tuple[str, Run | Unclear | str]]:
    settings = replace(settings, extraction=replace(settings.extraction, match=None, known=None))
    if not isinstance(request, StoredModel | Library):  # the spectra come from the cubes, and are settled
        request, settings = attempt.library, replace(settings, library=LibraryUse(class_column="class"))
    shared = (attempt.stored, request, settings, start)
    tasks = [(path, folder / name, attempt.record["unit_factors"].get(name)) for name, path in scenes.items()]
    if _takes_whole_scenes(workers, len(scenes)):
        return zip(scenes, workers.map(run_one, shared, tasks, "Unmixing scenes"), strict=True)
    return zip(scenes, (run_one(shared, task, workers) for task in tasks), strict=True)
