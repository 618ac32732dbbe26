"""One cube, from its file to its folder of results."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unmix.data.library_files import LIBRARY_FILES
from unmix.pipeline.fitting import open_for, unselected
from unmix.pipeline.job import Job
from unmix.pipeline.joining import is_count
from unmix.pipeline.memory import as_result, in_callers_layout, with_examples
from unmix.pipeline.one_pass import Confirm, in_one_pass
from unmix.pipeline.options.settings import Settings
from unmix.pipeline.record import describe_job, with_verdict
from unmix.pipeline.request import Request
from unmix.pipeline.result import Result, model_files, read_result, result_files, write_small_files
from unmix.pipeline.streaming import sketch_for, unmixing
from unmix.pipeline.verdict.tally import Tally
from unmix.pipeline.verdict.thresholds import FitThresholds
from unmix.prepare.problem import Problem
from unmix.prepare.scene import PreparedScene
from unmix.utils.errors import InputError, UsageError
from unmix.utils.workers import Workers
from unmix.write.colours import dominant_legend
from unmix.write.folder import REPORT_FILES, RUN_RECORD, Record, check_writable, write_record
from unmix.write.geotiff import small_gdal_cache
from unmix.write.report.sketch import Details
from unmix.write.staging import staged
from unmix.write.tables import labels_of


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
        self.seconds[stage] = round(self.seconds.get(stage, 0) + self._last - before, 3)


def run_scene(data: Any, request: Request, folder: Path, settings: Settings, start: Record, workers: Workers) -> Run:
    """Scene, endmembers, fitted model, maps, record, report. ``start`` is the beginning of ``run.json``."""
    watch, overwrite = Stopwatch(), settings.writing.overwrite
    check_writable(folder, [RUN_RECORD, *LIBRARY_FILES], [], overwrite)

    def written(job: Job, problem: Problem, confirm: Confirm) -> Run:
        job, thresholds = job.with_colour(), FitThresholds.of(job.model, problem, unselected(request, settings))
        sketch = sketch_for(job, problem) if settings.writing.report else None
        watch.lap("endmembers")

        record, is_image, extracts = describe_job(job, scene, start), scene.cube.has_neighbours, is_count(request)
        record["notes"] += filter(None, [job.stored.obstacle])
        files = [*result_files(job.outputs, is_image, extracts), *model_files(job.stored)]
        files += [*(REPORT_FILES if sketch else ()), RUN_RECORD]
        check_writable(folder, files, job.files, overwrite)

        def check(tally: Tally) -> None:
            scene.require_unchanged()
            watch.lap("unmixing")
            confirm(tally)
            watch.lap("endmembers")

        with staged(folder, job.files, overwrite) as staging:
            with unmixing(job, thresholds.poor_rmse, sketch, staging, workers, settings.writing, check) as seen:
                record = with_verdict(record, job, seen.tally, thresholds, extracts)
                preview = as_result(job, seen.maps, record, seen.step)
                preview = with_examples(job, preview, (seen.tally.best, seen.tally.worst))
                preview = preview if is_image else in_callers_layout(job, preview)
                write_small_files(staging, preview, dominant_legend(preview.materials, job.model.may_leave_unmodelled))
                if sketch:
                    from unmix.write.report.page import write_report

                    write_report(staging, preview, Details(sketch, seen.codes, job.unit, seen.status, seen.notable))
            watch.lap("writing")
            record |= {} if is_image else {"spectra": list(labels_of(preview))}
            record |= {"timings_seconds": watch.seconds, "files": files}
            write_record(staging / RUN_RECORD, record)
        return Run(folder, record, preview)

    with small_gdal_cache(), open_for(data, request, settings, workers) as scene:
        _require_writable_layout(scene, settings)
        watch.lap("screening")
        return in_one_pass(scene, request, settings, written)


def _require_writable_layout(scene: PreparedScene, settings: Settings) -> None:
    layout = scene.cube.layout
    if layout is not None and len(layout.shape) != (2 if layout.has_neighbours else 1):
        raise InputError(f"Pixels of shape {layout.shape} are neither one image nor a list. Use solve or xr.solve.")
    if settings.writing.north_up and not scene.cube.has_neighbours:
        raise UsageError("`north_up` does not apply to a table of spectra.")
