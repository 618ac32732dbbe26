"""Where pixels lie: windows, map grids and lookup tables."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from affine import Affine

from unmix.utils.arrays import Array, Floats, Ints
from unmix.utils.errors import InputError

if TYPE_CHECKING:
    from rasterio.crs import CRS

ON_EDGE = 1e-6
"""In pixels. A point on an edge belongs to the pixel after it, however the transform rounds."""
WGS84_RADIUS = 6378137.0
WGS84_ECCENTRICITY_SQUARED = 0.00669437999014


class Window(NamedTuple):
    """A rectangle of pixels, counted from 0."""

    row: int
    col: int
    height: int
    width: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.row, self.row + self.height), slice(self.col, self.col + self.width)

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The window as rasterio takes it."""
        return (self.row, self.row + self.height), (self.col, self.col + self.width)

    def moved(self, rows: int, cols: int) -> "Window":
        return Window(self.row + rows, self.col + cols, self.height, self.width)

    def overlap(self, other: "Window") -> "Window":
        top, left = max(self.row, other.row), max(self.col, other.col)
        bottom = min(self.row + self.height, other.row + other.height)
        return Window(top, left, bottom - top, min(self.col + self.width, other.col + other.width) - left)


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows and columns, placed on the map by a transform, by a lookup table, or not at all.

    Attributes
    ----------
    shape : tuple of int
        The numbers of rows and columns.
    transform : affine.Affine or None
        From (column, row) to map coordinates, as in rasterio.
    crs : rasterio.crs.CRS or None
        The coordinate system.
    """

    shape: tuple[int, int]
    transform: Affine | None = None
    crs: "CRS | None" = None
    lookup: "Lookup | None" = None

    @property
    def whole(self) -> Window:
        return Window(0, 0, *self.shape)

    @property
    def on_map(self) -> "Grid":
        """The grid that results are written on."""
        return self.lookup.grid if self.lookup else self

    @property
    def rotated(self) -> bool:
        """Whether the top of the image is anything but north."""
        t = self.transform
        return t is not None and (t.b != 0 or t.d != 0 or t.a < 0 or t.e > 0)

    def tiles(self, height: int, width: int) -> Iterator[Window]:
        """Windows of at most this size that cover the grid, row by row."""
        rows, cols = self.shape
        for top in range(0, rows, height):
            for left in range(0, cols, width):
                yield Window(top, left, min(height, rows - top), min(width, cols - left))

    def crop(self, window: Window) -> "Grid":
        rows, cols = self.shape
        (top, bottom), (left, right) = window.ranges
        if not (0 <= top < bottom <= rows and 0 <= left < right <= cols):
            raise InputError(
                f"The window (row {top}, column {left}, {window.height} high, {window.width} wide) "
                f"does not lie within the cube's {rows} rows and {cols} columns, counted from 0."
            )
        transform = None if self.transform is None else shifted(self.transform, left, top)
        return Grid((window.height, window.width), transform, self.crs, self.lookup and self.lookup.crop(window))

    def locate(self, rows: Ints, cols: Ints) -> Floats | None:
        """Find pixels on the map.

        Parameters
        ----------
        rows, cols : ndarray of int
            Counted from 0.

        Returns
        -------
        ndarray or None
            The (x, y) of each pixel's centre, or None if the grid has no position.
        """
        if self.lookup:
            return self.lookup.locate(rows, cols)
        return None if self.transform is None else np.stack([*apply(self.transform, cols + 0.5, rows + 0.5)], axis=-1)

    def pixel_at(self, x: float, y: float) -> tuple[int, int] | None:
        """Find the pixel at a place on the map.

        Parameters
        ----------
        x, y : float
            In the grid's coordinate system.

        Returns
        -------
        tuple of int or None
            Its row and column, or None if no pixel lies there.
        """
        if (on_map := self.on_map).transform is None:
            return None
        col, row = np.floor(apply(~on_map.transform, np.array(x), np.array(y)) + ON_EDGE)
        if not (0 <= row < on_map.shape[0] and 0 <= col < on_map.shape[1]):
            return None
        index = int(self.lookup.index[int(row), int(col)]) if self.lookup else int(row) * self.shape[1] + int(col)
        return None if index < 0 else divmod(index, self.shape[1])

    def pixel_areas(self, window: Window) -> Floats | None:
        """Each pixel's share of the written map in m², where the grid has real units."""
        if self.lookup:
            areas = self.lookup.source_areas
            return None if areas is None else areas[window.slices]
        if self.transform is None or self._map_unit is None:
            return None
        kind, size = self._map_unit
        area = abs(self.transform.determinant) * size**2
        if kind == "metres":
            return np.full((window.height, window.width), area)
        rows, cols = np.mgrid[window.slices]
        places = self.locate(rows, cols)
        assert places is not None
        if kind == "mercator":  # its metres are true only on the equator
            latitude = np.arctan(np.sinh(places[..., 1] / WGS84_RADIUS))
            area *= np.cos(latitude) / WGS84_RADIUS**2
        else:
            latitude = places[..., 1] * size
        squared = WGS84_ECCENTRICITY_SQUARED
        radii = WGS84_RADIUS**2 * (1 - squared) / (1 - squared * np.sin(latitude) ** 2) ** 2
        return np.asarray(area * radii * np.cos(latitude))

    @cached_property
    def _map_unit(self) -> tuple[str, float] | None:
        if self.crs is None or not (self.crs.is_geographic or self.crs.is_projected):
            return None
        mercator = "Pseudo-Mercator" in self.crs.wkt or "Mercator_Auxiliary_Sphere" in self.crs.wkt
        return ("radians" if self.crs.is_geographic else "mercator" if mercator else "metres", self.crs.units_factor[1])


