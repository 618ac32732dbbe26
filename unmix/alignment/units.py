"""Bringing a library to a cube's units, or stopping where no unit can."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from unmix.alignment.problem import Needs
from unmix.core.arrays import Floats
from unmix.core.errors import InputError
from unmix.core.library import Library, spectral_angles
from unmix.kernels.least_squares import LeastSquares
from unmix.scene.scene import Scene
from unmix.scene.survey import Survey
from unmix.scene.units import BRIGHTEST, DARKEST, UNIT_NAMES, looks_like_radiance, peak_of, reflectance_unit

USUAL_UNITS = (1.0, 100.0, 1e4)
PROBE_PIXELS, PROBE_SPECTRA = 256, 60
SLACK, UNUSUAL_SLACK = 5.0, 1.5  # how much brighter or darker than its library a scene may be
UNRELATED_DEGREES = 25.0
SUN_SHAPE_NM = 1200  # over a shorter range, sunlight is a mere slope, as any material may have
SUN_KELVIN, SECOND_RADIATION_CONSTANT = 5778, 1.4388e7  # nm·K


@dataclass(frozen=True)
class Units:
    factor: float
    """What brings the library to the cube's physical unit."""
    reflectance: float | None
    """What a reflectance of 1 is in that unit, if it is known."""
    notes: tuple[str, ...] = ()


def reconcile_units(library: Library, scene: Scene, survey: Survey, given: float | None, needs: Needs) -> Units:
    used = survey.screen.used
    spectra, factor, note = library.spectra[:, used], given or 1.0, None
    if given is None and not scene.as_given and len(survey.sample):
        wavelengths = library.bands.wavelengths_of(used)
        factor, note = unit_factor(survey.pixels(PROBE_PIXELS), spectra, wavelengths, not needs.true_brightness)
    return Units(factor, reflectance_unit(spectra * factor), (note,) if note else ())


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
            "endmembers in the scene with `endmembers=N`. To go on regardless, give `library_scale`."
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
        return [unit for unit in UNIT_NAMES if DARKEST <= peak_of(values) / unit <= BRIGHTEST]

    misfits = {(1.0, 1.0): abs(np.log(fit.brightness))} if fit.allows(1, SLACK) else {}
    for units in product(allowed(pixels), allowed(spectra)) if fit.angle < UNRELATED_DEGREES else ():
        factor, usual = units[0] / units[1], set(units) <= set(USUAL_UNITS)
        if fit.allows(factor, SLACK if usual else UNUSUAL_SLACK) and (usual or not any_brightness):
            misfits[units] = abs(np.log(fit.brightness / factor)) + (0 if usual else 1)
    if any_brightness and not misfits and fit.angle < UNRELATED_DEGREES:  # spectra at peak 1, say
        misfits[reflectance_unit(pixels), reflectance_unit(spectra)] = 0
    if not misfits:
        raise InputError(
            f"The library's units cannot be reconciled with the cube's. Its values reach {peak_of(spectra):.4g} and "
            f"the cube's {peak_of(pixels):.4g}; pixels are {fit.brightness:.3g} times as bright as the mixtures that "
            f"fit them best, and {fit.angle:.0f}° from them. One side may be radiance or raw counts, or the "
            "library may lack the scene's materials. If you know the factor, give `library_scale`."
        )
    ours, theirs = min(misfits, key=lambda units: misfits[units])
    if ours == theirs:
        return 1.0, None
    return ours / theirs, (
        f"The library's values look like {UNIT_NAMES[theirs]} and the cube's like {UNIT_NAMES[ours]}, "
        f"so the library was multiplied by {ours / theirs:g}."
    )
