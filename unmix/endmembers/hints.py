"""Guess what an unnamed endmember may be, from the shape of its spectrum, as in "endmember 1 (water?)"."""

from dataclasses import replace

import numpy as np

from unmix.data.bands import Bands
from unmix.data.endmembers import Endmembers
from unmix.data.library import Library, spectral_angles
from unmix.endmembers.naming import class_that_stands_out
from unmix.prepare.open_water import is_open_water
from unmix.prepare.units.values import looks_like_radiance, reflectance_unit
from unmix.read.libraries.builtin import read_earthlib
from unmix.utils.arrays import Floats

GREEN_NM = 555
RED_NM = 670
NEAR_INFRARED_NM = 850
WITHIN_NM = 40  # the farthest that a band may lie from one of those, to stand for it

# Green vegetation is bright in the near infrared:
LEAST_NEAR_INFRARED = 0.15  # in reflectance
LEAST_NEAR_INFRARED_PER_RED = 4

BARE_GROUND = {"soil": "soil", "dry": "dry plants"}  # the hint for each of these classes of the built-in library
FEWEST_BANDS = 6  # that a spectrum must share with that library
LEAST_BRIGHTNESS = 0.05  # the mean reflectance that it must have


def with_hints(endmembers: Endmembers) -> Endmembers:
    """Mark reflectance spectra that are plainly green vegetation or water, or are closest to soil or dry plants."""
    covered = endmembers.covered
    wavelengths = endmembers.bands.wavelengths_of(covered)
    if wavelengths is None or looks_like_radiance(endmembers.spectra[:, covered], wavelengths):
        return endmembers
    unit = reflectance_unit(endmembers.spectra[:, covered])
    if unit is None:
        return endmembers

    hints = _hints(endmembers.spectra / unit, endmembers.bands, wavelengths)
    names = []
    origins = []
    for name, origin, hint in zip(endmembers.names, endmembers.origins, hints, strict=True):
        if hint is not None:
            name = f"{name} ({hint}?)"
        names.append(name)
        origins.append(replace(origin, hint=hint))
    return replace(endmembers, names=tuple(names), origins=tuple(origins))


def _hints(spectra: Floats, bands: Bands, covered_wavelengths: Floats) -> list[str | None]:
    """Return a hint or None for each of (n, bands) reflectance spectra."""
    hints = [_vegetation_or_water(spectrum, bands) for spectrum in spectra]
    spans_visible_and_infrared = covered_wavelengths.min() < 700 and 800 < covered_wavelengths.max() < 3000
    if None in hints and spans_visible_and_infrared:
        examples = read_earthlib().resample(bands)
        for index, spectrum in enumerate(spectra):
            if hints[index] is None:
                hints[index] = _kind_of_bare_ground(spectrum, examples)
    return hints


def _vegetation_or_water(spectrum: Floats, bands: Bands) -> str | None:
    """Return "vegetation" or "water" if the spectrum plainly has that shape."""
    green = _value_near(GREEN_NM, spectrum, bands)
    red = _value_near(RED_NM, spectrum, bands)
    near_infrared = _value_near(NEAR_INFRARED_NM, spectrum, bands)
    if near_infrared > max(LEAST_NEAR_INFRARED, LEAST_NEAR_INFRARED_PER_RED * red) and green > red:
        return "vegetation"

    covered = np.isfinite(spectrum)
    wavelengths = np.asarray(bands.wavelengths_of(covered))
    if is_open_water(spectrum[None, covered], wavelengths)[0]:
        return "water"
    return None


def _value_near(wavelength: float, spectrum: Floats, bands: Bands) -> float:
    """Return the spectrum's value in the band nearest to a wavelength, or NaN if no band is near."""
    band = bands.nearest(wavelength, among=np.isfinite(spectrum), within=WITHIN_NM)
    if band is None:
        return np.nan
    return float(spectrum[band])


def _kind_of_bare_ground(spectrum: Floats, examples: Library) -> str | None:
    """Return "soil" or "dry plants" if most of the closest examples are of that class."""
    shared = examples.covered & np.isfinite(spectrum)
    if shared.sum() < FEWEST_BANDS or spectrum[shared].mean() < LEAST_BRIGHTNESS:
        return None
    target = spectrum[shared]
    references = examples.spectra[:, shared]

    # A town, with its roofs and gardens, can look just like bare ground. So each example may have some green in it.
    is_green = np.equal(examples.column("class"), "green")
    green = np.median(references[is_green], axis=0)
    mixtures = _best_mixtures_with(green, references, target)

    pure_angles = spectral_angles(target[None], references)[0]
    mixed_angles = spectral_angles(target[None], mixtures)[0]
    closest_class = class_that_stands_out(np.minimum(pure_angles, mixed_angles), examples)
    if closest_class is None:
        return None
    return BARE_GROUND.get(closest_class)


def _best_mixtures_with(green: Floats, references: Floats, target: Floats) -> Floats:
    """Mix each of (references, bands) spectra with ``green`` to fit the target. A negative weight is set to zero."""
    pairs = np.stack([references, np.broadcast_to(green, references.shape)], axis=2)
    weights = np.maximum(np.linalg.pinv(pairs) @ target, 0)
    return np.asarray((pairs @ weights[..., None])[..., 0])
