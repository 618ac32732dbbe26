"""Find each pixel's largest lasting change in a series.

A pixel's fractions are modelled as its seasons (a few harmonics of the year) plus one step. The fit is robust: dates
that lie far from it lose weight. What neighbouring pixels share on one date is taken for haze, and removed.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from unmix.data.grid import Window
from unmix.series.difference import DEVIATIONS, FEWEST_ALIKE, LEAST_CHANGE, significant_signs
from unmix.series.fractions import DEVIATION_PER_MAD, FractionSeries, median_of_known
from unmix.utils.arrays import Array, Bools, Floats, Ints
from unmix.utils.dates import decimal_year

FEWEST_DATES = 3  # clear ones on each side of a step
MOST_HARMONICS = 3
DATES_PER_HARMONIC = 12
ROUNDS = 4  # of fitting and weighting again
OUTLYING = 2.0  # A date that is so many times as far from the fit as usual has half the weight.
RIDGE = 0.01  # This keeps the seasons small at times of year that have no dates.
SPELL = 0.25  # in years. Weather moves the dates of one spell together, so they count as one.
NEAR_PIXELS = 1000  # that share a date's haze and light
NEAR_VALUES = 125_000  # pixels times dates, which bounds the memory for a long series
LEAST_DISTANCE = LEAST_CHANGE / 10  # from the fit, for data that has no noise


class Steps(NamedTuple):
    """Each pixel's largest step. All is NaN for a pixel whose clear dates allow none."""

    sizes: Floats
    """(pixels, materials) changes of the fractions."""
    signs: Floats
    """(pixels, materials) signs of those changes that are significant, and 0 for the others."""
    years: Floats
    """The date of each significant step, as a decimal year."""


