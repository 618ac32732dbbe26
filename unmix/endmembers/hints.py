"""What an unnamed endmember may be, from its spectrum's shape."""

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

BARE_GROUND = {"soil": "soil", "dry": "dry plants"}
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
    """A town, with its roofs and gardens, can look just like bare ground. So each example may have some green in it."""
    shared = examples.covered & np.isfinite(spectrum)
    if shared.sum() < FEWEST_BANDS or spectrum[shared].mean() < LEAST_BRIGHTNESS:
        return None
    own, spectra = spectrum[shared], examples.spectra[:, shared]
    green = np.median(spectra[np.equal(examples.column("class"), "green")], axis=0)
    pairs = np.stack([spectra, np.broadcast_to(green, spectra.shape)], axis=2)
    mixtures = (pairs @ np.maximum(np.linalg.pinv(pairs) @ own, 0)[..., None])[..., 0]
    angles = np.minimum(*(spectral_angles(own[None], side)[0] for side in (spectra, mixtures)))
    return BARE_GROUND.get(class_that_stands_out(angles, examples) or "")
