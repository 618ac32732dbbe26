"""List the shapes that a disturbance may have through time.

Each shape is 0 before its start, a straight line until its end, and level from then on. Its full size is 1::

    lasting      passing      healing      gradual
       ______       ___          |╲             ____
    __|          __|   |__     __| ╲___     __╱
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from unmix.utils.arrays import Bools, Floats, Ints

SPELL = 0.25  # in years. Weather moves the dates of one spell together, and a disturbance lasts at least as long.
STARTS_PER_SPELL = 3  # A sudden disturbance is dated more closely afterwards.
LENGTH_RATIO = 2**0.5  # between one length that is tried and the next
# How many variances more than a step a shape must explain. A sudden one pays for its end, as in Akaike's
# criterion. A gradual one must be better beyond doubt, since a step in a cloudy winter looks like a short ramp.
COST_OF_END = 2.0
COST_OF_GRADUAL = 12.0


class _Shape(NamedTuple):
    """A line from one level at the start to another at the end, and the level after it."""

    start: float
    end: float
    first_level: float
    last_level: float
    final_level: float


@dataclass(frozen=True, eq=False)
class Shapes:
    """The shapes that fit into the dates of a series.

    Attributes
    ----------
    bounds : ndarray
        (shapes, 4) indices of dates: the first of the line, the first after it, the first with half of the size or
        more, and the first after that with less.
    levels : ndarray
        (shapes, 3): the line's level at time 0, its slope, and the level after its end.
    starts, ends : ndarray
        The times at which each line starts and ends.
    times : ndarray
        The time of each date, in years from the first.
    """

    bounds: Ints
    levels: Floats
    starts: Floats
    ends: Floats
    times: Floats

    @classmethod
    def of(cls, times: Floats) -> Self:
        """List the shapes for some times.

        A disturbance must last for a spell, or for a quarter of a short series, and so must the time before it.
        """
        spell = min(SPELL, float(times[-1]) / 4)
        starts, ends, first_levels, last_levels, final_levels = np.array(_all_shapes(times, spell)).T
        slopes = (last_levels - first_levels) / np.where(ends > starts, ends - starts, np.inf)
        levels = np.column_stack([first_levels - slopes * starts, slopes, final_levels])

        middles = (starts + ends) / 2
        onsets = np.where(slopes > 0, middles, starts)
        releases = np.select([final_levels > 0, slopes < 0], [np.inf, middles], ends)
        bounds = np.searchsorted(times, np.column_stack([starts, ends, onsets, releases]))
        lasts = (onsets >= spell) & (np.minimum(releases, times[-1]) >= onsets + spell)
        return cls(bounds[lasts], levels[lasts], starts[lasts], ends[lasts], times)

    def courses(self, choices: Ints) -> Floats:
        """Return the level of some of the shapes on each date, as (dates, choices)."""
        distinct, positions = np.unique(choices, return_inverse=True)
        offsets, slopes, final_levels = self.levels[distinct].T
        times = self.times[:, None]
        levels = np.where(times < self.ends[distinct], offsets + slopes * times, final_levels)
        levels = np.where(times < self.starts[distinct], 0, levels)
        return np.take(levels.astype(np.float32), positions, axis=1)

    @property
    def slopes(self) -> Floats:
        """The slope of each line: positive if the disturbance is gradual, and negative if it heals."""
        return self.levels[:, 1]

    @cached_property
    def spells(self) -> Bools:
        """For each spell that has dates, which dates lie in it."""
        numbers = self.times // SPELL
        return np.asarray(np.unique(numbers)[:, None] == numbers)

    @cached_property
    def costs(self) -> Floats:
        """How much more than a step each shape must explain."""
        return np.select([self.slopes > 0, self.ends > self.starts], [COST_OF_GRADUAL, COST_OF_END], 0.0)


def _all_shapes(times: Floats, spell: float) -> list[_Shape]:
    """List the shapes of each kind, for starts and lengths that cover the times."""
    span = times[-1]
    _, first_dates = np.unique(times // (spell / STARTS_PER_SPELL), return_index=True)
    # The sharp end of a passing disturbance needs closer lengths than the end of a ramp does.
    passing_lengths = _lengths(spell, span, LENGTH_RATIO**0.5)
    ramp_lengths = _lengths(2 * spell, 2 * span, LENGTH_RATIO)

    shapes = []
    for start in times[first_dates].tolist():
        shapes.append(_Shape(start, start, 1, 1, 1))
        shapes.append(_Shape(start, span, 0, 1, 1))
        shapes += [_Shape(start, start + length, 1, 1, 0) for length in passing_lengths if start + length < span]
        shapes += [_Shape(start, start + length, 1, 0, 0) for length in ramp_lengths]
        shapes += [_Shape(start, start + length, 0, 1, 1) for length in ramp_lengths if start + length < span]
    return shapes


def _lengths(shortest: float, longest: float, ratio: float) -> list[float]:
    """List lengths that grow by a ratio."""
    count = int(np.log(longest / shortest) / np.log(ratio)) + 1
    return [shortest * ratio**power for power in range(count)]
