"""Find the change between two results, and where it stands out from the differences that unchanged ground shows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from unmix.data.grid import Window
from unmix.results.results import Results
from unmix.series.fractions import FractionSeries
from unmix.utils.arrays import Array, Floats
from unmix.utils.dates import decimal_year

DEVIATIONS = 3.0  # A significant change is at least so many standard deviations.
LEAST_CHANGE = 0.01  # Below this lies rounding, where the data has no noise.
FEWEST_ALIKE = 50  # pixels, to tell what they share
SAMPLE_PIXELS = 50_000
RANDOM_PAIRS = 10_000
SAME_SEASON_YEARS = 30 / 365
# A Gaussian's standard deviation, over the first quartile of the distances between pairs (Rousseeuw and Croux 1993),
DEVIATION_PER_QUARTILE = 2.219
# and over its mean absolute error.
DEVIATION_PER_ERROR = np.sqrt(np.pi / 2)


class Differences(NamedTuple):
    """Two results compared in a window. Each array is (rows, cols), except for the differences themselves."""

    dominant: Array
    """The index of the largest material before."""
    values: Array
    """After minus before, as (materials, rows, cols)."""
    scatter: Array
    """The standard error of the difference, from the scatter of the dates of any composite."""
    relative_error: Array
    """The error of the difference, if that of one date is 1."""


class _Side(NamedTuple):
    """One of two results in a window: its fractions, their standard error, and how many dates they rest on."""

    fractions: Array
    scatter: Array
    date_count: Array


@dataclass(frozen=True, eq=False)
class Pair:
    """Two results, and the series that reads both with the same materials on one grid."""

    series: FractionSeries
    before: Results
    after: Results

    def read(self, window: Window) -> Differences:
        """Compare the two results in a window."""
        before = self._read_side(self.before, window)
        after = self._read_side(self.after, window)
        return Differences(
            dominant=np.nan_to_num(before.fractions).argmax(axis=0),
            values=after.fractions - before.fractions,
            scatter=np.hypot(before.scatter, after.scatter),
            relative_error=np.sqrt(1 / before.date_count + 1 / after.date_count),
        )

    @property
    def is_across_seasons(self) -> bool:
        """Whether the two results are known to be from different times of the year."""
        if not self.before.days or not self.after.days:
            return False
        apart = (_time_of_year(self.before) - _time_of_year(self.after) + 0.5) % 1 - 0.5
        return abs(apart) > SAME_SEASON_YEARS

    @property
    def model_deviation(self) -> float:
        """How far light and haze may move one date's fractions. A season can move them any distance."""
        before_error = _expected_error(self.before)
        after_error = _expected_error(self.after)
        if self.is_across_seasons or before_error is None or after_error is None:
            return np.inf
        return float(DEVIATION_PER_ERROR * max(before_error, after_error))

    def _read_side(self, results: Results, window: Window) -> _Side:
        """Read one of the two results. A single date has no scatter."""
        if "composite" not in results.record:
            fractions = self.series.read_scene(results, window)
            return _Side(fractions, np.zeros_like(fractions[0]), np.ones_like(fractions[0]))

        values = self.series.read_scene(results, window, ["scatter", "dates"])
        material_count = len(self.series.materials)
        # Fractions sum to one, so a material that never varies can still take another's error.
        scatter = np.nan_to_num(values[material_count:-1]).max(axis=0)
        return _Side(values[:material_count], scatter, np.maximum(values[-1], 1))


def _time_of_year(results: Results) -> float:
    """Return the mean time of year of some results' dates, from 0 to 1. They are averaged as angles."""
    directions = [np.exp(2j * np.pi * decimal_year(day)) for day in results.days]
    return float(np.angle(sum(directions)) / (2 * np.pi) % 1)


def _expected_error(results: Results) -> float | None:
    """Return the error that the verdict expects of a fraction, if there is one."""
    if "verdict" not in results.record:
        return None
    return results.record["verdict"].get("expected_error")


