"""A first look at a cube, which settles what is left out of everything that follows.

The screen comes from the whole cube, whatever the mask or window, so that neither changes the pixels that remain.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unmix.data.bands import describe_bands
from unmix.data.cube import Cube, Encoding
from unmix.data.sensors import sees_only_air
from unmix.prepare.noise import MOST_NOISE_PIXELS, band_noise
from unmix.prepare.pixel_sample import (
    PixelSample,
    gather,
    has_spectrum,
    joined,
    sample_size,
    search_everywhere,
    spread_indices,
)
from unmix.prepare.pixels import Pixels
from unmix.prepare.screening import bad_bands, bad_pixels
from unmix.prepare.screening.bad_places import find_black_fill, find_dead_columns
from unmix.prepare.screening.components import noise_of_components
from unmix.prepare.screening.rules import (
    STATUS_REASONS,
    FillRule,
    PixelRules,
    Places,
    ScreeningRules,
    Status,
    bits_at,
    with_reasons,
)
from unmix.utils.arrays import Array, Bools, Floats
from unmix.utils.errors import NothingClearError, OtherBandsError
from unmix.utils.names import percent
from unmix.utils.settings import Reading
from unmix.utils.workers import Workers

QUICK_SAMPLE_PIXELS, RULE_PIXELS = 256, 5000
NOT_IN_MODEL = "not used by the model"
EXCLUDED = "excluded"
OTHER_BANDS = "To fit its spectra to this data anew, give the endmembers.csv of its results as `endmembers`."


@dataclass(frozen=True, eq=False)
class ScreenedSample:
    """A cube's screen, and a sample of the pixels that pass it."""

    screen: ScreeningRules
    sample: PixelSample
    complete: bool
    """Whether the sample is every valid pixel."""
    shares: dict[Status, float]
    """Of the cube's pixels, estimated unless the sample is complete."""
    known_noise: Floats | None = None
    is_quick: bool = False
    """Whether the sample is only a few pixels, which `with_full_sample` makes up for."""
    is_transformed: bool = False
    """Whether the bands are components, such as those of MNF."""

    def pixels(self, most: int) -> Floats:
        """Physical values in the used bands, of at most so many pixels spread over the sample."""
        return self.screen.physical(self.sample.thinned(most).stored)

    @cached_property
    def noise(self) -> Floats:
        """Each used band's standard deviation."""
        if self.known_noise is None:
            return band_noise(self.pixels(MOST_NOISE_PIXELS))
        return self.known_noise[self.screen.used]

    def without(self, bands: Bools, reason: str) -> "ScreenedSample":
        return replace(self, screen=self.screen.without(bands, reason))

    def converted(self, gain: float, offset: float) -> "ScreenedSample":
        """With physical values that are multiplied and shifted once more."""
        own = self.screen.encoding
        screen = replace(self.screen, encoding=Encoding(own.gain * gain, own.offset * gain + offset, own.nodata))
        return replace(self, screen=screen, known_noise=None if self.known_noise is None else self.known_noise * gain)


def survey_cube(
    cube: Cube, settings: Reading, workers: Workers, needed: Bools | None = None, size: int | None = None
) -> ScreenedSample:
    """Screen a cube without the user's mask. Bands that a fitted model has ``needed`` go only if they have no data."""
    keep, (screen, named) = settings.keep, _first_screen(cube, settings, needed)
    forced = named if needed is None else needed
    spread = gather(cube, spread_indices(cube.grid.shape, size or sample_size(cube)), workers, "Sampling")
    if "fill" not in keep:
        screen = replace(screen, finds_fill=True, rules=PixelRules(bad_pixels.find_markers(screen, spread)))
    sample, complete = _with_enough_data(cube, screen, spread, workers, size)

    if (with_spectra := has_spectrum(sample.stored, screen)).any():
        screen = bad_bands.without_empty_bands(screen, sample.take(with_spectra), named)
        missing = screen.is_missing(sample.stored)[with_spectra].compress(screen.used, axis=1)
        screen = bad_bands.without_often_missing(screen, missing, bad_bands.OFTEN_MISSING, forced, "often missing")
    if "fill" not in keep:
        screen = replace(screen, fill=bad_pixels.fill_rule(screen, sample, with_spectra))
    probe = sample.thinned(RULE_PIXELS).stored
    probe = probe[~(screen.is_missing(probe) & screen.used).any(axis=1) & probe.any(axis=1)]
    if (level := noise_of_components(screen.physical(probe))) is not None:
        # The other rules expect spectra, which are positive and alike from band to band.
        screen = replace(screen, fill=screen.fill and replace(screen.fill, negative_from=-np.inf))
        noise_levels = np.full(cube.bands.count, level)
        return replace(_survey(cube, screen, spread, sample, complete, noise_levels), is_transformed=True)

    noise, data = None, sample.take(Pixels(sample.stored[None], screen).valid & with_spectra)
    if len(data):
        if "constant" not in keep:
            screen = bad_bands.without_constant_bands(
                screen, data, named if len(data) >= bad_bands.FEWEST_TO_JUDGE else forced
            )
        screen = _with_value_rules(screen, data, settings, forced)
        screen = _with_dead_columns(screen, cube, data, settings)
        if len(data := data.take(status_of(cube, screen, data) == Status.VALID)):
            junk, noise = bad_bands.find_junk(screen, data)
            if "junk" not in keep and (junk & ~forced).any():
                screen = _with_value_rules(screen.without(junk & ~forced, "junk"), data, settings, forced)
                screen = _with_dead_columns(screen, cube, data, settings)
        screen = _sparing_black_water(screen, cube, data, spread, workers)
    return _survey(cube, screen, spread, sample, complete, noise)


