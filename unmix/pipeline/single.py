"""One cube, from its file to its folder of results."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unmix.assess.thresholds import FitThresholds
from unmix.assess.verdict import judge
from unmix.core.errors import InputError, UsageError
from unmix.core.settings import LibraryUse
from unmix.core.workers import Workers, serial_blas
from unmix.data.library import Library
from unmix.data.library_files import LIBRARY_FILES
from unmix.endmembers.finding import find_in_scene
from unmix.formats.geotiff import small_gdal_cache
from unmix.formats.libraries.builtin import Cover
from unmix.formats.picks import Picks
from unmix.formats.result_folder import REPORT_FILES, RUN_RECORD, Record, check_writable, plain, write_record
from unmix.formats.result_tables import labels_of
from unmix.formats.staging import staged
from unmix.pipeline.job import Job, fit_model
from unmix.pipeline.memory import as_result, in_callers_layout, with_examples
from unmix.pipeline.record import describe_content, describe_fit, describe_job, describe_window
from unmix.pipeline.request import Request
from unmix.pipeline.result import Result, read_result, result_files, write_small_files
from unmix.pipeline.settings import Settings
from unmix.pipeline.streaming import Preview, unmixing, with_sketch
from unmix.prepare.problem import Problem
from unmix.prepare.scene import Scene, open_scene
from unmix.report.colours import dominant_legend


@dataclass(frozen=True, eq=False)
class Run:
    """A folder of results. `run` makes one, and it can stand wherever a path does.

    Attributes
    ----------
    folder : Path
        Where the files are.
    record : dict
        The content of ``run.json``.
    preview : Result or None
        The maps at a bounded size, as `unmix.figures` takes them. Scenes of a batch have none.
    """

    folder: Path
    record: Record
    preview: Result | None = None

    def read(self) -> Result:
        """Load the whole results.

        Returns
        -------
        Result
            As `read_result` gives it.
        """
        return read_result(self.folder)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"<Run: {self.folder}>"


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        before, self._last = self._last, time.perf_counter()
        self.seconds[stage] = round(self._last - before, 3)


def run_scene(data: Any, request: Request, folder: Path, settings: Settings, start: Record, workers: Workers) -> Run:
    """Scene, endmembers, fitted model, maps, record, report. ``start`` is the beginning of ``run.json``."""
    watch, overwrite = Stopwatch(), settings.writing.overwrite
    check_writable(folder, [RUN_RECORD, *LIBRARY_FILES], [], overwrite)
    opening = open_scene(data, settings.reading, workers, settings.methods.uncertainty)
    with serial_blas(), small_gdal_cache(), opening as scene:
        _require_writable_layout(scene, settings)
        watch.lap("screening")

        extracts = not isinstance(request, Library | Picks)
        job, problem = fit_request(scene, request, settings)
        job, thresholds = job.with_colour(), FitThresholds.of(job.model, problem, _unselected(request, settings))
        job = with_sketch(job, problem) if settings.writing.report else job
        watch.lap("endmembers")

        record, is_image = describe_job(job, start), scene.cube.has_neighbours
        record["cube"]["window"] = describe_window(scene)
        report_files = REPORT_FILES if settings.writing.report else ()
        files = [*result_files(job.outputs, is_image, extracts), *report_files, RUN_RECORD]
        check_writable(folder, files, job.files, overwrite)
        with staged(folder, job.files, overwrite) as staging:
            with unmixing(job, thresholds.poor_rmse, staging, workers, settings.writing) as seen:
                scene.require_unchanged()
                watch.lap("unmixing")
                record |= describe_content(job.outputs, job.library, seen.tally, is_image, extracts)
                record = plain(record | describe_fit(job, seen.tally, thresholds))
                record["verdict"] = plain(judge(record, job.model, job.cube.grid, seen.tally, thresholds))
                preview = as_result(job, seen.maps, record, seen.step)
                preview = with_examples(job, preview, (seen.tally.best, seen.tally.worst))
                preview = preview if is_image else in_callers_layout(job, preview)
                _write_for_people(staging, preview, job, seen)
            watch.lap("writing")
            record |= {} if is_image else {"spectra": list(labels_of(preview))}
            record |= {"timings_seconds": watch.seconds, "files": files}
            write_record(staging / RUN_RECORD, record)
    return Run(folder, record, preview)


def fit_request(scene: Scene, request: Request, settings: Settings) -> tuple[Job, Problem]:
    """Fit the model to the spectra that were given, or to those that are found in the scene."""
    if isinstance(request, Library | Picks):
        return fit_model(scene, request, settings.model, settings.library, settings.methods.smooth)
    found = find_in_scene(scene, request, settings.extractor, settings.extraction, settings.library)
    use = LibraryUse(library_scale=1, rename=settings.library.rename)
    return fit_model(scene, found, settings.model, use, settings.methods.smooth)


def _unselected(request: Request, settings: Settings) -> Library | None:
    """The built-in library's further classes are extras, and leaving them out is no oversight."""
    if not isinstance(request, Library) or isinstance(request, Cover) or settings.library.select is None:
        return None
    library = settings.model.set_aside(request)[0]
    taken = set(library.select(settings.library.select).rows)
    rest = [index for index, row in enumerate(library.rows) if row not in taken]
    return library.take(rest) if rest else None


def _require_writable_layout(scene: Scene, settings: Settings) -> None:
    layout = scene.cube.layout
    if layout is not None and len(layout.shape) != (2 if layout.has_neighbours else 1):
        raise InputError(f"Pixels of shape {layout.shape} are neither one image nor a list. Use solve or xr.solve.")
    if settings.writing.north_up and not scene.cube.has_neighbours:
        raise UsageError("`north_up` does not apply to a table of spectra.")


def _write_for_people(folder: Path, preview: Result, job: Job, seen: Preview) -> None:
    legend = dominant_legend(preview.materials, preview.record["model"]["may_leave_unmodelled"])
    write_small_files(folder, preview, legend)
    if job.sketch:
        from unmix.report.page import write_report

        write_report(folder, preview, job.sketch, seen.codes, job.unit)
