"""Map the change between two results or within a series, and write it as a folder of maps with their areas."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.grid import Grid, Window
from unmix.data.record import RUN_RECORD, SIGNATURE, ChangeRecord, ComparedResults, Comparison, MaterialChange
from unmix.pipeline.cluster import start_workers
from unmix.read.gdal import open_dataset, read_thinned, small_gdal_cache
from unmix.read.regridding import coarser_overlap
from unmix.results.results import Results
from unmix.results.scene_list import SceneList, batch_record_of, open_image_results, open_scenes
from unmix.series.composite import output_folder
from unmix.series.difference import Pair, Unchanged, difference_in, sample_differences
from unmix.series.fractions import FractionSeries, blocks_of
from unmix.series.pages import PAGE, PAGE_MAP_SIDE, change_page
from unmix.series.steps import FEWEST_DATES, steps_in
from unmix.utils.arrays import Array, Floats
from unmix.utils.cells import write_csv
from unmix.utils.dates import parse_period
from unmix.utils.errors import InputError, UsageError
from unmix.utils.files import existing_path, reading
from unmix.utils.settings import Execution, PathLike
from unmix.utils.workers import Progress, Workers, serial_blas
from unmix.write.folder import as_json_record, claim_folder
from unmix.write.geotiff import MapWriter
from unmix.write.styles import CHANGE_LAYER_FILE, write_change_styles

TABLE = "areas.csv"
NO_SIGN = -9999  # the no-data value of significant.tif

ChangeFinder = Callable[[Window], dict[str, Array]]
"""Gives the maps of a change in a window, each as (bands, rows, cols)."""


@dataclass(frozen=True, eq=False)
class Change:
    """The folder of a change. `change` makes one, and it can stand wherever a path does.

    Attributes
    ----------
    folder : Path
        Where the files are.
    record : dict
        The content of ``run.json``. Its ``materials`` are the rows of ``areas.csv``.
    """

    folder: Path
    record: ChangeRecord

    @property
    def materials(self) -> tuple[str, ...]:
        """The name of each band."""
        return tuple(material["name"] for material in self.record["materials"])

    def read(self, name: str = "change") -> Floats:
        """Load one map, whole.

        Parameters
        ----------
        name : str, default "change"
            ``"change"``, ``"significant"`` or, for a series, ``"when"``.

        Returns
        -------
        ndarray
            (rows, cols, materials), or (rows, cols) for ``"when"``, with NaN where there is no value.
        """
        path = existing_path(self.folder / f"{name}.tif")
        with reading(path), open_dataset(path) as dataset:
            bands_first = dataset.read(masked=True).astype(float).filled(np.nan)
        values = np.asarray(bands_first).transpose(1, 2, 0)
        if name == "when":
            return values[..., 0]
        return values

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"<Change: {self.folder}>"


def change(
    before: Any,
    after: Any = None,
    output: PathLike | None = None,
    *,
    start: Any = None,
    end: Any = None,
    overwrite: bool = False,
    threads: int | None = None,
    scheduler: Any = None,
    progress: Progress | None = None,
) -> Change:
    """Map each material's change, and where it is significant. Memory does not grow with the area.

    Parameters
    ----------
    before : path, Run, Result or Batch
        The results of one date, or a composite. Given alone, it is a series: each pixel then gets its largest lasting
        change, apart from the seasons, and the date of that.
    after : path, Run or Result, optional
        Later results with the same materials. Different grids come to the coarser.
    output : path, optional
        The folder for the maps. By default it is named after ``before``.
    start, end : str or date, optional
        For a series, the first and the last day to look at.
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
    Change
        The folder, with ``change.tif``, ``significant.tif``, ``areas.csv``, a report, and for a series ``when.tif``.

    Raises
    ------
    UnmixError
        If the materials differ, the results do not overlap, or a series has too few dates.

    Examples
    --------
    >>> found = change("summer_2016", "summer_2017", "logging")  # doctest: +SKIP
    >>> lost = found.read("significant")[..., found.materials.index("green")] < 0  # doctest: +SKIP
    """
    execution = Execution(threads=threads, scheduler=scheduler)
    path = output_folder(output, before, "change")
    comparison: _WithinSeries | _BetweenResults
    if after is None:
        comparison = _WithinSeries(open_scenes(before).between(*parse_period(start, end)))
    elif start is None and end is None:
        comparison = _BetweenResults(before, after)
    else:
        raise UsageError("A period applies only to a series. Between two results, leave it out.")

    series = comparison.series
    windows = blocks_of(series.grid, len(series.dates) * len(series.materials))
    with (
        claim_folder(path, overwrite) as folder,
        small_gdal_cache(),
        serial_blas(),
        start_workers(execution, progress) as workers,
        folder.draft(_file_names(comparison.map_names), series.scene_list.files) as draft,
    ):
        find_change = comparison.change_finder(workers, windows)
        totals = _write_maps(draft.path, series, comparison.map_names, find_change, windows, workers)
        record = _describe(comparison.describe(), series, totals)
        _write_table(draft.path / TABLE, record["materials"])

        previews = {name: read_thinned(draft.path / f"{name}.tif", PAGE_MAP_SIDE) for name in comparison.map_names}
        write_change_styles(draft.path, series.materials, series.grid.crs, previews)
        (draft.path / PAGE).write_bytes(change_page(path.resolve().name, record, previews))
        draft.record = record
    return Change(path, record)


class _WithinSeries:
    """The comparison of all dates of a series, which finds each pixel's largest lasting step."""

    map_names = ("change", "significant", "when")

    def __init__(self, scene_list: SceneList) -> None:
        if not scene_list.is_series:
            raise InputError(
                "These results are no series of one place. Give a batch of dates, or two results to compare."
            )
        self.series = FractionSeries.of(scene_list)
        date_count = len(self.series.days)
        if date_count < 2 * FEWEST_DATES:
            raise InputError(
                f"A lasting change needs {2 * FEWEST_DATES} clear dates, and there are {date_count}. "
                "Compare two of them."
            )

    def change_finder(self, workers: Workers, windows: list[Window]) -> ChangeFinder:
        """Return the function that finds the steps in a window."""
        return partial(steps_in, self.series)

    def describe(self) -> Comparison:
        """Record what was compared."""
        return {"dates": [day.isoformat() for day in self.series.days]}


