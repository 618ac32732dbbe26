"""What an unnamed endmember may be, from its spectrum's shape."""

from dataclasses import replace

import numpy as np

from unmix.core.arrays import Floats
from unmix.data.bands import Bands
from unmix.data.endmembers import Endmembers
from unmix.data.library import Library, spectral_angles
from unmix.endmembers.naming import CLOSE_DEGREES
from unmix.formats.libraries.builtin import read_earthlib
from unmix.prepare.open_water import is_open_water
from unmix.prepare.values import looks_like_radiance, reflectance_unit

BARE_GROUND = {"soil": "soil", "dry": "dry plants"}
RIVALS = ("green", "built")
CLEARLY_FARTHER = 1.2  # times the angle
FEWEST_BANDS, LEAST_BRIGHTNESS = 6, 0.05


def with_hints(found: Endmembers) -> Endmembers:
    """Mark reflectance spectra that are plainly green vegetation or water, or are closest to soil or dry plants."""
    known = found.covered
    wavelengths = found.bands.wavelengths_of(known)
    if wavelengths is None or looks_like_radiance(found.spectra[:, known], wavelengths):
        return found
    if (unit := reflectance_unit(found.spectra[:, known])) is None:
        return found
    spectra = found.spectra / unit
    hints = [_by_shape(spectrum, found.bands) for spectrum in spectra]
    if None in hints and wavelengths.min() < 700 and 800 < wavelengths.max() < 3000:
        examples = read_earthlib().resample(found.bands)
        hints = [hint or _by_examples(spectrum, examples) for hint, spectrum in zip(hints, spectra, strict=True)]
    return replace(
        found,
        names=tuple(f"{name} ({hint}?)" if hint else name for name, hint in zip(found.names, hints, strict=True)),
        origins=tuple(replace(origin, hint=hint) for origin, hint in zip(found.origins, hints, strict=True)),
    )


def _by_shape(spectrum: Floats, bands: Bands) -> str | None:
    known = np.isfinite(spectrum)
    nearest = [bands.nearest(wavelength, known, 40) for wavelength in (555, 670, 850)]
    green, red, near_infrared = (np.nan if band is None else spectrum[band] for band in nearest)
    if near_infrared > max(0.15, 4 * red) and green > red:
        return "vegetation"
    return "water" if is_open_water(spectrum[None, known], np.asarray(bands.wavelengths_of(known)))[0] else None


def _by_examples(spectrum: Floats, examples: Library) -> str | None:
    """Roads and roofs can look just like soil, so a hint needs every other kind of ground to be clearly farther."""
    shared = examples.covered & np.isfinite(spectrum)
    if shared.sum() < FEWEST_BANDS or spectrum[shared].mean() < LEAST_BRIGHTNESS:
        return None
    angles, classes = spectral_angles(spectrum[None, shared], examples.spectra[:, shared])[0], examples.column("class")
    nearest = {name: angles[np.equal(classes, name)].min() for name in (*BARE_GROUND, *RIVALS)}
    least = min(nearest.values())
    close = [name for name, angle in nearest.items() if angle <= CLEARLY_FARTHER * least]
    if least > CLOSE_DEGREES or set(close) & set(RIVALS):
        return None
    return " or ".join(BARE_GROUND[name] for name in close)
