"""Estimate each class's mean fraction and area over a whole result, by the difference estimator of survey sampling."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from unmix.data.surface import Surface
from unmix.utils.arrays import Floats

# The variance counts one imagined sample with this error. Otherwise samples that hold none of a rare class would
# claim to know that class exactly.
IMAGINED_ERROR = 0.5
UPPER_QUANTILE = 0.975  # of a 95% interval
TINY = 1e-300  # it stands in for a divisor of zero
TINY_BEFORE_SQUARING = 1e-150


class _Sums(NamedTuple):
    """Sums over the samples, each of shape (classes,), where w is a sample's weight and e is its error."""

    samples: Floats
    w: Floats
    w_e: Floats
    w2: Floats
    w2_e: Floats
    w2_e2: Floats


class _MapMeans(NamedTuple):
    """Each class's mean fraction over a map, with pixels counted alike and by their areas."""

    by_pixel: Floats
    by_area: Floats
    area_m2: float
    """The area that has results. It is 0 if the pixels' areas are unknown."""


class Areas:
    """The difference estimator: the map's mean, minus the map's mean error at plots that were placed at random."""

    def __init__(self, classes: int) -> None:
        self._class_count = classes
        self._sums = np.zeros((len(_Sums._fields), classes))

    def add(self, errors: Floats, weights: Floats) -> None:
        """Add (samples, classes) errors, of which some may be NaN.

        The (samples,) ``weights`` say how much of the map each sample stands for.
        """
        is_known = ~np.isnan(errors)
        errors = np.nan_to_num(errors)
        weights = is_known * weights[:, None]
        terms = (is_known, weights, weights * errors, weights**2, weights**2 * errors, (weights * errors) ** 2)
        self._sums += np.sum(terms, axis=1)  # the terms are in the order of _Sums

    def of(self, fractions: Surface) -> Iterator[dict[str, float | None]]:
        """Yield, for each class, those fields of its `Agreement` that concern the whole map.

        The first bands of ``fractions`` are the classes.
        """
        biases, margins = _biases_and_margins(_Sums(*self._sums))
        means = _means_over_map(fractions, self._class_count)
        for index, (bias, margin) in enumerate(zip(biases, margins, strict=True)):
            corrections = np.array([0, -margin, margin]) - bias
            estimate, low, high = np.clip(means.by_pixel[index] + corrections, 0, 1).tolist()
            fields = {"mapped": float(means.by_pixel[index]), "estimate": estimate, "low": low, "high": high}

            areas = [None, None, None]
            if means.area_m2:
                shares_of_area = np.clip(means.by_area[index] + corrections, 0, 1)
                areas = (shares_of_area * means.area_m2).tolist()
            fields["area_m2"], fields["low_m2"], fields["high_m2"] = areas
            yield fields


def _biases_and_margins(sums: _Sums) -> tuple[Floats, Floats]:
    """Return each class's weighted mean error, and half the width of that mean's 95% interval."""
    from scipy.special import stdtrit

    biases = sums.w_e / np.maximum(sums.w, TINY)
    squared_deviations = np.maximum(sums.w2_e2 - 2 * biases * sums.w2_e + biases**2 * sums.w2, 0)  # Σ w² (e − bias)²
    spread = sums.samples * squared_deviations + IMAGINED_ERROR**2 * sums.w2
    degrees_of_freedom = np.maximum(sums.samples - 1, 1)
    variances = spread / degrees_of_freedom / np.maximum(sums.w, TINY_BEFORE_SQUARING) ** 2
    student_t = stdtrit(degrees_of_freedom, UPPER_QUANTILE)
    return biases, student_t * np.sqrt(variances)


def _means_over_map(fractions: Surface, class_count: int) -> _MapMeans:
    """Average the first bands of a surface over the pixels that have a result."""
    # In both arrays, the first row counts pixels and the second their areas.
    weighted_sums = np.zeros((2, class_count))
    total_weights = np.zeros(2)
    for window in fractions.blocks(fractions.grid.whole):
        values = fractions.read(window)[..., :class_count]
        pixel_areas = fractions.grid.pixel_areas(window)
        has_result = ~np.isnan(values[..., 0])
        result_areas = has_result * (0 if pixel_areas is None else pixel_areas)
        weights = np.stack([has_result, result_areas]).reshape(2, -1)
        weighted_sums += weights @ np.nan_to_num(values).reshape(-1, class_count)
        total_weights += weights.sum(axis=1)
    by_pixel, by_area = weighted_sums / np.maximum(total_weights, TINY)[:, None]
    return _MapMeans(by_pixel, by_area, area_m2=float(total_weights[1]))
