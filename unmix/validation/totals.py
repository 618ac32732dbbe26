"""Add up a whole map of fractions, for the plots to be compared with."""

from dataclasses import dataclass

import numpy as np

from unmix.data.surface import Surface
from unmix.utils.arrays import Floats, Ints

REGIONS_PER_SIDE = 8
COVER_STEPS = 10


@dataclass(frozen=True, eq=False)
class MapTotals:
    """What is known of all the pixels that have a result."""

    shape: tuple[int, int]
    means: Floats
    """(classes,), with every pixel counting alike."""
    area: float
    """In m², or 0 if the map has no position."""
    means_by_area: Floats
    """(classes,), with every pixel counting by its area. Without a position they are the `means`."""
    region_counts: Floats
    """How many pixels lie in each region of `regions_of`."""
    cover_counts: Floats
    """(classes, steps): how many pixels have each step of `cover_steps_of`."""

    @property
    def pixel_count(self) -> float:
        """The number of pixels."""
        return float(self.region_counts.sum())

    def in_square_metres(self, share: float | None) -> float | None:
        """Return a share of the map as an area, if both are known."""
        if share is None or not self.area:
            return None
        return share * self.area


def add_up_map(surface: Surface, class_count: int) -> MapTotals:
    """Read a whole surface, whose first bands are the classes and whose last two are the row and the column."""
    grid = surface.grid
    sums = np.zeros(class_count)
    area = 0.0
    class_areas = np.zeros(class_count)
    region_counts = np.zeros(REGIONS_PER_SIDE**2)
    cover_counts = np.zeros((class_count, COVER_STEPS))
    for window in surface.blocks(grid.whole):
        values = surface.read(window)
        has_result = ~np.isnan(values[..., 0])
        pixels = values[has_result]
        fractions = np.nan_to_num(pixels[:, :class_count])

        sums += fractions.sum(axis=0)
        region_counts += np.bincount(regions_of(pixels[:, -2:], grid.shape), minlength=len(region_counts))
        for counts, steps in zip(cover_counts, cover_steps_of(fractions).T, strict=True):
            counts += np.bincount(steps, minlength=COVER_STEPS)
        pixel_areas = grid.pixel_areas(window)
        if pixel_areas is not None:
            area += float(pixel_areas[has_result].sum())
            class_areas += pixel_areas[has_result] @ fractions

    means = sums / max(region_counts.sum(), 1)
    means_by_area = means
    if area:
        means_by_area = class_areas / area
    return MapTotals(grid.shape, means, area, means_by_area, region_counts, cover_counts)


def regions_of(cells: Floats, shape: tuple[int, int]) -> Ints:
    """Divide a map into equal rectangles, and return the flat index of the one that holds each (row, column)."""
    rows, cols = ((cells + 0.5) * REGIONS_PER_SIDE / shape).astype(int).T
    return np.asarray(rows * REGIONS_PER_SIDE + cols)


def cover_steps_of(fractions: Floats) -> Ints:
    """Return the tenth that each fraction lies in, from 0 to 9."""
    return np.asarray(np.clip(fractions * COVER_STEPS, 0, COVER_STEPS - 1).astype(int))
