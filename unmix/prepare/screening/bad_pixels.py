"""From a sample to the rules by which every pixel is judged: no-data markers, fill, saturation and dropouts."""

from typing import Any

import numpy as np

from unmix.kernels.screening import FLAT_TOP_BANDS
from unmix.prepare.noise import FEWEST_BANDS_FOR_NOISE, SPIKE_IN_SIGMAS
from unmix.prepare.pixel_sample import PixelSample
from unmix.prepare.screening.rules import FillRule, ScreeningRules
from unmix.utils.arrays import Array, Bools, Floats

MARKERS = (-999.0, -9999.0, -32767.0, -32768.0, -99999.0, -999999.0, -(2.0**31))
CEILINGS = (255.0, 1023.0, 4095.0, 16383.0, 20000.0, 32767.0, 65535.0)  # of 8 to 16 bits, and Landsat's
FEWEST_STEPS_TO_A_FLAT_TOP = 1000  # in coarser steps, any smooth peak is flat
FEWEST_PIXELS = 20
NEARLY_BLACK = 0.5  # of the bands at zero
# As shares of the scene's brightness: a value that is as good as zero, one that is near it, and a dark one.
AT_ZERO, NEAR_ZERO, DARK = 0.01, 0.05, 0.25


def find_markers(screen: ScreeningRules, sample: PixelSample) -> Floats:
    """The usual no-data values, but for any that the data merely passes through."""
    if (screen.encoding.offset > 0).any() and sample.stored.dtype.kind != "f":
        return np.empty(0)  # packed integers use their whole range
    values = sample.stored
    markers = _also_divided(MARKERS, -9999, values)
    low = values[(values < 0.9 * max(markers)) & screen.used].astype(np.float64)
    ordinary = low[~np.isin(low, (*markers, screen.ignored))]
    return np.array([m for m in markers if 20 * np.sum(low == m) >= np.sum(np.abs(ordinary / m - 1) < 0.1)])


