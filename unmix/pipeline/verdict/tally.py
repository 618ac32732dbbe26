"""Add up totals over a whole scene, tile by tile, and say where its poorly fitting pixels lie."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np

from unmix.data.grid import Grid, Window
from unmix.data.maps import Tile
from unmix.data.outputs import Output
from unmix.data.record import PoorFit, Region
from unmix.prepare.extremes import Highest
from unmix.prepare.screening.rules import Status
from unmix.utils.arrays import Array, Bools, Floats, Ints, has_value

CELLS_PER_SIDE = 6  # the scene is divided into cells, to say where the pixels of some kind lie

# A poor fit is reported if many pixels fit poorly, or if a few fit very poorly.
LEAST_POOR_SHARE = 0.02
LEAST_VERY_POOR_SHARE = 0.0005
FEWEST_VERY_POOR_PIXELS = 3
VERY_POOR_FACTOR = 3.0  # a very poor RMSE is this many times a poor one

BLACK_SHADE_FRACTION = 0.9
OPTIMAL_WITHIN = 1e-3  # a fraction this close to the optimum has reached it
AVERAGED_ROLES = ("quantity", "deviations")

Total = Any
"""An array of sums. In an empty tally it is the number 0, since the array's length is not yet known."""


class RankedPixel(NamedTuple):
    """A pixel of the cube, with the RMSE of its fit."""

    rmse: float
    row: int
    col: int


def _empty_cells() -> Ints:
    """Return a count of zero for each cell of the scene."""
    return np.zeros(CELLS_PER_SIDE**2, np.intp)


