"""Find the bands to leave out: those that the file or the user names, and those that a sample shows to hold no data.

Wherever a function takes ``kept``, it marks the bands that the function must not leave out.
"""

from typing import Any

import numpy as np

from unmix.data.bands import LARGEST_MICROMETRES, Bands
from unmix.prepare.noise import FEWEST_BANDS_FOR_NOISE, MOST_NOISE_PIXELS, band_noise
from unmix.prepare.pixel_sample import PixelSample
from unmix.prepare.screening.rules import EXCLUDED, ScreeningRules
from unmix.utils.arrays import Array, Bools, Floats, Ints
from unmix.utils.errors import InputError
from unmix.utils.ranges import parse_ranges
from unmix.utils.settings import Reading

NEAREST_BAND_NM = 20  # a single wavelength names the nearest band within this distance

# If a band is bad in more than such a share of the pixels, losing the band is better than losing those pixels.
OFTEN_MISSING_SHARE = 0.02
OFTEN_ZERO_SHARE = 0.1
MAJORITY_SHARE = 0.5
MOST_STRAY_PIXELS = 3  # so few bad pixels never cost a band
SWATH_EDGE_SHARE = 0.25  # of the bands. A pixel that lacks so many lacks a whole detector.

FEWEST_TO_JUDGE = 20  # bands, and distinct pixels

# A band fades to zero if it is zero in more than the first share of pixels, and is never as bright as the second
# share of the brightest band.
FADING_ZERO_SHARE = 0.2
FADING_BRIGHTNESS = 0.2

JUNK_NOISE_RATIO = 30  # to the median band. Usable AVIRIS bands reach 15, and junk starts near 50.
JUNK_UNEXPLAINED = 0.25  # of the band's own spread, so that a bright band is not junk for being noisier


# Bands that are named


def without_named_bands(screen: ScreeningRules, bands: Bands, settings: Reading, kept: Bools) -> ScreeningRules:
    """Leave out the bands that the file declares bad and those that the user excludes."""
    if "declared" not in settings.keep:
        screen = screen.without(~bands.good & ~kept, "declared bad")
    screen = screen.without(excluded_bands(bands, settings) & ~kept, EXCLUDED)
    if not screen.used.any():
        raise InputError(f"No bands are left: all are {' or '.join(screen.dropped)}.")
    return screen


def excluded_bands(bands: Bands, settings: Reading) -> Bools:
    """Mark the bands that the options ``exclude_bands``, ``exclude`` and ``range`` leave out."""
    excluded = numbered_bands(bands, settings.exclude_bands, option="exclude_bands")
    if settings.exclude and parse_ranges(str(settings.exclude)):
        excluded |= _bands_at_wavelengths(bands, str(settings.exclude), option="exclude")

    if settings.range is not None:
        in_range = _bands_at_wavelengths(bands, str(settings.range), option="range")
        if not in_range.any():
            raise InputError(
                f"No band lies in the `range` {settings.range}. The cube's bands go from "
                f"{bands.centres.min():g} to {bands.centres.max():g} nm."
            )
        excluded |= ~in_range
    return excluded


def numbered_bands(bands: Bands, text: Any, option: str) -> Bools:
    """Mark the bands that the text of an option names by their numbers, such as ``1-3,107``. None names no band."""
    ranges = parse_ranges(text) if text else []
    if any(first < 1 or last > bands.count for first, last in ranges):
        raise InputError(f"`{option}` must name bands from 1 to {bands.count}.")
    return _in_ranges(np.arange(1, bands.count + 1), ranges)


def _bands_at_wavelengths(bands: Bands, text: str, option: str) -> Bools:
    """Mark the bands that the text of an option names by wavelengths in nm or µm, such as ``1340-1450,1900``."""
    if bands.wavelengths is None:
        raise InputError(f"The cube has no wavelengths for `{option}`. Give band numbers with `exclude_bands`.")
    ranges = parse_ranges(text)
    if max(last for _, last in ranges) < LARGEST_MICROMETRES:
        ranges = [(first * 1000, last * 1000) for first, last in ranges]

    is_named = _in_ranges(bands.wavelengths, ranges)
    all_bands = np.ones(bands.count, bool)
    for first, last in ranges:
        if first == last:
            nearest = bands.nearest(first, among=all_bands, within=NEAREST_BAND_NM)
            if nearest is not None:
                is_named[nearest] = True
    return is_named


def _in_ranges(values: Floats | Ints, ranges: list[tuple[float, float]]) -> Bools:
    """Tell which values lie in any of some ranges, with both ends included."""
    is_inside = np.zeros(len(values), bool)
    for first, last in ranges:
        is_inside |= (values >= first) & (values <= last)
    return is_inside


# Bands that hold no data


def without_empty_bands(screen: ScreeningRules, sample: PixelSample, kept: Bools) -> ScreeningRules:
    """Leave out the bands that have no value in any pixel of a sample."""
    is_empty = screen.is_missing(sample.stored).all(axis=0)
    return screen.without(is_empty & ~kept, "empty")


