"""The maps of several scenes, such as dates or tiles, read on one grid."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.warp import Resampling, reproject

from unmix.data.grid import Grid, Window, shifted
from unmix.data.maps import Maps
from unmix.data.surface import BLOCK_VALUES
from unmix.read.cubes.patterns import is_pattern, matching
from unmix.read.gdal import grid_of, open_dataset
from unmix.read.regridding import PIXEL_TOLERANCE, part_under, pixels_within, transform_pixels
from unmix.results.stored import read_record, read_stored
from unmix.utils.arrays import Array
from unmix.utils.dates import decimal_year
from unmix.utils.errors import InputError
from unmix.utils.files import existing, reading
from unmix.write.folder import BATCH_RECORD, RUN_RECORD, Record, inputs_of, stored_record
from unmix.write.placing import north_up_grid
from unmix.write.pyramid import TILE

STACK_VALUES = 10_000_000  # that are held for one block
MOST_EMPTY = 100  # times the scenes' own pixels, in the grid that covers them


@dataclass(frozen=True, eq=False)
class SceneMaps:
    """One scene's results. It holds no file open, so that there can be thousands, and a cluster can take it."""

    name: str
    source: Path | Maps
    record: Record
    grid: Grid
    bands: dict[str, tuple[str, ...]]
    """The names of the bands of each output."""

    @classmethod
    def of(cls, results: Any, name: str = "") -> "SceneMaps":
        if isinstance(results, Maps):
            if results.step > 1:
                raise InputError("A preview holds only some of the pixels. Give the run itself.")
            if results.rmse.ndim != 2:
                raise InputError("The results are no image, so they have no position on the map.")
            maps = results.on_map()
            bands = {output.name: output.band_names for output in maps.outputs}
            return cls(name, maps, dict(maps.record), maps.grid or Grid(maps.rmse.shape), bands)
        if not isinstance(results, str | os.PathLike):
            raise InputError(f"The results must be a folder, a Run or a Result, not a {type(results).__name__}.")
        record = read_record(folder := existing(results).absolute())
        if "spectra" in record:
            raise InputError(f"{folder}: The results are no image, so they have no position on the map.")
        bands = {own["name"]: tuple(own.get("bands") or [own["name"]]) for own in record["outputs"]}
        with reading(path := existing(folder / "abundances.tif")), open_dataset(path) as dataset:
            return cls(name or folder.name, folder, record, grid_of(dataset), bands)

    @property
    def names(self) -> tuple[str, ...]:
        return self.bands["abundances"]

    @property
    def day(self) -> date | None:
        return date.fromisoformat(text) if (text := self.record.get("cube", {}).get("date")) else None

    @property
    def days(self) -> list[date]:
        """A composite has several."""
        days = self.record.get("composite", {}).get("dates", ())
        return list(map(date.fromisoformat, days)) or list(filter(None, [self.day]))

    @property
    def time_of_year(self) -> float | None:
        """From 0 to 1."""
        turns = [np.exp(2j * np.pi * decimal_year(day)) for day in self.days]
        return float(np.angle(sum(turns)) / (2 * np.pi) % 1) if turns else None

    @property
    def label(self) -> str:
        return self.source.name if isinstance(self.source, Path) else self.name

    def result(self) -> Maps:
        """For its library. That of a folder has no layers."""
        return self.source if isinstance(self.source, Maps) else read_stored(self.source, with_maps=False)

    def read(self, output: str, window: Window) -> Array:
        """A window of its own grid, as (bands, rows, cols)."""
        if isinstance(self.source, Maps):
            return np.atleast_3d(self.source.layers[output][window.slices]).transpose(2, 0, 1)
        with reading(path := self.source / f"{output}.tif"), open_dataset(existing(path)) as dataset:
            if (dataset.count, *dataset.shape) != (len(self.bands[output]), *self.grid.shape):
                raise InputError("It has been changed since unmix wrote it.")
            return np.asarray(dataset.read(window=window.ranges))

    def read_on(self, grid: Grid, output: str, window: Window) -> Array:
        """A window of any grid, as float32 means of its own pixels, and NaN where it has none."""
        if is_same_grid(grid, self.grid):
            return self.read(output, window).astype(np.float32)
        values = np.full((len(self.bands[output]), window.height, window.width), np.nan, np.float32)
        if (part := part_under(window, grid, self.grid)) is None:
            return values
        if len(values) * part.height * part.width > BLOCK_VALUES and values[0].size > 1:  # its pixels are far finer
            for quarter in Grid(window[2:]).tiles(-(-window.height // 2), -(-window.width // 2)):
                values[:, *quarter.slices] = self.read_on(grid, output, quarter.moved(*window[:2]))
            return values
        crs = grid.crs or self.grid.crs or "EPSG:3857"  # any will do, where it stays the same
        source = {"src_transform": self.grid.crop(part).transform, "src_crs": self.grid.crs or crs}
        target = {"dst_transform": grid.crop(window).transform, "dst_crs": crs}
        how = {"resampling": Resampling.average, "src_nodata": np.nan, "dst_nodata": np.nan}
        reproject(self.read(output, part).astype(np.float32), values, **source, **target, **how)
        return values


@dataclass(frozen=True, eq=False)
class Stack:
    scenes: Sequence[SceneMaps]
    unclear: dict[str, date]
    """The scenes that have nothing clear, and so no maps."""
    is_batch: bool = True
    batches: tuple[Path, ...] = ()

    @classmethod
    def of(cls, results: Any) -> "Stack":
        """From a batch, any results, or a list of those."""
        if is_pattern(results):  # no shell of Windows expands it
            return cls.of(matching(results))
        if isinstance(results, list | tuple):
            parts = list(map(cls.of, results))
            if not parts:
                raise InputError("The list of results is empty.")
            return cls(
                [scene for part in parts for scene in part.scenes], {}, True, sum((own.batches for own in parts), ())
            )
        if (batch := batch_record(results)) is None:
            return cls([SceneMaps.of(results)], {}, is_batch=False)
        # A scene that failed may still hold the results of an earlier batch.
        folder, unclear = existing(results), batch.get("unclear", {})
        names = [name for name in batch["scenes"] if name not in {*batch.get("failed", ()), *unclear}]
        names = [name for name in names if (folder / name / RUN_RECORD).exists()]
        if names and "spectra" in read_record(folder / names[0]):
            raise InputError(f"{folder}: It holds a batch of tables. Name the folder of one of its scenes.")
        scenes = [SceneMaps.of(folder / name, name) for name in names]
        if not scenes or not batch["finished"]:
            raise InputError(f"{folder}: The batch has no results yet. Run it again to finish it.")
        return cls(scenes, {name: date.fromisoformat(own["date"]) for name, own in unclear.items()}, True, (folder,))

    @property
    def files(self) -> list[Path]:
        """Those that nothing made from the stack may replace: its records, and the inputs of its runs."""
        records = [scene.source / RUN_RECORD for scene in self.scenes if isinstance(scene.source, Path)]
        inputs = dict.fromkeys(path for scene in self.scenes for path in inputs_of(scene.record))
        return [*(folder / BATCH_RECORD for folder in self.batches), *records, *inputs]

    def between(self, first: date, last: date) -> "Stack":
        if (first, last) == (date.min, date.max):
            return self
        days = self.require_dates()
        if not (scenes := [own for own, day in zip(self.scenes, days, strict=True) if first <= day <= last]):
            raise InputError(f"No clear scene lies in that period. They go from {min(days)} to {max(days)}.")
        return replace(self, scenes=scenes)

    def require_dates(self) -> list[date]:
        if undated := next((scene for scene in self.scenes if scene.day is None), None):
            raise InputError(
                f"The date of '{undated.name}' is not known. Put it in the name of the cube, as in "
                "scene_2018-06-01.tif, and unmix that."
            )
        return [scene.day for scene in self.scenes if scene.day]

    @cached_property
    def overlaps(self) -> list[tuple[int, int, float]]:
        """Each pair of scenes that overlap, with the share of the smaller one that they have in common."""
        import shapely

        outlines = np.array([shapely.Polygon(_outline(scene.grid, self.scenes[0].grid)) for scene in self.scenes])
        outlines = shapely.make_valid(outlines)
        first, second = shapely.STRtree(outlines).query(outlines)
        common, areas = shapely.area(shapely.intersection(outlines[first], outlines[second])), shapely.area(outlines)
        shares = common / np.maximum(np.minimum(areas[first], areas[second]), 1e-300)
        kept = (first != second) & (shares > PIXEL_TOLERANCE)
        return list(zip(first[kept].tolist(), second[kept].tolist(), shares[kept].tolist(), strict=True))

    @cached_property
    def is_series(self) -> bool:
        """Whether it shows the same ground at several times. Tiles and flight lines share less than half of theirs."""
        first, days = self.scenes[0], [scene.day for scene in self.scenes]
        if self.unclear and len(days) == 1:
            return len({first.day, *self.unclear.values()}) > 1
        if any(own.day != first.day and is_same_grid(own.grid, first.grid) for own in self.scenes):
            return True  # which saves comparing thousands of dates with each other
        return any(share > 1 / 2 and (days[one] != days[other] or not days[one]) for one, other, share in self.overlaps)

    def by_date(self) -> list["Stack"]:
        """In the order of time. A scene with no date stands alone."""
        groups = defaultdict(list)
        for index, scene in enumerate(self.scenes):
            groups[(scene.day, 0) if scene.day else (date.max, index)].append(scene)
        return [Stack(groups[key], {}) for key in sorted(groups)]


def batch_record(results: Any) -> Record | None:
    return stored_record(existing(results) / BATCH_RECORD) if isinstance(results, str | os.PathLike) else None


def is_same_grid(one: Grid, other: Grid) -> bool:
    return (one.shape, one.transform) == (other.shape, other.transform) and one.crs == other.crs


def _outline(grid: Grid, on: Grid) -> Array:
    """A grid's corners in the pixels of another, or none if that cannot hold them."""
    cols, rows = np.array([[0, 1, 1, 0], [0, 0, 1, 1]]) * np.array(grid.shape)[::-1, None]
    if grid.transform is None or on.transform is None:
        return np.column_stack([cols, rows])
    corners = transform_pixels(cols, rows, grid, on).T
    return corners if np.isfinite(corners).all() else corners[:0]


def require_placed(grids: Sequence[Grid]) -> None:
    if len({(grid.transform is None, grid.crs is None) for grid in grids}) > 1 or not all(g.transform for g in grids):
        raise InputError("The scenes have different grids, and not all of them have a position on the map.")


def covering(grids: Sequence[Grid]) -> Grid:
    """The one that all have; or else the finest, turned north up and extended over all."""
    if all(is_same_grid(grid, grids[0]) for grid in grids):
        return grids[0]
    require_placed(grids)
    finest = min(grids, key=lambda grid: round(math.log(pixels_within(grid.whole, grid, grids[0])), 1))
    finest = north_up_grid(finest) if finest.rotated else finest
    outlines = [_outline(grid, finest) for grid in grids]
    if not all(map(len, outlines)):
        raise InputError("The scenes lie too far apart for one raster.")
    left, top = np.floor(np.min(outlines, axis=(0, 1)) + PIXEL_TOLERANCE).astype(int).tolist()
    right, bottom = np.ceil(np.max(outlines, axis=(0, 1)) - PIXEL_TOLERANCE).astype(int).tolist()
    if (right - left) * (bottom - top) > MOST_EMPTY * np.ptp(outlines, axis=1).prod(axis=1).sum():
        raise InputError("The scenes lie too far apart for one raster.")
    assert finest.transform is not None
    return Grid((bottom - top, right - left), shifted(finest.transform, left, top), finest.crs)


def coarser_overlap(one: Grid, other: Grid) -> Grid:
    """The part of the coarser grid that the other reaches."""
    if is_same_grid(one, other):
        return one
    require_placed([one, other])
    coarse, fine = (other, one) if round(pixels_within(other.whole, other, one), 1) > 1 else (one, other)
    if (part := part_under(fine.whole, fine, coarse)) is None:
        raise InputError("The results lie in different places, and do not overlap.")
    return coarse.crop(part)


def blocks_of(grid: Grid, depth: int) -> list[Window]:
    """Windows that follow the maps' tiles, and hold a bounded number of values however many dates there are."""
    rows = max(1, min(TILE, STACK_VALUES // (depth * min(TILE, grid.shape[1]))))
    tiles = grid.tiles(TILE, TILE)
    return [part.moved(*tile[:2]) for tile in tiles for part in Grid(tile[2:]).tiles(rows, TILE)]
