"""Look at one pixel of a batch or a composite: its typical fractions, and its fractions through time."""

from datetime import date

import numpy as np

from unmix.data.grid import Window
from unmix.results.inspection import Location, Pixel, by_name, error_bars_by_name, locate, position_of
from unmix.results.results import Results
from unmix.results.scene_list import open_scenes
from unmix.series.fractions import FractionSeries
from unmix.series.typical import TypicalResults
from unmix.utils.arrays import Floats
from unmix.utils.errors import UnmixError


def inspect_history(results: Results, location: Location) -> Pixel:
    """Describe a pixel of several scenes. No single spectrum stands behind its fractions, so it has none."""
    cell = _cell_at(results, location)
    values = {output.name: results.read(output.name, cell).ravel() for output in results.outputs}
    try:
        days, history = _read_history(results, cell)
    except UnmixError:  # The scenes of a composite may have gone, or have no dates.
        days = []
        history = {}

    notes = []
    if np.isnan(values["abundances"]).any():
        notes.append("The pixel has no result: no scene is clear there.")
    notes.append("For the pixel's spectrum and fit, inspect the folder of one scene.")

    top, left = results.placement.origin
    no_spectrum = np.full(results.library.bands.count, np.nan)
    return Pixel(
        row=cell.row + top,
        col=cell.col + left,
        name=None,
        position=position_of(results.grid, cell.row, cell.col),
        fractions=by_name(results, values["abundances"]),
        uncertainty=error_bars_by_name(results, values),
        outputs={name: float(values[name][0]) for name in ("rmse", "dates")},
        bands=results.library.bands,
        spectrum=no_spectrum,
        fit=no_spectrum,
        notes=tuple(notes),
        dates=tuple(days),
        history=history,
    )


def _cell_at(results: Results, location: Location) -> Window:
    """Find a location on the maps. They hold only any window, whereas a row and a column count in the whole cube."""
    grid = results.grid
    if location.pixel is None:
        row, col = locate(location, grid, grid.whole, results)
        return Window(row, col, 1, 1)
    row, col = locate(location, grid, results.placement.window or grid.whole, results)
    top, left = results.placement.origin
    return Window(row - top, col - left, 1, 1)


def _read_history(results: Results, cell: Window) -> tuple[list[date], dict[str, Floats]]:
    """Read the dates that cover a cell, and each material's fractions on them."""
    if isinstance(results, TypicalResults):
        series = results.series
    else:
        series = FractionSeries(open_scenes(results.record["composite"]["scenes"]), results.grid, results.library)
    date_indices, values = series.read_dates(cell)
    days = [series.days[index] for index in date_indices]
    fractions = values[: len(days), :, 0, 0].T.astype(float)
    return days, dict(zip(series.materials, fractions, strict=True))
