"""All scenes of a batch as one virtual raster, with the materials' names and styles."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from affine import Affine

from unmix.core.errors import InputError
from unmix.data.grid import Grid, apply
from unmix.formats.gdal import grid_of, open_dataset
from unmix.formats.geotiff import north_up_grid
from unmix.pipeline.scene_table import by_material, largest_first, material_names
from unmix.pipeline.single import Run
from unmix.report.colours import MOST_SHOWN
from unmix.report.qgis import LAYER_FILE, fractions_style, layer_file
from unmix.report.templating import render

MOSAIC, STYLE = "abundances.vrt", "abundances.qml"
MOSAIC_FILES = (MOSAIC, STYLE, LAYER_FILE)
TURNED = ".north_up"  # a folder for the warped views of rotated scenes
MOST_PIXELS = 2**31 - 1  # along a side, which is GDAL's limit


@dataclass(frozen=True)
class _Tile:
    file: str
    grid: Grid
    names: list[str]


def write_mosaic(folder: Path, runs: dict[str, Run]) -> tuple[tuple[str, ...], str | None]:
    """The files that were written or, if there are none, the reason."""
    import rasterio

    for name in MOSAIC_FILES:
        for ending in ("", ".aux.xml", ".ovr"):
            (folder / (name + ending)).unlink(missing_ok=True)
    shutil.rmtree(folder / TURNED, ignore_errors=True)
    try:
        tiles = _tiles(folder, runs)
        grid = _covering([tile.grid for tile in tiles])
    except (InputError, rasterio.RasterioIOError) as error:
        return (), str(error)
    names = material_names(runs.values())
    shown = sorted(map(names.index, largest_first(runs.values())[:MOST_SHOWN]))
    # GDAL draws the last source on top.
    placed = [(tile, _box(tile.grid, grid)) for tile in reversed(tiles)]
    (folder / MOSAIC).write_bytes(render("mosaic.vrt", grid=grid, names=names, tiles=placed))
    (folder / STYLE).write_bytes(render("style.qml", **fractions_style(len(names))))
    (folder / LAYER_FILE).write_bytes(layer_file(MOSAIC, names, shown, grid.crs))
    return MOSAIC_FILES, None


def _tiles(folder: Path, runs: dict[str, Run]) -> list[_Tile]:
    tiles = []
    for name, run in runs.items():
        if not run.record["cube"]["crs"]:
            raise InputError(f"{name} has no coordinate system.")
        with open_dataset(folder / name / "abundances.tif") as dataset:
            tiles.append(_Tile(f"{name}/abundances.tif", grid_of(dataset), list(by_material(run, "mean_abundance"))))
    if not tiles or any(tile.grid.crs != tiles[0].grid.crs for tile in tiles):
        raise InputError("The scenes share no coordinate system.")
    return [_turned(folder, tile, number) if tile.grid.rotated else tile for number, tile in enumerate(tiles)]


def _turned(folder: Path, tile: _Tile, number: int) -> _Tile:
    """A plain VRT cannot turn a source, but it can hold a warped one."""
    grid, file = north_up_grid(tile.grid), f"{TURNED}/{number}.vrt"
    assert tile.grid.transform is not None and grid.transform is not None
    inverses = {"source_inverse": ~tile.grid.transform, "inverse": ~grid.transform}
    (folder / TURNED).mkdir(exist_ok=True)
    (folder / file).write_bytes(render("warped.vrt", grid=grid, tile=tile, **inverses))
    return _Tile(file, grid, tile.names)


def _edges(grid: Grid) -> tuple[float, float, float, float]:
    """West, north, east and south."""
    assert grid.transform is not None
    (west, east), (north, south) = apply(grid.transform, np.array([0, grid.shape[1]]), np.array([0, grid.shape[0]]))
    return west, north, east, south


def _covering(grids: list[Grid]) -> Grid:
    """With the finest pixels of any, and on the first one's lattice."""
    west, north, east, south = np.transpose([_edges(grid) for grid in grids])
    width, height = (
        ((east - west) / [grid.shape[1] for grid in grids]).min(),
        ((north - south) / [grid.shape[0] for grid in grids]).min(),
    )
    left = west[0] - width * math.ceil((west[0] - west.min()) / width - 1e-6)
    top = north[0] + height * math.ceil((north.max() - north[0]) / height - 1e-6)
    shape = math.ceil((top - south.min()) / height - 1e-6), math.ceil((east.max() - left) / width - 1e-6)
    if max(shape) > MOST_PIXELS:
        raise InputError("The scenes lie too far apart for one raster.")
    return Grid(shape, Affine(*map(float, (width, 0, left, 0, -height, top))), grids[0].crs)


def _box(own: Grid, whole: Grid) -> list[float]:
    """A tile's left, top, width and height, in the mosaic's pixels."""
    assert whole.transform is not None
    west, north, east, south = _edges(own)
    (left, right), (top, bottom) = apply(~whole.transform, np.array([west, east]), np.array([north, south]))
    return [round(float(value), 6) for value in (left, top, right - left, bottom - top)]
