"""The driver's tiles, streamed into GeoTIFFs. Only totals and a preview stay in memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unmix.data.grid import Grid, Window
from unmix.data.outputs import Output
from unmix.kernels.simplex import in_steps
from unmix.models.base import Layers
from unmix.pipeline.job import Job
from unmix.pipeline.margins import Margins
from unmix.pipeline.tiles import plan_windows, solve_window
from unmix.pipeline.verdict.tally import Tally
from unmix.prepare.problem import Problem
from unmix.prepare.screening.rules import Status
from unmix.utils.arrays import Array, Bools, Ints
from unmix.utils.settings import Writing
from unmix.utils.workers import Workers
from unmix.write.colours import MOST_FURTHER, MOST_SHOWN, Legend, dominant_legend, to_rgb
from unmix.write.geotiff import MapWriter
from unmix.write.report.sketch import (
    MOST_PIXELS,
    PAGE_VALUES,
    TRAINING_PIXELS,
    Notable,
    Sketch,
    step_for,
    thinned_shape,
)

PREVIEW_PIXELS, PREVIEW_VALUES = 250_000, 4_000_000
PAGE_BANDS = 2 * MOST_SHOWN + MOST_FURTHER + 4
# What the maps of an estimate are rounded to. A power of two leaves the last bits of a float at zero. Fractions keep
# five decimals, so that they agree with those in memory.
ESTIMATE_STEPS = {"abundances": 2**17, "shade": 2**10, "uncertainty": 2**10}
DOMINANT, STATUS = "dominant", "pixel status"


@dataclass(frozen=True, eq=False)
class Block:
    window: Window
    layers: Layers
    """(bands, rows, cols), in the files' types."""
    tally: Tally
    sketched: list[tuple[Ints, Ints, Array]]


def map_names(outputs: Sequence[Output]) -> list[str]:
    """The GeoTIFFs that some outputs give, without their endings."""
    return [*(output.name for output in outputs if output.is_stored), DOMINANT]


def dominant(fractions: Array, valid: Bools) -> Array:
    """The largest material's number from 1; one more than the last where no model fits; 0 for no pixel."""
    number, largest = np.full(valid.shape, len(fractions) + 1), np.full(valid.shape, -np.inf)
    for index, values in enumerate(fractions, 1):
        np.copyto(number, index, where=values > largest)
        largest = np.fmax(largest, values)
    return np.where(valid, number, 0).astype(_dominant_type(len(fractions)))[None]


def _dominant_type(materials: int) -> str:
    return "uint8" if materials < 255 else "uint16"


class MapFiles(ExitStack):
    """A GeoTIFF for each output, and one of the dominant material."""

    def __init__(
        self,
        folder: Path,
        grid: Grid,
        outputs: Sequence[Output],
        materials: int,
        north_up: bool = False,
        threads: int = 1,
    ) -> None:
        super().__init__()
        layouts = {output.name: (output.band_names, output.dtype, output.nodata) for output in outputs}
        layouts[DOMINANT] = (("dominant material",), _dominant_type(materials), 0)
        self.writers = {
            name: self.enter_context(MapWriter(folder / f"{name}.tif", grid, *layouts[name], threads, north_up))
            for name in map_names(outputs)
        }

    def write(self, window: Window, layers: Layers) -> None:
        for name, writer in self.writers.items():
            writer.write(window, layers[name])

    def finish(self, legend: Legend) -> None:
        palette = {0: (0, 0, 0, 0)} | {value: (*to_rgb(colour), 255) for value, _, colour in legend}
        for name, writer in self.writers.items():
            writer.finish(palette if name == DOMINANT else None)


def solve_block(shared: tuple[Job, float, Sketch | None, Margins], window: Window) -> Block:
    job, threshold, sketch, margins = shared
    tally, size, sketched = Tally(), (window.height, window.width), []
    maps = {output.name: np.empty((len(output.band_names), *size), output.dtype) for output in job.outputs}
    maps[DOMINANT] = np.empty((1, *size), _dominant_type(len(job.model.materials)))
    maps[STATUS] = np.empty((1, *size), np.uint8)
    for tile in solve_window(job, window, margins):
        if job.model.is_estimate and job.cube.has_neighbours:
            for name in ESTIMATE_STEPS.keys() & tile.layers.keys():
                tile.layers[name] = in_steps(tile.layers[name], ESTIMATE_STEPS[name], keep_sums=name == "abundances")
        tally.add(job.tally(tile, threshold))
        sketched += [sketch.of_tile(tile, job.model, job.screen)] if sketch else []
        largest = dominant(tile.layers["abundances"][: len(job.model.materials)], tile.status == Status.VALID.value)
        part = tile.window.moved(-window.row, -window.col)
        for name, values in (tile.layers | {DOMINANT: largest, STATUS: tile.status}).items():
            maps[name][:, *part.slices] = values.reshape(-1, part.height, part.width)
    return Block(window, maps, tally, sketched)


