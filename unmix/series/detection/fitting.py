"""Fit one disturbance to each pixel's course, test it against the noise, and measure its start and its recovery."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from unmix.kernels.courses import LEAST_INFORMATION, best_shapes
from unmix.series.detection.difference import DEVIATIONS, LEAST_CHANGE
from unmix.series.detection.seasons import SeasonalFit
from unmix.series.detection.shapes import Shapes
from unmix.series.detection.weather import LEAST_DISTANCE, Courses
from unmix.series.fractions import DEVIATION_PER_MAD, median_of_known
from unmix.utils.arrays import Floats, Ints

FEWEST_DATES = 3  # clear ones, both before and during a disturbance
LEAST_VISIBILITY = 0.2  # A disturbance shows with at least this share of its size, in any season.
BORROWED_DATES = 6  # The noise of the neighbourhood counts as so many dates of a pixel.
CAUCHY_SCALE = 2.0  # in standard deviations, for the likelihood of a date


class Disturbances(NamedTuple):
    """The largest disturbance of some pixels, which are the last axes of each array."""

    sizes: Floats
    """The change of each material. It is NaN for a pixel whose clear dates allow no disturbance."""
    real_sizes: Floats
    """The same, but 0 where most of it comes from taking off the weather."""
    signs: Floats
    """For each material, the sign of a change that is significant, and else 0."""
    likely_signs: Floats
    """The same for a change that would be significant if its dates were known beforehand."""
    levels: Floats
    """For each date, the share of the full size that the disturbance has reached."""
    start_evidence: Floats
    """For each date, the log-likelihood that a sudden disturbance first shows then, less that of the best date."""
    starts: Floats
    """The time at which the shape starts."""
    ends: Floats
    """The time at which the disturbance is over, or that of the last date if it is not."""
    durations: Floats
    """The years from the start until the full size, which are 0 for a sudden disturbance."""
    recoveries: Floats
    """The share of the size that is undone on the last clear date."""


def fit_disturbances(courses: Courses, terms: Floats, shapes: Shapes) -> Disturbances:
    """Find each pixel's largest disturbance, apart from its weather and from seasons with these terms."""
    seasons = SeasonalFit.of(terms, courses.weights)
    residuals = seasons.residuals(courses.values - courses.weather[..., None])
    basis = seasons.orthonormal_terms()
    # The seasons have taken up a part of any disturbance, which inflates the first estimate of that pixel's noise.
    usual_noise = np.minimum(courses.noise, np.median(courses.noise))
    choices = _choose_shapes(shapes, residuals, basis, courses.weights, usual_noise)
    fit = _Fit.of(courses, seasons, residuals, shapes, choices)

    choices = _choose_again(fit, courses, shapes, residuals, basis)
    fit = _Fit.of(courses, seasons, residuals, shapes, choices)

    real_sizes = _real_sizes(fit, courses)
    signs, likely_signs = _test(real_sizes, fit, courses, shapes)
    sizes = np.where(choices >= 0, _sizes_as_seen(fit, courses), np.nan)
    starts = shapes.starts[choices]
    ends = np.where(fit.levels[-1] > 0, shapes.times[-1], shapes.ends[choices])
    durations = np.where(shapes.slopes[choices] > 0, shapes.ends[choices] - starts, 0)
    start_evidence = _start_evidence(fit, courses, shapes)
    recoveries = _recoveries(fit, courses, shapes.times)
    return Disturbances(
        sizes, real_sizes, signs, likely_signs, fit.levels, start_evidence, starts, ends, durations, recoveries
    )


def _choose_shapes(shapes: Shapes, residuals: Floats, basis: Floats, weights: Floats, noise: Floats) -> Ints:
    """Choose each pixel's shape. Its cost is counted in the variance of a date plus that of a spell of like dates."""
    dates_per_spell = np.count_nonzero(weights, axis=0) / len(shapes.spells)
    variances = noise**2 * (1 + dates_per_spell)
    tables = (shapes.times, shapes.bounds, shapes.levels, shapes.costs)
    return best_shapes(residuals, basis, weights, variances, *tables, FEWEST_DATES)


def _choose_again(fit: "_Fit", courses: Courses, shapes: Shapes, residuals: Floats, basis: Floats) -> Ints:
    """Try the shapes again, each multiplied by how visible the disturbance is on each date.

    A cleared forest differs from its past less in winter than in summer, which could pass for a slow start. Pixels
    that are far from a significant change keep their shapes, which saves time.
    """
    standard_errors, _ = _standard_errors(fit, courses, shapes)
    pixels = np.flatnonzero(np.abs(fit.sizes).max(axis=0) > (DEVIATIONS - 1) * standard_errors)
    visibility = np.maximum(fit.visibility.take(pixels, axis=1), LEAST_VISIBILITY)
    along = _along(residuals, fit.direction).take(pixels, axis=1) / visibility
    basis = basis.take(pixels, axis=2) / visibility[:, None]
    weights = courses.weights.take(pixels, axis=1) * visibility**2
    choices = fit.choices.copy()
    choices[pixels] = _choose_shapes(shapes, along[:, None], basis, weights, fit.noise[pixels])
    return choices


