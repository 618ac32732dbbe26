"""Keep an extractor from returning spectra that cannot exist, such as a reflectance below zero.

A vertex that was placed by a fit lies beyond the pixels, and can lie beyond zero too. Such a vertex is drawn back
towards its purest pixels. So it stays a blend of what the scene holds, which a spectrum cut off at zero would not.
"""

from dataclasses import replace

import numpy as np

from unmix.endmembers.cloud import Cloud
from unmix.endmembers.extractor import Found
from unmix.prepare.pixel_sample import thin_rows
from unmix.utils.arrays import Floats

SIGNED_SHARE = 0.2  # of their reach above zero. Values that reach so far below it are meant to be negative.
PROBE_PIXELS = 1000  # that show how far the values reach
NOISE_MARGIN = 3  # standard deviations. A value that is too low by less is just raised, and moves no other band.


def with_possible_spectra(found: Found, cloud: Cloud, offset: Floats | float) -> Found:
    """Make each spectrum negative only in bands where its own pixels are, and by no more than they are.

    ``offset`` was subtracted from the cloud's pixels. Data such as components and derivatives is left as it is.
    """
    spectra = found.spectra + offset
    is_negative = (spectra < 0).any(axis=1)
    if not is_negative.any() or _has_both_signs(thin_rows(cloud.pixels, PROBE_PIXELS) + offset):
        return found

    possible_spectra = np.array(found.spectra, float)
    for index in np.flatnonzero(is_negative):
        purest_pixels = cloud.pixels[found.members[index]] + offset
        possible_spectra[index] = _drawn_back(spectra[index], purest_pixels, cloud.noise) - offset
    return replace(found, spectra=possible_spectra)


def _has_both_signs(pixels: Floats) -> bool:
    """Tell whether (pixels, bands) values go farther below zero than noise or a poor correction would take them."""
    reach_below = -np.quantile(pixels.min(axis=1), 0.01)
    reach_above = np.quantile(pixels.max(axis=1), 0.99)
    return bool(reach_below > SIGNED_SHARE * reach_above)


def _drawn_back(spectrum: Floats, purest_pixels: Floats, noise: Floats) -> Floats:
    """Move a spectrum towards the mean of its (pixels, bands) purest pixels, just until it could exist."""
    lowest = np.minimum(purest_pixels.min(axis=0), 0)
    shortfalls = lowest - NOISE_MARGIN * noise - spectrum
    is_too_low = shortfalls > 0
    way_back = purest_pixels.mean(axis=0) - spectrum
    share_of_way = (shortfalls[is_too_low] / way_back[is_too_low]).max(initial=0)
    return np.asarray(np.maximum(spectrum + share_of_way * way_back, lowest))
