"""Bringing a library to a cube's units, or stopping where no unit can."""

from itertools import product

import numpy as np

from unmix.core.arrays import Floats
from unmix.core.errors import InputError
from unmix.core.library import spectral_angles
from unmix.models.least_squares import LeastSquares

UNIT_NAMES = {1e-4: "0–1 divided by 10000", 1.0: "0–1", 100.0: "percent", 1e3: "×1000", 1e4: "×10000"}
USUAL_UNITS = (1.0, 100.0, 1e4)
DARKEST, BRIGHTEST = 0.005, 2.5  # reflectance, with glint
PROBE_SPECTRA = 60
SLACK, UNUSUAL_SLACK = 5.0, 1.5  # how much brighter or darker than its library a scene may be
UNRELATED_DEGREES = 25.0
SUN_SHAPE_NM = 1200  # over a shorter range, sunlight is a mere slope, as any material may have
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


class _Fit:
    """Pixels fitted with their brightness free."""

    def __init__(self, pixels: Floats, spectra: Floats) -> None:
        solver = LeastSquares(spectra, sum_to_one=False, sparse=True)
        weights = solver.solve(solver.basis @ pixels.T)
        self.angle = float(np.quantile(np.diag(spectral_angles(pixels, weights.T @ spectra)), 0.25))
        # How much brighter the pixels are than mixtures of the spectra. A dark spectrum can take any weight,
        # so going by area gives too much, and going by signal too little.
        lengths, own = np.linalg.norm(spectra, axis=1), np.linalg.norm(pixels, axis=1)
        weights = weights[:, own >= np.median(own)]
        by_signal = (lengths @ weights) ** 2 / np.maximum(lengths**2 @ weights, 1e-300)
        self.least, self.most = (max(float(np.median(ratios)), 1e-30) for ratios in (by_signal, weights.sum(axis=0)))
        self.brightness = float(np.sqrt(self.least * self.most))

    def allows(self, factor: float, slack: float) -> bool:
        return self.least / slack <= factor <= self.most * slack


def _refuse_radiance(pixels: Floats, spectra: Floats, wavelengths: Floats | None, angle: float) -> None:
    if wavelengths is None or wavelengths.min() < 200 or angle < 3:
        return
    radiant = [looks_like_radiance(values, wavelengths) for values in (pixels, spectra)]
    if radiant[0] == radiant[1] and angle > 4 and np.ptp(wavelengths) > SUN_SHAPE_NM:
        sun = wavelengths**-5 / np.expm1(SECOND_RADIATION_CONSTANT / (wavelengths * SUN_KELVIN))
        sun /= sun.max()
        # Haze steepens the sun's slope across the bands, and raw counts flatten it.
        angles = [[_Fit(pixels, spectra * sun ** (side * slope)).angle for slope in (0.6, 1, 1.4)] for side in (1, -1)]
        radiant = [min(tried) < angle / 2 for tried in angles]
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
    fit = _Fit(pixels, spectra)
    _refuse_radiance(pixels, spectra, wavelengths, fit.angle)
    if 1 / 3 <= fit.brightness <= 3:
        return 1.0, None

    def allowed(values: Floats) -> list[float]:
        return [unit for unit in UNIT_NAMES if DARKEST <= _peak(values) / unit <= BRIGHTEST]

    misfits = {(1.0, 1.0): abs(np.log(fit.brightness))} if fit.allows(1, SLACK) else {}
    for units in product(allowed(pixels), allowed(spectra)) if fit.angle < UNRELATED_DEGREES else ():
        factor, usual = units[0] / units[1], set(units) <= set(USUAL_UNITS)
        if fit.allows(factor, SLACK if usual else UNUSUAL_SLACK) and (usual or not any_brightness):
            misfits[units] = abs(np.log(fit.brightness / factor)) + (0 if usual else 1)
    if any_brightness and not misfits and fit.angle < UNRELATED_DEGREES:  # spectra at peak 1, say
        misfits[reflectance_unit(pixels), reflectance_unit(spectra)] = 0
    if not misfits:
        raise InputError(
            f"The library's units cannot be reconciled with the cube's. Its values reach {_peak(spectra):.4g} and "
            f"the cube's {_peak(pixels):.4g}; pixels are {fit.brightness:.3g} times as bright as the mixtures that "
            f"fit them best, and {fit.angle:.0f}° from them. One side may be radiance or raw counts, or the "
            "library may lack the scene's materials. If you know the factor, give --library-scale."
        )
    ours, theirs = min(misfits, key=lambda units: misfits[units])
    if ours == theirs:
        return 1.0, None
    return ours / theirs, (
        f"The library's values look like {UNIT_NAMES[theirs]} and the cube's like {UNIT_NAMES[ours]}, "
        f"so the library was multiplied by {ours / theirs:g}."
    )
