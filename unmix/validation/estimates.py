"""Read the estimates that are compared with a reference: the fraction of each class, at any place and date."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from unmix.data.grid import Window
from unmix.data.surface import Surface
from unmix.read.places.layout import PixelLayout
from unmix.read.places.positions import means_in
from unmix.read.places.samples import SampleBlock
from unmix.read.places.table_samples import PlacedRows
from unmix.results.results import Results
from unmix.series.typical import TypicalResults
from unmix.utils.arrays import Array, Floats
from unmix.utils.cells import is_missing
from unmix.utils.dates import parse_dates

MAX_DAYS_APART = 30
"""How long before or after a sample's date the scene that it is compared with may be."""


def layout_of(results: Results) -> PixelLayout:
    """Describe the pixels or spectra of some results to the reader of known places."""
    placement = results.placement
    return PixelLayout(
        grid=results.grid,
        cube_shape=placement.cube_shape,
        find_cube_grid=lambda: placement.cube_grid,
        labels=None if results.is_image else results.labels,
        window=placement.window,
        find_whole_cube=lambda: placement.whole_cube,
        is_series=isinstance(results, TypicalResults) and results.series.scene_list.is_series,
        has_extracted_materials=bool(results.library.origins),
    )


def class_estimates(results: Results, members: Sequence[Sequence[int]]) -> Surface:
    """Return a surface with the fraction of each class, then any deviation of each, then the row and the column.

    ``members`` lists the materials that each class is the sum of. The library's unchosen materials are numbered after
    the others, and add nothing.
    """
    mapped_members = []
    for materials in members:
        mapped_members.append([index for index in materials if index < len(results.materials)])
    has_error_bars = "uncertainty" in results.band_names
    bands_per_class = 2 if has_error_bars else 1
    depth = len(members) * bands_per_class + 2
    material_bands = [results.names.index(name) for name in results.materials]
    read = partial(_read_classes, results, material_bands, mapped_members, has_error_bars)
    return Surface(results.grid, depth, read, results.chunk, stored_depth=len(results.names))


def _read_classes(
    results: Results, material_bands: list[int], members: Sequence[list[int]], has_error_bars: bool, window: Window
) -> Floats:
    """Read a window of `class_estimates`. Any shade is divided out."""
    fractions = results.read("abundances", window)[..., material_bands].astype(np.float64)
    sunlit_share: Floats = np.ones(1)
    if results.has_shade:
        sunlit_share = fractions.sum(axis=-1, keepdims=True)
        sunlit_share = np.where(sunlit_share > 0, sunlit_share, np.nan)
    values = _sum_by_class(fractions / sunlit_share, members)
    if has_error_bars:
        deviations = results.read("uncertainty", window)[..., material_bands] / sunlit_share
        values = np.concatenate([values, _deviations_by_class(deviations, members)], axis=-1)

    cells = np.moveaxis(np.mgrid[window.slices], 0, -1)
    has_no_result = np.isnan(values).all(axis=-1, keepdims=True)
    return np.concatenate([values, np.where(has_no_result, np.nan, cells)], axis=-1)


def _sum_by_class(values: Array, members: Sequence[list[int]]) -> Floats:
    """Add up (..., materials) values to (..., classes). Where there is no result, an empty class is NaN too."""
    sums = np.stack([values[..., materials].sum(axis=-1) for materials in members], axis=-1)
    return np.where(np.isnan(values).all(axis=-1, keepdims=True), np.nan, sums)


def _deviations_by_class(deviations: Floats, members: Sequence[list[int]]) -> Floats:
    """Bound the deviation of each class from above, as `Result.rename` does.

    A sum of fractions errs by no more than its parts together, and by no more than all the other fractions together.
    """
    of_parts = _sum_by_class(deviations, members)
    of_others = deviations.sum(axis=-1, keepdims=True) - of_parts
    is_merged = [len(materials) > 1 for materials in members]
    return np.where(is_merged, np.minimum(of_parts, of_others), of_parts)


def sample_at_nearest_dates(rows: PlacedRows, results: TypicalResults) -> SampleBlock:
    """Sample each dated place of a reference in the nearest date of a series on which the place is clear."""
    assert rows.dates is not None
    members = rows.classes.members
    typical_means, is_inside = rows.average(class_estimates(results, members))
    sample_days = _day_numbers(rows.dates)
    rows.log.notes.append(f"Each sample is compared with its nearest clear date, within {MAX_DAYS_APART} days.")

    means = np.full(typical_means.shape, np.nan)
    fewest_days_apart = np.full(len(means), MAX_DAYS_APART + 1)
    series = results.series
    for day, scenes in zip(series.days, series.dates, strict=True):
        days_apart = np.abs(np.subtract(sample_days, day.toordinal()))
        nearer = np.flatnonzero(days_apart < fewest_days_apart)
        surface = class_estimates(TypicalResults(replace(series, scene_list=scenes)), members)
        date_means, _, size_with_result = means_in(surface, [rows.places[sample] for sample in nearer])
        is_clear = (size_with_result > 0) & (size_with_result >= rows.least_sizes[nearer])
        updated = nearer[is_clear]
        # One date may lack the deviations that the composite has. The row and the column are last in both.
        means[updated, : surface.depth - 2] = date_means[is_clear, :-2]
        means[updated, -2:] = date_means[is_clear, -2:]
        fewest_days_apart[updated] = days_apart[updated]
    return rows.with_values(means, is_inside)


def _day_numbers(cells: Sequence[str]) -> list[int]:
    """Return the ordinal of each cell's date. An empty cell gets 0, which is near no scene."""
    dates = iter(parse_dates([cell for cell in cells if not is_missing(cell)]))
    numbers = []
    for cell in cells:
        numbers.append(0 if is_missing(cell) else next(dates).toordinal())
    return numbers
