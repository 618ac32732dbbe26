"""All scenes of a batch as one virtual raster, with the materials' names and styles."""

import hashlib
import json
import math
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from affine import Affine

from unmix.data.grid import Grid, apply
from unmix.pipeline.single import Run
from unmix.results.stack import SceneMaps, Stack
from unmix.series.scene_table import largest_first, material_names
from unmix.utils.errors import InputError, UnmixError
from unmix.write.colours import MOST_SHOWN
from unmix.write.placing import north_up_grid
from unmix.write.styles import LAYER_FILE, fractions_style, layer_file
from unmix.write.templating import render

MOSAIC, STYLE = "abundances.vrt", "abundances.qml"
MOSAIC_FILES = (MOSAIC, STYLE, LAYER_FILE)
TURNED = ".north_up"  # a folder for the warped views of rotated scenes
MOST_PIXELS = 2**31 - 1  # along a side, which is GDAL's limit


@dataclass(frozen=True)
class _Source:
    file: str
    grid: Grid
    names: list[str]


def mosaic_files(folder: Path, runs: dict[str, Run]) -> tuple[dict[str, bytes], str | None]:
    """The content of each file or, if there are none, the reason. It is the same as long as the runs are."""
    shutil.rmtree(folder / TURNED, ignore_errors=True)
    try:
        sources = _sources(folder, runs)
        grid = _covering([source.grid for source in sources])
    except UnmixError as error:
        return {}, str(error)
    names = material_names(runs.values())
    shown = sorted(map(names.index, largest_first(runs.values())[:MOST_SHOWN]))
    # GDAL draws the last source on top.
    placed = [(source, _box(source.grid, grid)) for source in reversed(sources)]
    made_from = hashlib.sha256(json.dumps([run.record for run in runs.values()]).encode()).hexdigest()
    return {
        MOSAIC: render("mosaic.vrt", grid=grid, names=names, sources=placed, made_from=made_from),
        STYLE: render("style.qml", **fractions_style(len(names))),
        LAYER_FILE: layer_file(MOSAIC, names, shown, grid.crs, next(iter(runs.values())).record["batch"]),
    }, None


def _sources(folder: Path, runs: dict[str, Run]) -> list[_Source]:
    if unplaced := [name for name, run in runs.items() if not run.record["cube"]["crs"]]:
        raise InputError(f"{unplaced[0]} has no coordinate system.")
    scenes = [SceneMaps.of(folder / name, name) for name in runs]
    if scenes and all(scene.day for scene in scenes) and Stack(scenes, {}).is_series:
        raise InputError("The scenes are dates of one place. unmix composite joins those of a period.")
    if not scenes or any(scene.grid.crs != scenes[0].grid.crs for scene in scenes):
        raise InputError("The scenes share no coordinate system. unmix composite joins them.")
    sources = [_Source(f"{scene.name}/abundances.tif", scene.grid, list(scene.names)) for scene in scenes]
    return [_turned(folder, source, number) if source.grid.rotated else source for number, source in enumerate(sources)]


def _turned(folder: Path, source: _Source, number: int) -> _Source:
    """A plain VRT cannot turn a source, but it can hold a warped one."""
    grid, file = north_up_grid(source.grid), f"{TURNED}/{number}.vrt"
    assert source.grid.transform is not None and grid.transform is not None
    inverses = {"source_inverse": ~source.grid.transform, "inverse": ~grid.transform}
    (folder / TURNED).mkdir(exist_ok=True)
    (folder / file).write_bytes(render("warped.vrt", grid=grid, source=source, **inverses))
    return _Source(file, grid, source.names)


def _covering(grids: list[Grid]) -> Grid:
    """With the finest pixels of any, and on the first one's lattice."""
    from rasterio.transform import array_bounds

    west, south, east, north = np.transpose([array_bounds(*grid.shape, grid.transform) for grid in grids])
    rows, cols = np.transpose([grid.shape for grid in grids])
    width, height = ((east - west) / cols).min(), ((north - south) / rows).min()
    left = west[0] - width * math.ceil((west[0] - west.min()) / width - 1e-6)
    top = north[0] + height * math.ceil((north.max() - north[0]) / height - 1e-6)
    shape = math.ceil((top - south.min()) / height - 1e-6), math.ceil((east.max() - left) / width - 1e-6)
    if max(shape) > MOST_PIXELS:
        raise InputError("The scenes lie too far apart for one raster.")
    return Grid(shape, Affine(*map(float, (width, 0, left, 0, -height, top))), grids[0].crs)


def _box(own: Grid, whole: Grid) -> list[float]:
    """A source's left, top, width and height, in the mosaic's pixels."""
    assert own.transform is not None and whole.transform is not None
    corners = apply(own.transform, np.array([0, own.shape[1]]), np.array([0, own.shape[0]]))
    (left, right), (top, bottom) = apply(~whole.transform, *corners)
    return [round(float(value), 6) for value in (left, top, right - left, bottom - top)]
