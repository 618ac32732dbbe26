"""Change, between two results or within a series, as a folder of maps with their areas."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.grid import Grid, Window
from unmix.pipeline.cluster import start_workers
from unmix.read.gdal import open_dataset
from unmix.results.stack import SceneMaps, Stack, batch_record, blocks_of, coarser_overlap
from unmix.series.composite import output_folder
from unmix.series.difference import Pair, Unchanged, difference_in, sample_of
from unmix.series.fractions import Fractions
from unmix.series.pages import PAGE, SIDE, change_page
from unmix.series.steps import FEWEST_DATES, steps_in
from unmix.utils.arrays import Array, Floats
from unmix.utils.cells import write_csv
from unmix.utils.dates import period
from unmix.utils.errors import InputError, UsageError
from unmix.utils.files import existing, reading
from unmix.utils.settings import Execution, PathLike
from unmix.utils.workers import Progress, Workers, serial_blas
from unmix.write.folder import RUN_RECORD, SIGNATURE, Record, check_writable, plain, write_record
from unmix.write.geotiff import MapWriter, small_gdal_cache, thinned
from unmix.write.staging import claimed, staged
from unmix.write.styles import CHANGE_LAYERS, write_change_styles

TABLE, NO_SIGN = "areas.csv", -9999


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
    record: Record

    @property
    def materials(self) -> tuple[str, ...]:
        """The name of each band."""
        return tuple(own["name"] for own in self.record["materials"])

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
        with reading(path := existing(self.folder / f"{name}.tif")), open_dataset(path) as dataset:
            values = np.asarray(dataset.read(masked=True).astype(float).filled(np.nan)).transpose(1, 2, 0)
        return values[..., 0] if name == "when" else values

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"<Change: {self.folder}>"


@dataclass(frozen=True, eq=False)
class _Plan:
    fractions: Fractions
    """All the scenes, on the grid of the maps."""
    names: tuple[str, ...]
    """Of the maps."""
    prepare: Callable[[Workers, list[Window]], tuple[Callable[[Window], dict[str, Array]], Record]]
    """Gives what finds the change in a window, and what the record says of it."""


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
    execution, folder = Execution(threads=threads, scheduler=scheduler), output_folder(output, before, "change")
    if after is not None and (start, end) != (None, None):
        raise UsageError("A period applies only to a series. Between two results, leave it out.")
    plan = _of_series(Stack.of(before).between(*period(start, end))) if after is None else _of_pair(before, after)
    fractions, inputs = plan.fractions, plan.fractions.stack.files
    files = [*(f"{name}.{ending}" for name in plan.names for ending in ("tif", "qml")), CHANGE_LAYERS]
    files += [TABLE, PAGE, RUN_RECORD]
    windows = blocks_of(fractions.grid, len(fractions.dates) * len(fractions.materials))
    with claimed(folder), small_gdal_cache(), serial_blas(), start_workers(execution, progress) as workers:
        check_writable(folder, files, inputs, overwrite)
        with staged(folder, inputs, overwrite) as staging:
            find, described = plan.prepare(workers, windows)
            record = SIGNATURE | {"change": described, **_write_maps(staging, plan, find, windows, workers)}
            record = plain(record | {"files": files})
            write_csv(staging / TABLE, [record["materials"][0], *(own.values() for own in record["materials"])])
            maps = {name: thinned(staging / f"{name}.tif", SIDE) for name in plan.names}
            write_change_styles(staging, fractions.materials, fractions.grid.crs, maps)
            (staging / PAGE).write_bytes(change_page(folder.resolve().name, record, maps))
            write_record(staging / RUN_RECORD, record)
    return Change(folder, record)


def _of_series(stack: Stack) -> _Plan:
    if not stack.is_batch or not stack.is_series:
        raise InputError("These results are no series of one place. Give a batch of dates, or two results to compare.")
    fractions = Fractions.of(stack)
    if len(days := fractions.days) < 2 * FEWEST_DATES:
        raise InputError(
            f"A lasting change needs {2 * FEWEST_DATES} clear dates, and there are {len(days)}. Compare two of them."
        )
    described = {"dates": [day.isoformat() for day in days]}
    return _Plan(fractions, ("change", "significant", "when"), lambda *_: (partial(steps_in, fractions), described))


def _of_pair(before: Any, after: Any) -> _Plan:
    for side in filter(batch_record, (before, after)):
        raise InputError(f"{Path(side)}: It holds a batch. Name one of its scenes, or make a composite of it first.")
    scenes = [SceneMaps.of(before, "before"), SceneMaps.of(after, "after")]
    both = Fractions.of(Stack(scenes, {}), coarser_overlap(scenes[0].grid, scenes[1].grid))
    pair = Pair(*(Fractions(Stack([scene], {}), both.grid, both.library) for scene in scenes))

    def prepare(workers: Workers, windows: list[Window]) -> Any:
        unchanged = Unchanged.of(pair, workers.map(sample_of, pair, windows, "Sampling"))
        described = {scene.name: {"results": scene.label, "dates": list(map(str, scene.days))} for scene in scenes}
        return partial(difference_in, (pair, unchanged)), described | {"across_seasons": pair.is_across_seasons}

    return _Plan(both, ("change", "significant"), prepare)


def _write_maps(folder: Path, plan: _Plan, find: Any, windows: list[Window], workers: Workers) -> Record:
    grid, materials = plan.fractions.grid, plan.fractions.materials
    layouts = {
        "change": (materials, "float32", np.nan),
        "significant": (materials, "int16", NO_SIGN),
        "when": (("year",), "float32", np.nan),
    }
    sums: Any = 0
    with ExitStack() as stack:
        writers = {
            name: stack.enter_context(MapWriter(folder / f"{name}.tif", grid, *layouts[name], workers.count))
            for name in plan.names
        }
        for window, maps in zip(windows, workers.map(_call, find, windows, "Comparing"), strict=True):
            sums = sums + _sums(maps, grid, window)
            maps["significant"] = np.where(np.isnan(maps["change"]), NO_SIGN, maps["significant"])
            for name, writer in writers.items():
                writer.write(window, maps[name])
        if not (compared := sums[0, 0, 0]):
            raise InputError("No pixel can be compared: none is clear on enough of the dates.")
        for writer in writers.values():
            writer.finish()
    (_, mean, gained, lost, *_), areas = sums[..., 0] / compared, sums[2:, :, 1]
    columns = {"mean_change": mean, "gained_share": gained, "lost_share": lost}
    columns |= dict(zip(("gained_m2", "lost_m2", "cover_gained_m2", "cover_lost_m2"), areas, strict=True))
    rows = [{"name": name} | {key: own[row] for key, own in columns.items()} for row, name in enumerate(materials)]
    return {"pixels": {"total": np.prod(grid.shape), "valid": int(compared)}, "materials": rows}


def _call(find: Callable[[Window], dict[str, Array]], window: Window) -> dict[str, Array]:
    return find(window)


def _sums(maps: dict[str, Array], grid: Grid, window: Window) -> Floats:
    """(terms, materials, 2), by pixel and by area."""
    changes, areas = np.nan_to_num(maps["change"]), grid.pixel_areas(window)
    gained, lost = maps["significant"] > 0, maps["significant"] < 0
    terms = np.array([~np.isnan(maps["change"]), changes, gained, lost, changes * gained, -changes * lost], float)
    return np.stack([terms.sum(axis=(2, 3)), (terms * (np.nan if areas is None else areas)).sum(axis=(2, 3))], axis=-1)
