"""The resolver of units: the factor between a scene and some spectra, or a refusal where that stays in doubt.

Headers often misstate units, so the values decide. Spectra that stand for the whole scene, as a library's or a fitted
model's do, are judged by how they fit its pixels. Known materials and other scenes are judged by their like pixels.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from unmix.data.library import Library, spectral_angles
from unmix.prepare.problem import Needs
from unmix.prepare.scene import PreparedScene
from unmix.prepare.screening.rules import ScreeningRules
from unmix.prepare.units.encodings import Conversion, UnitEvidence
from unmix.prepare.units.evidence import FreeFit, common_offset, misfit, refuse_radiance, with_snow
from unmix.prepare.units.values import (
    BRIGHTEST,
    DARKEST,
    UNIT_NAMES,
    USUAL_UNITS,
    looks_like_radiance,
    peak_of,
    possible_units,
    reflectance_unit,
)
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError

PROBE_PIXELS, PROBE_SPECTRA = 256, 60
# How much brighter or darker than its library a scene may be.
SAME_UNIT_SLACK, SLACK, UNUSUAL_SLACK = 3.0, 5.0, 1.5
# Where the scene's unit is only inferred: in any case, and then if all its mixtures are off by one factor.
MOST_BRIGHTER, MOST_EVENLY_BRIGHTER, MOST_EVENLY_DARKER = 2.0, 1.3, 1.6
UNRELATED_DEGREES = 25.0
CLEARLY_BETTER, FAR_BETTER, NEGLIGIBLE_MISFIT = 2.0, 3.0, 1e-3
LEAST_OFFSET = 0.04  # reflectance
FEWEST_PAIRS, ALIKE_DEGREES = 5, 6.0
MOST_BRIGHTNESS_RATIO, NEARLY_TENFOLD = 25, 8  # in one unit: of two scenes, and of their like pixels
NOT_CHECKED = "To go on regardless, give `library_scale`."


@dataclass(frozen=True)
class Units:
    factor: float
    """What the library is multiplied by, to be in the cube's physical unit."""
    reflectance: float | None
    """What a reflectance of 1 is in that unit, if it is known."""
    shift: float = 0.0
    """What is then added to the library."""
    conversion: Conversion | None = None
    """Another reading of the cube's values, which the library has shown to be right."""
    notes: tuple[str, ...] = ()