def survey_part(whole: ScreenedSample, part: Cube, origin: tuple[int, int], workers: Workers) -> ScreenedSample:
    """Sample the pixels that a mask or a window leaves, under the whole cube's screen."""
    screen = replace(whole.screen, places=whole.screen.places.moved(*origin))
    spread = gather(part, spread_indices(part.grid.shape, sample_size(part)), workers, "Sampling")
    noise = whole.known_noise if whole.is_transformed else None
    return _survey(part, screen, spread, *_with_enough_data(part, screen, spread, workers), noise)


def survey_quickly_if_clean(cube: Cube, settings: Reading, workers: Workers, needed: Bools | None) -> ScreenedSample:
    """A survey from a few pixels if they show no fault, and else the full one, which takes as long as a small solve."""
    quick = survey_cube(cube, settings, workers, needed, QUICK_SAMPLE_PIXELS)
    if quick.complete:
        return quick
    is_clean = quick.shares[Status.VALID] == 1 and set(quick.screen.dropped) <= {"excluded", NOT_IN_MODEL}
    return replace(quick, known_noise=None, is_quick=True) if is_clean else survey_cube(cube, settings, workers, needed)


def survey_as_given(cube: Cube, settings: Reading, workers: Workers, needed: Bools | None) -> ScreenedSample:
    """Leave out only what is missing or excluded. A few pixels show that, and cost the solver no time."""
    screen, forced = _first_screen(cube, settings, needed)
    spread = gather(cube, spread_indices(cube.grid.shape, QUICK_SAMPLE_PIXELS), workers)
    sample, complete = _with_enough_data(cube, screen, spread, workers, QUICK_SAMPLE_PIXELS)
    if (present := has_spectrum(sample.stored, screen)).any():
        screen = bad_bands.without_empty_bands(screen, sample.take(present), forced)
    return replace(_survey(cube, screen, spread, sample, complete), is_quick=True)


def with_full_sample(cube: Cube, survey: ScreenedSample) -> ScreenedSample:
    """Give a quick survey the sample that any other has."""
    if not survey.is_quick:
        return survey
    sample = gather(cube, spread_indices(cube.grid.shape, sample_size(cube)), Workers(1))
    if len(valid := sample.take(status_of(cube, survey.screen, sample) == Status.VALID)) < len(survey.sample):
        valid = joined([survey.sample, valid])  # the cube is mostly empty
    return replace(survey, sample=valid, is_quick=False)


def require_pixels(survey: ScreenedSample) -> None:
    if len(survey.sample):
        return
    flagged = {status: share for status, share in survey.shares.items() if status > Status.NO_DATA and share}
    if flagged:
        shares = ", ".join(f"{percent(share)} {STATUS_REASONS[status]}" for status, share in flagged.items())
        raise NothingClearError(
            f"There are no clear pixels: its quality layer shows {shares}. To unmix some of those, name fewer "
            "`mask_flags`, or give `mask_flags='none'`."
        )
    kinds = {Status.FILL: "fill", Status.SATURATED: "saturated", Status.DEAD: "dead"}
    found = [kind for status, kind in kinds.items() if survey.shares[status]]
    others = "".join(f", or {kind}" for kind in found if kind != "fill")
    masked = ", or outside the mask" if survey.shares[Status.MASKED] else ""
    advice = f" If such values are data, use `keep='{','.join(found)}'`." if found else ""
    raise NothingClearError(
        f"There are no valid pixels: all are fill, the ignore value or NaN{others}{masked}.{advice}"
    )


def _first_screen(cube: Cube, settings: Reading, needed: Bools | None) -> tuple[ScreeningRules, Bools]:
    """What is left out before any pixel is read, and the bands that the user keeps."""
    kept = bad_bands.numbered_bands(cube.bands, settings, "keep_bands")
    screen = bad_bands.without_named_bands(_declared_screen(cube), cube.bands, settings, kept)
    if needed is None:
        return screen.without(sees_only_air(cube.bands) & ~kept, "no view of the ground"), kept
    require_bands(screen, needed)
    return screen.without(~needed, NOT_IN_MODEL), kept


