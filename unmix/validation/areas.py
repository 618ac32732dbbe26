"""Estimate each class's mean fraction and area over a whole result: the map's mean, less its mean error."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from unmix.read.places.positions import Place
from unmix.read.places.raster_samples import RasterPixels
from unmix.read.places.samples import LocatedReference, Reservoir, SampleBlock
from unmix.read.places.table_samples import NamedRows, PlacedRows
from unmix.read.regridding import pixels_within
from unmix.results.results import Results
from unmix.utils.arrays import Floats
from unmix.validation.design import Design, check_plot_counts, read_design
from unmix.validation.estimates import class_estimates
from unmix.validation.randomness import chosen_cover, chosen_outlines
from unmix.validation.strata import strata_of_fractions
from unmix.validation.stratified import RARE_SURPRISE, StratifiedMean, StratumMoments
from unmix.validation.totals import add_up_map

IMAGINED_ERROR = 0.5
"""The least error that the interval allows for at one plot, though the sample met none."""
CENSUS_SHARE = 0.9
"""A reference that covers this share of the map need not be random. The interval allows for anything in the rest."""
MOST_CHECKED_PIXELS = 20_000  # of a raster, for whether they are random


class Areas:
    """The errors at the samples of a reference, and what they say of the whole map."""

    def __init__(self, results: Results, reference: LocatedReference) -> None:
        self._results = results
        self._reference = reference
        self._names = [pair.name for pair in reference.classes.pairs]
        self._totals = add_up_map(class_estimates(results, reference.classes.members), len(self._names))

        # A table comes in one block and has a design. A raster may be larger than memory, so its errors are summed.
        self._design: Design | None = None
        self._error_sums = np.zeros((3, len(self._names)))
        self._kept = Reservoir(sys.maxsize)
        if isinstance(reference, RasterPixels):
            self._kept = Reservoir(MOST_CHECKED_PIXELS)

    def add(self, samples: SampleBlock, errors: Floats) -> Floats:
        """Take some samples with their (samples, classes) errors, and return how much each sample counts."""
        if not len(errors):
            return samples.weights
        self._kept.add(np.hstack([errors, samples.values[:, : len(self._names)], samples.cells]))
        if isinstance(self._reference, PlacedRows | NamedRows):
            stratify = partial(strata_of_fractions, self._results)
            self._design = read_design(self._reference, samples, self._totals.pixel_count, stratify)
            if self._design.is_stratified:
                return self._design.sample_weights
        else:
            self._error_sums += [(~np.isnan(errors)).sum(axis=0), np.nansum(errors, 0), np.nansum(errors**2, 0)]
        return samples.weights

    def of(self, index: int) -> dict[str, Any]:
        """Return the fields of the `Agreement` of one class, which must have samples."""
        errors, mapped, cells = np.split(self._kept.rows, [len(self._names), -2], axis=1)
        design = self._design
        if design is None:
            design = Design.simple(cells, self._totals.pixel_count)
            moments = StratumMoments.from_sums(*self._error_sums[:, index, None])
            error = StratifiedMean(moments, design.sizes)
        else:
            error = design.estimate(errors[:, index])

        covered_share = min(error.moments.counts.sum() * self._pixels_per_sample() / self._totals.pixel_count, 1)
        reason = check_plot_counts(error)
        unknown_share = 0.0
        if covered_share >= CENSUS_SHARE and not design.is_stratified:
            unknown_share = 1 - covered_share
        elif reason is None:
            reason = self._check_randomness(design.with_values_only(errors[:, index]), mapped)

        corrections: Sequence[float | None] = (-error.mean, None, None)
        if reason is None:
            below, above = _margins(error, self._totals.means[index])
            corrections = (-error.mean, -error.mean - below - unknown_share, -error.mean + above + unknown_share)
        return self._corrected(index, corrections) | {"no_interval": reason}

    def _corrected(self, index: int, corrections: Sequence[float | None]) -> dict[str, Any]:
        """Add three corrections to the map's mean, for the estimate and the two ends of its interval."""
        totals = self._totals
        fields: dict[str, Any] = {"mapped": float(totals.means[index])}
        keys = [("estimate", "area_m2"), ("low", "low_m2"), ("high", "high_m2")]
        for (share_key, area_key), correction in zip(keys, corrections, strict=True):
            if correction is not None:
                fields[share_key] = float(np.clip(totals.means[index] + correction, 0, 1))
                fields[area_key] = totals.in_square_metres(
                    float(np.clip(totals.means_by_area[index] + correction, 0, 1))
                )
        return fields

    def _pixels_per_sample(self) -> float:
        """Count the map's pixels in one sample of a coarser raster. Any other sample counts as one."""
        reference = self._reference
        if not (isinstance(reference, RasterPixels) and reference.is_coarser):
            return 1
        grid = reference.alignment.values_grid
        return 1 / pixels_within(grid.whole, grid, reference.alignment.reference_grid)

    def _check_randomness(self, design: Design, mapped: Floats) -> str | None:
        """Return why the plots are evidently not random, or None. ``mapped`` has the map's values at each sample."""
        if not len(design.cells):
            return "The reference gives this class in only a small part of the map."
        reference = self._reference
        reason = None
        # The mean of several pixels, or one date of a series, is not distributed as the map's pixels are.
        are_pixels_of_map = self._pixels_per_sample() == 1
        if isinstance(reference, PlacedRows):
            are_pixels_of_map = reference.dates is None and all(map(_is_point, reference.places))
            if not design.is_stratified:
                reason = chosen_outlines(reference.places, reference.classes.are_labels)
        if reason is None and self._results.is_image:
            reason = design.check_positions(self._totals)
        if reason is None and are_pixels_of_map:
            reason = chosen_cover(mapped[design.first_samples], design.plot_weights, self._totals, self._names)
        return reason


def _is_point(place: Place) -> bool:
    """Tell whether a place is a single point."""
    return not place.polygons and place.size == 1


def _margins(error: StratifiedMean, mapped_mean: float) -> tuple[float, float]:
    """Return how far the true mean may lie below its estimate, and how far above.

    A class that the map shows as rare may be pure in places where the map shows none, and few samples meet those. So
    the imagined error is that of ground which is the opposite of the map's mean.
    """
    to_opposite = RARE_SURPRISE * (1 - 2 * mapped_mean)
    return error.margin(max(IMAGINED_ERROR, -to_opposite)), error.margin(max(IMAGINED_ERROR, to_opposite))
