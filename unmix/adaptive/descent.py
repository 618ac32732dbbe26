"""The paper's update (12) as a minimiser of any smooth convex cost on the simplex."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unmix.adaptive.checks import as_count, as_positive, as_start, as_vector, require_finite
from unmix.kernels.filters import LARGEST_FALL, LARGEST_RISE
from unmix.utils.arrays import Floats, as_floats
from unmix.utils.errors import InputError

RELATIVE_TOLERANCE = 1e-11
# Zero is a fixed point, so shares stop here: low enough that millions of them add nothing to the gap.
FLOOR = 1e-20
# Stopping short of a line's minimum certifies descent, and breaks the zigzag of exact line searches.
RELAXATION = 0.9
MAX_BACKTRACKS = 50

Gradient = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Minimum:
    """Where `minimize` stopped.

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
        Takes the weights, and gives g in their shape.
    start : array_like
        The first weights, which sum to ``total``.
    total : float, default 1
        The sum c₀ of the weights.
    tolerance : float, optional
        It stops when the gap, a bound on the cost still to be gained, is within this. It is in the cost's units;
        the default is 1e-11 of the cost's variation over the simplex.
    max_iterations : int, default 50000
        It stops after so many steps in any case.

    Returns
    -------
    Minimum
        Where it stopped.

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
    # The work is done on shares of the total, where c₀ = 1.
    shares = _floored(as_start(start, len(start), total) / total)

    def share_gradient(shares: Floats) -> Floats:
        slopes = as_floats(gradient(total * shares), "the gradient")
        if slopes.shape != shares.shape:
            raise InputError(f"the gradient must have the start's shape, {shares.shape}, not {slopes.shape}")
        require_finite(slopes, "gradient")
        # A common offset changes no step, and would drown the small slopes in rounding.
        return np.asarray(total * (slopes - slopes[shares.argmax()]))

    if tolerance is None:
        tolerance = RELATIVE_TOLERANCE * _variation(share_gradient, len(shares))
    else:
        tolerance = as_positive(tolerance, "tolerance")

    slopes, step, iterations = share_gradient(shares), np.inf, 0
    while _gap(shares, slopes) > tolerance and iterations < max_iterations:
        moved = _descend(share_gradient, shares, slopes, step)
        if moved is None:
            break
        shares, slopes, step = moved
        iterations += 1
    gap = _gap(shares, slopes)
    return Minimum(total * shares, gap <= tolerance, gap, iterations)


def _descend(
    gradient: Gradient, shares: Floats, slopes: Floats, last_step: float
) -> tuple[Floats, Floats, float] | None:
    """One update: the new shares, their gradient and the step, or None if no step lowers the cost."""
    rates = shares @ slopes - slopes
    # A weight that rests on the floor cannot fall, so it must not limit the others' step.
    rates[(shares <= 2 * FLOOR) & (rates < 0)] = 0
    if not rates.any():
        return None
    longest = 1 / float(max(-rates.min() / LARGEST_FALL, rates.max() / LARGEST_RISE))
    direction = shares * rates
    first_slope = -float(direction @ rates)

    def try_step(step: float) -> tuple[Floats, Floats, float]:
        new_shares = _floored(shares + step * direction)
        new_slopes = gradient(new_shares)
        return new_shares, new_slopes, float(direction @ (new_slopes - shares @ new_slopes))

    def secant(step: float, slope: float) -> float:
        """Nearly where the slope along the line would reach zero, were the cost quadratic."""
        if slope <= first_slope:
            return longest
        return min(step * max(RELAXATION * first_slope / (first_slope - slope), 0.1), longest)

    probe = min(last_step, longest)
    step = secant(probe, try_step(probe)[2])
    for _ in range(MAX_BACKTRACKS):
        new_shares, new_slopes, slope = try_step(step)
        # A convex cost that is still falling at the end of a step fell all along it.
        if slope <= 0:
            return None if np.array_equal(new_shares, shares) else (new_shares, new_slopes, step)
        step = secant(step, slope)
    return None


def _gap(shares: Floats, slopes: Floats) -> float:
    return float(shares @ (slopes - slopes.min()))


def _variation(gradient: Gradient, size: int) -> float:
    """The cost's scale, whatever the start. It looks at two points, since one may be the optimum."""
    ramp = np.arange(1.0, size + 1) / (size * (size + 1) / 2)
    return max(float(np.ptp(gradient(point))) for point in (ramp, ramp[::-1]))


def _floored(shares: Floats) -> Floats:
    shares = np.maximum(shares, FLOOR)
    return np.asarray(shares / shares.sum())