def sample_differences(pair: Pair, window: Window) -> Floats:
    """Return a window's part of a lattice of pixels over the whole grid.

    Each row holds a pixel's dominant material, its relative error and then its differences.
    """
    differences = pair.read(window)
    step = max(1, int(np.sqrt(np.prod(pair.series.grid.shape) / SAMPLE_PIXELS)))
    columns = np.vstack([differences.dominant[None], differences.relative_error[None], differences.values])
    columns = columns[:, -window.row % step :: step, -window.col % step :: step]
    rows = columns.reshape(len(columns), -1).T
    return np.asarray(rows[np.isfinite(rows).all(axis=1)], float)


@dataclass(frozen=True, eq=False)
class Unchanged:
    """How pixels differ that have not changed, for each material that is dominant in them.

    The model's error bars are no measure of that: most of that error is the same on both sides, and cancels.

    Attributes
    ----------
    shifts : ndarray
        (dominant material, materials) differences that most such pixels share, from the season, the light or haze.
    deviations : ndarray
        For each dominant material, the standard deviation of one date about those shifts.
    largest_shift : float
        The most that is put down to light and haze. A shared difference beyond it is a change.
    """

    shifts: Floats
    deviations: Floats
    largest_shift: float

    @classmethod
    def of(cls, pair: Pair, samples: Iterable[Floats]) -> Self:
        """Estimate this from the rows of `sample_differences`, by statistics that changed pixels hardly move."""
        rows = np.concatenate(list(samples))
        rows = rows[np.lexsort(rows.T)]  # The order of the blocks must not matter.
        material_count = len(pair.series.materials)
        shifts = np.zeros((material_count, material_count))
        deviations = np.zeros(material_count)
        if len(rows):
            for material in range(material_count):
                alike = rows[rows[:, 0] == material]
                if len(alike) < FEWEST_ALIKE:
                    alike = rows
                shifts[material], deviations[material] = _shift_and_deviation(alike[:, 2:], alike[:, 1:2])
        return cls(shifts, np.minimum(deviations, pair.model_deviation), DEVIATIONS * pair.model_deviation)


def _shift_and_deviation(differences: Floats, relative_errors: Floats) -> tuple[Floats, float]:
    """Return the median of (pixels, materials) differences, and one date's deviation in the most variable material."""
    shift = np.median(differences, axis=0)
    standardised = (differences - shift) / relative_errors
    first, second = np.random.default_rng(0).choice(standardised, (2, RANDOM_PAIRS))
    first_quartiles = np.quantile(np.abs(first - second), 1 / 4, axis=0)
    return shift, DEVIATION_PER_QUARTILE * first_quartiles.max()


def difference_in(pair: Pair, unchanged: Unchanged, window: Window) -> dict[str, Array]:
    """Return the change in a window, and its sign where it is significant, both as (materials, rows, cols)."""
    differences = pair.read(window)
    largest_shift = unchanged.largest_shift * differences.relative_error
    shifts = np.clip(unchanged.shifts.T[:, differences.dominant], -largest_shift, largest_shift)
    deviations = unchanged.deviations[differences.dominant] * differences.relative_error
    threshold = DEVIATIONS * np.maximum(deviations, differences.scatter)
    return {"change": differences.values, "significant": significant_signs(differences.values, shifts, threshold)}


def significant_signs(changes: Array, shared_changes: Array, threshold: Array) -> Array:
    """Return 1 for a significant gain, -1 for a significant loss, and else 0.

    A change is significant if it differs by the threshold both from zero and from what similar pixels share.
    """
    threshold = np.maximum(threshold, LEAST_CHANGE)
    has_gained = changes > np.maximum(shared_changes, 0) + threshold
    has_lost = changes < np.minimum(shared_changes, 0) - threshold
    return np.asarray(has_gained.astype(np.float32) - has_lost)
