"""A first look at a cube, which settles what is left out of everything that follows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unmix.core.arrays import Bools, Floats, Ints
from unmix.core.bands import LARGEST_MICROMETRES
from unmix.core.cube import Cube
from unmix.core.errors import InputError
from unmix.core.ranges import parse_ranges
from unmix.core.settings import Reading
from unmix.core.workers import Workers
from unmix.scene.noise import MOST_NOISE_PIXELS, band_noise
from unmix.scene.pixels import FillRule, Pixels, Screen, Status
from unmix.scene.sample import (
    FEWEST_BANDS_TO_BE_FLAT,
    Sample,
    gather,
    is_lively,
    joined,
    search_everywhere,
    spread_indices,
    unmasked,
)

SAMPLE_PIXELS, QUICK_SAMPLE_PIXELS = 20_000, 256
FLOAT32_LIMIT = float(np.finfo(np.float32).max)
UNDECLARED_NODATA = (-9999.0, -32768.0, -32767.0, -999.0, -99999.0, -FLOAT32_LIMIT, FLOAT32_LIMIT)
OFTEN_MISSING = 0.02  # of the pixels: beyond this, losing the band is better than losing them
JUNK_NOISE_RATIO = 30  # to the median band. Usable AVIRIS bands reach 15, and junk starts near 50.
JUNK_UNEXPLAINED = 0.25  # of the band's own spread, so that a bright band is not junk for being noisier
FEWEST_TO_JUDGE = 20  # bands, and distinct pixels


@dataclass(frozen=True, eq=False)
class Survey:
    """A cube's screen, and a sample of the pixels that pass it."""

    screen: Screen
    sample: Sample
    complete: bool
    """Whether the sample is every valid pixel."""
    shares: dict[Status, float]
    """Of the cube's pixels, estimated unless the sample is complete."""
    known_noise: Floats | None = None

    def pixels(self, most: int) -> Floats:
        """Physical values in the used bands, of at most so many pixels spread over the sample."""
        return self.screen.physical(self.sample.thinned(most).stored)

    @cached_property
    def noise(self) -> Floats:
        """Each used band's standard deviation."""
        if self.known_noise is None:
            return band_noise(self.pixels(MOST_NOISE_PIXELS))
        return self.known_noise[self.screen.used]

    def without(self, bands: Bools, reason: str) -> "Survey":
        return replace(self, screen=self.screen.without(bands, reason))


def survey_cube(
    cube: Cube, settings: Reading, workers: Workers, judge: bool = True, size: int = SAMPLE_PIXELS
) -> Survey:
    """Screen a cube from a sample. Without ``judge``, only what is missing or excluded is left out."""
    rows, cols, _ = cube.shape
    finds_fill = judge and "fill" not in settings.keep
    forced = _numbered_bands(cube, settings, "keep_bands")
    screen = _screen_from_settings(cube, settings, forced)
    spread = gather(cube, spread_indices((rows, cols), size), workers, "Sampling")
    if finds_fill:
        screen = _with_undeclared_nodata(screen, spread)
    sample, complete = spread.take(unmasked(cube, spread.index)), len(spread) == rows * cols
    lively = is_lively(sample.stored, screen, finds_fill)
    if not complete and lively.sum() < size // 4:
        found = search_everywhere(cube, screen, finds_fill, size, workers)
        sample, complete = joined([sample, found]), len(found) < size
        lively = is_lively(sample.stored, screen, finds_fill)

    if lively.any():
        screen = _without_missing_bands(screen, sample.take(lively), forced, judge)
    if finds_fill:
        screen = replace(screen, fill=_fill_rule(screen, sample, lively))
    noise = None
    if judge and (valid := Pixels(sample.stored[None], screen).valid & lively).any():
        screen, noise = _without_useless_bands(screen, sample.take(valid), forced, settings)
    status = Pixels(spread.stored[None], screen, ~unmasked(cube, spread.index)).status
    shares = {reason: int(np.sum(status == reason)) / max(len(status), 1) for reason in Status}
    return Survey(screen, sample.take(Pixels(sample.stored[None], screen).valid), complete, shares, noise)


