"""Take samples from a reference raster, on the coarser of its grid and the maps' grid."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from affine import Affine

from unmix.data.cube import Cube
from unmix.data.grid import Grid, Window
from unmix.data.surface import Surface
from unmix.read.places.known_fractions import LABELS_NOTE, ReferenceClasses
from unmix.read.places.layout import PixelLayout
from unmix.read.places.raster_fractions import read_raster_fractions
from unmix.read.places.samples import MIN_SHARE_WITH_RESULT, NO_REFERENCE, ReadingLog, SampleBlock
from unmix.read.regridding import PIXEL_TOLERANCE, averaged, part_under, pixels_within
from unmix.utils.arrays import Floats
from unmix.utils.class_pairing import Pairing
from unmix.utils.errors import InputError

MIN_KNOWN_SHARE = 0.9
"""The share of a pixel that the reference must know. The rest can then change a fraction by 0.1 at most."""
PARTLY_KNOWN = f"with a reference for less than {MIN_KNOWN_SHARE:.0%} of the pixel"
MIN_AREA_RATIO = 1.5
"""One grid is coarser or finer than another if their pixels differ in area by this factor."""


class _Alignment(NamedTuple):
    """Grids for a reference and for the values that it samples, which lie in a common space."""

    reference_grid: Grid
    values_grid: Grid
    by_cube_pixels: bool
    """Whether the two are related by the cube's rows and columns, and not by the maps'."""


def locate_raster(
    raster: Cube, layout: PixelLayout, pairing: Pairing, class_column: str | None, log: ReadingLog
) -> "RasterPixels":
    """Lay a raster of fractions or labels over the maps, and pair its classes with the materials."""
    alignment = _align(raster.grid, layout, log)
    values_grid = alignment.values_grid
    under_maps = part_under(values_grid.whole, values_grid, alignment.reference_grid)
    if under_maps is None:
        raise InputError("The raster lies elsewhere than the results. Check its position and its coordinate system.")
    classes, fractions = read_raster_fractions(
        raster, under_maps, pairing, class_column, log, has_extracted_materials=layout.has_extracted_materials
    )
    fractions = replace(fractions, grid=alignment.reference_grid)

    log.item = "pixel" if layout.is_image else "spectrum"
    pixels_per_result = pixels_within(values_grid.whole, values_grid, alignment.reference_grid)
    is_coarser = pixels_per_result < 1 / MIN_AREA_RATIO
    if classes.are_labels and pixels_per_result < MIN_AREA_RATIO:
        log.notes.append(LABELS_NOTE)
    if is_coarser:
        log.notes.append("The reference is coarser, so the results are averaged within its pixels.")
    elif pixels_per_result > MIN_AREA_RATIO:
        log.notes.append(
            f"The reference is averaged: about {pixels_per_result:,.0f} of its pixels make one pixel of the results."
        )
    return RasterPixels(classes, fractions, under_maps, is_coarser, alignment, layout, log)


@dataclass(frozen=True, eq=False)
class RasterPixels:
    """A located raster. Each pixel of the coarser grid is a sample."""

    classes: ReferenceClasses
    fractions: Surface
    under_maps: Window
    """The part of the raster that the maps cover."""
    is_coarser: bool
    """Whether the raster's pixels are larger than the maps'."""
    alignment: _Alignment
    layout: PixelLayout
    log: ReadingLog

    def sample(self, surface: Surface) -> Iterator[SampleBlock]:
        """Yield the samples with the values of a surface, a block at a time."""
        if self.alignment.by_cube_pixels and self.layout.is_resampled:
            surface = _in_cube_pixels(surface, self.layout, self.alignment.values_grid)
        else:
            surface = replace(surface, grid=self.alignment.values_grid)
        if self.is_coarser:
            return self._sample_on_reference_grid(surface)
        return self._sample_on_values_grid(surface)

    def _sample_on_reference_grid(self, surface: Surface) -> Iterator[SampleBlock]:
        """Average the surface within each pixel of the reference."""
        for window, means, shares in averaged(surface, self.fractions.grid, self.under_maps):
            means[shares[..., 0] < MIN_SHARE_WITH_RESULT] = np.nan
            known = self.fractions.read(window).reshape(-1, self.fractions.depth)
            yield self.log.keep_usable(known, means.reshape(-1, surface.depth))

    def _sample_on_values_grid(self, surface: Surface) -> Iterator[SampleBlock]:
        """Average the reference within each pixel of the surface."""
        overlap = self._part_with_reference(surface.grid)
        self.log.skip(NO_REFERENCE, math.prod(surface.grid.shape) - overlap.height * overlap.width)
        for window, known, known_shares in averaged(self.fractions, surface.grid, overlap):
            known[known_shares < MIN_KNOWN_SHARE - PIXEL_TOLERANCE] = np.nan
            is_partly_known = np.asarray((known_shares > 0).any(axis=-1) & np.isnan(known).all(axis=-1))
            self.log.skip(PARTLY_KNOWN, is_partly_known.sum())
            for block in surface.blocks(window):  # since spectra have far more bands than a reference
                in_window = block.moved(-window.row, -window.col).slices
                is_kept = ~is_partly_known[in_window]
                yield self.log.keep_usable(known[in_window][is_kept], surface.read(block)[is_kept])

    def _part_with_reference(self, grid: Grid) -> Window:
        """Return a window of a grid outside which the reference knows nothing."""
        # Only a small reference is transformed back: a large one may not fit the grid's coordinate system.
        if self.under_maps == self.fractions.grid.whole:
            part = part_under(self.under_maps, self.fractions.grid, grid)
            if part is not None:
                return part
        return grid.whole


def _align(reference: Grid, layout: PixelLayout, log: ReadingLog) -> _Alignment:
    """Relate a reference to the maps: on the map if both are georeferenced, or else by rows and columns."""
    maps = layout.grid
    if reference.transform is None and reference.shape == maps.shape and maps.shape != layout.cube_shape:
        # It is laid out as the maps are, and not as the cube was: as a list, turned north up, or placed by a table.
        if maps.transform is None:
            maps = Grid(maps.shape, Affine.identity())
        return _Alignment(maps, maps, by_cube_pixels=False)
    if reference.transform is None or maps.transform is None:
        return _align_with_cube(reference.shape, layout, log)
    if reference.crs is None and maps.crs is not None:
        log.notes.append("The reference has no coordinate system, so it is taken to have that of the results.")
    return _Alignment(reference, maps, by_cube_pixels=False)


def _align_with_cube(shape: tuple[int, int], layout: PixelLayout, log: ReadingLog) -> _Alignment:
    """Relate a reference of that shape to the cube's pixels. It must cover the unmixed window or the whole cube."""
    rows, cols = layout.cube_shape
    window = layout.window
    if window is not None and shape != (rows, cols):
        whole_cube = layout.find_whole_cube()
        whole_shape = shape if whole_cube is None else whole_cube.shape
        factor = _whole_multiple(shape, whole_shape)
        holds_window = whole_shape[0] >= window.row + rows and whole_shape[1] >= window.col + cols
        if factor and holds_window:
            log.notes.append("The reference is taken to cover the whole cube, and not only the window.")
            window_grid = Grid((rows, cols), Affine.translation(window.col, window.row))
            return _Alignment(Grid(shape, Affine.scale(1 / factor)), window_grid, by_cube_pixels=True)

    factor = _whole_multiple(shape, (rows, cols))
    if not factor:
        raise InputError(
            f"The reference has {shape[0]:,} rows and {shape[1]:,} columns, and the results {rows:,} and {cols:,}. "
            "Unless both are georeferenced, the reference must have as many as the cube, or a whole multiple."
        )
    cube_grid = Grid((rows, cols), Affine.identity())
    return _Alignment(Grid(shape, Affine.scale(1 / factor)), cube_grid, by_cube_pixels=True)


def _whole_multiple(shape: tuple[int, int], base: tuple[int, int]) -> int | None:
    """Return the whole number by which a shape is larger than another in both directions, if there is one."""
    factor = shape[0] // base[0]
    if shape == (factor * base[0], factor * base[1]):
        return factor
    return None


def _in_cube_pixels(surface: Surface, layout: PixelLayout, grid: Grid) -> Surface:
    """Return a surface in the cube's rows and columns, from maps that were turned or placed by a lookup table."""

    def read(window: Window) -> Floats:
        """Read a window of the cube as (rows, cols, depth)."""
        rows, cols = np.mgrid[window.moved(*layout.origin).slices].reshape(2, -1)
        values = surface.at(*layout.cells_of_pixels(rows, cols))
        return values.reshape(window.height, window.width, -1)

    return Surface(grid, surface.depth, read)
