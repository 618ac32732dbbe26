"""Unmix a cube window by window, and pass the results on to GeoTIFFs. Only totals and a preview stay in memory."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unmix.data.grid import Window
from unmix.data.maps import Tile
from unmix.kernels.simplex import round_to_steps
from unmix.models.base import Layers
from unmix.pipeline.job import Job
from unmix.pipeline.tiles import MarginCache, plan_windows, solve_window
from unmix.pipeline.verdict.tally import Tally
from unmix.prepare.problem import Problem
from unmix.prepare.screening.rules import Status
from unmix.utils.arrays import Array, Ints
from unmix.utils.workers import Workers
from unmix.write.colours import MOST_FURTHER_BANDS, MOST_SHOWN_MATERIALS
from unmix.write.map_files import DOMINANT, MapFiles, dominant_dtype, dominant_material
from unmix.write.report.sketch import (
    MOST_PAGE_VALUES,
    MOST_SKETCH_PIXELS,
    TRAINING_PIXELS,
    NotablePixel,
    Sketch,
    thinned_shape,
    thinning_step,
)

PREVIEW_PIXELS = 250_000
PREVIEW_VALUES = 4_000_000
# The report shows fractions with their error bars, further outputs, three colours and the RMSE.
MOST_PAGE_BANDS = 2 * MOST_SHOWN_MATERIALS + MOST_FURTHER_BANDS + 4
# The maps of an estimate are rounded to so many steps. A power of two leaves the last bits of a float at zero, which
# compresses well. Fractions keep five decimals, so that they agree with those in memory.
ESTIMATE_STEPS = {"abundances": 2**17, "shade": 2**10, "uncertainty": 2**10}
STATUS = "pixel status"


class _Task(NamedTuple):
    """What every window of a pass shares."""

    job: Job
    poor_rmse: float
    sketch: Sketch | None
    margins: MarginCache


@dataclass(frozen=True, eq=False)
class _Block:
    """The results for one window.

    Attributes
    ----------
    window : Window
        The block's place in the cube.
    layers : dict of str to ndarray
        Each output, the dominant material and the status, as (bands, rows, cols) in the types of the files.
    tally : Tally
        The block's totals.
    sketched : list
        For each tile, the rows and columns of its pixels in the report's sketch, and their codes.
    """

    window: Window
    layers: Layers
    tally: Tally
    sketched: list[tuple[Ints, Ints, Array]]


def stream_results(
    job: Job, workers: Workers, poor_rmse: float, sketch: Sketch | None, map_files: MapFiles | None
) -> "Preview":
    """Unmix all windows on the workers, write each to the map files as it arrives, and return the preview."""
    windows = plan_windows(job, workers)
    task = _Task(job, poor_rmse, sketch, MarginCache())
    preview = Preview(job, sketch)
    for block in workers.map(_solve_block, task, windows, "Unmixing", job.cube.bytes_in(windows)):
        if map_files is not None:
            map_files.write(block.window, block.layers)
        preview.add(block)
    return preview


def _solve_block(task: _Task, window: Window) -> _Block:
    """Unmix one window. This runs on a worker."""
    job = task.job
    material_count = len(job.model.materials)
    size = (window.height, window.width)
    layers = {output.name: np.empty((len(output.band_names), *size), output.dtype) for output in job.outputs}
    layers[DOMINANT] = np.empty((1, *size), dominant_dtype(material_count))
    layers[STATUS] = np.empty((1, *size), np.uint8)
    block = _Block(window, layers, Tally(), sketched=[])

    for tile in solve_window(job, window, task.margins):
        if job.model.is_estimate and job.cube.has_neighbours:
            _round_estimates(tile)
        block.tally.add(job.tally(tile, task.poor_rmse))
        if task.sketch is not None:
            block.sketched.append(task.sketch.of_tile(tile, job.model, job.screen))

        is_valid = tile.status == Status.VALID.value
        dominant = dominant_material(tile.layers["abundances"][:material_count], is_valid)
        place = tile.window.moved(-window.row, -window.col)
        for name, values in (tile.layers | {DOMINANT: dominant, STATUS: tile.status}).items():
            layers[name][:, *place.slices] = values.reshape(-1, place.height, place.width)
    return block


def _round_estimates(tile: Tile) -> None:
    """Drop the digits that an estimate cannot know. The fractions still sum to one."""
    for name, steps in ESTIMATE_STEPS.items():
        if name in tile.layers:
            tile.layers[name] = round_to_steps(tile.layers[name], steps, keep_sums=name == "abundances")


def sketch_for(job: Job, problem: Problem) -> Sketch:
    """Prepare the compressed copy of some pixels' fits that the report shows. Its pixels are among the preview's."""
    shape = job.cube.grid.shape
    step = thinning_step(shape, MOST_SKETCH_PIXELS, _preview_step(job))
    return Sketch.of(job.model, problem.sample(TRAINING_PIXELS), shape, step)


def _preview_step(job: Job) -> int:
    """Choose the step between the preview's rows and columns, which bounds its memory and the size of the report."""
    if not job.cube.has_neighbours:
        return 1  # A table's files are written from its preview.
    bands = job.output_band_count
    page_values_per_pixel = min(bands, MOST_PAGE_BANDS) + 2
    most_pixels = min(PREVIEW_PIXELS, PREVIEW_VALUES // bands, MOST_PAGE_VALUES // page_values_per_pixel)
    return thinning_step(job.cube.grid.shape, max(most_pixels, 1))


class Preview:
    """A thinned copy of the maps, with the totals of the whole scene and what else the report shows.

    Attributes
    ----------
    step : int
        The preview holds one row and one column in so many.
    maps : dict of str to ndarray
        Each output as (rows, cols, bands).
    status : ndarray
        Each pixel's `Status`, as (rows, cols, 1).
    tally : Tally
        The totals over all pixels.
    codes : ndarray
        The sketch's code for each of its pixels.
    notable : dict
        The "best" and the "worst" pixel, and by each material's index the pixel that has most of it. Thinning would
        miss these.
    """

    def __init__(self, job: Job, sketch: Sketch | None) -> None:
        shape = job.cube.grid.shape
        self.step = _preview_step(job)
        size = thinned_shape(shape, self.step)
        self.maps = {output.name: np.empty((*size, len(output.band_names)), output.dtype) for output in job.outputs}
        self.status = np.empty((*size, 1), np.uint8)
        self.tally = Tally()
        self.codes = np.empty((0, 0))
        if sketch is not None:
            self.codes = sketch.empty(thinned_shape(shape, sketch.step))
        self.notable: dict[int | str, NotablePixel] = {}
        self._largest_fractions = np.zeros(self.maps["abundances"].shape[-1])

    def add(self, block: _Block) -> None:
        """Take what the preview keeps of a block."""
        for name, target in self.maps.items():
            self._copy_thinned(block.layers[name], block.window, target)
        self._copy_thinned(block.layers[STATUS], block.window, self.status)
        for rows, cols, codes in block.sketched:
            self.codes[rows, cols] = codes
        self.tally.add(block.tally)
        if block.sketched and block.tally.modelled:
            self._keep_notable(block)

    def _copy_thinned(self, values: Array, window: Window, target: Array) -> None:
        """Copy those of a window's (bands, rows, cols) values that lie on the preview's rows and columns."""
        step = self.step
        top = math.ceil(window.row / step)
        left = math.ceil(window.col / step)
        kept = values[:, top * step - window.row :: step, left * step - window.col :: step]
        _, height, width = kept.shape
        target[top : top + height, left : left + width] = kept.transpose(1, 2, 0)

    def _keep_notable(self, block: _Block) -> None:
        """Keep the pixels of a block that outdo all earlier ones."""
        window = block.window
        fractions = block.layers["abundances"]
        largest = np.fmax.reduce(fractions, axis=(1, 2))
        for material in np.flatnonzero(largest > self._largest_fractions).tolist():
            first_pixel = int(np.argmax(fractions[material] == largest[material]))
            row, col = divmod(first_pixel, window.width)
            self.notable[material] = self._pixel_of(block, window.row + row, window.col + col)
        self._largest_fractions = np.fmax(self._largest_fractions, largest)

        best = self.tally.best_pixel
        if block.tally.best_pixel == best:
            self.notable["best"] = self._pixel_of(block, best.row, best.col)
        worst = self.tally.worst_pixel
        if block.tally.worst_pixel == worst:
            self.notable["worst"] = self._pixel_of(block, worst.row, worst.col)

    def _pixel_of(self, block: _Block, row: int, col: int) -> NotablePixel:
        """Copy all outputs at a row and column of the cube."""
        block_row = row - block.window.row
        block_col = col - block.window.col
        return NotablePixel(row, col, {name: block.layers[name][:, block_row, block_col].copy() for name in self.maps})
