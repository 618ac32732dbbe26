"""Bringing a library to a cube's units, or stopping where no unit can."""

import numpy as np

from unmix.core.arrays import Floats
from unmix.core.errors import InputError
from unmix.core.library import spectral_angles
from unmix.models.least_squares import LeastSquares

UNIT_NAMES = {1e-4: "0–1 divided by 10000", 1.0: "0–1", 100.0: "percent", 1e3: "×1000", 1e4: "×10000"}
USUAL_UNITS = (1.0, 100.0, 1e4)
BRIGHTEST = 2.5  # reflectance, with glint
PROBE_SPECTRA = 60
SUN_KELVIN, SECOND_RADIATION_CONSTANT = 5778, 1.4388e7  # nm·K
# Centre and shoulders, in nm, of the water-vapour bands that atmospheric correction takes out.
VAPOUR_BANDS = [(940, 870, 1020), (1130, 1050, 1240)]
OXYGEN_BAND = (761, 750, 780)


def _peak(spectra: Floats) -> float:
    return float(np.quantile(np.abs(spectra), 0.99))


def reflectance_unit(spectra: Floats) -> float:
    """What a reflectance of 1 most likely is in these values: 1, 100 or 10000."""
    peak = _peak(spectra)
    return 1.0 if peak <= BRIGHTEST else 100.0 if peak <= 120 else 1e4


def looks_like_radiance(spectra: Floats, wavelengths: Floats | None) -> bool | None:
    """Whether the air's absorption is still in the spectra, or None if the bands cannot show it."""
    if wavelengths is None:
        return None
    mean, depths = spectra.mean(axis=0), []
    for centre, *shoulders in [*VAPOUR_BANDS, OXYGEN_BAND]:
        within = np.abs(wavelengths - centre) <= (6 if centre == OXYGEN_BAND[0] else 15)
        sides = [np.abs(wavelengths - shoulder).argmin() for shoulder in shoulders]
        if within.any() and np.abs(wavelengths[sides] - shoulders).max() < 15 and mean[sides].min() > 0:
            depths.append(mean[within].min() / np.interp(centre, shoulders, mean[sides]))
    return bool(max(depths) < 0.9 and np.mean(depths) < 0.75) if depths else None


def _fit(pixels: Floats, spectra: Floats) -> tuple[float, float]:
    """With brightness free: how much brighter than the spectra the pixels are, and a well-fitted one's angle."""
    solver = LeastSquares(spectra, sum_to_one=False, sparse=True)
    weights = solver.solve(solver.basis @ pixels.T)
    angles = np.diag(spectral_angles(pixels, weights.T @ spectra))
    # Dark pixels, such as water, may lack a spectrum and so say little about brightness.
    lengths = np.linalg.norm(pixels, axis=1)
    return float(np.median(weights.sum(axis=0)[lengths >= np.median(lengths)])), float(np.quantile(angles, 0.25))


def _refuse_radiance(pixels: Floats, spectra: Floats, wavelengths: Floats | None, angle: float) -> None:
    if wavelengths is None or wavelengths.min() < 200 or angle < 3:
        return
    radiant = [looks_like_radiance(values, wavelengths) for values in (pixels, spectra)]
    if radiant[0] == radiant[1] and angle > 8:
        sun = wavelengths**-5 / np.expm1(SECOND_RADIATION_CONSTANT / (wavelengths * SUN_KELVIN))
        sun /= sun.max()
        radiant = [_fit(pixels, spectra * sun**power)[1] < angle / 2 for power in (1, -1)]
    if radiant[0] != radiant[1] and None not in radiant:
        cube, library = ("radiance" if side else "reflectance" for side in radiant)
        raise InputError(
            f"The cube looks like {cube} and the library like {library}: one has the shape of sunlight through "
            "air, and no change of units removes that. Use an atmospherically corrected cube, or find "
            "endmembers in the scene with --endmembers N. To go on regardless, give --library-scale."
        )


def unit_factor(
    pixels: Floats, spectra: Floats, wavelengths: Floats | None, any_brightness: bool = False
) -> tuple[float, str | None]:
    """The number to multiply spectra by, and a sentence that says so.

    Headers often misstate units, so the values decide. A factor must bring the brightness of fitted mixtures
    near the pixels', and must be the ratio of two units that the values on each side allow.
    """
    spectra = spectra[spectra.any(axis=1)]
    spectra = spectra[:: max(1, -(-len(spectra) // PROBE_SPECTRA))]
    if not len(spectra) or not pixels.any() or np.mean(spectra < 0) > 0.3:  # not reflectance of any kind
        return 1.0, None
    brightness, angle = _fit(pixels, spectra)
    _refuse_radiance(pixels, spectra, wavelengths, angle)
    if 0.2 <= brightness <= 5:
        return 1.0, None

    def misfit(units: tuple[float, float]) -> float:
        """Above 1, these units do not explain the brightness. Unusual ones must explain it closely."""
        slack = 10 if units[0] == units[1] else 5 if set(units) <= set(USUAL_UNITS) else 1.6
        return float(abs(np.log(max(brightness, 1e-300) * units[1] / units[0])) / np.log(slack))

    def allowed(values: Floats) -> list[float]:
        return [unit for unit in UNIT_NAMES if 0.005 <= _peak(values) / unit <= BRIGHTEST]

    pairs = [(ours, theirs) for ours in allowed(pixels) for theirs in allowed(spectra)]
    fitting = [pair for pair in pairs if misfit(pair) <= 1 and angle < 25]
    usual = [pair for pair in fitting if set(pair) <= set(USUAL_UNITS)]
    if any_brightness and not usual and angle < 25:  # spectra at peak 1, say
        usual = [(reflectance_unit(pixels), reflectance_unit(spectra))]
    if not usual and not fitting:
        raise InputError(
            f"The library's units cannot be reconciled with the cube's. Its values reach {_peak(spectra):.4g} and "
            f"the cube's {_peak(pixels):.4g}; pixels are {brightness:.3g} times as bright as the mixtures that fit "
            f"them best, and {angle:.0f}° from them. One side may be radiance or raw counts, or the library may "
            "lack the scene's materials. If you know the factor, give --library-scale."
        )
    ours, theirs = min(usual or fitting, key=misfit)
    if ours == theirs:
        return 1.0, None
    return ours / theirs, (
        f"The library's values look like {UNIT_NAMES[theirs]} and the cube's like {UNIT_NAMES[ours]}, "
        f"so the library was multiplied by {ours / theirs:g}."
    )