@dataclass
class Tally:
    """The totals of some pixels. `of` counts one tile, and `add` joins the tallies of tiles.

    Attributes
    ----------
    status_counts : ndarray
        The number of pixels of each `Status`.
    modelled : int
        The number of pixels that have fractions and an RMSE. The next four attributes cover only these pixels.
    abundance_sums : ndarray
        (fractions,) The sum of each fraction.
    areas : ndarray or None
        (fractions,) The area that each fraction covers, in m². None if the pixels' areas are unknown.
    majority_counts : ndarray
        (fractions,) The number of pixels in which each fraction is above one half.
    rmse_sum : float
        The sum of the pixels' RMSE.
    poor_by_cell, unmodelled_by_cell, black_by_cell : ndarray
        (cells,) The number of pixels that fit poorly, that are valid but have no result, and that are nearly all shade.
    very_poor : int
        The number of pixels that fit very poorly.
    output_totals : dict of str to ndarray
        For each output that is averaged, (2, bands) with each band's sum and then its number of values.
    not_optimal : int or None
        With ``iterations``, the number of pixels that have not reached the optimum. Otherwise None.
    largest_excess : float
        With ``iterations``, the largest distance of a fraction from the optimum.
    best_pixel, worst_pixel : RankedPixel
        The pixels with the least and the largest RMSE. Of equal pixels, the first in the scene is kept.
    extremes : Highest or None
        The extreme pixels, if the search for endmembers has asked for them.
    """

    status_counts: Total = 0
    modelled: int = 0
    abundance_sums: Total = 0
    areas: Floats | None = None
    majority_counts: Total = 0
    rmse_sum: float = 0
    poor_by_cell: Ints = field(default_factory=_empty_cells)
    unmodelled_by_cell: Ints = field(default_factory=_empty_cells)
    black_by_cell: Ints = field(default_factory=_empty_cells)
    very_poor: int = 0
    output_totals: dict[str, Floats] = field(default_factory=dict)
    not_optimal: int | None = None
    largest_excess: float = 0.0
    best_pixel: RankedPixel = RankedPixel(math.inf, 0, 0)
    worst_pixel: RankedPixel = RankedPixel(-math.inf, 0, 0)
    extremes: Highest | None = None

    @classmethod
    def of(cls, tile: Tile, outputs: Sequence[Output], grid: Grid, threshold: float) -> "Tally":
        """Count one tile of a scene with some ``grid``. A pixel fits poorly if its RMSE is above ``threshold``."""
        rmse = tile.layers["rmse"][0]
        abundances = tile.layers["abundances"]
        is_modelled = np.isfinite(rmse) & np.isfinite(abundances[0])
        is_unmodelled = (tile.status == Status.VALID.value) & ~is_modelled
        modelled = int(np.count_nonzero(is_modelled))
        if modelled == len(rmse):  # the usual case, which needs no masking
            rmse_sum = rmse.sum()
        else:
            rmse_sum = rmse.sum(where=is_modelled)
            abundances = np.where(is_modelled, abundances, 0)

        tally = cls(
            status_counts=_count_statuses(tile.status),
            modelled=modelled,
            abundance_sums=abundances.sum(axis=1),
            areas=_covered_areas(abundances, tile.window, grid),
            majority_counts=np.array([np.count_nonzero(fractions > 0.5) for fractions in abundances]),
            rmse_sum=rmse_sum,
            poor_by_cell=_count_by_cell(rmse > threshold, tile.window, grid),
            unmodelled_by_cell=_count_by_cell(is_unmodelled, tile.window, grid),
            very_poor=int(np.count_nonzero(rmse > VERY_POOR_FACTOR * threshold)),
        )
        tally._count_further_outputs(tile, outputs, grid, is_modelled)
        if modelled:
            tally._find_best_and_worst(rmse, is_modelled, tile.window)
        return tally

    def _count_further_outputs(self, tile: Tile, outputs: Sequence[Output], grid: Grid, is_modelled: Bools) -> None:
        """Set the totals of a tile's outputs that only some models have."""
        for output in outputs:
            values = tile.layers[output.name]
            if output.name == "shade":
                self.black_by_cell = _count_by_cell(values[0] > BLACK_SHADE_FRACTION, tile.window, grid)
            if output.role == "excess":
                self.not_optimal = int(np.count_nonzero(values > OPTIMAL_WITHIN))
                self.largest_excess = float(values[0].max(where=is_modelled, initial=0))
            elif output.role in AVERAGED_ROLES:
                self.output_totals[output.name] = _sum_and_count(values, output.nodata)

    def _find_best_and_worst(self, rmse: Floats, is_modelled: Bools, window: Window) -> None:
        """Set the best and the worst of a tile's modelled pixels."""
        if self.modelled == len(rmse):
            best = rmse.argmin()
            worst = rmse.argmax()
        else:
            best = np.where(is_modelled, rmse, np.inf).argmin()
            worst = np.where(is_modelled, rmse, -1).argmax()
        self.best_pixel = _ranked_pixel(rmse, int(best), window)
        self.worst_pixel = _ranked_pixel(rmse, int(worst), window)

    def add(self, part: "Tally") -> None:
        """Add the totals of another part of the scene."""
        self.status_counts = self.status_counts + part.status_counts
        self.modelled += part.modelled
        self.abundance_sums = self.abundance_sums + part.abundance_sums
        self.areas = _add_if_counted(self.areas, part.areas)
        self.majority_counts = self.majority_counts + part.majority_counts
        self.rmse_sum += part.rmse_sum
        self.poor_by_cell += part.poor_by_cell
        self.unmodelled_by_cell += part.unmodelled_by_cell
        self.black_by_cell += part.black_by_cell
        self.very_poor += part.very_poor
        for name, totals in part.output_totals.items():
            self.output_totals[name] = self.output_totals.get(name, 0) + totals
        self.not_optimal = _add_if_counted(self.not_optimal, part.not_optimal)
        self.largest_excess = max(self.largest_excess, part.largest_excess)

        self.best_pixel = min(self.best_pixel, part.best_pixel)
        self.worst_pixel = min(self.worst_pixel, part.worst_pixel, key=_worst_first)
        if self.extremes is None:
            self.extremes = part.extremes
        elif part.extremes is not None:
            self.extremes = self.extremes.joined(part.extremes)

    @property
    def mean_abundances(self) -> Floats:
        """The mean of each fraction. It is NaN if no pixel is modelled."""
        return self._per_modelled_pixel(self.abundance_sums)

    @property
    def mean_rmse(self) -> float:
        """The mean RMSE. It is NaN if no pixel is modelled."""
        return float(self._per_modelled_pixel(self.rmse_sum))

    def _per_modelled_pixel(self, total: Total) -> Floats:
        """Divide a total by the number of modelled pixels."""
        divisor = self.modelled if self.modelled else np.nan
        return np.asarray(total / divisor)

    def band_means(self, output: Output) -> Floats | None:
        """Return the mean of each band of an output, over the pixels that have a value. Not every output has one."""
        if output.role not in AVERAGED_ROLES:
            return None
        sums, counts = self.output_totals[output.name]
        return np.asarray(sums / np.where(counts > 0, counts, np.nan))

    def poor_fit(self, grid: Grid, threshold: float) -> PoorFit | None:
        """Return how much of the scene fits poorly and where, or None if that is too little to matter."""
        poor = int(self.poor_by_cell.sum())
        share = poor / max(self.modelled, 1)
        fewest_very_poor = max(LEAST_VERY_POOR_SHARE * self.modelled, FEWEST_VERY_POOR_PIXELS)
        if share < LEAST_POOR_SHARE and self.very_poor < fewest_very_poor:
            return None

        record: PoorFit = {"above_rmse": threshold, "pixels": poor, "share": share}
        region = densest_region(self.poor_by_cell, grid)
        if region is not None:
            record.update(cast(PoorFit, region))
        return record


