"""Tell from its reflectance whether a spectrum is open water. The whole package uses this one test."""

from collections.abc import Iterable

import numpy as np

from unmix.utils.arrays import Bools, Floats

REGIONS_NM = {"blue": (440, 515), "green": (515, 600), "near infrared": (770, 1100), "shortwave": (1500, 2400)}

# Reflectances:
BLACK = 0.01
MOST_GREEN = 0.15
MOST_SHORTWAVE = 0.03

# Ratios between two regions:
MOST_INFRARED_TO_GREEN = 0.7
MOST_SKYLIT_GREEN_TO_BLUE = 1.1
LEAST_SKYLIT_INFRARED_TO_BLUE = 0.1


def is_open_water(spectra: Floats, wavelengths: Floats | None, may_slope: bool = False) -> Bools:
    """Tell which of some (n, bands) reflectances look like water. For ``may_slope``, see `looks_like_water`."""
    weights = region_weights(wavelengths, spectra.shape[1])
    return looks_like_water(weights @ spectra.T, weights, may_slope)


def region_weights(wavelengths: Floats | None, bands: int) -> Floats:
    """Return (regions, bands) weights that average each of `REGIONS_NM`. A region without bands gets zeros.

    Bands without wavelengths are taken to run from the visible into the infrared.
    """
    if wavelengths is not None:
        return mean_weights(wavelengths, REGIONS_NM.values())
    position = np.arange(bands) / bands
    blue = np.zeros(bands, bool)
    green = position < 1 / 8
    near_infrared = (position >= 1 / 4) & (position < 1 / 2)
    shortwave = position >= 1 / 2
    return _as_means(np.array([blue, green, near_infrared, shortwave]))


def mean_weights(wavelengths: Floats, ranges_nm: Iterable[tuple[int, int]]) -> Floats:
    """Return (ranges, bands) weights that average each range of wavelengths. A range without bands gets zeros."""
    return _as_means(np.array([(wavelengths >= low) & (wavelengths < high) for low, high in ranges_nm]))


def _as_means(is_in_range: Bools) -> Floats:
    """Turn (ranges, bands) flags into weights that average each range."""
    return np.asarray(is_in_range / np.maximum(is_in_range.sum(axis=1, keepdims=True), 1))


def looks_like_water(means: Floats, weights: Floats, may_slope: bool = False) -> Bools:
    """Tell which pixels look like water, from the (regions, pixels) mean reflectances that `region_weights` give.

    Water is black, or darker in the infrared than in the green. Tar and char are as dark, but flat. Snow is brighter,
    and shaded plants are brighter in the near infrared. With ``may_slope``, water may fall all the way from the blue
    to the shortwave, as it does under haze.
    """
    blue, green, near_infrared, shortwave = means
    has_blue, has_green, has_near_infrared, has_shortwave = [bool(region.any()) for region in weights]
    if not (has_green and has_near_infrared):
        return np.zeros(len(green), bool)

    # Silt brightens the near infrared, but only glint brightens the shortwave.
    if has_shortwave:
        infrared = shortwave
        most_infrared = MOST_SHORTWAVE
    else:
        infrared = near_infrared
        most_infrared = 2 * MOST_SHORTWAVE

    is_black = np.maximum(green, np.maximum(near_infrared, infrared)) < BLACK
    has_dark_infrared = infrared < np.minimum(MOST_INFRARED_TO_GREEN * green, most_infrared)
    falls_from_green = (near_infrared < green + BLACK / 2) & has_dark_infrared

    # Such a slope is more often that of ground under blue skylight, since water's own infrared is level.
    has_sloping_infrared = np.minimum(shortwave, near_infrared - shortwave) > LEAST_SKYLIT_INFRARED_TO_BLUE * blue
    is_skylit = (green < MOST_SKYLIT_GREEN_TO_BLUE * blue) & has_sloping_infrared & (has_blue and not may_slope)

    return np.asarray(is_black | (falls_from_green & (green < MOST_GREEN) & ~is_skylit))
