"""Results from memory or from a folder, a window at a time."""

import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine

from unmix.data.grid import Grid, Window, apply
from unmix.data.maps import Maps
from unmix.data.surface import Surface
from unmix.read.cubes.opening import open_cube
from unmix.read.gdal import grid_of, open_dataset
from unmix.results.stack import Stack, batch_record
from unmix.results.stored import read_stored
from unmix.series.fractions import FractionSeries as Fractions
from unmix.utils.arrays import Array, Floats, Ints
from unmix.utils.class_pairing import key_of
from unmix.utils.errors import InputError, UnmixError
from unmix.utils.files import existing, is_hdf5, reading
from unmix.write.folder import inputs_of
from unmix.write.placing import north_up_grid
from unmix.write.pyramid import TILE
from unmix.write.tables import labels_of


@dataclass(frozen=True, eq=False)
class Results:
    result: Maps
    """It has no layers if its maps are in files."""
    grid: Grid
    """That of the maps. A table of spectra is one row."""
    read: Callable[[str, Window], Array]
    """A window of an output, by its name, as (rows, cols, bands)."""
    chunk: tuple[int, int] = (1, 1)
    series: Fractions | None = None
    """For a batch, its dates. The estimates are then the typical ones."""

    @property
    def materials(self) -> tuple[str, ...]:
        return self.result.materials

    @cached_property
    def unchosen(self) -> tuple[str, ...]:
        """The library's materials that the model gave no band. Their estimate is 0."""
        mapped = set(map(key_of, self.materials))
        unchosen = self.result.record.get("model", {}).get("unchosen", ())
        return tuple(name for name in unchosen if key_of(name) not in mapped)

    @property
    def inputs(self) -> tuple[Path, ...]:
        return inputs_of(self.result.record)

    @property
    def is_image(self) -> bool:
        return not self.result.layers or self.result.rmse.ndim == 2

    @property
    def labels(self) -> Sequence[str]:
        return labels_of(self.result)

    @property
    def has_shade(self) -> bool:
        return len(self.result.names) > len(self.materials)

    @property
    def window(self) -> Window | None:
        """The part of the cube that was unmixed, if it was not the whole."""
        given = self.result.record.get("settings", {}).get("window")
        return Window(*map(int, given)) if isinstance(given, list | tuple) else None

    @property
    def cube_shape(self) -> tuple[int, ...]:
        """The shape of the pixels that were unmixed, before they were placed on any map."""
        cube = self.result.record.get("cube", {})
        if self.is_image and cube.get("transform"):
            return tuple(cube["shape"][:2])
        return self.result.rmse.shape if self.result.layers else self.grid.shape

    @cached_property
    def whole_cube(self) -> Grid | None:
        """The grid of the cube without any window, which no record holds. None if its file has gone."""
        try:
            with open_cube(self.result.record["inputs"][0]["path"]) as cube:
                grid: Grid = cube.grid
                return grid if grid.crop(self.window or grid.whole).shape == self.cube_shape else None
        except (UnmixError, LookupError):
            return None

    def of_classes(self, members: Sequence[Sequence[int]]) -> Surface:
        """The fraction of each class, which is the sum of some materials; then any deviations; then row and column.

        The unchosen materials are numbered after the others, and add nothing.
        """
        bands = [self.result.names.index(name) for name in self.materials]
        members = [[index for index in own if index < len(bands)] for own in members]
        has_bars = any(output.name == "uncertainty" for output in self.result.outputs)

        def summed(values: Array) -> Floats:
            sums = np.stack([values[..., list(own)].sum(axis=-1) for own in members], axis=-1)
            return np.where(np.isnan(values).all(axis=-1, keepdims=True), np.nan, sums)

        def read(window: Window) -> Floats:
            fractions = self.read("abundances", window)[..., bands].astype(np.float64)
            lit = fractions.sum(axis=-1, keepdims=True) if self.has_shade else np.ones(1)
            lit = np.where(lit > 0, lit, np.nan)
            if not has_bars:
                return summed(fractions / lit)
            deviations = self.read("uncertainty", window)[..., bands] / lit
            # The same upper bound as in `Result.rename`: a sum errs by no more than its parts, or than all the rest.
            own, is_merged = summed(deviations), [len(own) > 1 for own in members]
            own = np.where(is_merged, np.minimum(own, deviations.sum(axis=-1, keepdims=True) - own), own)
            return np.concatenate([summed(fractions / lit), own], axis=-1)

        depth = len(members) * (2 if has_bars else 1)
        return Surface(self.grid, depth + 2, lambda own: with_cells(read(own), own), self.chunk, len(self.result.names))

    def places(self, cells: Floats) -> Floats:
        """What tells samples apart in any run, from their (samples, 2) mean row and column in `of_classes`.

        That is their map coordinates, their place in the whole cube, or in a table a checksum of their name.
        """
        rows, cols = cells.T
        if not self.is_image:
            labels = self.labels
            names = (labels[int(col)].encode(errors="replace") for col in np.nan_to_num(cols))
            return np.column_stack([np.fromiter(map(zlib.crc32, names), float), np.zeros(len(cols))])
        if self.grid.transform is None:
            return cells + (self.window[:2] if self.window else 0)
        return np.column_stack([*apply(self.grid.transform, cols + 0.5, rows + 0.5)])

    @property
    def pixel_size(self) -> float:
        """In the unit of `places`."""
        return abs(self.grid.transform.determinant) ** 0.5 if self.is_image and self.grid.transform else 1.0

    def of_pixel(self, row: int, col: int, cube: Grid) -> tuple[int, int, dict[str, Floats]]:
        """Every output at a pixel of the whole cube, whose grid is ``cube``, after that pixel's row and column.

        Maps that were turned or placed skip some pixels. The one that they show at its place is then taken.
        """
        stored = [output.name for output in self.result.outputs if output.is_stored]
        top, left = self.window[:2] if self.window else (0, 0)
        cell = (row - top, col - left)
        if self.result.layers:
            at = cell if self.is_image else (col,)
            return row, col, {name: np.atleast_1d(self.result.layers[name][at]) for name in stored}
        if self.is_resampled:
            cell, (row, col) = self._cell_that_shows(row, col, cube)
        return row, col, {name: self.read(name, Window(*cell, 1, 1)).ravel() for name in stored}

    def _cell_that_shows(self, row: int, col: int, cube: Grid) -> tuple[tuple[int, int], tuple[int, int]]:
        """The cell of the maps, of the nine at a pixel's place, that shows the nearest pixel; and that pixel."""
        centre = cube.locate(np.array([row]), np.array([col]))
        assert centre is not None and self.grid.transform is not None
        under = np.floor(apply(~self.grid.transform, *centre[0]))[::-1].astype(int)
        cells = np.clip(under + np.mgrid[-1:2, -1:2].reshape(2, -1).T, 0, np.subtract(self.grid.shape, 1))
        places = self.grid.locate(*cells.T)
        assert places is not None
        shown = [cube.pixel_at(x, y) for x, y in places]
        best = int(np.argmin([np.hypot(own[0] - row, own[1] - col) if own else np.inf for own in shown]))
        return (int(cells[best, 0]), int(cells[best, 1])), shown[best] or (row, col)

    def on_maps(self, rows: Ints, cols: Ints) -> tuple[Ints, Ints]:
        """Where the maps show some pixels of the whole cube, or -1 for those that they do not show."""
        top, left = self.window[:2] if self.window else (0, 0)
        rows, cols, cube = rows - top, cols - left, self._cube_grid
        shown = (rows >= 0) & (rows < cube.shape[0]) & (cols >= 0) & (cols < cube.shape[1])
        rows, cols = np.where(shown, rows, 0), np.where(shown, cols, 0)
        if (centres := cube.locate(rows, cols)) is not None and self.grid.transform is not None:
            if cube.lookup:  # which skips some of the sensor's pixels
                shown &= np.isin(rows * cube.shape[1] + cols, cube.lookup.index)
            cols, rows = np.floor(apply(~self.grid.transform, *centres.T)).astype(int)
        return np.where(shown, rows, -1), np.where(shown, cols, -1)

    @property
    def is_resampled(self) -> bool:
        """Whether the maps' rows and columns differ from the cube's."""
        cube = self._cube_grid
        return cube.lookup is not None or cube.shape != self.grid.shape or cube.transform != self.grid.transform

    @cached_property
    def _cube_grid(self) -> Grid:
        """The grid of the pixels that were unmixed. The maps may have been turned north up, or placed by a table."""
        record = self.result.record
        if self.result.grid and self.result.grid.lookup:
            return self.result.grid
        if not record.get("cube", {}).get("transform"):
            return self.grid
        # Only HDF5 products have lookup tables, and opening another cube may mean unpacking it.
        whole = self.whole_cube if any(file.is_file() and is_hdf5(file) for file in self.inputs[:1]) else None
        if whole and whole.lookup:
            return whole.crop(self.window or whole.whole)
        rows, cols = self.cube_shape
        grid = Grid((rows, cols), Affine(*record["cube"]["transform"]), self.grid.crs)
        is_turned = grid.rotated and not self.grid.rotated
        if (north_up_grid(grid) if is_turned else grid).shape != self.grid.shape:
            raise InputError(
                "The maps were placed by the cube's lookup table, and the cube is no longer where it was. "
                "Give the reference in map coordinates, not in rows and columns."
            )
        return grid if is_turned else self.grid


