"""What a set of spectra says about its own unit."""

from collections.abc import Iterable

import numpy as np

from unmix.utils.arrays import Floats

UNIT_NAMES = {1e-4: "0–1 divided by 10000", 1.0: "0–1", 100.0: "percent", 1e3: "×1000", 1e4: "×10000"}
DARKEST, BRIGHTEST = 0.005, 2.5  # reflectance, with glint
USUAL_UNITS = (1.0, 100.0, 1e4)
PEAKS_OF_UNITS = {1.0: (0, BRIGHTEST), 100.0: (5, 120), 1e4: (1500, 15000)}
# Centre and shoulders, in nm, of the water-vapour bands that atmospheric correction takes out.
VAPOUR_BANDS = [(940, 870, 1020), (1130, 1050, 1240)]
OXYGEN_BAND = (761, 750, 780)
LIT_NM, MOST_UNLIT = (450, 900), 0.1
# Snow of medium grains, roughly: nm and reflectance.
SNOW = (
    (400, 600, 800, 900, 1030, 1100, 1250, 1350, 1500, 1650, 1800, 2000, 2250, 2500),
    (0.95, 0.95, 0.87, 0.82, 0.63, 0.72, 0.43, 0.44, 0.03, 0.09, 0.17, 0.01, 0.12, 0.02),
)
DARKEST_SNOW = 0.3  # in its brightest band


def snow_at(wavelengths: Floats) -> Floats:
    return np.asarray(np.interp(wavelengths, *SNOW))


def peak_of(spectra: Floats) -> float:
    return float(np.quantile(np.abs(spectra), 0.99))


def possible_units(peak: float, units: Iterable[float]) -> list[float]:
    """Those of some units in which values with this peak could be reflectance."""
    return [unit for unit in units if DARKEST <= peak / unit <= BRIGHTEST]


def reflectance_unit(spectra: Floats) -> float | None:
    """What a reflectance of 1 is in spectra of ordinary materials, or None where two units are about as likely."""
    peak = peak_of(spectra)
    return next((unit for unit, (least, most) in PEAKS_OF_UNITS.items() if least <= peak <= most), None)


def looks_like_radiance(spectra: Floats, wavelengths: Floats | None) -> bool | None:
    """Whether the air's absorption is still in the spectra, or None if the bands cannot show it."""
    if wavelengths is None:
        return None
    # Air itself shines at these wavelengths. Values at or below zero are corrected water, whose dips are noise.
    lit = spectra[:, (wavelengths >= LIT_NM[0]) & (wavelengths <= LIT_NM[1])]
    if np.sum(lit <= 0) > MOST_UNLIT * lit.size:
        return None
    mean, depths = spectra.mean(axis=0), []
    for centre, *shoulders in [*VAPOUR_BANDS, OXYGEN_BAND]:
        within = np.abs(wavelengths - centre) <= (6 if centre == OXYGEN_BAND[0] else 15)
        sides = [np.abs(wavelengths - shoulder).argmin() for shoulder in shoulders]
        if within.any() and np.abs(wavelengths[sides] - shoulders).max() < 15 and mean[sides].min() > 0:
            depths.append(mean[within].min() / np.interp(centre, shoulders, mean[sides]))
    return bool(max(depths) < 0.9 and np.mean(depths) < 0.75) if depths else None
