"""Each class's mean fraction and area over a whole result, by the difference estimator of survey sampling."""

from collections.abc import Iterator

import numpy as np

from unmix.data.surface import Surface
from unmix.utils.arrays import Floats

IMAGINED_ERROR = 0.5  # a sample may hold none of a rare class, and would then claim to know it exactly


class Areas:
    """The map's mean, less its mean error at plots that were placed at random."""

    def __init__(self, classes: int) -> None:
        self._sums = np.zeros((6, classes))

    def add(self, errors: Floats, weights: Floats) -> None:
        """(samples, classes) errors, of which some may be NaN, and how much of the map each sample stands for."""
        known, errors = ~np.isnan(errors), np.nan_to_num(errors)
        weights = known * weights[:, None]
        terms = (known, weights, weights * errors, weights**2, weights**2 * errors, (weights * errors) ** 2)
        self._sums += np.sum(terms, axis=1)

    def of(self, fractions: Surface) -> Iterator[dict[str, float | None]]:
        """For each class, the fields of its `Agreement`. The surface's first bands are the classes."""
        from scipy.special import stdtrit

        count, total, errors, squares, products, squared_errors = self._sums
        bias, freedom = errors / np.maximum(total, 1e-300), np.maximum(count - 1, 1)
        spread = np.maximum(squared_errors - 2 * bias * products + bias**2 * squares, 0)
        variances = (count * spread + IMAGINED_ERROR**2 * squares) / freedom / np.maximum(total, 1e-150) ** 2
        margins = stdtrit(freedom, 0.975) * np.sqrt(variances)
        means, by_area, area = _over_the_map(fractions, len(count))
        for mean, mean_by_area, own, margin in zip(means, by_area, bias, margins, strict=True):
            changes = np.array([0, -margin, margin]) - own
            found = dict(zip(("estimate", "low", "high"), np.clip(mean + changes, 0, 1).tolist(), strict=True))
            areas = (np.clip(mean_by_area + changes, 0, 1) * area).tolist() if area else [None] * 3
            yield {"mapped": float(mean)} | found | dict(zip(("area_m2", "low_m2", "high_m2"), areas, strict=True))


def _over_the_map(fractions: Surface, classes: int) -> tuple[Floats, Floats, float]:
    """The means by pixel and by area, and the area that has results."""
    sums, sizes = np.zeros((2, classes)), np.zeros(2)
    for window in fractions.blocks(fractions.grid.whole):
        values, areas = fractions.read(window)[..., :classes], fractions.grid.pixel_areas(window)
        has_result = ~np.isnan(values[..., 0])
        weights = np.stack([has_result, has_result * (0 if areas is None else areas)]).reshape(2, -1)
        sums += weights @ np.nan_to_num(values).reshape(-1, classes)
        sizes += weights.sum(axis=1)
    by_pixel, by_area = sums / np.maximum(sizes, 1e-300)[:, None]
    return by_pixel, by_area, float(sizes[1])
