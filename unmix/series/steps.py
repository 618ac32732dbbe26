"""Each pixel's largest lasting change in a series: one step on top of its own seasons, fitted robustly."""

from dataclasses import dataclass

import numpy as np

from unmix.data.grid import Window
from unmix.series.difference import DEVIATIONS, FEWEST_ALIKE, LEAST_CHANGE, signs_of
from unmix.series.fractions import DEVIATION_PER_MAD, Fractions, median
from unmix.utils.arrays import Array, Bools, Floats, Ints
from unmix.utils.dates import decimal_year

FEWEST_DATES = 3  # clear ones on each side of a step
MOST_HARMONICS, DATES_PER_HARMONIC = 3, 12
ROUNDS, OUTLYING = 4, 2.0  # a date that is so many times as far from the fit as usual has half the weight
RIDGE = 0.01  # keeps the seasons small at times of year that have no dates
SPELL = 0.25  # in years. Weather moves the dates of one spell together, so they count as one.
NEAR_PIXELS = 1000  # that share a date's haze and light
NEAR_VALUES = 125_000  # pixels times dates, which bounds the memory for a long series


def steps_in(series: Fractions, window: Window) -> dict[str, Array]:
    met, values = series.of_dates(window)
    years, count = np.array([decimal_year(series.days[index]) for index in met]), len(series.materials)
    found = np.full((2 * count + 1, window.height, window.width), np.nan, np.float32)
    rows, cols = np.nonzero(np.sum(~np.isnan(values[:, 0]), axis=0) >= 2 * FEWEST_DATES)
    size = max(min(NEAR_PIXELS, NEAR_VALUES // max(len(met), 1)), 4 * FEWEST_ALIKE)
    for part in _neighbourhoods(rows, cols, size) if len(rows) else ():
        pixels = values[:, :, rows[part], cols[part]].transpose(2, 0, 1).astype(float, order="C")
        found[:, rows[part], cols[part]] = np.column_stack(largest_steps(pixels, years)).T
    return dict(zip(("change", "significant", "when"), np.split(found, [count, -1]), strict=True))


def _neighbourhoods(rows: Ints, cols: Ints, size: int) -> list[Ints]:
    """Pixels in compact groups of about one size."""
    parts, done = [np.arange(len(rows))], list[Ints]()
    while parts:
        if len(part := parts.pop()) < 1.5 * size:
            done.append(part)
        else:
            along = max(rows[part], cols[part], key=np.ptp)
            parts += np.array_split(part[np.argsort(along, kind="stable")], 2)
    return done


def largest_steps(values: Floats, years: Floats) -> tuple[Floats, Floats, Floats]:
    """From (pixels, dates, materials) that lie near each other: each step, its sign if significant, and its date."""
    from scipy.special import ndtr, stdtrit

    is_clear, harmonics = ~np.isnan(values[..., 0]), np.clip(len(years) // DATES_PER_HARMONIC, 1, MOST_HARMONICS)
    angles, can_begin = 2 * np.pi * np.outer(years, np.arange(1, harmonics + 1)), _can_begin(is_clear, years)
    seasons, weights = np.column_stack([np.ones(len(years)), np.cos(angles), np.sin(angles)]), is_clear.astype(float)
    values, haze = np.nan_to_num(values), np.zeros(values.shape[1:])
    has_neighbours = is_clear.sum(axis=0) >= FEWEST_ALIKE
    for _ in range(ROUNDS):
        fit = _Fit.of(values - haze, seasons, weights, can_begin)
        residuals = np.where(is_clear[..., None], fit.residuals, np.nan)
        shared = np.where(has_neighbours[:, None], median(residuals), 0)
        haze, residuals = haze + shared, residuals - shared
        weights, noisiness = _weights(np.linalg.norm(residuals, axis=2), has_neighbours)

    freedom = np.maximum(is_clear.sum(axis=1) - fit.parameters, 1)
    is_after = np.arange(len(years)) >= fit.first[:, None]
    spells = sum(1 / np.maximum(_spells(is_clear & side, years), 1) for side in (is_after, ~is_after))
    # The best of many dates was taken, and the spread is itself an estimate.
    factor = stdtrit(freedom, 1 - ndtr(-DEVIATIONS) / np.maximum(can_begin.sum(axis=1), 1))
    factor *= DEVIATION_PER_MAD * is_clear.sum(axis=1) / freedom * np.sqrt(1 / fit.information + spells)
    least = factor * median(np.abs(residuals / noisiness[:, None]).transpose(1, 0, 2)).max(axis=1)
    # A step that the neighbours share may be a run of hazy dates, as far as the haze varies.
    by_haze = factor[:, None] * np.median(np.abs(haze / noisiness[:, None]), axis=0).max()
    signs = signs_of(fit.step, np.clip(fit.usual_steps()[fit.first], -by_haze, by_haze), least[:, None])

    # The weights came from that date, and would hold on to it. So each date votes for the side that it is nearer to.
    along = (np.nan_to_num(residuals) @ fit.step[..., None])[..., 0] / (np.sum(fit.step**2, axis=1)[:, None] + 1e-12)
    votes = is_clear * (np.clip(along + is_after, 0, 1) - 1 / 2) / noisiness**2
    first = years[np.where(can_begin, _from_each_on(votes), -np.inf).argmax(axis=1)]
    when = (np.where(is_clear & (years < first[:, None]), years, years[0]).max(axis=1) + first) / 2
    unknown = np.where(can_begin.any(axis=1, keepdims=True), 0, np.nan)
    return fit.step + unknown, signs + unknown, np.where(signs.any(axis=1), when, np.nan) + unknown[:, 0]


def _can_begin(is_clear: Bools, years: Floats) -> Bools:
    """Both sides of a step must last: for some clear dates, and for a spell or a quarter of a short series."""
    before: Ints = np.cumsum(is_clear, axis=1) - is_clear
    lasting = min(SPELL, float(np.ptp(years)) / 4)
    has_dates = (before >= FEWEST_DATES) & (is_clear.sum(axis=1, keepdims=True) - before >= FEWEST_DATES)
    first, last = years[is_clear.argmax(axis=1), None], years[-1 - is_clear[:, ::-1].argmax(axis=1), None]
    return np.asarray(is_clear & has_dates & (years - first >= lasting) & (last - years >= lasting))


def _weights(distances: Floats, has_neighbours: Bools) -> tuple[Floats, Floats]:
    """Cauchy's, from each pixel's distances to its fit. Second is how noisy each date is, as with snow or haze."""
    of_dates = np.maximum(np.nan_to_num(median(distances)), LEAST_CHANGE / 10)
    noisiness = np.where(has_neighbours, np.hypot(of_dates / np.median(of_dates), 1 / 2), 1)  # none is trusted fully
    distances = distances / noisiness
    usual = OUTLYING * np.maximum(median(distances.T), LEAST_CHANGE / 10)[:, None]
    return np.nan_to_num(1 / (1 + (distances / usual) ** 2)) / noisiness**2, noisiness


@dataclass(frozen=True, eq=False)
class _Fit:
    """By weighted least squares, for each pixel."""

    steps: Floats
    """(pixels, dates, materials): the step if it began at each date, and NaN where it cannot."""
    first: Ints
    """The date at which it fits best."""
    step: Floats
    residuals: Floats
    information: Floats
    """The variance of one date, divided by that of the step. It is small where the seasons could explain the step."""
    parameters: Floats

    @classmethod
    def of(cls, values: Floats, seasons: Floats, weights: Floats, can_begin: Bools) -> "_Fit":
        """With the seasons projected out, sums from each date on give the step at every date at once."""
        weighted, pixels = weights[..., None] * seasons, np.arange(len(values))
        normal = seasons.T @ weighted
        inverse = np.linalg.inv(normal + np.diag([0, *[RIDGE] * (seasons.shape[1] - 1)]))
        residuals = values - seasons @ (inverse @ (weighted.transpose(0, 2, 1) @ values))
        sums, later = _from_each_on(weights[..., None] * residuals), _from_each_on(weighted)
        as_seasons = later @ inverse
        information = np.maximum(later[..., 0] - np.einsum("pdk,pdk->pd", as_seasons, later), 1e-12)
        first = np.where(can_begin, np.einsum("pdm,pdm->pd", sums, sums) / information, -1).argmax(axis=1)
        steps = sums / np.where(can_begin, information, np.nan)[..., None]
        step = np.nan_to_num(steps[pixels, first])
        shape = (np.arange(len(seasons)) >= first[:, None]) - (seasons @ as_seasons[pixels, first, :, None])[..., 0]
        residuals -= shape[..., None] * step[:, None]
        parameters = np.einsum("pij,pji->p", inverse, normal) + 1
        return cls(steps, first, step, residuals, information[pixels, first], parameters)

    def usual_steps(self) -> Floats:
        return np.nan_to_num(median(self.steps))


def _from_each_on(values: Floats) -> Floats:
    return np.cumsum(values[:, ::-1], axis=1)[:, ::-1]


def _spells(is_taken: Bools, years: Floats) -> Ints:
    starts = np.flatnonzero(np.diff(years // SPELL, prepend=-1))
    return np.asarray(np.logical_or.reduceat(is_taken, starts, axis=1).sum(axis=1))
