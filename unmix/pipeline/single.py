"""One cube, from its file to its folder of results."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unmix.core.library import Library
from unmix.core.result import Result
from unmix.core.settings import Settings
from unmix.core.workers import Workers, serial_blas
from unmix.endmembers.pool import gather_pool
from unmix.formats.geojson import write_source_pixels
from unmix.formats.geotiff import small_gdal_cache
from unmix.formats.libraries.envi import write_envi_library
from unmix.formats.libraries.table import write_table
from unmix.pipeline.finding import Request, find_endmembers
from unmix.pipeline.folder import RUN_RECORD, check_writable, staged
from unmix.pipeline.in_memory import as_result, with_examples
from unmix.pipeline.job import Job, prepare, with_colour
from unmix.pipeline.maps import map_bands, writing_maps
from unmix.pipeline.record import Record, describe_outcome, file_stamps, plain, write_record
from unmix.pipeline.scene import open_scene
from unmix.pipeline.stored import read_result
from unmix.pipeline.tally import poor_fit_threshold
from unmix.report.qgis import LAYER_FILE, write_styles
from unmix.screening.noise import overall_noise

LIBRARY_FILES = ("endmembers.csv", "endmembers.sli", "endmembers.hdr")
SOURCE_PIXELS_FILE = "endmember_pixels.geojson"
REPORT_FILES = ("report.html", "quicklook.png")


@dataclass(frozen=True, eq=False)
class Run:
    """A folder of results."""

    folder: Path
    record: Record
    """The content of ``run.json``."""
    preview: Result | None = None
    """The maps at a bounded size, as `unmix.figures` takes them. Scenes of a batch have none."""

    def read(self) -> Result:
        """Load the whole maps."""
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


def write_library(folder: Path, library: Library) -> None:
    classes = library.attributes.get("class")
    write_table(folder / "endmembers.csv", library, classes)
    write_envi_library(folder / "endmembers.sli", library, classes)


def run_scene(data: Any, request: Request, folder: Path, settings: Settings, record: Record, workers: Workers) -> Run:
    """``record`` is the beginning of ``run.json``."""
    watch = Stopwatch()
    check_writable(folder, [RUN_RECORD, "abundances.tif", *LIBRARY_FILES], [], settings.overwrite)
    with serial_blas(), small_gdal_cache(), open_scene(data, settings, workers) as scene:
        watch.lap("screening")
        if isinstance(request, Library):
            library = request
        else:
            library = find_endmembers(
                gather_pool(scene.cube, scene.survey, workers), request, [scene.cube.grid], settings
            )
        job, scene = prepare(scene, library, settings, check_units=library is request)
        job, threshold = with_colour(job), poor_fit_threshold(job, scene.survey)
        noise = overall_noise(scene.survey.noise)
        watch.lap("endmembers")

        inputs = [*job.cube.files, *job.model.library.files, *(job.noise.files if job.noise else ())]
        check_writable(folder, files := _file_names(job), inputs, settings.overwrite)
        with staged(folder, inputs, settings.overwrite) as staging:
            with writing_maps(job, threshold, staging, workers) as (tally, maps, step):
                watch.lap("unmixing")
                record = (
                    record | {"inputs": file_stamps(inputs)} | plain(describe_outcome(job, tally, threshold, noise))
                )
                ends = (tally.best[1:], tally.worst[1:])
                preview = with_examples(job, as_result(job, maps, step), ends)
                _write_for_people(staging, job, preview, record)
            watch.lap("writing")
            record |= {"timings_seconds": watch.seconds, "files": files}
            write_record(staging / RUN_RECORD, record)
    return Run(folder, record, preview)


def _has_own_sources(library: Library) -> bool:
    return bool(library.origins) and library.origins[0].scenes is None


def _file_names(job: Job) -> list[str]:
    maps = [f"{name}.{ending}" for name in map_bands(job) for ending in ("tif", "qml")]
    sources = [SOURCE_PIXELS_FILE] if _has_own_sources(job.model.library) else []
    return [
        *maps,
        LAYER_FILE,
        *LIBRARY_FILES,
        *sources,
        *(REPORT_FILES if job.model.settings.report else ()),
        RUN_RECORD,
    ]


def _write_for_people(folder: Path, job: Job, preview: Result, record: Record) -> None:
    library = job.model.library
    write_library(folder, library)
    if _has_own_sources(library):
        write_source_pixels(folder / SOURCE_PIXELS_FILE, library, [job.cube.grid])
    write_styles(folder, preview, map_bands(job), job.model.names)
    if job.model.settings.report:
        from unmix.report.page import write_report

        write_report(folder, preview, record)
