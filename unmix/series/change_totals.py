"""Add up the maps of a change block by block, into the tables of its record."""

from collections.abc import Mapping, Sequence

import numpy as np

from unmix.data.change_record import MaterialChange, SeasonalChange, YearOfChange
from unmix.data.grid import Grid, Window
from unmix.utils.arrays import Array, Bools

GAIN = 1
LOSS = -1


class _Sums:
    """Sums over some of the pixels, for each material: of the pixels and their areas, plain and times their change."""

    def __init__(self, material_count: int) -> None:
        self.pixels = np.zeros(material_count)
        self.area = np.zeros(material_count)
        self.change = np.zeros(material_count)
        self.cover = np.zeros(material_count)

    def add(self, is_counted: Bools, changes: Array, areas: Array) -> None:
        """Add (materials, pixels) changes where they are counted. The areas are NaN if the grid has none."""
        counted_changes = np.where(is_counted, changes, 0).astype(float)
        self.pixels += is_counted.sum(axis=1)
        self.area += (is_counted * areas).sum(axis=1)
        self.change += counted_changes.sum(axis=1)
        self.cover += (counted_changes * areas).sum(axis=1)


class ChangeTotals:
    """The totals of a change. ``years`` are those that a series touches, and two results have none."""

    def __init__(self, materials: Sequence[str], grid: Grid, years: Sequence[int]) -> None:
        self._materials = materials
        self._grid = grid
        count = len(materials)
        self._compared = _Sums(count)
        self._significant = {sign: _Sums(count) for sign in (LOSS, GAIN)}
        self._seasonal = {sign: _Sums(count) for sign in (LOSS, GAIN)}
        self._by_year = {year: {sign: _Sums(count) for sign in (LOSS, GAIN)} for year in years}

    def add(self, maps: Mapping[str, Array], window: Window) -> None:
        """Add the (bands, rows, cols) maps of one block."""
        areas = self._grid.pixel_areas(window)
        if areas is None:
            areas = np.full(window.shape, np.nan)
        areas = areas.ravel()
        by_pixel = {name: values.reshape(len(values), -1) for name, values in maps.items()}
        changes = by_pixel["change"]

        self._compared.add(~np.isnan(changes), changes, areas)
        for sign in (LOSS, GAIN):
            is_significant = by_pixel["significant"] == sign
            self._significant[sign].add(is_significant, changes, areas)
            self._seasonal[sign].add(by_pixel["seasonal"] == sign, changes, areas)
            for year, sums in self._by_year.items():
                sums[sign].add(is_significant & (np.floor(by_pixel["when"]) == year), changes, areas)

    @property
    def pixel_count(self) -> int:
        """How many pixels could be compared. That is the same for every material."""
        return int(self._compared.pixels[0])

    def materials(self) -> list[MaterialChange]:
        """Return a row for each material."""
        gains = self._significant[GAIN]
        losses = self._significant[LOSS]
        return [
            {
                "name": name,
                "mean_change": self._compared.change[index] / self.pixel_count,
                "gained_share": gains.pixels[index] / self.pixel_count,
                "lost_share": losses.pixels[index] / self.pixel_count,
                "gained_m2": gains.area[index],
                "lost_m2": losses.area[index],
                "cover_gained_m2": gains.cover[index],
                "cover_lost_m2": abs(losses.cover[index]),
            }
            for index, name in enumerate(self._materials)
        ]

    def seasonal(self) -> list[SeasonalChange]:
        """Return a row for each loss and each gain of a material that cannot be told from the season."""
        return [
            {
                "name": name,
                "mean_change": sums.change[index] / sums.pixels[index],
                "share": sums.pixels[index] / self.pixel_count,
                "area_m2": sums.area[index],
            }
            for index, name in enumerate(self._materials)
            for sums in self._seasonal.values()
            if sums.pixels[index]
        ]

    def years(self) -> list[YearOfChange]:
        """Return a row for each year and material."""
        return [
            {
                "year": year,
                "name": name,
                "gained_share": sums[GAIN].pixels[index] / self.pixel_count,
                "lost_share": sums[LOSS].pixels[index] / self.pixel_count,
                "gained_m2": sums[GAIN].area[index],
                "lost_m2": sums[LOSS].area[index],
            }
            for year, sums in self._by_year.items()
            for index, name in enumerate(self._materials)
        ]
