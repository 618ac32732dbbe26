"""Let a pixel's other dates decide where one date could be water as well as a shadow.

A lake stays, and so does a new reservoir. The shadow of a cloud, or of a slope in winter, comes and goes. A flood does
too, so passing water counts as a shadow only if its own spectrum left that open. Its error bar shows that.
"""

import numpy as np

from unmix.models.error_bars import WIDEST_DEVIATION
from unmix.utils.arrays import Array, Bools

MOST_WATER_IF_DRY = 0.1
ROUNDING = 0.01  # of the stored fractions and error bars


def passing_water(water: Array) -> Bools:
    """Find the wet dates between dry ones, in pixels that are mostly dry, from (dates, rows, cols) fractions."""
    is_wet = water > MOST_WATER_IF_DRY
    if not is_wet.any():
        return is_wet
    is_dry = water <= MOST_WATER_IF_DRY  # a date without a result is neither
    dry_so_far = np.cumsum(is_dry, axis=0, dtype=np.int32)
    dry_in_all = dry_so_far[-1]
    is_between_dry_dates = (dry_so_far > 0) & (dry_so_far < dry_in_all)
    return np.asarray(is_wet & is_between_dry_dates & (dry_in_all > is_wet.sum(axis=0)))


def is_undecided(water: Array, deviations: Array) -> Bools:
    """Tell which fractions of water have the error bar that a model gives to what could be a shadow."""
    return np.asarray(deviations > np.minimum(water, WIDEST_DEVIATION) - ROUNDING)