def with_cells(values: Floats, window: Window) -> Floats:
    """(rows, cols, bands) values with each pixel's row and column as two more bands, where it has a value."""
    cells = np.moveaxis(np.mgrid[window.slices], 0, -1)
    return np.concatenate([values, np.where(np.isnan(values).all(axis=-1, keepdims=True), np.nan, cells)], axis=-1)


@contextmanager
def open_results(results: Any) -> Iterator[Results]:
    if not isinstance(results, Maps | str | os.PathLike):
        raise InputError(f"The results must be a folder, a Run or a Result, not a {type(results).__name__}.")
    if batch_record(results):
        yield joined(Fractions.of(Stack.of(results)))
        return
    result = results if isinstance(results, Maps) else read_stored(results, with_maps=False)
    with ExitStack() as stack:
        yield _in_memory(result) if result.layers else _in_files(result, existing(results), stack)


def joined(fractions: Fractions) -> Results:
    result = Maps({}, fractions.outputs, fractions.library, record=fractions.described())
    read = lru_cache(1)(fractions.read)
    return Results(
        result, fractions.grid, lambda name, own: read(own)[name].transpose(1, 2, 0), (TILE, TILE), fractions
    )


def _in_memory(result: Maps) -> Results:
    if result.step > 1:
        raise InputError("A preview holds only some of the pixels. Give the run itself.")
    placed, is_image = result.on_map(), result.rmse.ndim == 2
    shape = placed.rmse.shape if is_image else (1, result.rmse.size)
    grid = placed.grid if is_image and placed.grid else Grid((shape[0], shape[1]))
    return Results(result, grid, lambda name, window: placed.layers[name].reshape(*shape, -1)[window.slices])


def _in_files(result: Maps, folder: Path, stack: ExitStack) -> Results:
    counts = {output.name: len(output.band_names) for output in result.outputs}

    @cache
    def dataset(name: str) -> Any:
        with reading(path := existing(folder / f"{name}.tif")):
            opened = stack.enter_context(open_dataset(path))
            if opened.count != counts[name] or (name != "abundances" and opened.shape != maps.shape):
                raise InputError("It has been changed since unmix wrote it.")
            return opened

    def read(name: str, window: Window) -> Array:
        with reading(folder / f"{name}.tif"):
            return np.asarray(dataset(name).read(window=window.ranges).transpose(1, 2, 0))

    maps = dataset("abundances")
    return Results(result, grid_of(maps), read, maps.block_shapes[0])