def _also_divided(usual: tuple[float, ...], least: float, values: Array) -> tuple[float, ...]:
    """Integers that a script has divided by 10000 keep their special values, in whichever way it rounded."""
    probe = values[:: len(values) // 200 + 1]
    if values.dtype.kind != "f" or np.sum((probe > 0) & (probe < 1.5)) <= np.sum((probe >= 1.5) & (probe < 1e5)):
        return usual
    large = np.array([value for value in usual if abs(least) <= abs(value) <= 2**16])
    quotients = [large / 1e4, large * 1e-4, np.float32(large / 1e4), np.float32(large) * np.float32(1e-4)]
    return (*usual, *np.unique(np.concatenate(quotients)).tolist())


def is_clipped_at_zero(screen: ScreeningRules, sample: PixelSample) -> bool:
    """Products that clip negative reflectance have water that is 0 in most bands, and here and there in all."""
    if screen.encoding.nodata == 0 or screen.encoding.offset.any():
        return False
    zero_share = np.count_nonzero((sample.stored == 0) & screen.used, axis=1) / screen.used.sum()
    nearly_black = (zero_share > NEARLY_BLACK) & (zero_share < 1)
    return bool(nearly_black.sum() > 10)


def fill_rule(screen: ScreeningRules, sample: PixelSample, with_spectra: Bools) -> FillRule:
    """Fill repeats exactly or lies far below zero. Dark water does neither."""
    used, encoding = screen.used, screen.encoding
    values = sample.take(np.flatnonzero(with_spectra)).thinned(500).stored[:, used].astype(np.float64)
    values = values[~screen.is_missing(values).any(axis=1)]
    bright = float(np.quantile(np.abs(values), 0.9)) if len(values) else 0.0
    one = 1 / float(np.abs(encoding.gain[used]).max() or 1)
    flat_from = max(one, 2 * _brightest_grey(screen, sample.take(with_spectra)))
    zeros = np.zeros((1, len(used)))
    if (encoding.offset > 0).any():  # stored values below zero can be ordinary data
        return FillRule(flat_from, -np.inf, zeros)
    dull = np.where(used, sample.take(~with_spectra).thinned(4000).stored, 0).astype(np.float64)
    dull = dull[(dull <= 0).all(axis=1) & dull.any(axis=1)]
    _, first, repeats = np.unique(dull @ np.linspace(1, 2, len(used)), return_index=True, return_counts=True)
    commonest = np.argsort(-repeats)[:4]
    patterns = np.vstack([zeros, dull[first[commonest[repeats[commonest] >= max(3, len(dull) / 10)]]]])
    return FillRule(flat_from, -max(bright, 0.1 * one), patterns)  # in a lake with no shore, nothing is bright


def _brightest_grey(screen: ScreeningRules, sample: PixelSample) -> float:
    """Up to what level a pixel could have one value in all bands by chance, since others come within a step or two."""
    if screen.used.sum() < 3:
        return np.inf
    values = sample.thinned(5000).stored.compress(screen.used, axis=1)
    if not len(values) or not _are_whole(values):
        return 0.0
    tops = values.max(axis=1).astype(np.float64)
    greys = tops[tops - values.min(axis=1) <= 2]
    return float(greys.max()) if len(greys) >= 3 else 0.0


def _are_whole(values: Array) -> bool:
    return values.dtype.kind != "f" or bool(np.array_equal(values, values.round(), equal_nan=True))


def saturation_rule(screen: ScreeningRules, values: Array) -> tuple[Floats, float]:
    """The ceilings that (pixels, used bands) stored values may hit, and the least value of a flat top."""
    if (screen.encoding.offset > 0).any() or not len(values):
        return np.empty(0), np.inf
    tops = values.max(axis=1).astype(np.float64)
    is_flat_top = (values == tops[:, None]).sum(axis=1) >= FLAT_TOP_BANDS
    usual = _also_divided(CEILINGS, 20000, values)
    ordinary = tops[~np.isin(tops, usual) & ~is_flat_top]
    ordinary = ordinary if len(ordinary) else tops
    ceilings = [ceiling for ceiling in usual if ceiling >= ordinary.max()]
    if _piles_up(values, tops):
        ceilings.append(tops.max())
    least = FEWEST_STEPS_TO_A_FLAT_TOP if _are_whole(values) else 1e-30
    return np.array(ceilings), max(1.5 * float(np.quantile(ordinary, 0.99)), least)


def _piles_up(values: Array, tops: Floats) -> bool:
    """Whether unlike pixels stop at one value. If most do, the spectra were normalised."""
    top = tops.max()
    if top <= 0 or not 3 <= np.sum(tops == top) < len(values) / 5:
        return False
    at_top, below = values[tops == top], values[values < top]
    hits, step = at_top == top, 1 - below.max() / top
    # In coarse steps, a bright and even target has one value too; but only in its own brightest band.
    if 1e-3 < step < 0.1 and hits.any(axis=0).sum() < 2:
        return False
    is_piled = step >= 0.1 or hits.sum() > 5 * np.sum(below == below.max())
    return bool(is_piled and len(np.unique(at_top, axis=0)) >= 3)


def dropout_rule(screen: ScreeningRules, values: Array) -> Floats | None:
    """For each band, how bright the bands beside it can be when it is truly zero, as (2, bands) stored values.

    A zero is data where a dark material was clipped. The scene shows what that looks like: in its pixels that are
    nearly zero in a band, the bands beside it are dark too.
    """
    used, offset = screen.used, screen.encoding.offset
    if (offset > 0).any() or len(values) < FEWEST_PIXELS or used.sum() < 2:
        return None
    limits = np.full((2, len(used)), -np.inf)
    if (offset[used] < 0).all():  # a stored zero is then far below any reflectance
        return limits
    gain = np.abs(screen.encoding.gain[used]) + np.finfo(float).tiny
    probe = values[:: -(-len(values) // 500)]
    level = float(np.quantile(np.abs(probe * gain), 0.9)) / gain
    dark = values[(np.abs(values) <= NEAR_ZERO * level).any(axis=1)]
    near = (dark != 0) & (np.abs(dark) <= NEAR_ZERO * level)
    brightest = [np.where(near, _beside(dark, side), 0).max(axis=0, initial=0) for side in (0, 1)]
    own = np.array([np.maximum(2.0 * brightest[side], DARK * _beside(level, side)) for side in (0, 1)])
    own = np.maximum(own, SPIKE_IN_SIGMAS * _scatter(probe))  # in a lake with no shore, noise alone reaches zero
    # Where a band never comes down to zero, and its zeros are mostly dropouts, all of them are.
    dropouts, zeros = is_dropout(values, own).sum(axis=0), (dark == 0).sum(axis=0)
    declared = screen.encoding.nodata == 0 and used.sum() < FEWEST_BANDS_FOR_NOISE
    mostly = dropouts >= 0.1 * zeros if declared else dropouts > 0.5 * zeros
    reaches_zero = ((values != 0) & (values <= AT_ZERO * level)).any(axis=0)
    limits[:, used] = np.where(mostly & ~reaches_zero, -np.inf, own)
    return limits


def _scatter(values: Array) -> Floats:
    """How far each band typically strays from those beside it. Medians keep the dropouts themselves out of it."""
    if values.shape[1] < FEWEST_BANDS_FOR_NOISE:  # such bands differ by their materials, and not by noise
        return np.zeros(values.shape[1])
    bends = values - (_beside(values, 0) / 2 + _beside(values, 1) / 2)
    return np.asarray(np.median(np.abs(bends - np.median(bends, axis=0)), axis=0))


def is_dropout(values: Array, limits: Floats) -> Bools:
    """What `judge_suspects` finds, for each of (pixels, used bands) values."""
    found = values == 0
    rows = found.any(axis=1)
    found[rows] &= (_beside(values[rows], 0) > limits[0]) | (_beside(values[rows], 1) > limits[1])
    return np.asarray(found)


def _beside(values: Any, side: int) -> Array:
    """The band before each band, or the one after it. At either end, that is the band itself."""
    count = values.shape[-1]
    return np.asarray(values[..., np.clip(np.arange(count) + 2 * side - 1, 0, count - 1)])