def reconcile_units(
    library: Library,
    scene: PreparedScene,
    screen: ScreeningRules,
    given: float | None,
    needs: Needs,
    unit: float | None = None,
) -> Units:
    """``library`` is on the cube's bands. ``given`` is the user's own factor for it, and ``unit`` its own if known."""
    spectra = library.spectra[:, screen.used]
    probes = spectra[spectra.any(axis=1)]
    probes = probes[:: max(1, -(-len(probes) // PROBE_SPECTRA))]
    # The whole cube decides, so that no mask changes the result. But a mask may be there to hide rubbish.
    samples = [survey.sample.thinned(PROBE_PIXELS) for survey in (scene.whole, scene.survey)]
    is_reflectance = len(probes) and np.mean(probes < 0) <= 0.3
    if given is not None or scene.as_given or not is_reflectance or not samples[0].stored.any():
        factor = given or 1.0
        # A factor between units says what the cube's unit is. A small one only corrects the brightness.
        changes_unit = reflectance_unit(spectra) == 1 and factor > SLACK
        units = Units(factor, factor if changes_unit else reflectance_unit(spectra * factor))
    else:
        _refuse_mixed_units(spectra, library.names)
        wavelengths = library.bands.wavelengths_of(screen.used)
        try:
            units = _from_fit(screen.physical(samples[0].stored), probes, wavelengths, scene, needs, unit)
        except InputError:
            if scene.whole is scene.survey:
                raise
            units = _from_fit(screen.physical(samples[1].stored), probes, wavelengths, scene, needs, unit)
    if needs.reflectance and units.reflectance is None:
        raise InputError(
            f"This model needs reflectance, and values that reach {peak_of(spectra * units.factor):.4g} could be in "
            "more than one unit. Give the cube's `scale`, such as 0.001 or 0.0001."
        )
    return units


def in_one_unit(parts: list[Library], labels: list[str]) -> list[Library]:
    """Libraries that are to be joined. They may share no material, so only their largest values can tell."""
    values = [np.nan_to_num(part.spectra) for part in parts]
    peaks, units = list(map(peak_of, values)), list(map(reflectance_unit, values))
    known = [unit for unit in units if unit]
    if len(known) == len(parts) and len(set(known)) == 1:
        return parts
    if len(known) == len(parts) and all(peak <= unit for peak, unit in zip(peaks, known, strict=True)):
        return [
            part.scaled(1 / unit).noting(f"The values of {label} look like {UNIT_NAMES[unit]}, and were made 0–1.")
            if unit != 1
            else part
            for part, label, unit in zip(parts, labels, known, strict=True)
        ]
    # Dark spectra, such as water's, do not show their unit. They are taken to have that of the others, if they can.
    reached = ", ".join(f"{peak:.4g} in {label}" for label, peak in zip(labels, peaks, strict=True))
    if any(DARKEST * unit <= min(peaks) and max(peaks) <= unit for unit in known or UNIT_NAMES):
        return [parts[0].noting(f"The libraries were taken to have one unit. Values reach {reached}."), *parts[1:]]
    raise InputError(
        f"The libraries seem to be in different units, and their values do not say which: they reach {reached}. "
        "Convert them to reflectance from 0 to 1."
    )


def _refuse_mixed_units(spectra: Floats, names: tuple[str, ...]) -> None:
    """A folder, or a joined library, may have some spectra from 0 to 1 and others in percent or more."""
    peaks = np.abs(spectra).max(axis=1)
    is_small, is_large = (peaks > 0.05) & (peaks <= 1.2), peaks > 15
    if is_small.any() and is_large.any():
        small, large = int(is_small.argmax()), int(is_large.argmax())
        raise InputError(
            f"The library's spectra are in different units: '{names[large]}' reaches {peaks[large]:.4g}, and "
            f"'{names[small]}' only {peaks[small]:.2g}. Convert them, or pick one kind with `select`. {NOT_CHECKED}"
        )


def _from_fit(
    pixels: Floats, spectra: Floats, wavelengths: Floats | None, scene: PreparedScene, needs: Needs, unit: float | None
) -> Units:
    if as_stored := _library_as_stored(pixels, spectra, scene.whole.screen):
        return as_stored
    spectra = with_snow(pixels, spectra, wavelengths)
    conversion = _better_reading(pixels, spectra, scene.units)
    if conversion:
        pixels = pixels * conversion.gain + conversion.offset
    fit = FreeFit(pixels, spectra)
    if not (scene.cube.product.is_settled and scene.units.is_declared) or looks_like_radiance(spectra, wavelengths):
        refuse_radiance(pixels, spectra, wavelengths, fit.angle)
    is_declared = scene.units.is_declared or conversion is not None
    ours, theirs = _pair_of_units(pixels, spectra, fit, is_declared, needs, unit)
    factor, notes = ours / theirs, [conversion.note] if conversion else []
    if ours != theirs:
        notes.append(
            f"The library's values look like {UNIT_NAMES[theirs]} and the cube's like {UNIT_NAMES[ours]}, "
            f"so the library was multiplied by {factor:g}."
        )
    reflectance = ours if ours != theirs else reflectance_unit(spectra)
    offset = common_offset(pixels, spectra * factor) / reflectance if reflectance and not needs.background else 0
    if abs(offset) >= LEAST_OFFSET:
        raise InputError(
            f"Every pixel is a mixture of the library's spectra plus {offset:.2g} in reflectance, so the cube or the "
            f"library has an offset that it does not declare. Give the cube's `scale` and `offset`. {NOT_CHECKED}"
        )
    if needs.true_brightness and peak_of(pixels) > BRIGHTEST:
        _refuse_other_scale(fit, factor, reflectance, needs)
    return Units(factor, reflectance, conversion=conversion, notes=tuple(notes))


def _library_as_stored(pixels: Floats, spectra: Floats, screen: ScreeningRules) -> Units | None:
    """Spectra that were picked from a product with an offset have that offset too."""
    gain, offset = screen.encoding.gain[screen.used], screen.encoding.offset[screen.used]
    if np.ptp(gain) or np.ptp(offset) or not offset[0] or peak_of(spectra) <= 120:
        return None
    converted = spectra * gain[0] + offset[0]
    if converted.min() < -0.03 or not DARKEST < peak_of(converted) <= BRIGHTEST:
        return None
    if CLEARLY_BETTER * _misfit(pixels, spectra / 1e4, True) < _misfit(pixels, converted, True):
        return None
    note = "The library's values are stored as the cube's are, so they were given the same scale and offset."
    return Units(float(gain[0]), 1.0, float(offset[0]), notes=(note,))


def _misfit(pixels: Floats, spectra: Floats, sum_to_one: bool) -> float:
    return max(misfit(pixels, spectra, sum_to_one), NEGLIGIBLE_MISFIT)


def _better_reading(pixels: Floats, spectra: Floats, evidence: UnitEvidence) -> Conversion | None:
    if not evidence.alternatives or (unit := reflectance_unit(spectra)) is None:
        return None
    for other in evidence.alternatives:
        # A library that is brighter than the scene would favour an offset that is left in. Shapes alone do not.
        sum_to_one = not other.offset
        own_unit = min(USUAL_UNITS, key=lambda usual: abs(np.log(usual * other.gain)))
        present = _misfit(pixels / own_unit, spectra / unit, sum_to_one)
        converted = _misfit(pixels * other.gain + other.offset, spectra / unit, sum_to_one)
        if present > (CLEARLY_BETTER if evidence.is_doubtful else FAR_BETTER) * converted:
            return other
        if evidence.is_doubtful and converted < CLEARLY_BETTER * present:
            raise InputError(
                f"The cube may have the offset of {other.product.label}, and declares none. Neither its values nor "
                f"the library settle that. Give `scale={other.product.gain:g}` with `offset={other.product.offset:g}` "
                "if it has, or `offset=0` if it has not."
            )
    return None


def _pair_of_units(
    pixels: Floats, spectra: Floats, fit: FreeFit, is_declared: bool, needs: Needs, unit: float | None
) -> tuple[float, float]:
    """What a reflectance of 1 is in the pixels and in the spectra; or 1 and 1, if they are in any one unit.

    Their ratio must bring the brightness of fitted mixtures near the pixels', and the values must allow both.
    """
    if 1 / SAME_UNIT_SLACK <= fit.brightness <= SAME_UNIT_SLACK:
        return 1.0, 1.0
    ours, theirs = (possible_units(peak_of(values), UNIT_NAMES) for values in (pixels, spectra))
    if unit and ours == [1]:
        return 1.0, unit
    theirs = [unit] if unit else theirs
    is_related = fit.angle < UNRELATED_DEGREES
    if ours == theirs == [1] and fit.brightness < 1 and (is_declared or is_related):
        return 1.0, 1.0  # a dark scene, such as a lake
    allowed = [(1.0, 1.0)] if fit.allows(1, SLACK) else []
    for units in product(ours, theirs) if is_related else ():
        usual = set(units) <= set(USUAL_UNITS)
        if fit.allows(units[0] / units[1], SLACK if usual else UNUSUAL_SLACK) and (usual or needs.true_brightness):
            allowed.append(units)
    if allowed or unit in ours:
        return _likeliest(allowed or [(1.0, 1.0)], fit.brightness)
    # Spectra at peak 1, say. No factor changes the fractions.
    if (is_related or needs.background) and not needs.true_brightness:
        return reflectance_unit(pixels) or 1.0, reflectance_unit(spectra) or 1.0
    raise InputError(
        f"The library's units cannot be reconciled with the cube's. Its values reach {peak_of(spectra):.4g} and "
        f"the cube's {peak_of(pixels):.4g}; pixels are {fit.brightness:.3g} times as bright as the mixtures that "
        f"fit them best, and {fit.angle:.0f}° from them. One side may be radiance or raw counts, or the library may "
        "lack the scene's materials. If you know them, give the cube's `scale` and `offset`, or `library_scale`."
    )


def _likeliest(pairs: list[tuple[float, float]], ratio: float) -> tuple[float, float]:
    """The pair of units that best explains a ratio of brightness. An unusual unit needs better evidence."""
    return min(pairs, key=lambda pair: abs(np.log(ratio * pair[1] / pair[0])) + (not set(pair) <= set(USUAL_UNITS)))


def ratio_of_units(pixels: Floats, others: Floats, wavelengths: Floats | None, name: str, advice: str) -> float:
    """The pixels' unit divided by that of some ``others``, which need not be among them. ``name`` says what those are.

    A dark scene is not taken for one in a smaller unit: where spectra have the same shape, only those are compared.
    """
    kinds = [looks_like_radiance(values, wavelengths) for values in (pixels, others)]
    if set(kinds) == {True, False}:
        own, other = ("radiance" if kind else "reflectance" for kind in kinds)
        raise InputError(f"The cube looks like {own}, and {name} like {other}. {advice}")
    peaks = peak_of(pixels), peak_of(others) + 1e-300
    measured, level = _brightness_of_like_spectra(pixels, others), peaks[0] / peaks[1]
    may_be_same = 1 / MOST_BRIGHTNESS_RATIO < level < MOST_BRIGHTNESS_RATIO
    if (max(peaks) <= BRIGHTEST and (min(peaks) >= DARKEST or measured is None)) or (may_be_same and measured is None):
        return 1.0
    # A tenth may as well be a dark scene, and without like spectra only the pixels' own level shows an unusual unit.
    own_units = USUAL_UNITS if may_be_same or (measured is None and reflectance_unit(pixels)) else UNIT_NAMES
    their_units = USUAL_UNITS if may_be_same or measured is None else UNIT_NAMES
    pairs = (
        [] if kinds[0] else list(product(possible_units(peaks[0], own_units), possible_units(peaks[1], their_units)))
    )
    if pairs := pairs + [(1.0, 1.0)] * may_be_same:
        ours, theirs = _likeliest(pairs, measured or level)
        if measured is None or 1 / NEARLY_TENFOLD < measured * theirs / ours < NEARLY_TENFOLD:
            return ours / theirs
    raise InputError(
        f"The cube's values are {measured or level:.3g} times those of {name}, and nothing says whether that is "
        f"another unit. {advice}"
    )


def _brightness_of_like_spectra(pixels: Floats, others: Floats) -> float | None:
    own, other = (values[:: -(-len(values) // PROBE_PIXELS)] for values in (pixels, others))
    angles = spectral_angles(own, other)
    paired = angles.min(axis=1) < ALIKE_DEGREES
    if paired.sum() < min(FEWEST_PAIRS, len(own)):
        return None
    lengths = np.linalg.norm(own[paired], axis=1) / np.linalg.norm(other[angles.argmin(axis=1)[paired]], axis=1)
    return float(np.median(lengths))


def _refuse_other_scale(fit: FreeFit, factor: float, reflectance: float | None, needs: Needs) -> None:
    """Stored values need not be scaled by a power of ten. Light makes a scene darker, but seldom brighter."""
    gain = (fit.common_gain or factor) / factor
    is_darker = gain < 1 / MOST_EVENLY_DARKER and not needs.whole_library  # those models have shade
    if fit.least / factor > MOST_BRIGHTER or gain > MOST_EVENLY_BRIGHTER or is_darker:
        found = fit.common_gain or fit.brightness
        meaning = f", as if a reflectance of 1 were near {found / factor * reflectance:.0f}" if reflectance else ""
        raise InputError(
            f"The cube's values are {found:.3g} times the library's{meaning}, and the cube declares no such scale. "
            f"Give its `scale`, such as 32768 for many drone mosaics. {NOT_CHECKED}"
        )