def survey_as_given(cube: Cube, settings: Reading, workers: Workers) -> Survey:
    """Leave out only what is missing or excluded. A few pixels show that, and cost the solver no time."""
    return survey_cube(cube, settings, workers, judge=False, size=QUICK_SAMPLE_PIXELS)


def with_full_sample(cube: Cube, survey: Survey) -> Survey:
    """Give a survey from `survey_as_given` the sample that any other has."""
    sample = joined([survey.sample, gather(cube, spread_indices(cube.grid.shape, SAMPLE_PIXELS), Workers(1))])
    masked = ~unmasked(cube, sample.index)
    return replace(survey, sample=sample.take(Pixels(sample.stored[None], survey.screen, masked).valid))


def require_pixels(survey: Survey) -> None:
    if not len(survey.sample):
        masked = ", or outside the mask" if survey.shares[Status.MASKED] else ""
        advice = " If such values are data, use `keep='fill'`." if survey.shares[Status.FILL] else ""
        raise InputError(f"There are no valid pixels: all are fill, the ignore value or NaN{masked}.{advice}")


def _numbered_bands(cube: Cube, settings: Reading, setting: str) -> Bools:
    ranges = parse_ranges(getattr(settings, setting) or "")
    if any(first < 1 or last > cube.bands.count for first, last in ranges):
        raise InputError(f"`{setting}` must name bands from 1 to {cube.bands.count}.")
    return _within(np.arange(1, cube.bands.count + 1), ranges)


def _within(values: Floats | Ints, ranges: list[tuple[float, float]]) -> Bools:
    inside = np.zeros(len(values), bool)
    for first, last in ranges:
        inside |= (values >= first) & (values <= last)
    return inside


def _excluded_wavelengths(cube: Cube, text: str) -> Bools:
    if (wavelengths := cube.bands.wavelengths) is None:
        raise InputError("The cube has no wavelengths to exclude. Give band numbers with `exclude_bands`.")
    ranges = parse_ranges(text)
    factor = 1000 if max(last for _, last in ranges) < LARGEST_MICROMETRES else 1
    excluded = _within(wavelengths, [(first * factor, last * factor) for first, last in ranges])
    for first, last in ranges:
        if first == last and (band := cube.bands.nearest(first * factor, np.ones_like(excluded), 20)) is not None:
            excluded[band] = True
    return excluded


def _screen_from_settings(cube: Cube, settings: Reading, forced: Bools) -> Screen:
    encoding = cube.encoding if settings.nodata is None else replace(cube.encoding, nodata=settings.nodata)
    nodata = encoding.nodata_as(cube.source.dtype)
    # Dark water is often exactly 0 in some bands, so 0 is fill only in all of them.
    screen = Screen(np.ones(cube.bands.count, bool), encoding, (np.nan if nodata == 0 else nodata, np.nan))
    if nodata == 0:
        screen = replace(screen, fill=FillRule(np.inf, -np.inf, np.zeros((1, cube.bands.count))))
    if "declared" not in settings.keep:
        screen = screen.without(~cube.bands.good & ~forced, "declared bad")
    excluded = _numbered_bands(cube, settings, "exclude_bands")
    if parse_ranges(str(settings.exclude or "")):
        excluded |= _excluded_wavelengths(cube, str(settings.exclude))
    screen = screen.without(excluded & ~forced, "excluded")
    if not screen.used.any():
        raise InputError(f"No bands are left: all are {' or '.join(screen.dropped)}.")
    return screen


def _with_undeclared_nodata(screen: Screen, sample: Sample) -> Screen:
    if screen.encoding.offset.any() and sample.stored.dtype.kind != "f":
        return screen  # packed integers use their whole range
    values = sample.stored[:, screen.used]
    extreme = values[(values <= -999) | (values > 1e38)] if values.dtype.kind == "f" else values[values < -998]
    others = [value for value in UNDECLARED_NODATA if value != screen.ignored[0]]
    counts = [int(np.sum(extreme == np.float64(value))) for value in others]
    # A marker stands out from its neighbours, as a value that data merely passes through does not.
    marks = [count if count > len(extreme) / 20 else 0 for count in counts]
    return replace(screen, ignored=(screen.ignored[0], others[int(np.argmax(marks))]))


