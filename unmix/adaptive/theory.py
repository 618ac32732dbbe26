"""Predict how the mean weights of `SimplexLMS` move, by the paper's model."""

import numpy as np
from numpy.typing import ArrayLike

from unmix.adaptive.checks import as_count, as_positive, as_start, as_vector, require_finite
from unmix.utils.arrays import Floats, as_floats
from unmix.utils.errors import InputError


def mean_weights(
    system: ArrayLike,
    covariance: ArrayLike,
    step: float,
    samples: int,
    total: float = 1.0,
    *,
    start: ArrayLike | None = None,
) -> Floats:
    """Predict E[α(n)] by equations (16)–(17).

    With the paper's approximation K ≈ E[v]E[v]ᵀ, the six terms of (16) collapse, for m = E[α] and r = R(α* − m), to

        mᵢ ← mᵢ (1 + μ (c₀ rᵢ − mᵀr))

    The model has no floor and no shortened steps: a weight that starts at zero stays there, and a step
    that would make a weight negative is an error.

    Parameters
    ----------
    system : array_like
        The unconstrained solution α*.
    covariance : array_like
        R = E[xxᵀ].
    step : float
        The step size μ.
    samples : int
        How many samples to predict.
    total : float, default 1
        The sum c₀ of the weights.
    start : array_like, optional
        The first weights; by default, equal shares of ``total``.

    Returns
    -------
    ndarray
        (samples, n_weights) mean weights. Row 0 is the start.

    Examples
    --------
    >>> mean_weights([0.9, 0.3, -0.2], np.eye(3), step=0.05, samples=2000)[[0, -1]].round(3)
    array([[0.333, 0.333, 0.333],
           [0.8  , 0.2  , 0.   ]])
    """
    system = as_vector(system, "system")
    covariance = _as_covariance(covariance, len(system))
    step = as_positive(step, "step")
    total = as_positive(total, "total")
    samples = as_count(samples, "samples")

    means = np.empty((samples, len(system)))
    means[0] = as_start(start, len(system), total)
    for n in range(1, samples):
        mean = means[n - 1]
        pull = covariance @ (system - mean)  # r in the formula
        mean = mean * (1 + step * (total * pull - mean @ pull))
        if mean.min() < 0:
            raise InputError(f"step {step} is too large for the model: a weight is negative at sample {n}")
        # As in the filter, the update would amplify a rounding error in the sum.
        means[n] = mean * (total / mean.sum())
    return means


def _as_covariance(values: ArrayLike, size: int) -> Floats:
    """Return values that must be a symmetric, positive semi-definite (size, size) matrix, apart from rounding."""
    covariance = as_floats(values, "covariance")
    if covariance.shape != (size, size):
        raise InputError(f"covariance must have shape {(size, size)} for this system, not {covariance.shape}")
    require_finite(covariance, "covariance")
    rounding = 1e-6 * np.abs(covariance).max()
    asymmetry = np.abs(covariance - covariance.T).max()
    if asymmetry > rounding:
        raise InputError(f"covariance must be symmetric, but differs from its transpose by {asymmetry:.3g}")
    least_eigenvalue = np.linalg.eigvalsh(covariance)[0]
    if least_eigenvalue < -size * rounding:
        raise InputError(f"covariance must be positive semi-definite, but has the eigenvalue {least_eigenvalue:.3g}")
    return covariance