def apply(t: Affine, x: Array, y: Array) -> Floats:
    """A transform of many points, as (2, ...)."""
    return np.stack([t.a * x + t.b * y + t.c, t.d * x + t.e * y + t.f])


def shifted(t: Affine, cols: float, rows: float) -> Affine:
    """The transform of the same pixels, counted from another corner."""
    return Affine(t.a, t.b, t.c + t.a * cols + t.b * rows, t.d, t.e, t.f + t.d * cols + t.e * rows)


@dataclass(frozen=True, eq=False)
class Lookup:
    """For each cell of a map grid, the flat index of the sensor pixel that it shows, or -1."""

    grid: Grid
    index: Ints
    source_shape: tuple[int, int]

    def place(self, values: Array, empty: float) -> Array:
        """Turn (rows, cols, ...) in sensor geometry into the same on the map."""
        placed = np.empty((1 + math.prod(values.shape[:2]), *values.shape[2:]), values.dtype)
        placed[:-1], placed[-1] = values.reshape(-1, *values.shape[2:]), empty
        return placed[self.index]

    def crop(self, window: Window) -> "Lookup":
        renumbered = np.full(self.source_shape, -1, np.int32)
        renumbered[window.slices] = np.arange(window.height * window.width).reshape(window[2:])
        index = self.place(renumbered, -1)
        rows, cols = (np.flatnonzero((index >= 0).any(axis=axis)) for axis in (1, 0))
        if not len(rows):
            raise InputError("The lookup table places no pixel of the window on the map.")
        shown = Window(int(rows[0]), int(cols[0]), int(rows[-1] - rows[0] + 1), int(cols[-1] - cols[0] + 1))
        return Lookup(self.grid.crop(shown), index[shown.slices].copy(), (window.height, window.width))

    def locate(self, rows: Ints, cols: Ints) -> Floats | None:
        cells = self._cell_of_source[rows, cols]
        return self.grid.locate(*np.divmod(cells, self.grid.shape[1]))

    @cached_property
    def _cell_of_source(self) -> Ints:
        from scipy.ndimage import distance_transform_edt

        cells = np.full(self.source_shape, -1, np.int32)
        shown = np.flatnonzero(self.index >= 0)
        cells.ravel()[self.index.ravel()[shown]] = shown
        # A table skips some sensor pixels. They take their nearest neighbour's cell.
        nearest = distance_transform_edt(cells < 0, return_distances=False, return_indices=True)
        return np.asarray(cells[tuple(nearest)])

    @cached_property
    def source_areas(self) -> Floats | None:
        totals = np.zeros(self.source_shape)
        for row, index in enumerate(self.index):
            areas = self.grid.pixel_areas(Window(row, 0, 1, len(index)))
            if areas is None:
                return None
            np.add.at(totals.ravel(), index[index >= 0], areas[0, index >= 0])
        return totals
