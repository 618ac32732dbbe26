"""Open water from the scene itself, for the built-in library, which has none."""

from dataclasses import replace

import numpy as np

from unmix.core.arrays import Bools, Floats
from unmix.formats.libraries.builtin import WATER, Cover
from unmix.prepare.sample import SAMPLE_PIXELS
from unmix.prepare.survey import Survey

VISIBLE_NM, NEAR_INFRARED_NM, SHORTWAVE_NM = (480, 690), (770, 1300), (1500, 2400)
# Reflectance. Silt brightens the near infrared, and nothing but glint the shortwave. Snow is brighter in the visible.
MOST_VISIBLE, MOST_NEAR_INFRARED, MOST_SHORTWAVE, SLACK = 0.2, 0.06, 0.04, 0.01
FEWEST_PIXELS, LEAST_SHARE = 3, 0.002
MOST_SPECTRA = 5


def is_open_water(spectra: Floats, wavelengths: Floats) -> Bools:
    """Water absorbs the infrared. Shaded land is dark there too, but brighter than in the visible."""
    visible, near, shortwave = (
        np.mean(spectra[:, inside], axis=1) if (inside := (wavelengths >= low) & (wavelengths <= high)).any() else None
        for low, high in (VISIBLE_NM, NEAR_INFRARED_NM, SHORTWAVE_NM)
    )
    if visible is None or near is None:
        return np.zeros(len(spectra), bool)
    is_dark = near < MOST_NEAR_INFRARED if shortwave is None else shortwave < MOST_SHORTWAVE
    return np.asarray(is_dark & (near < visible + SLACK) & (visible < MOST_VISIBLE))


def with_open_water(library: Cover, survey: Survey, reflectance: float | None) -> Cover:
    """Add a few means of the scene's water, from its darkest to its brightest. The library is on the cube's bands."""
    used, pixels = survey.screen.used, survey.pixels(SAMPLE_PIXELS // 4)
    wavelengths = library.bands.wavelengths_of(used)
    water = pixels[:0] if wavelengths is None else pixels[is_open_water(pixels / (reflectance or 1), wavelengths)]
    if len(water) >= max(FEWEST_PIXELS, LEAST_SHARE * len(pixels)):
        groups = np.array_split(water[np.argsort(water.mean(axis=1))], min(MOST_SPECTRA, len(water) // FEWEST_PIXELS))
        found = np.array([group.mean(axis=0) for group in groups])
        library = library.noting(
            f"Water's spectra come from the scene, {len(water) / len(pixels):.1%} of which is open water."
        )
    elif library.always_has_water:
        found, library = (
            np.zeros((1, used.sum())),
            library.noting("The scene shows no open water, so black stands for it."),
        )
    else:
        return library
    spectra, count = np.full((len(found), library.bands.count), np.nan), len(found)
    spectra[:, used] = found
    return replace(
        library,
        spectra=np.vstack([library.spectra, spectra]),
        names=(*library.names, *(f"{WATER} {number}" for number in range(1, count + 1))),
        attributes={"class": (*library.column("class"), *[WATER] * count)},
        rows=(*library.rows, *range(max(library.rows) + 1, max(library.rows) + 1 + count)),
    )
