"""Minimise any smooth convex cost on the simplex, by the paper's update (12).

The work is done on *shares*: the weights divided by their total, so that c₀ = 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from unmix.adaptive.checks import as_count, as_positive, as_start, as_vector, require_finite
from unmix.kernels.filters import LARGEST_FALL, LARGEST_RISE
from unmix.utils.arrays import Floats, as_floats
from unmix.utils.errors import InputError

RELATIVE_TOLERANCE = 1e-11  # the default tolerance, as a share of the cost's variation over the simplex
# Zero is a fixed point, so shares stop here: low enough that millions of them add nothing to the gap.
FLOOR = 1e-20
# Stopping short of a line's minimum certifies descent, and breaks the zigzag of exact line searches.
RELAXATION = 0.9
LEAST_STEP_RATIO = 0.1  # one backtrack shortens a step to no less than this share of it
MAX_BACKTRACKS = 50

Gradient = Callable[[Floats], Floats]
"""A function from shares to the slopes of the cost along them."""


@dataclass(frozen=True, eq=False)
class Minimum:
    """The point at which `minimize` stopped.

    Attributes
    ----------
    weights : ndarray
        The last point, which is feasible whether or not it converged.
    converged : bool
        Whether the gap is within the tolerance.
    gap : float
        αᵀg − c₀ min g. For a convex cost J, it is an upper bound on J(α) − min J.
    iterations : int
        How many steps were taken.
    """

    weights: Floats
    converged: bool
    gap: float
    iterations: int


def minimize(
    gradient: Callable[[Floats], ArrayLike],
    start: ArrayLike,
    total: float = 1.0,
    *,
    tolerance: float | None = None,
    max_iterations: int = 50_000,
) -> Minimum:
    """Minimise a convex cost over weights α ≥ 0 with Σα = c₀, given only its gradient g.

        αᵢ ← αᵢ (1 + μ (αᵀg − c₀ gᵢ))

    A line search picks each μ within the bound (6)–(7), so every step lowers the cost, and ``gradient`` is
    only called with positive weights that sum to ``total``. A weight that starts at zero can still grow.

    Parameters
    ----------
    gradient : callable
        A function that takes the weights, and returns g in the same shape.
    start : array_like
        The first weights, which sum to ``total``.
    total : float, default 1
        The sum c₀ of the weights.
    tolerance : float, optional
        The search stops when the gap, a bound on the cost still to be gained, is no more than this. The tolerance is
        in the cost's units. The default is 1e-11 of the cost's variation over the simplex.
    max_iterations : int, default 50000
        The search stops after this many steps in any case.

    Returns
    -------
    Minimum
        The last point, and whether the search converged.

    Examples
    --------
    >>> target = np.array([0.9, 0.3, -0.2])
    >>> minimum = minimize(lambda weights: weights - target, start=[0.2, 0.3, 0.5])
    >>> minimum.converged, minimum.weights.round(6)
    (True, array([0.8, 0.2, 0. ]))
    """
    if not callable(gradient):
        raise InputError(f"gradient must be a function of the weights, not {type(gradient).__name__}")
    total = as_positive(total, "total")
    start = as_vector(start, "start")
    max_iterations = as_count(max_iterations, "max_iterations", least=0)
    shares = _floored(as_start(start, len(start), total) / total)
    share_gradient = partial(_slopes_along_shares, gradient, total)
    if tolerance is None:
        tolerance = RELATIVE_TOLERANCE * _variation(share_gradient, len(shares))
    else:
        tolerance = as_positive(tolerance, "tolerance")

    point = _Point(shares, slopes=share_gradient(shares), step=np.inf)
    iterations = 0
    while point.gap > tolerance and iterations < max_iterations:
        lower_point = _descend(share_gradient, point)
        if lower_point is None:
            break
        point = lower_point
        iterations += 1
    gap = point.gap
    return Minimum(weights=total * point.shares, converged=gap <= tolerance, gap=gap, iterations=iterations)


class _Point(NamedTuple):
    """A point of the search."""

    shares: Floats
    slopes: Floats
    """The gradient at those shares."""
    step: float
    """The size of the step that led here."""

    @property
    def gap(self) -> float:
        """An upper bound on how much lower the cost can be."""
        return float(self.shares @ (self.slopes - self.slopes.min()))


def _slopes_along_shares(gradient: Callable[[Floats], ArrayLike], total: float, shares: Floats) -> Floats:
    """Call the user's gradient, check its result, and convert that from weights to shares."""
    slopes = as_floats(gradient(total * shares), "the gradient")
    if slopes.shape != shares.shape:
        raise InputError(f"the gradient must have the start's shape, {shares.shape}, not {slopes.shape}")
    require_finite(slopes, "gradient")
    # A common offset changes no step, and would drown the small slopes in rounding.
    return np.asarray(total * (slopes - slopes[shares.argmax()]))


def _descend(gradient: Gradient, point: _Point) -> _Point | None:
    """Make one update with a line search. Return None if no step lowers the cost."""
    growth_rates = point.shares @ point.slopes - point.slopes
    # A share that rests on the floor cannot fall, so it must not limit the step of the others.
    growth_rates[(point.shares <= 2 * FLOOR) & (growth_rates < 0)] = 0
    if not growth_rates.any():
        return None

    line = _Line(gradient, point.shares, growth_rates)
    first_step = min(point.step, line.longest_step)
    _, slope = line.try_step(first_step)
    step = line.secant_step(first_step, slope)
    for _ in range(MAX_BACKTRACKS):
        new_point, slope = line.try_step(step)
        # A convex cost that is still falling at the end of a step fell all along it.
        if slope <= 0:
            if np.array_equal(new_point.shares, point.shares):
                return None
            return new_point
        step = line.secant_step(step, slope)
    return None


class _Line:
    """The line along which one update moves: each share changes in proportion to itself and to its growth rate."""

    def __init__(self, gradient: Gradient, shares: Floats, growth_rates: Floats) -> None:
        self.gradient = gradient
        self.shares = shares
        self.direction = shares * growth_rates
        self.slope_at_start = -float(self.direction @ growth_rates)
        self.longest_step = 1 / float(max(-growth_rates.min() / LARGEST_FALL, growth_rates.max() / LARGEST_RISE))

    def try_step(self, step: float) -> tuple[_Point, float]:
        """Return the point that a step reaches, and the slope of the cost along the line there."""
        new_shares = _floored(self.shares + step * self.direction)
        new_slopes = self.gradient(new_shares)
        slope_along_line = float(self.direction @ (new_slopes - self.shares @ new_slopes))
        return _Point(new_shares, new_slopes, step), slope_along_line

    def secant_step(self, step: float, slope: float) -> float:
        """Return a step that nearly reaches the minimum of a quadratic cost, given the slope after another step."""
        if slope <= self.slope_at_start:
            return self.longest_step
        ratio = RELAXATION * self.slope_at_start / (self.slope_at_start - slope)
        return min(step * max(ratio, LEAST_STEP_RATIO), self.longest_step)


def _variation(gradient: Gradient, size: int) -> float:
    """Return the scale of the cost, whatever the start. Two points are looked at, because one may be the optimum."""
    ramp = np.arange(1.0, size + 1) / (size * (size + 1) / 2)
    return max(float(np.ptp(gradient(shares))) for shares in (ramp, ramp[::-1]))


def _floored(shares: Floats) -> Floats:
    """Raise any shares to the floor, and scale them all to sum to one."""
    shares = np.maximum(shares, FLOOR)
    return np.asarray(shares / shares.sum())
