"""Bringing the cubes of a batch to the first one's unit, where they share extracted endmembers.

A dark scene is not taken for one in a smaller unit: only pixels of the same shape are compared.
"""

from itertools import product

import numpy as np

from unmix.core.arrays import Floats
from unmix.core.errors import InputError
from unmix.data.library import spectral_angles
from unmix.prepare.encodings import UnitEvidence
from unmix.prepare.values import BRIGHTEST, DARKEST, USUAL_UNITS, looks_like_radiance, peak_of, possible_units

PROBE_PIXELS, FEWEST_PAIRS, ALIKE_DEGREES = 400, 5, 6.0
MOST_BRIGHTNESS_RATIO = 25  # of two scenes in one unit
TENFOLD_WITHIN = 1.25
ADVICE = "Declare each cube's scale and offset in its header, or run them with a library."


def unit_ratio(
    pixels: Floats, first: Floats, wavelengths: Floats | None, evidence: tuple[UnitEvidence, UnitEvidence]
) -> float:
    """A cube's unit divided by the first one's, from pixels of both on the same bands."""
    kinds = [looks_like_radiance(values, wavelengths) for values in (pixels, first)]
    if set(kinds) == {True, False}:
        own, other = ("radiance" if kind else "reflectance" for kind in kinds)
        raise InputError(f"It looks like {own}, and the first cube like {other}. They cannot share endmembers.")
    if evidence[0].is_doubtful != evidence[1].is_doubtful:
        which = "It" if evidence[0].is_doubtful else "The first cube"
        raise InputError(f"{which} may have an offset that it does not declare, unlike the other. {ADVICE}")
    peaks = peak_of(pixels), peak_of(first)
    if max(peaks) <= BRIGHTEST and (min(peaks) >= DARKEST or all(side.is_declared for side in evidence)):
        return 1.0

    allowed = (possible_units(peak, USUAL_UNITS) for peak in peaks)
    ratios = set() if kinds[0] else {own / other for own, other in product(*allowed)}
    if 1 / MOST_BRIGHTNESS_RATIO < peaks[0] / max(peaks[1], 1e-300) < MOST_BRIGHTNESS_RATIO:
        ratios.add(1.0)
    measured = _brightness_of_like_pixels(pixels, first)
    if measured is None and (1 in ratios or len(ratios) == 1):
        return 1.0 if 1 in ratios else ratios.pop()
    if measured is not None and ratios:
        ratio = min(ratios, key=lambda ratio: abs(np.log(measured / ratio)))
        left = abs(np.log10(measured / ratio))
        if left < 1 - np.log10(TENFOLD_WITHIN):
            return ratio
    raise InputError(
        f"Its values are {measured or peaks[0] / max(peaks[1], 1e-300):.3g} times the first cube's, and nothing says "
        f"whether that is another unit. {ADVICE}"
    )


def _brightness_of_like_pixels(pixels: Floats, first: Floats) -> float | None:
    own, other = (values[:: -(-len(values) // PROBE_PIXELS)] for values in (pixels, first))
    angles = spectral_angles(own, other)
    paired = angles.min(axis=1) < ALIKE_DEGREES
    if paired.sum() < min(FEWEST_PAIRS, len(own)):
        return None
    lengths = np.linalg.norm(own[paired], axis=1) / np.linalg.norm(other[angles.argmin(axis=1)[paired]], axis=1)
    return float(np.median(lengths))
