"""Totals over the whole scene, added up block by block, and what they say about the fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unmix.data.grid import Grid
from unmix.data.maps import Tile
from unmix.data.outputs import Output
from unmix.prepare.extremes import Highest
from unmix.prepare.screening.rules import Status
from unmix.utils.arrays import Array, Floats, has_value

CELLS = 6  # each way, for saying where pixels of some kind lie
POOR_SHARE, VERY_POOR_SHARE, VERY_POOR = 0.02, 0.0005, 3.0
BLACK_SHADE = 0.9
OPTIMAL_WITHIN = 1e-3
AVERAGED_ROLES = ("quantity", "deviations")


def _totals(values: Array, nodata: float) -> Floats:
    """Each band's sum and count, over the pixels that have a value."""
    known = has_value(values, nodata)
    sums = (values if known.all() else np.where(known, values, 0)).sum(axis=1)
    return np.array([sums, [np.count_nonzero(own) for own in known]], float)


@dataclass
class Tally:
    sums: dict[str, Array] = field(default_factory=dict)
    best: tuple[float, int, int] = (np.inf, 0, 0)
    worst: tuple[float, int, int] = (np.inf, 0, 0)
    """Negated, so that of equal pixels the first is kept here too."""
    excess: float = 0.0
    extremes: Highest | None = None

    @classmethod
    def of(cls, tile: Tile, outputs: Sequence[Output], grid: Grid, threshold: float) -> "Tally":
        layers, status, window = tile.layers, tile.status, tile.window
        rmse, abundances = layers["rmse"][0], layers["abundances"]
        modelled = np.isfinite(rmse) & np.isfinite(abundances[0])
        if not (is_whole := modelled.all()):
            abundances = np.where(modelled, abundances, 0)

        def place(index: Any) -> tuple[Any, Any]:
            return index // window.width + window.row, index % window.width + window.col

        def by_cell(marked: Any) -> Array:
            rows, cols = place(np.flatnonzero(marked))
            return np.bincount(
                rows * CELLS // grid.shape[0] * CELLS + cols * CELLS // grid.shape[1], minlength=CELLS**2
            )

        sums = {
            "status": np.bincount(status[status > 0], minlength=len(Status)),
            "modelled": np.count_nonzero(modelled),
            "abundances": abundances.sum(axis=1),
            "rmse": rmse.sum() if is_whole else rmse.sum(where=modelled),
            "filled": np.array([np.count_nonzero(own > 0.5) for own in abundances]),
            "marked poor": by_cell(rmse > threshold),
            "marked unmodelled": by_cell((status == Status.VALID.value) & ~modelled),
            "very poor": np.count_nonzero(rmse > VERY_POOR * threshold),
        }
        sums["status"][Status.VALID] = len(status) - np.count_nonzero(status)
        if (areas := grid.pixel_areas(window)) is not None:
            sums["areas"] = np.einsum("ij,j->i", abundances, areas.ravel())
        tally = cls(sums)
        for output in outputs:
            values = layers[output.name]
            if output.name == "shade":
                sums["marked black"] = by_cell(values[0] > BLACK_SHADE)
            if output.role == "excess":
                sums["not optimal"] = np.sum(values > OPTIMAL_WITHIN)
                tally.excess = float(values[0].max(where=modelled, initial=0))
            elif output.role in AVERAGED_ROLES:
                sums[f"output {output.name}"] = _totals(values, output.nodata)
        if modelled.any():
            best = int((rmse if is_whole else np.where(modelled, rmse, np.inf)).argmin())
            worst = int((rmse if is_whole else np.where(modelled, rmse, -1)).argmax())
            tally.best, tally.worst = (float(rmse[best]), *place(best)), (-float(rmse[worst]), *place(worst))
        return tally

    def add(self, other: "Tally") -> None:
        self.sums = {name: self.sums.get(name, 0) + value for name, value in other.sums.items()}
        self.best, self.worst = min(self.best, other.best), min(self.worst, other.worst)
        self.excess = max(self.excess, other.excess)
        if other.extremes:
            self.extremes = self.extremes.joined(other.extremes) if self.extremes else other.extremes

    @property
    def modelled(self) -> int:
        return int(self.sums["modelled"])

    def mean(self, name: str) -> Floats:
        return np.asarray(self.sums[name] / (self.modelled or np.nan))

    def band_means(self, output: Output) -> Floats | None:
        """The mean of each band of a further output, over the pixels that have a value."""
        if output.role not in AVERAGED_ROLES:
            return None
        totals, counts = self.sums[f"output {output.name}"]
        return np.asarray(totals / np.where(counts, counts, np.nan))

    def marked(self, mark: str) -> int:
        """How many pixels are poor, unmodelled or black."""
        return int(np.sum(self.sums.get(f"marked {mark}", 0)))

    def densest(self, mark: str, grid: Grid) -> dict[str, Any] | None:
        """The part of the scene that has the most of them."""
        if not self.marked(mark):
            return None
        cells = self.sums[f"marked {mark}"].reshape(CELLS, CELLS)
        row, col = np.unravel_index(cells.argmax(), cells.shape)
        spans = [
            [-(-cell * size // CELLS), -(-(cell + 1) * size // CELLS) - 1]
            for cell, size in zip((row, col), grid.shape, strict=True)
        ]
        centre = grid.locate(*(np.array([sum(span) // 2]) for span in spans))
        return {
            "rows": spans[0],
            "columns": spans[1],
            "share_there": cells.max() / cells.sum(),
            "position": None if centre is None else centre[0],
        }

    def poor_fit(self, grid: Grid, threshold: float) -> dict[str, Any] | None:
        """How much of the scene fits poorly and where, if it is enough to matter."""
        share = self.marked("poor") / max(self.modelled, 1)
        if share < POOR_SHARE and self.sums["very poor"] < max(VERY_POOR_SHARE * self.modelled, 3):
            return None
        return {"above_rmse": threshold, "pixels": self.marked("poor"), "share": share} | (
            self.densest("poor", grid) or {}
        )