def require_bands(screen: ScreeningRules, needed: Bools) -> None:
    for reason, numbers in screen.dropped.items():
        if lost := [number for number in numbers if needed[number - 1]]:
            raise OtherBandsError(
                f"The model needs {describe_bands(lost)}, which it cannot use here: {reason}. {OTHER_BANDS}"
            )


def _declared_screen(cube: Cube) -> ScreeningRules:
    nodata, count = cube.encoding.nodata_as(cube.source.dtype), cube.bands.count
    if nodata != 0:
        return ScreeningRules(np.ones(count, bool), cube.encoding, nodata, flags=cube.flags)
    # Dark water is often exactly 0 in some bands. The rule for dropouts tells that from a band that is missing.
    fill = FillRule(np.inf, -np.inf, np.zeros((1, count)))
    return ScreeningRules(np.ones(count, bool), cube.encoding, fill=fill, flags=cube.flags)


def _with_enough_data(
    cube: Cube, screen: ScreeningRules, spread: PixelSample, workers: Workers, size: int | None = None
) -> tuple[PixelSample, bool]:
    """The sample, with more from the whole cube if it is mostly empty; and whether it is all that there is."""
    size, complete = size or sample_size(cube), len(spread) == cube.shape[0] * cube.shape[1]
    sample = spread.take(_status_by_place(cube, Places(), spread) == Status.VALID)
    if complete or has_spectrum(sample.stored, screen).sum() >= size // 4:
        return sample, complete
    found = search_everywhere(cube, screen, size, workers)
    return joined([sample, found]), len(found) < size


def _with_value_rules(screen: ScreeningRules, data: PixelSample, settings: Reading, forced: Bools) -> ScreeningRules:
    """Add the rules for saturation and dropouts. A band in which either is the rule, and no exception, goes instead."""
    stored, markers = data.thinned(RULE_PIXELS).stored, screen.rules.markers if screen.rules else np.empty(0)
    while True:
        values, rules, before = stored.compress(screen.used, axis=1), PixelRules(markers), screen.used.sum()
        if "saturated" not in settings.keep:
            rules = PixelRules(markers, *bad_pixels.saturation_rule(screen, values))
            saturated = np.isin(values, rules.ceilings[rules.ceilings <= values.max()])
            screen = bad_bands.without_often_missing(screen, saturated, bad_bands.MOSTLY, forced, "mostly saturated")
        if "dead" not in settings.keep and screen.used.sum() == before:
            rules = replace(rules, brightest_beside_zero=(limits := bad_pixels.dropout_rule(screen, values)))
            if limits is not None:
                lost = bad_pixels.is_dropout(values, limits[:, screen.used])
                screen = bad_bands.without_often_missing(screen, lost, bad_bands.OFTEN_ZERO, forced, "often missing")
        if screen.used.sum() == before:
            return replace(screen, rules=rules)


def _with_dead_columns(screen: ScreeningRules, cube: Cube, data: PixelSample, settings: Reading) -> ScreeningRules:
    if "dead" in settings.keep or not cube.has_neighbours:
        return screen
    return replace(screen, places=Places(find_dead_columns(cube, screen, data)))


def _sparing_black_water(
    screen: ScreeningRules, cube: Cube, data: PixelSample, spread: PixelSample, workers: Workers
) -> ScreeningRules:
    """Where water was clipped at zero, a pixel of zeros need not be fill."""
    if screen.fill is None or not screen.finds_fill or not bad_pixels.is_clipped_at_zero(screen, data):
        return screen
    spared = replace(screen, fill=replace(screen.fill, patterns=screen.fill.patterns[screen.fill.patterns.any(axis=1)]))
    if cube.has_neighbours:
        return replace(spared, places=replace(screen.places, packed_fill=find_black_fill(cube, screen, workers)))
    zero_share = (spread.stored[:, screen.used] == 0).mean(axis=1)  # a list has only their numbers to go by
    return spared if np.sum(zero_share > bad_pixels.NEARLY_BLACK) > 6 * np.sum(zero_share == 1) else screen


def _status_by_place(cube: Cube, places: Places, sample: PixelSample) -> Array:
    at = np.divmod(sample.index, max(cube.shape[1], 1))
    return with_reasons(places.status(*at), {reason: bits_at(bits, *at) for reason, bits in cube.left_out.items()})


def status_of(cube: Cube, screen: ScreeningRules, sample: PixelSample) -> Array:
    return Pixels(sample.stored[None], screen, _status_by_place(cube, screen.places, sample)).status


def _survey(
    cube: Cube,
    screen: ScreeningRules,
    spread: PixelSample,
    sample: PixelSample,
    complete: bool,
    noise: Floats | None = None,
) -> ScreenedSample:
    status = status_of(cube, screen, spread)
    shares = {reason: int(np.sum(status == reason)) / max(len(status), 1) for reason in Status}
    valid = (status if np.array_equal(sample.index, spread.index) else status_of(cube, screen, sample)) == Status.VALID
    return ScreenedSample(screen, sample.take(valid), complete, shares, noise)
