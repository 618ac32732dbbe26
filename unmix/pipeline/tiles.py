"""The one driver. It reads a window with the model's halo around it, and applies the model tile by tile.

Memory, files and Dask are all fed by `solve_window`, so they cannot disagree.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unmix.data.cube import BLOCK_BYTES
from unmix.data.grid import Window
from unmix.data.maps import Tile
from unmix.data.outputs import Output
from unmix.models.base import Layers
from unmix.pipeline.job import COLOUR, Job
from unmix.pipeline.margins import Margins
from unmix.prepare.pixels import Pixels, cut_into_tiles, status_by_place
from unmix.prepare.screening.rules import Status
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError
from unmix.utils.workers import Workers

MANY_OUTPUT_BANDS = 64  # beyond it, the outputs outweigh the input
FEWEST_BLOCK_PIXELS = 2000
ROWS_PER_HALO = 8  # so that the margins add at most a quarter to the rows


def plan_windows(job: Job, workers: Workers) -> list[Window]:
    """The windows that are solved, one for each task. None lies in two images of a stack."""
    cube, halo, block_pixels = job.cube, job.model.halo, workers.block_pixels
    if block_pixels is None:
        bands = sum(len(output.band_names) for output in job.outputs)
        block_pixels = BLOCK_BYTES // (cube.bands.count * cube.source.dtype.itemsize + 4 * bands)
        block_pixels = max(block_pixels, cube.block_pixels) if bands <= MANY_OUTPUT_BANDS else job.model.tile_pixels
        # Every thread gets as many windows, and at least two, so that none stands idle.
        pixels = math.prod(cube.grid.shape)
        each = max(math.ceil(pixels / (workers.count * block_pixels)), 2)
        block_pixels = min(block_pixels, max(math.ceil(pixels / (workers.count * each)), FEWEST_BLOCK_PIXELS))
    if not halo:
        return cube.blocks(block_pixels)

    def earlier(edge: int, first: int, last: int) -> int:
        """With its halo, a window then ends where the file's chunks do."""
        return last if edge >= last else max(edge - halo, first)

    height, windows = cube.image_height, []
    for block in cube.blocks(block_pixels, ROWS_PER_HALO * halo):
        left, right = (earlier(edge, 0, cube.shape[1]) for edge in block.ranges[1])
        for image in range(block.row // height * height, block.row + block.height, height):
            top, bottom = (earlier(edge, image, image + height) for edge in block.ranges[0])
            windows += [Window(top, left, bottom - top, right - left)] if bottom > top and right > left else []
    return windows


def solve_window(job: Job, window: Window, margins: Margins | None = None) -> Iterator[Tile]:
    """Read a window once, and yield its tiles."""
    if wide := job.surroundings:
        for tile in solve_window(job.in_surroundings(wide), window.moved(*wide.origin), margins):
            yield replace(tile, window=tile.window.moved(-wide.origin[0], -wide.origin[1]))
        return
    cube, halo, height = job.cube, job.model.halo, job.cube.image_height
    read = _grown(window, halo, Window(window.row // height * height, 0, height, cube.shape[1])) if halo else window
    stored, placed = (margins or Margins()).read(cube, read, 2 * halo), status_by_place(cube, job.screen, read)
    stated = job.uncertainty[0].read_stored(read) if job.uncertainty else None
    inner = window.moved(-read.row, -read.col)
    rows = min(max(math.isqrt(job.model.tile_pixels), ROWS_PER_HALO * halo), window.height) if halo else 1
    for part in cut_into_tiles(window, job.model.tile_pixels, rows):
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
    valid, is_whole, layers = status == Status.VALID.value, not status.any(), {}
    for output in job.outputs:
        values = without_halo(_checked(given, output, pixels.count))
        if output.role == "rmse" and job.unit != 1:
            values = values * job.unit
        layers[output.name] = values if is_whole else np.where(valid, values, np.array(output.nodata))
    return layers, status


def _checked(layers: Layers, output: Output, count: int) -> Array:
    expected = (len(output.band_names), count)
    values = np.atleast_2d(layers.get(output.name, ()))
    if values.shape != expected:
        raise InputError(f"The model must give '{output.name}' as (bands, pixels), {expected}, not {values.shape}.")
    return values


def _grown(window: Window, margin: int, within: Window) -> Window:
    return within.overlap(Window(window.row - margin, window.col - margin, *(size + 2 * margin for size in window[2:])))
