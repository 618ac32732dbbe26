"""Identify a system from a stream of samples, with weights that are non-negative and have a fixed sum.

Equation numbers are those of Chen, Richard, Lantéri, Theys and Honeine, "Online system identification under
non-negativity and ℓ1-norm constraints: algorithm and weight behavior analysis".
"""

from unmix.adaptive.delay import DelayLine
from unmix.adaptive.descent import Minimum, minimize
from unmix.adaptive.ensemble import Ensemble, ar_covariance, monte_carlo
from unmix.adaptive.filters import Filter, NonNegativeLMS, ProjectedLMS, SimplexLMS
from unmix.adaptive.theory import mean_weights

__all__ = [
    "DelayLine",
    "Ensemble",
    "Filter",
    "Minimum",
    "NonNegativeLMS",
    "ProjectedLMS",
    "SimplexLMS",
    "ar_covariance",
    "mean_weights",
    "minimize",
    "monte_carlo",
]