def _without_missing_bands(screen: Screen, lively: Sample, forced: Bools, judge: bool) -> Screen:
    missing = screen.is_missing(lively.stored)
    screen = screen.without(missing.all(axis=0) & ~forced, "empty")
    # A pixel that lacks a whole detector is an edge of the swath, and says nothing about its bands.
    nearly_whole = missing[:, screen.used].mean(axis=1) < 0.25
    if not judge or not nearly_whole.any():
        return screen
    often = missing[nearly_whole].sum(axis=0) > max(OFTEN_MISSING * nearly_whole.sum(), 3)
    return screen if often[screen.used].all() else screen.without(often & ~forced, "often missing")


def _fill_rule(screen: Screen, sample: Sample, lively: Bools) -> FillRule:
    """Fill repeats exactly or lies far below zero. Dark water does neither."""
    used, encoding = screen.used, screen.encoding
    flat_from = np.inf
    if used.sum() >= FEWEST_BANDS_TO_BE_FLAT:
        flat_from = 1 / float(np.abs(encoding.gain[used]).max() or 1)
    # Products that clip negative reflectance have water that is 0 in most bands, and here and there in all.
    zero_share = (sample.stored[:, used] == 0).mean(axis=1)
    clipped = np.sum((zero_share > 0.6) & (zero_share < 1)) > 5 * np.sum(zero_share == 1) + 10
    zeros = np.zeros((0 if clipped and encoding.nodata != 0 else 1, len(used)))
    if (encoding.offset > 0).any():  # stored values below zero can be ordinary data
        return FillRule(flat_from, -np.inf, zeros)
    dull = np.where(used, sample.take(~lively).thinned(4000).stored, 0).astype(np.float64)
    dull = dull[(dull <= 0).all(axis=1) & dull.any(axis=1)]
    _, first, repeats = np.unique(dull @ np.linspace(1, 2, len(used)), return_index=True, return_counts=True)
    commonest = np.argsort(-repeats)[:4]
    patterns = np.vstack([zeros, dull[first[commonest[repeats[commonest] >= max(3, len(dull) / 10)]]]])
    values = sample.take(np.flatnonzero(lively)).thinned(500).stored[:, used].astype(np.float64)
    values = values[~screen.is_missing(values)]
    bright = float(np.quantile(np.abs(values), 0.9)) if len(values) else 0.0
    # In a lake with no shore, nothing is bright.
    return FillRule(flat_from, -max(bright, 0.1 * flat_from if flat_from < np.inf else 0), patterns)


def _without_useless_bands(
    screen: Screen, valid: Sample, forced: Bools, settings: Reading
) -> tuple[Screen, Floats | None]:
    constant = (valid.stored == valid.stored[0]).all(axis=0)
    if "constant" not in settings.keep and not constant[screen.used].all():
        few = len(valid) < FEWEST_TO_JUDGE  # a few integers can agree by chance
        screen = screen.without(constant & ~forced & ((valid.stored[0] <= 0) | (not few)), "constant")
    pixels = screen.physical(valid.thinned(MOST_NOISE_PIXELS).stored)
    if min(len(np.unique(pixels.sum(axis=1))), pixels.shape[1]) < FEWEST_TO_JUDGE:
        return screen, None
    noise, junk = np.zeros(len(forced)), np.zeros(len(forced), bool)
    noise[screen.used] = measured = band_noise(pixels)
    junk[screen.used] = (measured > JUNK_NOISE_RATIO * np.median(measured)) & (
        measured > JUNK_UNEXPLAINED * pixels.std(axis=0)
    )
    return screen if "junk" in settings.keep else screen.without(junk & ~forced, "junk"), noise