def _along(values: Floats, direction: Floats) -> Floats:
    """Project (dates, materials, pixels) values onto each pixel's direction."""
    return np.asarray(np.einsum("dmp,mp->dp", values, direction))


@dataclass(frozen=True, eq=False)
class _Fit:
    """The least squares of each pixel's seasons and its chosen shape.

    Attributes
    ----------
    choices : ndarray
        The index of each pixel's shape, or -1 if it has none.
    levels : ndarray
        (dates, pixels) levels of the shape, of which the largest on a clear date is 1.
    influences : ndarray
        (dates, pixels): the size is the sum of the fractions times these.
    information : ndarray
        The variance of one date, divided by that of the size. It is small where the seasons could explain the shape.
    sizes : ndarray
        (materials, pixels).
    direction : ndarray
        (materials, pixels). It projects fractions onto the change, in the units of the material that changes most.
    full_sizes : ndarray
        (dates, pixels): the size along that direction, in the season of each date.
    errors : ndarray
        (dates, pixels): the fractions minus the fit, along that direction.
    freedom : ndarray
        The degrees of freedom of those errors.
    noise : ndarray
        Their robust standard deviation on a usual date.
    """

    choices: Ints
    levels: Floats
    influences: Floats
    information: Floats
    sizes: Floats
    direction: Floats
    full_sizes: Floats
    errors: Floats
    freedom: Floats
    noise: Floats

    @classmethod
    def of(cls, courses: Courses, seasons: SeasonalFit, residuals: Floats, shapes: Shapes, choices: Ints) -> Self:
        """Fit the chosen shapes to fractions whose weather and seasons are taken off."""
        levels = shapes.courses(choices)
        levels /= np.maximum((levels * courses.is_clear).max(axis=0), LEAST_INFORMATION)
        # Only what the seasons cannot imitate tells of the size.
        distinct = seasons.residuals(levels)
        information = np.maximum(seasons.sum(distinct * levels), LEAST_INFORMATION)
        influences = seasons.weights * distinct / information
        sizes = np.einsum("dp,dmp->mp", seasons.weights * levels, residuals) / information
        size = np.abs(sizes).max(axis=0)
        direction = sizes * size / np.maximum(np.sum(sizes**2, axis=0), LEAST_INFORMATION**2)
        errors = _along(residuals, direction) - distinct * size

        # A disturbance may also remove a share of the seasons, as a clearing removes the leaves that came each spring.
        swing = courses.typical @ direction
        swing -= seasons.sum(swing * levels) / np.maximum(seasons.sum(levels), LEAST_INFORMATION)
        distinct_swing = seasons.residuals(swing * levels)
        swing_as_size = seasons.sum(levels * distinct_swing) / information
        distinct_swing -= swing_as_size * distinct
        slope = seasons.sum(distinct_swing * errors) / (seasons.sum(distinct_swing**2) + LEAST_INFORMATION)
        removed_share = np.clip(-slope, 0, 1)
        errors += removed_share * distinct_swing
        full_sizes = size - removed_share * (swing - swing_as_size)

        date_count = courses.is_clear.sum(axis=0)
        freedom = np.maximum(date_count - seasons.parameter_counts - 2, 1)  # for the shape's start and its size
        distances = np.where(courses.is_clear, np.abs(errors) / courses.noisiness[:, None], np.nan)
        noise = DEVIATION_PER_MAD * median_of_known(distances) * date_count / freedom
        return cls(choices, levels, influences, information, sizes, direction, full_sizes, errors, freedom, noise)

    @property
    def visibility(self) -> Floats:
        """For each date and pixel, the size in that season over the mean size."""
        return np.asarray(self.full_sizes / np.maximum(np.abs(self.sizes).max(axis=0), LEAST_DISTANCE))


def _sizes_as_seen(fit: _Fit, courses: Courses) -> Floats:
    """Shrink any size that no clear date shows, as that of a healing line that is drawn back into a cloudy winter."""
    size = np.maximum(np.abs(fit.sizes).max(axis=0), LEAST_DISTANCE)
    fitted = fit.levels * fit.full_sizes
    seen = np.max(courses.is_clear * np.minimum(fitted, fitted + fit.errors), axis=0)

    # Nor can a fraction have changed by more than it has ever varied.
    leading = np.take_along_axis(courses.values, np.abs(fit.sizes).argmax(axis=0)[None, None], axis=1)[:, 0]
    highest = leading.max(axis=0, where=courses.is_clear, initial=-np.inf)
    lowest = leading.min(axis=0, where=courses.is_clear, initial=np.inf)
    return np.asarray(fit.sizes * np.clip(np.minimum(seen, highest - lowest) / size, 0, 1))


