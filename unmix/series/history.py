"""One pixel of a batch or a composite: its fractions through time."""

from contextlib import suppress
from typing import Any

import numpy as np

from unmix.data.grid import Window
from unmix.results.inspection import Pixel, Where, locate
from unmix.results.reader import Results
from unmix.results.stack import Stack, batch_record
from unmix.series.fractions import Fractions
from unmix.utils.errors import UnmixError


def inspect_history(estimates: Results, where: Where, results: Any) -> Pixel:
    """The fractions are the typical ones. No single spectrum stands behind them."""
    result, grid, (top, left) = estimates.result, estimates.grid, (estimates.window or Window(0, 0, 0, 0))[:2]
    if where.pixel is None:  # coordinates are found on the maps, which hold only the window
        row, col = np.add(locate(where, grid, grid.whole, estimates), (top, left)).tolist()
    else:
        row, col = locate(where, grid, estimates.window or grid.whole, estimates)
    cell = Window(row - top, col - left, 1, 1)
    values = {own.name: estimates.read(own.name, cell).ravel().tolist() for own in result.outputs}
    named = {
        key: dict(zip(result.names, values[key], strict=True)) for key in ("abundances", "uncertainty") if key in values
    }
    days, history, notes = [], {}, ["For its spectrum and fit, inspect the folder of one scene."]
    with suppress(UnmixError):  # the scenes of a composite may have gone, or have no dates
        stack = Stack.of(results if batch_record(results) else result.record["composite"]["scenes"])
        series = Fractions(stack, grid, result.library)
        met, fractions = series.of_dates(cell)
        days = [series.days[index] for index in met]
        history = dict(zip(series.materials, fractions[: len(met), :, 0, 0].T.astype(float), strict=True))
    if np.isnan(values["abundances"]).any():
        notes.insert(0, "It has no result: no scene is clear there.")
    centre, nothing = (
        grid.locate(np.array([cell.row]), np.array([cell.col])),
        np.full(result.library.bands.count, np.nan),
    )
    position = None if centre is None else (float(centre[0, 0]), float(centre[0, 1]))
    outputs = {name: float(values[name][0]) for name in ("rmse", "dates")}
    found = (named["abundances"], named.get("uncertainty"), outputs, result.library.bands, nothing, nothing)
    return Pixel(row, col, None, position, *found, tuple(notes), tuple(days), history)
