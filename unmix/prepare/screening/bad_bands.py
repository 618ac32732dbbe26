"""Which bands are left out: those that the file or the user names, and those that a sample shows to hold no data."""

import numpy as np

from unmix.data.bands import LARGEST_MICROMETRES, Bands
from unmix.prepare.noise import FEWEST_BANDS_FOR_NOISE, MOST_NOISE_PIXELS, band_noise
from unmix.prepare.pixel_sample import PixelSample
from unmix.prepare.screening.rules import ScreeningRules
from unmix.utils.arrays import Array, Bools, Floats, Ints
from unmix.utils.errors import InputError
from unmix.utils.ranges import parse_ranges
from unmix.utils.settings import Reading

# Shares of the pixels, beyond which losing a band is better than losing them. One of a few bands is worth more.
OFTEN_MISSING, OFTEN_ZERO, MOSTLY = 0.02, 0.1, 0.5
JUNK_NOISE_RATIO = 30  # to the median band. Usable AVIRIS bands reach 15, and junk starts near 50.
JUNK_UNEXPLAINED = 0.25  # of the band's own spread, so that a bright band is not junk for being noisier
FEWEST_TO_JUDGE = 20  # bands, and distinct pixels


def numbered_bands(bands: Bands, settings: Reading, setting: str) -> Bools:
    ranges = parse_ranges(getattr(settings, setting) or "")
    if any(first < 1 or last > bands.count for first, last in ranges):
        raise InputError(f"`{setting}` must name bands from 1 to {bands.count}.")
    return _within(np.arange(1, bands.count + 1), ranges)


def _within(values: Floats | Ints, ranges: list[tuple[float, float]]) -> Bools:
    inside = np.zeros(len(values), bool)
    for first, last in ranges:
        inside |= (values >= first) & (values <= last)
    return inside


def _at_wavelengths(bands: Bands, text: str, setting: str) -> Bools:
    if (wavelengths := bands.wavelengths) is None:
        raise InputError(f"The cube has no wavelengths for `{setting}`. Give band numbers with `exclude_bands`.")
    ranges = parse_ranges(text)
    factor = 1000 if max(last for _, last in ranges) < LARGEST_MICROMETRES else 1
    named = _within(wavelengths, [(first * factor, last * factor) for first, last in ranges])
    for first, last in ranges:
        if first == last and (band := bands.nearest(first * factor, np.ones_like(named), 20)) is not None:
            named[band] = True
    return named


def excluded_bands(bands: Bands, settings: Reading) -> Bools:
    excluded = numbered_bands(bands, settings, "exclude_bands")
    if parse_ranges(str(settings.exclude or "")):
        excluded |= _at_wavelengths(bands, str(settings.exclude), "exclude")
    if settings.range is not None:
        if not (wanted := _at_wavelengths(bands, str(settings.range), "range")).any():
            span = f"{bands.centres.min():g} to {bands.centres.max():g} nm"
            raise InputError(f"No band lies in the `range` {settings.range}. They go from {span}.")
        excluded |= ~wanted
    return excluded


def without_named_bands(screen: ScreeningRules, bands: Bands, settings: Reading, forced: Bools) -> ScreeningRules:
    if "declared" not in settings.keep:
        screen = screen.without(~bands.good & ~forced, "declared bad")
    screen = screen.without(excluded_bands(bands, settings) & ~forced, "excluded")
    if not screen.used.any():
        raise InputError(f"No bands are left: all are {' or '.join(screen.dropped)}.")
    return screen


def without_empty_bands(screen: ScreeningRules, sample: PixelSample, forced: Bools) -> ScreeningRules:
    return screen.without(screen.is_missing(sample.stored).all(axis=0) & ~forced, "empty")


def without_often_missing(
    screen: ScreeningRules, missing: Bools, share: float, forced: Bools, reason: str
) -> ScreeningRules:
    """``missing`` is (pixels, used bands)."""
    if screen.used.sum() < FEWEST_BANDS_FOR_NOISE or share >= MOSTLY:
        share = MOSTLY
    else:  # a pixel that lacks a whole detector is an edge of the swath, and says nothing about its bands
        missing = missing[missing.mean(axis=1) < 0.25]
    often = np.zeros(len(forced), bool)
    often[screen.used] = missing.sum(axis=0) > max(share * len(missing), 3)
    return screen if often[screen.used].all() else screen.without(often & ~forced, reason)


def without_constant_bands(screen: ScreeningRules, valid: PixelSample, forced: Bools) -> ScreeningRules:
    constant = (valid.stored == valid.stored[0]).all(axis=0)
    if constant[screen.used].all():
        return screen
    constant[screen.used] &= ~_clipped_throughout(valid.thinned(1000).stored[:, screen.used], constant[screen.used])
    if len(valid) < FEWEST_TO_JUDGE:  # a few integers can agree by chance
        constant &= valid.stored[0] <= 0
    return screen.without(constant & ~forced, "constant")


def _clipped_throughout(values: Array, constant: Bools) -> Bools:
    """Bands of zeros that are data: in a scene of water alone, the bands around them fade to zero too."""
    zero, varying = constant & (values[0] == 0), np.flatnonzero(~constant)
    brightest = values.max(axis=0).astype(np.float64)
    fading = ((values == 0).mean(axis=0) > 0.2) & (brightest < 0.2 * brightest.max())
    after = np.searchsorted(varying, np.arange(len(constant)))
    before, after = varying[np.maximum(after - 1, 0)], varying[np.minimum(after, len(varying) - 1)]
    return np.asarray(zero & fading[before] & fading[after])


def find_junk(screen: ScreeningRules, valid: PixelSample) -> tuple[Bools, Floats | None]:
    """The bands that hold little but noise, and every band's noise if there are enough pixels to measure it."""
    junk, pixels = np.zeros(len(screen.used), bool), screen.physical(valid.thinned(MOST_NOISE_PIXELS).stored)
    if min(len(np.unique(pixels.sum(axis=1))), pixels.shape[1]) < FEWEST_TO_JUDGE:
        return junk, None
    measured, spread = band_noise(pixels), pixels.std(axis=0)
    usual = np.median(measured[spread > 0])
    unexplained = (measured > JUNK_NOISE_RATIO * usual) & (measured > JUNK_UNEXPLAINED * spread)
    for band in np.flatnonzero(unexplained[1:-1] & ~unexplained[:-2] & ~unexplained[2:]) + 1:
        if _is_absorption(*pixels[:, band - 1 : band + 2].T):
            unexplained[band], measured[band] = False, measured[[band - 1, band + 1]].mean()
    noise = np.zeros(len(junk))
    junk[screen.used], noise[screen.used] = unexplained, measured
    return junk, noise


def _is_absorption(before: Floats, own: Floats, after: Floats) -> bool:
    """No other band predicts a feature that is one band wide. But unlike noise, it only ever takes light away.

    So the band lies between zero and the line that joins its neighbours, and reaches that line where the material
    is absent.
    """
    continuum = (before + after) / 2
    lit = continuum > max(np.median(continuum), 0)
    if not lit.any():
        return False
    least, usual_top, most = np.quantile(own[lit] / continuum[lit], [0.005, 0.95, 0.995])
    margin = 0.15 * (most - least)
    return bool(least > -margin and usual_top > 1 - margin - 0.05 and most < 1 + margin)
