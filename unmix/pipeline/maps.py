"""The pass that unmixes a cube into GeoTIFFs, keeping only totals and a preview in memory."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unmix.core.arrays import Array
from unmix.core.grid import Window
from unmix.core.result import NO_PIXEL
from unmix.core.workers import Workers
from unmix.formats.geotiff import MapWriter
from unmix.models.base import Layers
from unmix.pipeline.in_memory import empty_maps
from unmix.pipeline.job import Job
from unmix.pipeline.tally import Tally
from unmix.report.colours import dominant_legend, to_rgb
from unmix.screening.pixels import Status

UNWRITTEN_LAYERS = ("colour", "excess")
PREVIEW_PIXELS, PREVIEW_VALUES = 250_000, 4_000_000


@dataclass(frozen=True, eq=False)
class Block:
    window: Window
    layers: Layers
    """(bands, rows, cols), in the files' types."""
    tally: Tally


def map_bands(job: Job) -> dict[str, tuple[str, ...]]:
    """The GeoTIFFs of a run, with the names of their bands."""
    written = {name: bands for name, bands in job.layers.items() if name not in UNWRITTEN_LAYERS}
    return written | {"dominant": ("dominant material",)}


def _storage(job: Job, layer: str) -> tuple[str, float]:
    if layer == "dominant":
        return "uint8" if len(job.model.names) < 255 else "uint16", 0
    return ("int32", NO_PIXEL) if layer == "models" else ("float32", np.nan)


def solve_block(shared: tuple[Job, float], window: Window) -> Block:
    job, threshold = shared
    tally, maps = Tally(), {}
    for part, layers, status in job.solve(window):
        tally.add(Tally.of(layers, status, part.moved(window.row, window.col), job.cube.grid, threshold))
        layers["dominant"] = _dominant(layers["abundances"][: len(job.model.names)], status)
        for name, values in layers.items():
            if name not in maps:
                maps[name] = np.empty((len(values), window.height, window.width), _storage(job, name)[0])
            maps[name][:, *part.slices] = values.reshape(-1, part.height, part.width)
    return Block(window, maps, tally)


def _dominant(abundances: Array, status: Array) -> Array:
    """The largest material's number from 1; one more than the last where no model fits; 0 for no pixel."""
    number, largest = np.full(len(status), len(abundances) + 1), np.full(len(status), -np.inf)
    for index, values in enumerate(abundances, 1):
        np.copyto(number, index, where=values > largest)
        largest = np.fmax(largest, values)
    return np.where(status == Status.VALID.value, number, 0)[None]


@contextmanager
def writing_maps(
    job: Job, threshold: float, folder: Path, workers: Workers
) -> Iterator[tuple[Tally, dict[str, Array], int]]:
    """Unmix, then yield the totals, the preview and its step while other threads compress the maps."""
    grid, settings = job.cube.grid, job.model.settings
    most = min(PREVIEW_PIXELS, PREVIEW_VALUES // sum(map(len, job.layers.values())))
    step = math.ceil(math.sqrt(math.prod(grid.shape) / most))
    preview = empty_maps(job, (-(-grid.shape[0] // step), -(-grid.shape[1] // step)), np.float32)
    tally, windows, writers = Tally(), job.windows(), {}
    try:
        for name, bands in map_bands(job).items():
            writers[name] = MapWriter(folder / f"{name}.tif", grid, bands, *_storage(job, name))
        for block in workers.map(solve_block, (job, threshold), windows, "Unmixing", job.cube.bytes_in(windows)):
            tally.add(block.tally)
            for name, writer in writers.items():
                writer.write(block.window, block.layers[name])
            top, left = -(-block.window.row // step), -(-block.window.col // step)
            for name, target in preview.items():
                kept = block.layers[name][
                    :, top * step - block.window.row :: step, left * step - block.window.col :: step
                ]
                target[top : top + kept.shape[1], left : left + kept.shape[2]] = kept.transpose(1, 2, 0)

        legend = dominant_legend(job.model.names, settings.model == "mesma")
        palettes = {"dominant": {0: (0, 0, 0, 0)} | {value: (*to_rgb(colour), 255) for value, _, colour in legend}}
        with ThreadPoolExecutor(1 if settings.report else min(settings.threads or 2, 2)) as pool:
            finishing = [
                pool.submit(writer.finish, settings.north_up, palettes.get(name)) for name, writer in writers.items()
            ]
            yield tally, preview, step
            for future in finishing:
                future.result()
    finally:
        for writer in writers.values():
            writer.close()
