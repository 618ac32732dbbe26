"""Find what the pixels of a neighbourhood share on each date, and how far each date can be trusted."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unmix.kernels.courses import distances_from_running_median
from unmix.series.detection.difference import FEWEST_ALIKE, LEAST_CHANGE
from unmix.series.detection.seasons import SeasonalFit
from unmix.series.fractions import DEVIATION_PER_MAD, median_of_known
from unmix.utils.arrays import Bools, Floats

ROUNDS = 2  # The first has no weights yet.
OUTLYING = 3.0  # A date that is so many times as far from the dates around it as usual has half the weight.
LEAST_NOISINESS = 0.5  # No date is trusted fully.
LEAST_DISTANCE = LEAST_CHANGE / 10  # for data that has no noise


@dataclass(frozen=True, eq=False)
class Courses:
    """The fractions of some pixels through time, with their weather and their weights.

    Attributes
    ----------
    values : ndarray
        (dates, materials, pixels) fractions, with 0 where a date is not clear.
    is_clear : ndarray
        (dates, pixels).
    weather : ndarray
        (dates, materials): how far the pixels all lie from their seasons, as with haze or an early spring.
    typical : ndarray
        (dates, materials): the fractions of a typical pixel.
    noisiness : ndarray
        How much the pixels scatter on each date, as with snow or broken cloud. A usual date has about 1.
    weights : ndarray
        (dates, pixels): small on noisy and outlying dates, and 0 on those that are not clear.
    noise : ndarray
        For each pixel, a first estimate of its standard deviation on a usual date.
    """

    values: Floats
    is_clear: Bools
    weather: Floats
    typical: Floats
    noisiness: Floats
    weights: Floats
    noise: Floats

    @classmethod
    def of(cls, fractions: Floats, terms: Floats, is_steady: Bools) -> Self:
        """Study (dates, materials, pixels) fractions with NaN, given the (dates, terms) of their seasons.

        The weather is taken from the steady pixels, on each date when enough of those are clear.
        """
        is_clear = ~np.isnan(fractions[:, 0])
        values = np.where(is_clear[:, None], fractions, 0)
        is_shared = _has_enough_pixels(is_clear)
        shows_weather = is_clear & (is_steady | ~_has_enough_pixels(is_clear & is_steady)[:, None])
        gaps = np.where(shows_weather, np.float32(0), np.float32(np.nan))  # Adding these hides the other pixels.

        weights = is_clear.astype(np.float32)
        weather = np.zeros(values.shape[:2], np.float32)
        for _ in range(ROUNDS):
            residuals = SeasonalFit.of(terms, weights).residuals(values - weather[..., None])
            typical = values.mean(axis=2) - residuals.mean(axis=2)
            shared = np.where(is_shared[:, None], median_of_known(residuals + gaps[:, None], axis=2), 0)
            weather += shared
            residuals -= shared[..., None]
            noisiness = _noisiness(np.abs(residuals).max(axis=1) + gaps, is_shared)
            weights, noise = _weights_and_noise(residuals, is_clear, noisiness)
        return cls(values, is_clear, weather, typical + shared, noisiness, weights, noise)

    @property
    def shared_date_count(self) -> int:
        """How many dates have enough clear pixels to show the weather."""
        return int(_has_enough_pixels(self.is_clear).sum())

    def weather_as_pixel(self) -> Self:
        """Return the weather as the course of one pixel. A disturbance of most of the neighbourhood shows there."""
        values = self.weather[..., None].copy()
        is_clear = _has_enough_pixels(self.is_clear)[:, None].copy()
        weights, noise = _weights_and_noise(values, is_clear, self.noisiness)
        nothing = np.zeros_like(self.weather)
        return replace(
            self, values=values, is_clear=is_clear, weather=nothing, typical=nothing, weights=weights, noise=noise
        )


def _has_enough_pixels(is_clear: Bools) -> Bools:
    """Tell for each date whether enough pixels are clear to show what they share."""
    return np.asarray(is_clear.sum(axis=1) >= FEWEST_ALIKE)


def _noisiness(distances: Floats, is_shared: Bools) -> Floats:
    """Compare each date's median distance from the seasons with that of the other dates.

    A date with too few clear pixels keeps its weather, and so counts as the noisiest.
    """
    noisiness = np.ones(len(distances), np.float32)
    if is_shared.any():
        medians = np.maximum(median_of_known(distances[is_shared], axis=1), LEAST_DISTANCE)
        noisiness[is_shared] = np.hypot(medians / np.median(medians), LEAST_NOISINESS)
        noisiness[~is_shared] = noisiness.max()
    return noisiness


def _weights_and_noise(residuals: Floats, is_clear: Bools, noisiness: Floats) -> tuple[Floats, Floats]:
    """Give each date a Cauchy weight by its distance from the dates around it, and estimate each pixel's noise.

    The distance from a fit would not do: all dates of a disturbance that the fit has missed would lose their weight.
    """
    distances = distances_from_running_median(residuals, is_clear) / noisiness[:, None]
    usual_distances = np.maximum(median_of_known(distances), LEAST_DISTANCE)
    weights = 1 / ((1 + (distances / (OUTLYING * usual_distances)) ** 2) * noisiness[:, None] ** 2)
    return np.where(is_clear, weights, 0), DEVIATION_PER_MAD * usual_distances
