"""The driver's tiles, gathered into arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from unmix.data.grid import Window
from unmix.data.maps import Example
from unmix.pipeline.job import Job
from unmix.pipeline.margins import Margins
from unmix.pipeline.result import Result
from unmix.pipeline.tiles import plan_windows, solve_window
from unmix.pipeline.verdict.tally import Tally
from unmix.utils.arrays import Array, bands_last
from unmix.utils.workers import Workers


def solve_all(job: Job, workers: Workers, poor_rmse: float | None = None) -> tuple[dict[str, Array], Tally]:
    """Every output as (rows, cols, bands); and their totals, if there is an RMSE to judge them by."""
    shape, windows, total = job.cube.grid.shape, plan_windows(job, workers), Tally()
    maps = {output.name: np.empty((*shape, len(output.band_names)), output.memory_type) for output in job.outputs}
    margins = Margins()

    def fill(job: Job, window: Window) -> list[Tally]:
        tallies = []
        for tile in solve_window(job, window, margins):
            for name, layer in tile.layers.items():
                bands_last(layer.reshape(-1, *tile.window[2:]), maps[name][tile.window.slices])
            tallies += [] if poor_rmse is None else [job.tally(tile, poor_rmse)]
        return tallies

    for tallies in workers.map(fill, job, windows, item_bytes=job.cube.bytes_in(windows)):
        for tally in tallies:
            total.add(tally)
    return maps, total


def as_result(job: Job, maps: dict[str, Array], record: Mapping[str, Any], step: int = 1) -> Result:
    """Wrap (rows, cols, bands) maps, which keep the cube's rows and columns."""
    layers = {output.name: maps[output.name] if output.bands else maps[output.name][..., 0] for output in job.outputs}
    notes = (*job.notes, *job.dropped_notes)
    return Result(
        layers, job.outputs, job.library, job.cube.grid, step=step, notes=notes, record=record, stored_model=job.stored
    )


def in_callers_layout(job: Job, result: Result) -> Result:
    if (layout := job.cube.layout) is None:
        return result
    layers = {name: layout.restore(values) for name, values in result.layers.items()}
    same_axes = len(layout.shape) == 2 and layout.order == (0, 1)
    return replace(result, layers=layers, labels=layout.labels, grid=result.grid if same_axes else None)


def with_examples(job: Job, result: Result, ends: Sequence[tuple[float, int, int]] = ()) -> Result:
    """Read the best, a typical and the worst pixel again. ``ends`` are the tally's two, which a preview may lack."""
    fitted = np.flatnonzero(np.isfinite(result.rmse))
    if not len(fitted):
        return result
    ranks = [0, len(fitted) // 2, len(fitted) - 1]
    chosen = fitted[np.argpartition(result.rmse.ravel()[fitted], ranks)[ranks]]
    places = (np.column_stack(np.divmod(chosen, result.rmse.shape[1])) * result.step).tolist()
    errors = result.rmse.ravel()[chosen].tolist()
    if ends:
        errors[::2], places[::2] = [abs(end[0]) for end in ends], [end[1:] for end in ends]
    stored = np.concatenate([job.cube.read_stored(Window(row, col, 1, 1))[0].copy() for row, col in places])
    observed = job.screen.physical(stored)
    both = np.array([observed, job.model.reconstruct(observed)]) * job.unit
    spectra = np.full((2, 3, job.cube.bands.count), np.nan)
    spectra[..., job.screen.used] = both
    examples = (
        Example(label, row, col, errors[index], *spectra[:, index])
        for index, (label, (row, col)) in enumerate(zip(("Best", "Typical", "Worst"), places, strict=True))
    )
    return replace(result, examples=tuple(examples))