def _real_sizes(fit: _Fit, courses: Courses) -> Floats:
    """Keep the sizes of which the pixel shows at least half before its weather is taken off.

    Taking off a change of most neighbours would give the opposite change to a pixel that has stayed the same.
    """
    sizes_with_weather = fit.sizes + courses.weather.T @ fit.influences
    is_real = (sizes_with_weather * fit.sizes > fit.sizes**2 / 2) & (fit.choices >= 0)
    return np.where(is_real, fit.sizes, 0)


def _test(real_sizes: Floats, fit: _Fit, courses: Courses, shapes: Shapes) -> tuple[Floats, Floats]:
    """Return the signs of the changes that are significant, and of those that are likely, by Student's t."""
    standard_errors, freedom = _standard_errors(fit, courses, shapes)

    # The best of many starts was taken, so each spell gets a share of the false alarms.
    gaussian = NormalDist()
    searched_deviations = -gaussian.inv_cdf(gaussian.cdf(-DEVIATIONS) / len(shapes.spells))
    critical_values = np.array([student_t(deviations, freedom) for deviations in (searched_deviations, DEVIATIONS)])
    thresholds = np.maximum(critical_values * standard_errors, LEAST_CHANGE)
    signs, likely_signs = np.sign(real_sizes) * (np.abs(real_sizes) > thresholds[:, None])
    return signs, likely_signs


def student_t(deviations: float, freedom: Floats) -> Floats:
    """Return the t that is as rare as so many standard deviations of a Gaussian.

    This closed form is at most 3% too high from seven degrees of freedom on, and spares the loading of SciPy.
    """
    stretched = deviations * (8 * freedom + 3) / (8 * freedom + 1)
    return np.asarray(np.sqrt(freedom * np.expm1(stretched**2 / freedom.astype(float))))


def _standard_errors(fit: _Fit, courses: Courses, shapes: Shapes) -> tuple[Floats, Floats]:
    """Return the standard error of each pixel's size, and its degrees of freedom."""
    # A few dates tell little of a pixel's noise, so the neighbourhood's counts as some more.
    borrowed = min(BORROWED_DATES, len(fit.noise) - 1)
    freedom = fit.freedom + borrowed
    variances = (fit.freedom * fit.noise**2 + borrowed * np.median(fit.noise) ** 2) / freedom

    # The dates of a spell may all err alike. And a run of missed clouds scatters more than the pixel's other dates.
    if_independent = variances / fit.information
    if_by_spell = variances * np.sum(((shapes.spells * courses.noisiness) @ fit.influences) ** 2, axis=0)
    as_observed = np.sum((fit.influences * fit.errors) ** 2, axis=0)
    return np.sqrt(np.maximum(if_independent, if_by_spell) + as_observed), freedom


def _start_evidence(fit: _Fit, courses: Courses, shapes: Shapes) -> Floats:
    """Let each date vote for being disturbed or not, and add up the votes from each possible start onwards.

    The votes are ratios of Cauchy likelihoods, so a missed cloud, which fits neither, has little say.
    """
    date_indices = np.arange(len(shapes.times))[:, None]
    first_dates, _, _, releases = shapes.bounds[fit.choices].T
    observed = fit.errors + fit.levels * fit.full_sizes
    if_disturbed = np.where(date_indices < first_dates, 1, fit.levels) * fit.full_sizes
    scales = CAUCHY_SCALE * np.maximum(fit.noise, LEAST_DISTANCE).astype(np.float32) * courses.noisiness[:, None]
    votes = courses.is_clear * np.log((scales**2 + observed**2) / (scales**2 + (observed - if_disturbed) ** 2))

    evidence = np.cumsum(votes[::-1], axis=0)[::-1]
    evidence[(date_indices == 0) | (date_indices >= releases)] = -np.inf
    return np.asarray(evidence - evidence.max(axis=0))


def _recoveries(fit: _Fit, courses: Courses, times: Floats) -> Floats:
    """Take the shape's level on each pixel's last clear date, corrected by the errors of its last year."""
    last_dates = len(times) - 1 - courses.is_clear[::-1].argmax(axis=0)
    last_levels = fit.levels[last_dates, np.arange(len(last_dates))]
    is_late = (times[:, None] > times[last_dates] - 1) & (times[:, None] >= times[fit.levels.argmax(axis=0)])
    weighted_sizes = is_late * courses.weights * fit.full_sizes
    squares = np.sum(weighted_sizes * fit.full_sizes, axis=0) + LEAST_INFORMATION**2
    corrections = np.sum(weighted_sizes * fit.errors, axis=0) / squares
    return np.asarray(np.clip(1 - last_levels - corrections, 0, 1))