def preview_step(job: Job) -> int:
    """A table's preview is whole, since its files are written from it."""
    bands = sum(len(output.band_names) for output in job.outputs)
    most = min(PREVIEW_PIXELS, PREVIEW_VALUES // bands, PAGE_VALUES // (min(bands, PAGE_BANDS) + 2))
    return step_for(job.cube.grid.shape, max(most, 1)) if job.cube.has_neighbours else 1


def sketch_for(job: Job, problem: Problem) -> Sketch:
    step = step_for(shape := job.cube.grid.shape, MOST_PIXELS, preview_step(job))
    return Sketch.of(job.model, problem.sample(TRAINING_PIXELS), shape, step)


class Preview:
    """Every output as (rows, cols, bands), on one row and column in ``step``; and what else a page shows."""

    def __init__(self, job: Job, sketch: Sketch | None) -> None:
        shape = job.cube.grid.shape
        self.step, self.tally = preview_step(job), Tally()
        size = thinned_shape(shape, self.step)
        self.maps = {own.name: np.empty((*size, len(own.band_names)), own.dtype) for own in job.outputs}
        self.status = np.empty((*size, 1), np.uint8)
        self.codes = sketch.empty(thinned_shape(shape, sketch.step)) if sketch else np.empty((0, 0))
        self.notable: dict[int | str, Notable] = {}
        """The best and the worst pixel, and that with the most of each material, which thinning would miss."""
        self._largest = np.zeros(self.maps["abundances"].shape[-1])

    def add(self, block: Block) -> None:
        step, window = self.step, block.window
        top, left = -(-window.row // step), -(-window.col // step)
        for name, target in (self.maps | {STATUS: self.status}).items():
            kept = block.layers[name][:, top * step - window.row :: step, left * step - window.col :: step]
            target[top : top + kept.shape[1], left : left + kept.shape[2]] = kept.transpose(1, 2, 0)
        for rows, cols, codes in block.sketched:
            self.codes[rows, cols] = codes
        self.tally.add(block.tally)
        if block.sketched and block.tally.modelled:
            self._keep_notable(block)

    def _keep_notable(self, block: Block) -> None:
        def keep(key: int | str, row: int, col: int) -> None:
            inside = row - block.window.row, col - block.window.col
            self.notable[key] = Notable(row, col, {name: block.layers[name][:, *inside].copy() for name in self.maps})

        fractions = block.layers["abundances"]
        largest = np.fmax.reduce(fractions, axis=(1, 2))
        for index in np.flatnonzero(largest > self._largest).tolist():
            row, col = divmod(int(np.argmax(fractions[index] == largest[index])), block.window.width)
            keep(index, row + block.window.row, col + block.window.col)
        self._largest = np.fmax(self._largest, largest)
        for end in ("best", "worst"):
            if (own := getattr(block.tally, end)) == getattr(self.tally, end):
                keep(end, *own[1:])


@contextmanager
def unmixing(
    job: Job,
    threshold: float,
    sketch: Sketch | None,
    folder: Path,
    workers: Workers,
    writing: Writing,
    confirm: Callable[[Tally], None],
) -> Iterator[Preview]:
    """Unmix, then yield the preview while another thread finishes the maps. A table has only its whole preview."""
    windows, materials = plan_windows(job, workers), job.model.materials
    preview, shared = Preview(job, sketch), (job, threshold, sketch, Margins())
    blocks = workers.map(solve_block, shared, windows, "Unmixing", job.cube.bytes_in(windows))
    if not job.cube.has_neighbours:
        for block in blocks:
            preview.add(block)
        confirm(preview.tally)
        yield preview
        return
    with MapFiles(folder, job.cube.grid, job.outputs, len(materials), writing.north_up, workers.count) as files:
        for block in blocks:
            files.write(block.window, block.layers)
            preview.add(block)
        confirm(preview.tally)
        with ThreadPoolExecutor(1) as pool:
            finishing = pool.submit(files.finish, dominant_legend(materials, job.model.may_leave_unmodelled))
            yield preview
            finishing.result()
