"""Comparing with a raster, on the coarser of its grid and the results'."""

import math
from dataclasses import replace

import numpy as np
from affine import Affine

from unmix.data.cube import Cube
from unmix.data.grid import Grid, Window
from unmix.data.surface import Surface
from unmix.read.regridding import PIXEL_TOLERANCE, averaged, part_under, pixels_within
from unmix.results.reader import Results
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError
from unmix.validation.known_fractions import LABELS_NOTE
from unmix.validation.reference_bands import read_bands
from unmix.validation.totals import MIN_WITH_RESULT, NO_REFERENCE, Totals

MIN_KNOWN = 0.9
"""The share of a pixel that the reference must know. The rest can then change a fraction by 0.1 at most."""
MIN_AREA_RATIO = 1.5
"""A grid is coarser or finer if its pixels differ in area by this factor."""


def compare_raster(estimates: Results, cube: Cube, class_column: str | None, totals: Totals) -> None:
    if cube.grid.transform is None and cube.grid.shape == estimates.grid.shape != estimates.cube_shape:
        # It is laid out as the results are, and not as the cube was: as a list, turned north up, or placed.
        grid = estimates.grid if estimates.grid.transform else Grid(cube.grid.shape, Affine.identity())
        estimates, cube = replace(estimates, grid=grid), replace(cube, grid=grid)
    is_placed = cube.grid.transform is not None and estimates.grid.transform is not None
    if is_placed:
        own, target = cube.grid, estimates.grid
        if own.crs is None and target.crs is not None:
            totals.notes.append("The reference has no coordinate system, so it is taken to have that of the results.")
    else:
        own, target = _pixel_grids(estimates, cube.grid.shape, totals)
    if (within := part_under(target.whole, target, own)) is None:
        raise InputError("It lies elsewhere than the results. Check its position and its coordinate system.")
    reference = read_bands(cube, within, class_column, bool(estimates.result.library.origins), totals)
    reference, results = replace(reference, grid=own), estimates.of_classes(totals.members)
    if not is_placed:
        results = _as_in_cube(estimates, results, target)
    totals.item, finer = "pixel" if estimates.is_image else "spectrum", pixels_within(target.whole, target, own)
    if totals.has_labels and finer < MIN_AREA_RATIO:
        totals.notes.append(LABELS_NOTE)
    if finer < 1 / MIN_AREA_RATIO:
        totals.notes.append("The reference is coarser, so the results are averaged within its pixels.")
        _on_reference(results, reference, within, totals)
    else:
        if finer > MIN_AREA_RATIO:
            totals.notes.append(f"The reference is averaged: about {finer:,.0f} of its pixels make one of the results.")
        _on_results(results, reference, within, totals)


def _pixel_grids(estimates: Results, shape: tuple[int, int], totals: Totals) -> tuple[Grid, Grid]:
    """Grids for a reference and the cube, where only their rows and columns can relate them."""
    (rows, cols), window = estimates.cube_shape, estimates.window
    if window and shape != (rows, cols):
        whole = estimates.whole_cube.shape if estimates.whole_cube else shape
        if (factor := _multiple(shape, whole)) and whole[0] >= window.row + rows and whole[1] >= window.col + cols:
            totals.notes.append("The reference is taken to cover the whole cube, and not only the window.")
            return Grid(shape, Affine.scale(1 / factor)), Grid((rows, cols), Affine.translation(window.col, window.row))
    if not (factor := _multiple(shape, (rows, cols))):
        raise InputError(
            f"It has {shape[0]:,} rows and {shape[1]:,} columns, and the results {rows:,} and {cols:,}. Unless both "
            "are georeferenced, it must have as many as the cube, or a whole multiple."
        )
    return Grid(shape, Affine.scale(1 / factor)), Grid((rows, cols), Affine.identity())


def _multiple(shape: tuple[int, int], of: tuple[int, int]) -> int | None:
    factor = shape[0] // of[0]
    return factor if shape == (factor * of[0], factor * of[1]) else None


def _as_in_cube(estimates: Results, results: Surface, grid: Grid) -> Surface:
    """The results in the cube's rows and columns, from maps that may have been turned or placed."""
    if not estimates.is_resampled:
        return replace(results, grid=grid)
    top, left = estimates.window[:2] if estimates.window else (0, 0)

    def read(window: Window) -> Floats:
        rows, cols = np.mgrid[window.moved(top, left).slices].reshape(2, -1)
        return results.at(*estimates.on_maps(rows, cols)).reshape(window.height, window.width, -1)

    return Surface(grid, results.depth, read)


def _on_results(results: Surface, reference: Surface, within: Window, totals: Totals) -> None:
    # Only a small reference is transformed back: a large one may not fit the results' coordinate system.
    is_whole = within == reference.grid.whole
    shared = (part_under(within, reference.grid, results.grid) if is_whole else None) or results.grid.whole
    totals.skip(NO_REFERENCE, math.prod(results.grid.shape) - shared.height * shared.width)
    for window, means, shares in averaged(reference, results.grid, shared):
        means[shares < MIN_KNOWN - PIXEL_TOLERANCE] = np.nan
        is_partial = np.asarray((shares > 0).any(axis=-1) & np.isnan(means).all(axis=-1))
        totals.skip(f"with a reference for less than {MIN_KNOWN:.0%} of the pixel", is_partial.sum())
        for block in results.blocks(window):  # since spectra are far deeper than a reference
            part = block.moved(-window.row, -window.col).slices
            totals.add(means[part][~is_partial[part]], results.read(block)[~is_partial[part]])


def _on_reference(results: Surface, reference: Surface, within: Window, totals: Totals) -> None:
    for window, means, shares in averaged(results, reference.grid, within):
        means[shares[..., 0] < MIN_WITH_RESULT] = np.nan
        totals.add(reference.read(window).reshape(-1, reference.depth), means.reshape(-1, results.depth))