class _BetweenResults:
    """The comparison of two results, on the coarser of their grids."""

    map_names = ("change", "significant")

    def __init__(self, before: Any, after: Any) -> None:
        for source in (before, after):
            if batch_record_of(source) is not None:
                raise InputError(
                    f"{Path(source)}: This folder holds a batch. "
                    "Name one of its scenes, or make a composite of it first."
                )
        earlier = open_image_results(before, "before")
        later = open_image_results(after, "after")
        self.series = FractionSeries.of(SceneList([earlier, later]), coarser_overlap(earlier.grid, later.grid))
        self.pair = Pair(self.series, earlier, later)

    def change_finder(self, workers: Workers, windows: list[Window]) -> ChangeFinder:
        """Learn how unchanged ground differs, and return the function that finds the change in a window."""
        samples = workers.map(sample_differences, self.pair, windows, "Sampling")
        return partial(difference_in, self.pair, Unchanged.of(self.pair, samples))

    def describe(self) -> Comparison:
        """Record what was compared."""
        return {
            "before": _describe_side(self.pair.before),
            "after": _describe_side(self.pair.after),
            "across_seasons": self.pair.is_across_seasons,
        }


def _describe_side(results: Results) -> ComparedResults:
    """Record one of two results that are compared."""
    return {"results": results.title, "dates": [day.isoformat() for day in results.days]}


