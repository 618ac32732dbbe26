"""The one driver. It reads a window with the model's halo around it, and applies the model tile by tile.

Memory, files and Dask are all fed by `solve_window`, so they cannot disagree.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unmix.core.arrays import Array
from unmix.core.errors import InputError
from unmix.core.workers import Workers
from unmix.data.grid import Window
from unmix.data.maps import Tile
from unmix.data.outputs import Output
from unmix.models.base import Layers
from unmix.pipeline.job import COLOUR, Job
from unmix.prepare.pixels import Pixels, cut_into_tiles, status_by_place
from unmix.prepare.screen import Status

MANY_OUTPUT_BANDS = 64  # beyond it, the outputs outweigh the input
FEWEST_BLOCK_PIXELS = 2000
ROWS_PER_HALO = 8  # so that the margins add at most a quarter to the rows


def plan_windows(job: Job, workers: Workers) -> list[Window]:
    """The windows that are read, one for each task. None lies in two images of a stack."""
    cube, model, block_pixels = job.cube, job.model, workers.block_pixels
    if block_pixels is None:
        block_pixels = cube.block_pixels
        if sum(len(output.band_names) for output in job.outputs) > MANY_OUTPUT_BANDS:
            block_pixels = model.tile_pixels
        # Every thread gets as many windows, and at least two, so that none stands idle.
        pixels = math.prod(cube.grid.shape)
        each = max(math.ceil(pixels / (workers.count * block_pixels)), 2)
        block_pixels = min(block_pixels, max(math.ceil(pixels / (workers.count * each)), FEWEST_BLOCK_PIXELS))
    if not model.halo:
        return cube.blocks(block_pixels)
    rows, height = cube.shape[0], cube.image_height
    return [
        Window(top, window.col, bottom - top, window.width)
        for window in cube.blocks(block_pixels, ROWS_PER_HALO * model.halo)
        for image in range(window.row // height * height, min(window.row + window.height, rows), height)
        for top, bottom in [(max(window.row, image), min(window.row + window.height, image + height))]
    ]


def solve_window(job: Job, window: Window) -> Iterator[Tile]:
    """Read a window once, and yield its tiles."""
    if wide := job.surroundings:
        for tile in solve_window(job.in_surroundings(wide), window.moved(*wide.origin)):
            yield replace(tile, window=tile.window.moved(-wide.origin[0], -wide.origin[1]))
        return
    cube, halo, height = job.cube, job.model.halo, job.cube.image_height
    read = _grown(window, halo, Window(window.row // height * height, 0, height, cube.shape[1])) if halo else window
    stored, placed = cube.read_stored(read), status_by_place(cube, job.screen, read)
    stated = job.uncertainty[0].read_stored(read) if job.uncertainty else None
    inner = window.moved(-read.row, -read.col)
    for part in cut_into_tiles(window, job.model.tile_pixels, ROWS_PER_HALO * halo or 1):
        part = part.moved(inner.row, inner.col)
        given = _grown(part, halo, Window(0, 0, read.height, read.width))
        pixels = Pixels(stored[given.slices], job.screen, None if placed is None else placed[given.slices])
        if stated is not None and job.uncertainty:
            pixels.uncertainty = Pixels(stated[given.slices], job.uncertainty[1])
        placed_at, kept = part.moved(read.row, read.col), part.moved(-given.row, -given.col)
        yield Tile(placed_at, *_apply(job, pixels, kept), stored[part.slices])


def _apply(job: Job, pixels: Pixels, kept: Window) -> tuple[Layers, Array]:
    def without_halo(values: Array) -> Array:
        inner = values.reshape(len(values), *pixels.shape)[:, *kept.slices]
        return inner.reshape(len(values), kept.height * kept.width)

    given = job.model.apply(pixels)
    if job.colour_bands:
        given[COLOUR.name] = np.array([pixels.band(band) for band in job.colour_bands])
    status = without_halo(pixels.status[None])[0]
    valid, layers = status == Status.VALID.value, {}
    for output in job.outputs:
        values = without_halo(_checked(given, output, pixels.count))
        if output.role == "rmse" and job.unit != 1:
            values = values * job.unit
        layers[output.name] = values if valid.all() else np.where(valid, values, np.array(output.nodata))
    return layers, status


def _checked(layers: Layers, output: Output, count: int) -> Array:
    expected = (len(output.band_names), count)
    values = np.atleast_2d(layers.get(output.name, ()))
    if values.shape != expected:
        raise InputError(f"The model must give '{output.name}' as (bands, pixels), {expected}, not {values.shape}.")
    return values


def _grown(window: Window, margin: int, within: Window) -> Window:
    (top, bottom), (left, right) = (
        (max(start - margin, least), min(stop + margin, most))
        for (start, stop), (least, most) in zip(window.ranges, within.ranges, strict=True)
    )
    return Window(top, left, bottom - top, right - left)