def steps_in(series: FractionSeries, window: Window) -> dict[str, Array]:
    """Return the maps "change", "significant" and "when" for a window, each as (bands, rows, cols)."""
    date_indices, values = series.read_dates(window)
    years = np.array([decimal_year(series.days[index]) for index in date_indices])
    size = (window.height, window.width)
    sizes = np.full((len(series.materials), *size), np.nan, np.float32)
    signs = sizes.copy()
    when = np.full((1, *size), np.nan, np.float32)

    clear_dates = np.sum(~np.isnan(values[:, 0]), axis=0)
    all_rows, all_cols = np.nonzero(clear_dates >= 2 * FEWEST_DATES)
    group_size = min(NEAR_PIXELS, NEAR_VALUES // max(len(years), 1))
    group_size = max(group_size, 4 * FEWEST_ALIKE)
    for group in _neighbourhoods(all_rows, all_cols, group_size):
        rows = all_rows[group]
        cols = all_cols[group]
        steps = largest_steps(values[:, :, rows, cols].transpose(2, 0, 1).astype(float, order="C"), years)
        sizes[:, rows, cols] = steps.sizes.T
        signs[:, rows, cols] = steps.signs.T
        when[0, rows, cols] = steps.years
    return {"change": sizes, "significant": signs, "when": when}


def _neighbourhoods(rows: Ints, cols: Ints, size: int) -> list[Ints]:
    """Divide pixels into compact groups of about one size, by halving each along its longer side."""
    if not len(rows):
        return []
    pending = [np.arange(len(rows))]
    groups: list[Ints] = []
    while pending:
        group = pending.pop()
        if len(group) < 1.5 * size:
            groups.append(group)
        else:
            along_longer_side = max(rows[group], cols[group], key=np.ptp)
            pending += np.array_split(group[np.argsort(along_longer_side, kind="stable")], 2)
    return groups


def largest_steps(values: Floats, years: Floats) -> Steps:
    """Find the steps in (pixels, dates, materials) fractions of pixels that lie near each other."""
    is_clear = ~np.isnan(values[..., 0])
    can_begin = _can_begin(is_clear, years)
    robust = _fit_robustly(np.nan_to_num(values), years, is_clear, can_begin)
    signs = _significant_signs(robust, years, is_clear, can_begin)
    when = np.where(signs.any(axis=1), _date_of_step(robust, years, is_clear, can_begin), np.nan)

    has_no_step = ~can_begin.any(axis=1)
    sizes = robust.fit.step.copy()
    signs = signs.astype(float)
    for result in (sizes, signs, when):
        result[has_no_step] = np.nan
    return Steps(sizes, signs, when)


def _can_begin(is_clear: Bools, years: Floats) -> Bools:
    """Tell for each pixel and date whether a step may begin there.

    Both sides of a step must last: for some clear dates, and for a spell or a quarter of a short series.
    """
    dates_before: Ints = np.cumsum(is_clear, axis=1) - is_clear
    dates_from_then = is_clear.sum(axis=1, keepdims=True) - dates_before
    has_enough_dates = (dates_before >= FEWEST_DATES) & (dates_from_then >= FEWEST_DATES)

    least_duration = min(SPELL, float(np.ptp(years)) / 4)
    first_year = years[is_clear.argmax(axis=1), None]
    last_year = years[-1 - is_clear[:, ::-1].argmax(axis=1), None]
    lasts = (years - first_year >= least_duration) & (last_year - years >= least_duration)
    return np.asarray(is_clear & has_enough_dates & lasts)


@dataclass(frozen=True, eq=False)
class _Fit:
    """Each pixel's seasons and best step, by weighted least squares.

    Attributes
    ----------
    steps_by_date : ndarray
        (pixels, dates, materials) sizes of the step if it began at each date, and NaN where it cannot.
    start : ndarray
        For each pixel, the index of the date at which the step fits best.
    step : ndarray
        (pixels, materials) sizes of that step.
    residuals : ndarray
        (pixels, dates, materials) values minus the fit.
    information : ndarray
        The variance of one date, divided by that of the step. It is small where the seasons could explain the step.
    parameter_count : ndarray
        The effective number of parameters of each pixel's fit.
    """

    steps_by_date: Floats
    start: Ints
    step: Floats
    residuals: Floats
    information: Floats
    parameter_count: Floats

    @classmethod
    def of(cls, values: Floats, seasons: Floats, weights: Floats, can_begin: Bools) -> Self:
        """Fit (dates, terms) seasons and a step. The einsum letters are pixel, date, seasonal term and material."""
        # First fit the seasons alone. The constant term has no ridge.
        weighted_seasons = weights[..., None] * seasons
        normal_matrices = seasons.T @ weighted_seasons
        ridge = np.full(seasons.shape[1], RIDGE)
        ridge[0] = 0
        inverses = np.linalg.inv(normal_matrices + np.diag(ridge))
        residuals = values - seasons @ (inverses @ (weighted_seasons.transpose(0, 2, 1) @ values))

        # With the seasons projected out, sums from each date onwards give the step for every start at once.
        residual_sums = _sums_from_each_date(weights[..., None] * residuals)
        season_sums = _sums_from_each_date(weighted_seasons)
        step_as_seasons = season_sums @ inverses
        information = season_sums[..., 0] - np.einsum("pdt,pdt->pd", step_as_seasons, season_sums)
        information = np.maximum(information, 1e-12)
        steps_by_date = residual_sums / np.where(can_begin, information, np.nan)[..., None]

        explained_squares = np.einsum("pdm,pdm->pd", residual_sums, residual_sums) / information
        start = np.where(can_begin, explained_squares, -1).argmax(axis=1)
        pixels = np.arange(len(values))
        step = np.nan_to_num(steps_by_date[pixels, start])

        # Remove the part of the step that the seasons have not taken up already.
        is_after = np.arange(len(seasons)) >= start[:, None]
        step_shape = is_after - (seasons @ step_as_seasons[pixels, start, :, None])[..., 0]
        residuals -= step_shape[..., None] * step[:, None]
        parameter_count = np.einsum("pij,pji->p", inverses, normal_matrices) + 1
        return cls(steps_by_date, start, step, residuals, information[pixels, start], parameter_count)

    @property
    def is_after_step(self) -> Bools:
        """For each pixel and date, whether the step has begun."""
        return np.asarray(np.arange(self.residuals.shape[1]) >= self.start[:, None])


def _sums_from_each_date(values: Floats) -> Floats:
    """Add up (pixels, dates, ...) values from each date to the last."""
    return np.cumsum(values[:, ::-1], axis=1)[:, ::-1]


class _RobustFit(NamedTuple):
    """The last round of fitting."""

    fit: _Fit
    residuals: Floats
    """(pixels, dates, materials), without the haze, and NaN where a pixel is not clear."""
    haze: Floats
    """(dates, materials): what the pixels share on each date."""
    noisiness: Floats
    """How noisy each date is, as with snow or haze. A usual date has about 1."""


def _fit_robustly(values: Floats, years: Floats, is_clear: Bools, can_begin: Bools) -> _RobustFit:
    """Fit in rounds. Each removes what the pixels share on a date, and gives outlying dates less weight."""
    harmonics = np.clip(len(years) // DATES_PER_HARMONIC, 1, MOST_HARMONICS)
    angles = 2 * np.pi * np.outer(years, np.arange(1, harmonics + 1))
    seasons = np.column_stack([np.ones(len(years)), np.cos(angles), np.sin(angles)])

    has_enough_pixels = is_clear.sum(axis=0) >= FEWEST_ALIKE
    weights = is_clear.astype(float)
    haze = np.zeros(values.shape[1:])
    for _ in range(ROUNDS):
        fit = _Fit.of(values - haze, seasons, weights, can_begin)
        residuals = np.where(is_clear[..., None], fit.residuals, np.nan)
        shared_residuals = np.where(has_enough_pixels[:, None], median_of_known(residuals), 0)
        haze = haze + shared_residuals
        residuals = residuals - shared_residuals

        distances = np.linalg.norm(residuals, axis=2)
        noisiness = _noisiness_of_dates(distances, has_enough_pixels)
        weights = _cauchy_weights(distances, noisiness)
    return _RobustFit(fit, residuals, haze, noisiness)


def _noisiness_of_dates(distances: Floats, has_enough_pixels: Bools) -> Floats:
    """Compare each date's median distance from the fits with that of the other dates. None is trusted fully."""
    usual_distances = np.maximum(np.nan_to_num(median_of_known(distances)), LEAST_DISTANCE)
    return np.where(has_enough_pixels, np.hypot(usual_distances / np.median(usual_distances), 1 / 2), 1)


def _cauchy_weights(distances: Floats, noisiness: Floats) -> Floats:
    """Weight each pixel's dates by their (pixels, dates) distances from its fit. A date that is not clear gets 0."""
    distances = distances / noisiness
    half_weight_distance = OUTLYING * np.maximum(median_of_known(distances.T), LEAST_DISTANCE)[:, None]
    return np.asarray(np.nan_to_num(1 / (1 + (distances / half_weight_distance) ** 2)) / noisiness**2)


def _significant_signs(robust: _RobustFit, years: Floats, is_clear: Bools, can_begin: Bools) -> Floats:
    """Test each step against the pixel's residuals, and against what haze could explain."""
    from scipy.special import ndtr, stdtrit

    fit = robust.fit
    date_count = is_clear.sum(axis=1)
    freedom = np.maximum(date_count - fit.parameter_count, 1)
    # The best of many starts was taken, so each gets a share of the false alarms. The spread is an estimate, so the
    # distribution is Student's.
    false_alarms = ndtr(-DEVIATIONS) / np.maximum(can_begin.sum(axis=1), 1)
    critical_value = stdtrit(freedom, 1 - false_alarms)

    spells_after = np.maximum(_count_spells(is_clear & fit.is_after_step, years), 1)
    spells_before = np.maximum(_count_spells(is_clear & ~fit.is_after_step, years), 1)
    weather_variance = 1 / spells_after + 1 / spells_before
    error_per_mad = DEVIATION_PER_MAD * date_count / freedom * np.sqrt(1 / fit.information + weather_variance)
    threshold_per_mad = critical_value * error_per_mad

    standardised = np.abs(robust.residuals / robust.noisiness[:, None])
    pixel_mad = median_of_known(standardised.transpose(1, 0, 2)).max(axis=1)
    threshold = threshold_per_mad * pixel_mad

    # A step that the neighbours share may be a run of hazy dates, as far as the haze varies.
    haze_mad = np.median(np.abs(robust.haze / robust.noisiness[:, None]), axis=0).max()
    most_by_haze = threshold_per_mad[:, None] * haze_mad
    neighbours_steps = np.nan_to_num(median_of_known(fit.steps_by_date))[fit.start]
    return significant_signs(fit.step, np.clip(neighbours_steps, -most_by_haze, most_by_haze), threshold[:, None])


def _count_spells(is_counted: Bools, years: Floats) -> Ints:
    """Count for each pixel the spells in which some of its dates lie."""
    spell_starts = np.flatnonzero(np.diff(years // SPELL, prepend=-1))
    return np.asarray(np.logical_or.reduceat(is_counted, spell_starts, axis=1).sum(axis=1))


def _date_of_step(robust: _RobustFit, years: Floats, is_clear: Bools, can_begin: Bools) -> Floats:
    """Date each step, halfway between the last clear date before it and the first one after.

    The weights came from the fitted start, and would hold on to it. So each date votes anew for the side of the step
    that it is nearer to.
    """
    step = robust.fit.step
    squared_size = np.sum(step**2, axis=1)[:, None] + 1e-12
    residual_along_step = (np.nan_to_num(robust.residuals) @ step[..., None])[..., 0] / squared_size
    progress = np.clip(residual_along_step + robust.fit.is_after_step, 0, 1)
    votes = is_clear * (progress - 1 / 2) / robust.noisiness**2

    first_after = years[np.where(can_begin, _sums_from_each_date(votes), -np.inf).argmax(axis=1)]
    last_before = np.where(is_clear & (years < first_after[:, None]), years, years[0]).max(axis=1)
    return np.asarray((last_before + first_after) / 2)