def _file_names(map_names: tuple[str, ...]) -> list[str]:
    """List the files of a change."""
    names = []
    for name in map_names:
        names += [f"{name}.tif", f"{name}.qml"]
    return [*names, CHANGE_LAYER_FILE, TABLE, PAGE, RUN_RECORD]


def _write_maps(
    folder: Path,
    series: FractionSeries,
    map_names: tuple[str, ...],
    find_change: ChangeFinder,
    windows: list[Window],
    workers: Workers,
) -> Floats:
    """Find the change block by block, write its maps, and return the sum of `_block_totals`."""
    layouts = {
        "change": (series.materials, "float32", np.nan),
        "significant": (series.materials, "int16", NO_SIGN),
        "when": (("year",), "float32", np.nan),
    }
    totals = np.zeros((2, 6, len(series.materials)))
    with ExitStack() as stack:
        writers = {}
        for name in map_names:
            writer = MapWriter(folder / f"{name}.tif", series.grid, *layouts[name], workers.count)
            writers[name] = stack.enter_context(writer)

        blocks = workers.map(_find_in_window, find_change, windows, "Comparing")
        for window, maps in zip(windows, blocks, strict=True):
            totals += _block_totals(maps, series.grid, window)
            maps["significant"] = np.where(np.isnan(maps["change"]), NO_SIGN, maps["significant"])
            for name, writer in writers.items():
                writer.write(window, maps[name])

        if not _compared_pixels(totals):
            raise InputError("No pixel can be compared: none is clear on enough of the dates.")
        for writer in writers.values():
            writer.finish()
    return totals


def _find_in_window(find_change: ChangeFinder, window: Window) -> dict[str, Array]:
    """Find the change in one window. This runs on a worker."""
    return find_change(window)


def _block_totals(maps: dict[str, Array], grid: Grid, window: Window) -> Floats:
    """Add up six terms for each material, first by pixel and then by area, as (2, 6, materials).

    The terms are the compared pixels, their change, the pixels that gained, those that lost, and the cover that was
    gained and lost there.
    """
    is_compared = ~np.isnan(maps["change"])
    changes = np.nan_to_num(maps["change"])
    has_gained = maps["significant"] > 0
    has_lost = maps["significant"] < 0
    terms = np.array([is_compared, changes, has_gained, has_lost, changes * has_gained, -changes * has_lost], float)

    areas = grid.pixel_areas(window)
    if areas is None:
        areas = np.full((window.height, window.width), np.nan)
    return np.array([terms.sum(axis=(2, 3)), (terms * areas).sum(axis=(2, 3))])


def _compared_pixels(totals: Floats) -> int:
    """Return how many pixels could be compared. That is the same for every material."""
    return int(totals[0, 0, 0])


def _describe(comparison: Comparison, series: FractionSeries, totals: Floats) -> ChangeRecord:
    """Build the record of a change."""
    by_pixel, by_area = totals
    pixel_count = _compared_pixels(totals)
    materials: list[MaterialChange] = []
    for index, name in enumerate(series.materials):
        _, mean_change, gained_share, lost_share, _, _ = by_pixel[:, index] / pixel_count
        _, _, gained_area, lost_area, gained_cover, lost_cover = by_area[:, index]
        materials.append(
            {
                "name": name,
                "mean_change": mean_change,
                "gained_share": gained_share,
                "lost_share": lost_share,
                "gained_m2": gained_area,
                "lost_m2": lost_area,
                "cover_gained_m2": gained_cover,
                "cover_lost_m2": lost_cover,
            }
        )
    rows, cols = series.grid.shape
    record: ChangeRecord = {
        **SIGNATURE,
        "change": comparison,
        "pixels": {"total": rows * cols, "valid": pixel_count},
        "materials": materials,
    }
    return as_json_record(record)


def _write_table(path: Path, materials: list[MaterialChange]) -> None:
    """Write a row for each material."""
    headings = list(materials[0])
    write_csv(path, [headings, *(material.values() for material in materials)])