def densest_region(counts_by_cell: Ints, grid: Grid) -> Region | None:
    """Return the cell of the scene that has the most pixels of some kind, or None if there are no such pixels."""
    total = counts_by_cell.sum()
    if total == 0:
        return None
    cell_row, cell_col = divmod(int(counts_by_cell.argmax()), CELLS_PER_SIDE)
    height, width = grid.shape
    top, bottom = _limits_of_cell(cell_row, height)
    left, right = _limits_of_cell(cell_col, width)
    return {
        "rows": [top, bottom],
        "columns": [left, right],
        "share_there": float(counts_by_cell.max() / total),
        "position": map_position(grid, row=(top + bottom) // 2, col=(left + right) // 2),
    }


def map_position(grid: Grid, row: int, col: int) -> list[float] | None:
    """Return the x and y of a pixel's centre, or None if the grid has no position."""
    positions = grid.locate(np.array([row]), np.array([col]))
    if positions is None:
        return None
    return [float(coordinate) for coordinate in positions[0]]


def _limits_of_cell(cell: int, size: int) -> tuple[int, int]:
    """Return the first and the last pixel of a cell, along a side of the scene that has ``size`` pixels."""
    first = math.ceil(cell * size / CELLS_PER_SIDE)
    first_of_next = math.ceil((cell + 1) * size / CELLS_PER_SIDE)
    return first, first_of_next - 1


def _count_by_cell(is_marked: Bools, window: Window, grid: Grid) -> Ints:
    """Count the marked ones among a window's (pixels,) in each cell of the scene. The cells go row by row."""
    rows, cols = np.divmod(np.flatnonzero(is_marked), window.width)
    height, width = grid.shape
    cell_rows = (rows + window.row) * CELLS_PER_SIDE // height
    cell_cols = (cols + window.col) * CELLS_PER_SIDE // width
    return np.bincount(cell_rows * CELLS_PER_SIDE + cell_cols, minlength=CELLS_PER_SIDE**2)


def _count_statuses(status: Array) -> Ints:
    """Count the pixels of each `Status`. Most are valid, which is status 0, so only the others are binned."""
    counts = np.bincount(status[status > 0], minlength=len(Status))
    counts[Status.VALID] = len(status) - np.count_nonzero(status)
    return counts


def _covered_areas(abundances: Floats, window: Window, grid: Grid) -> Floats | None:
    """Return the area in m² that each of a window's (fractions, pixels) covers, if the pixels' areas are known."""
    pixel_areas = grid.pixel_areas(window)
    if pixel_areas is None:
        return None
    return np.asarray(np.einsum("ij,j->i", abundances, pixel_areas.ravel()))


def _sum_and_count(values: Array, nodata: float) -> Floats:
    """Return (2, bands) with the sum and the number of the known values in each band of (bands, pixels)."""
    is_known = has_value(values, nodata)
    if not is_known.all():
        values = np.where(is_known, values, 0)
    counts = [np.count_nonzero(band) for band in is_known]
    return np.array([values.sum(axis=1), counts], float)


def _ranked_pixel(rmse: Floats, index: int, window: Window) -> RankedPixel:
    """Return the pixel at some index among a window's (pixels,), with its row and column in the cube."""
    row, col = divmod(index, window.width)
    return RankedPixel(float(rmse[index]), window.row + row, window.col + col)


def _worst_first(pixel: RankedPixel) -> tuple[float, int, int]:
    """Return a key that sorts pixels from the largest RMSE down, and equal pixels in the scene's order."""
    return -pixel.rmse, pixel.row, pixel.col


def _add_if_counted(total: Any, part: Any) -> Any:
    """Add a part to a total. Either is None where the quantity has not been counted."""
    if part is None:
        return total
    if total is None:
        total = 0
    return total + part
