"""The one test for open water, and water's spectra for the built-in library, which has none."""

from dataclasses import replace

import numpy as np

from unmix.data.bands import Bands
from unmix.data.library import Library
from unmix.prepare.screening.survey import ScreenedSample
from unmix.read.libraries.builtin import WATER, Cover
from unmix.utils.arrays import Bools, Floats

REGIONS_NM = {"blue": (440, 515), "green": (515, 600), "near infrared": (770, 1100), "shortwave": (1500, 2400)}
BLACK, MOST_GREEN, MOST_SHORTWAVE = 0.01, 0.15, 0.03  # reflectance
INFRARED_TO_GREEN = 0.7
GREEN_TO_BLUE, INFRARED_SLOPE = 1.1, 0.1
LEAST_SHARE = 0.002  # of a scene, for the built-in library to get water

# Drawn after the usual shapes of lakes and seas, with a little glint. They are not measurements.
WATER_NM = (350, 450, 500, 560, 620, 670, 705, 750, 820, 900, 1100, 1400, 2600)
WATER_PERCENT = {
    "clear water": (4.0, 4.0, 3.0, 1.7, 0.9, 0.8, 0.7, 0.6, 0.6, 0.5, 0.5, 0.5, 0.5),
    "green water": (1.5, 1.9, 2.7, 4.1, 2.7, 2.0, 2.2, 1.1, 1.0, 0.7, 0.5, 0.5, 0.5),
    "turbid water": (3.0, 4.5, 6.5, 9.5, 9.5, 8.5, 8.0, 4.0, 4.5, 2.3, 1.1, 0.5, 0.5),
}


def region_weights(wavelengths: Floats | None, bands: int) -> Floats:
    """(regions, bands) weights that average each region's bands. They are zero for a region that has none.

    Bands without wavelengths are taken to run from the visible into the infrared.
    """
    if wavelengths is None:
        place = np.arange(bands) / bands
        inside = np.array([place < 0, place < 1 / 8, (place >= 1 / 4) & (place < 1 / 2), place >= 1 / 2])
    else:
        inside = np.array([(wavelengths >= low) & (wavelengths < high) for low, high in REGIONS_NM.values()])
    return np.asarray(inside / np.maximum(inside.sum(axis=1, keepdims=True), 1))


def looks_like_water(means: Floats, weights: Floats) -> Bools:
    """From the (regions, pixels) mean reflectances that `region_weights` give.

    Water is black, or darker in the infrared than in the green. Tar and char are as dark, but flat. Snow is brighter,
    and shaded plants are brighter in the near infrared.
    """
    blue, green, near, shortwave = means
    has_blue, has_green, has_near, has_shortwave = (bool(region.any()) for region in weights)
    if not (has_green and has_near):
        return np.zeros(len(green), bool)
    # Silt brightens the near infrared, and only glint the shortwave.
    infrared, most = (shortwave, MOST_SHORTWAVE) if has_shortwave else (near, 2 * MOST_SHORTWAVE)
    is_black = np.maximum(green, np.maximum(near, infrared)) < BLACK
    falls = (near < green + BLACK / 2) & (infrared < np.minimum(INFRARED_TO_GREEN * green, most))
    # Under blue skylight, shaded ground falls all the way from the blue to the shortwave. Water's infrared is level.
    is_skylit = (green < GREEN_TO_BLUE * blue) & (np.minimum(shortwave, near - shortwave) > INFRARED_SLOPE * blue)
    return np.asarray(is_black | (falls & (green < MOST_GREEN) & ~(is_skylit & has_blue)))


def is_open_water(spectra: Floats, wavelengths: Floats | None) -> Bools:
    """Which of some (n, bands) reflectances look like water."""
    weights = region_weights(wavelengths, spectra.shape[1])
    return looks_like_water(weights @ spectra.T, weights)


def with_open_water(library: Cover, survey: ScreenedSample, reflectance: float | None) -> Cover:
    """Add water, if it is wanted or the scene has some. The library is on the cube's bands, and in its unit."""
    used, unit = survey.screen.used, reflectance or 1
    wavelengths = library.bands.wavelengths_of(used)
    is_water = is_open_water(survey.pixels(len(survey.sample)) / unit, wavelengths)
    if not library.always_has_water and is_water.sum() <= LEAST_SHARE * len(is_water):
        return library
    nm = np.arange(WATER_NM[0], WATER_NM[-1], 5.0)
    drawn = np.array([np.interp(nm, WATER_NM, percent) for percent in WATER_PERCENT.values()]) * unit / 100
    water = Library(drawn, tuple(WATER_PERCENT), Bands(len(nm), nm)).resample(library.bands)
    first_row = max(library.rows) + 1
    return replace(
        library,
        spectra=np.vstack([library.spectra, np.where(used, water.spectra, np.nan)]),
        names=(*library.names, *water.names),
        attributes={"class": (*library.column("class"), *[WATER] * len(water))},
        rows=(*library.rows, *range(first_row, first_row + len(water))),
    )