def without_often_bad(
    screen: ScreeningRules, is_bad: Bools, *, share: float, kept: Bools, reason: str
) -> ScreeningRules:
    """Leave out the bands that are bad in more than a share of the pixels. ``is_bad`` is (pixels, used bands).

    If that is true of every band, the pixels are at fault, and no band is left out.
    """
    if screen.used.sum() < FEWEST_BANDS_FOR_NOISE:
        share = MAJORITY_SHARE  # one of a few bands is worth more
    if share < MAJORITY_SHARE:
        # A pixel at the edge of the swath says nothing about the bands.
        is_bad = is_bad[is_bad.mean(axis=1) < SWATH_EDGE_SHARE]

    is_often_bad = np.zeros(len(screen.used), bool)
    is_often_bad[screen.used] = is_bad.sum(axis=0) > max(share * len(is_bad), MOST_STRAY_PIXELS)
    if is_often_bad[screen.used].all():
        return screen
    return screen.without(is_often_bad & ~kept, reason)


def without_constant_bands(screen: ScreeningRules, valid: PixelSample, kept: Bools) -> ScreeningRules:
    """Leave out the bands that have one value in all valid pixels, unless every band has."""
    first_pixel = valid.stored[0]
    is_constant = (valid.stored == first_pixel).all(axis=0)
    if is_constant[screen.used].all():
        return screen

    values = valid.thinned(1000).stored[:, screen.used]
    is_constant[screen.used] &= ~_is_clipped_throughout(values, is_constant[screen.used])
    if len(valid) < FEWEST_TO_JUDGE:
        is_constant &= first_pixel <= 0  # a few positive integers can agree by chance
    return screen.without(is_constant & ~kept, "constant")


def _is_clipped_throughout(values: Array, is_constant: Bools) -> Bools:
    """Tell which bands of (pixels, bands) values are all zero and yet are data.

    That happens in a scene of water alone. The nearest varying bands on both sides then fade to zero too.
    """
    is_zero = is_constant & (values[0] == 0)
    brightest = values.max(axis=0).astype(np.float64)
    is_often_zero = (values == 0).mean(axis=0) > FADING_ZERO_SHARE
    is_fading = is_often_zero & (brightest < FADING_BRIGHTNESS * brightest.max())

    varying_bands = np.flatnonzero(~is_constant)
    positions = np.searchsorted(varying_bands, np.arange(len(is_constant)))
    varying_before = varying_bands[np.maximum(positions - 1, 0)]
    varying_after = varying_bands[np.minimum(positions, len(varying_bands) - 1)]
    return np.asarray(is_zero & is_fading[varying_before] & is_fading[varying_after])


def find_junk(screen: ScreeningRules, valid: PixelSample) -> tuple[Bools, Floats | None]:
    """Mark the bands that hold little but noise, and return every band's noise too.

    With too few bands or distinct pixels to measure the noise, no band is junk and the noise is None.
    """
    is_junk = np.zeros(len(screen.used), bool)
    pixels = screen.physical(valid.thinned(MOST_NOISE_PIXELS).stored)
    distinct_count = len(np.unique(pixels.sum(axis=1)))
    if min(distinct_count, pixels.shape[1]) < FEWEST_TO_JUDGE:
        return is_junk, None

    used_noise = band_noise(pixels)
    spread = pixels.std(axis=0)
    usual_noise = np.median(used_noise[spread > 0])
    is_noisy = (used_noise > JUNK_NOISE_RATIO * usual_noise) & (used_noise > JUNK_UNEXPLAINED * spread)

    is_alone = is_noisy[1:-1] & ~is_noisy[:-2] & ~is_noisy[2:]
    for band in np.flatnonzero(is_alone) + 1:
        if _is_absorption(pixels[:, band - 1], pixels[:, band], pixels[:, band + 1]):
            is_noisy[band] = False
            used_noise[band] = used_noise[[band - 1, band + 1]].mean()

    is_junk[screen.used] = is_noisy
    noise = np.zeros(len(screen.used))
    noise[screen.used] = used_noise
    return is_junk, noise


def _is_absorption(before: Floats, band: Floats, after: Floats) -> bool:
    """Tell whether a band that looks noisy is an absorption one band wide. Each argument has a value for each pixel.

    No other band predicts such a feature. But unlike noise, it only ever takes light away. So the band lies between
    zero and the line that joins its neighbours, and reaches that line where the material is absent.
    """
    continuum = (before + after) / 2
    is_lit = continuum > max(np.median(continuum), 0)
    if not is_lit.any():
        return False
    lowest, usual_top, highest = np.quantile(band[is_lit] / continuum[is_lit], [0.005, 0.95, 0.995])
    margin = 0.15 * (highest - lowest)
    lies_between = lowest > -margin and highest < 1 + margin
    reaches_line = usual_top > 1 - margin - 0.05
    return bool(lies_between and reaches_line)
