"""Compare the units of sets of spectra that cannot be fitted as mixtures of each other.

Two scenes, or a scene and a few known materials, are compared by their spectra of the same shape. Libraries that are
joined may share no material at all, so only their largest values can tell. For a library that stands for a whole
scene, `resolver` has better evidence.
"""

import numpy as np

from unmix.data.library import Library, spectral_angles
from unmix.prepare.pixel_sample import thin_rows
from unmix.prepare.units.values import (
    BRIGHTEST,
    DARKEST,
    SAME_UNIT,
    UNIT_NAMES,
    USUAL_UNITS,
    UnitPair,
    likeliest_pair,
    looks_like_radiance,
    peak_of,
    possible_units,
    reflectance_unit,
    unit_pairs,
)
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError

MOST_COMPARED_SPECTRA = 256
SAME_SHAPE_DEGREES = 6.0
FEWEST_SAME_SHAPE_PAIRS = 5
# In one unit, how many times brighter one side can be: in its peak, and in spectra of the same shape.
MOST_PEAK_RATIO = 25
MOST_SAME_SHAPE_RATIO = 8


def ratio_of_units(pixels: Floats, others: Floats, wavelengths: Floats | None, name: str, advice: str) -> float:
    """Return the unit of a cube's pixels divided by the unit of other spectra, which need not occur in the cube.

    Both are (n, bands) on the same bands. If the ratio stays in doubt, the error calls the others ``name`` and ends
    with ``advice``. Where some spectra have the same shape, only those are compared, so that a dark scene is not taken
    for one in a smaller unit.
    """
    pixels_are_radiance = looks_like_radiance(pixels, wavelengths)
    _refuse_one_radiance(pixels_are_radiance, looks_like_radiance(others, wavelengths), name, advice)

    pixel_peak = peak_of(pixels)
    other_peak = peak_of(others) + 1e-300
    peak_ratio = pixel_peak / other_peak
    same_shape_ratio = _brightness_of_same_shapes(pixels, others)
    may_be_same_unit = 1 / MOST_PEAK_RATIO < peak_ratio < MOST_PEAK_RATIO
    both_up_to_one = max(pixel_peak, other_peak) <= BRIGHTEST

    if same_shape_ratio is None:
        if both_up_to_one or may_be_same_unit:
            return 1.0
        brightness_ratio = peak_ratio
    else:
        if both_up_to_one and min(pixel_peak, other_peak) >= DARKEST:
            return 1.0
        brightness_ratio = same_shape_ratio

    pairs = []
    if not pixels_are_radiance:
        has_same_shapes = same_shape_ratio is not None
        pairs = _possible_pairs(pixels, pixel_peak, other_peak, may_be_same_unit, has_same_shapes)
    if may_be_same_unit:
        pairs.append(SAME_UNIT)
    if pairs:
        pair = likeliest_pair(pairs, brightness_ratio)
        unexplained = brightness_ratio * pair.spectra / pair.pixels
        if same_shape_ratio is None or 1 / MOST_SAME_SHAPE_RATIO < unexplained < MOST_SAME_SHAPE_RATIO:
            return pair.ratio
    raise InputError(
        f"The cube's values are {brightness_ratio:.3g} times those of {name}, and nothing says whether that is "
        f"another unit. {advice}"
    )


def _refuse_one_radiance(
    pixels_are_radiance: bool | None, others_are_radiance: bool | None, name: str, advice: str
) -> None:
    """Refuse to compare radiance with reflectance. None stands for spectra whose bands cannot show which they are."""
    if pixels_are_radiance is True and others_are_radiance is False:
        raise InputError(f"The cube looks like radiance, and {name} like reflectance. {advice}")
    if pixels_are_radiance is False and others_are_radiance is True:
        raise InputError(f"The cube looks like reflectance, and {name} like radiance. {advice}")


def _brightness_of_same_shapes(pixels: Floats, others: Floats) -> float | None:
    """Return how many times brighter pixels are than the other spectra of their shape, or None if too few have one."""
    pixels = thin_rows(pixels, MOST_COMPARED_SPECTRA)
    others = thin_rows(others, MOST_COMPARED_SPECTRA)
    angles = spectral_angles(pixels, others)
    has_partner = angles.min(axis=1) < SAME_SHAPE_DEGREES
    if has_partner.sum() < min(FEWEST_SAME_SHAPE_PAIRS, len(pixels)):
        return None
    partners = others[angles.argmin(axis=1)[has_partner]]
    ratios = np.linalg.norm(pixels[has_partner], axis=1) / np.linalg.norm(partners, axis=1)
    return float(np.median(ratios))


def _possible_pairs(
    pixels: Floats, pixel_peak: float, other_peak: float, may_be_same_unit: bool, has_same_shapes: bool
) -> list[UnitPair]:
    """List the pairs of units that the two peaks allow. Unusual units are considered only with good evidence."""
    pixel_units: tuple[float, ...] = USUAL_UNITS
    other_units: tuple[float, ...] = USUAL_UNITS
    all_units = tuple(UNIT_NAMES)
    if not may_be_same_unit:  # otherwise values of a tenth may as well be a dark scene
        if has_same_shapes:
            other_units = all_units
        # Without spectra of the same shape, only the pixels' own peak can show an unusual unit.
        if has_same_shapes or reflectance_unit(pixels) is None:
            pixel_units = all_units
    return unit_pairs(possible_units(pixel_peak, pixel_units), possible_units(other_peak, other_units))


def in_one_unit(parts: list[Library], labels: list[str]) -> list[Library]:
    """Bring libraries that are to be joined to one unit. ``labels`` name them in notes and errors.

    Libraries that clearly have different units are all converted to reflectance from 0 to 1.
    """
    values = [np.nan_to_num(part.spectra) for part in parts]
    peaks = [peak_of(spectra) for spectra in values]
    units = [reflectance_unit(spectra) for spectra in values]
    known_units = [unit for unit in units if unit is not None]

    if len(known_units) == len(parts):
        if len(set(known_units)) == 1:
            return parts
        if all(peak <= unit for peak, unit in zip(peaks, known_units, strict=True)):
            return list(map(_from_zero_to_one, parts, known_units, labels))

    # Dark spectra, such as water's, do not show their unit. They are taken to have that of the others, if they can.
    candidates = known_units if known_units else list(UNIT_NAMES)
    peaks_text = ", ".join(f"{peak:.4g} in {label}" for label, peak in zip(labels, peaks, strict=True))
    if any(DARKEST * unit <= min(peaks) and max(peaks) <= unit for unit in candidates):
        first = parts[0].noting(f"The libraries were taken to have one unit. Values reach {peaks_text}.")
        return [first, *parts[1:]]
    raise InputError(
        f"The libraries seem to be in different units, and their values do not say which: they reach {peaks_text}. "
        "Convert the libraries to reflectance from 0 to 1."
    )


def _from_zero_to_one(library: Library, unit: float, label: str) -> Library:
    """Convert a library from its unit to reflectance from 0 to 1, with a note if that changes it."""
    if unit == 1:
        return library
    note = f"The values of {label} look like {UNIT_NAMES[unit]}, and were converted to 0–1."
    return library.scaled(1 / unit).noting(note)
