"""What a library's fit to some pixels says about their units."""

import numpy as np

from unmix.data.library import spectral_angles
from unmix.prepare.units.values import BRIGHTEST, DARKEST_SNOW, looks_like_radiance, peak_of, reflectance_unit, snow_at
from unmix.solver.least_squares import fit_mixtures
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError

SUN_SHAPE_NM = 1200  # over a shorter range, sunlight is a mere slope, as any material may have
SUN_KELVIN, SECOND_RADIATION_CONSTANT = 5778, 1.4388e7  # nm·K
CLOSE_DEGREES, EVEN_SPREAD, VARIED_FRACTIONS = 3.0, 0.1, 0.15
OFFSET_GAIN, OFFSET_SPREAD = 3.0, 0.25


def misfit(pixels: Floats, spectra: Floats, sum_to_one: bool) -> float:
    """The mean RMSE."""
    return float(np.sqrt(np.mean(fit_mixtures(spectra, pixels, sum_to_one)[1] ** 2, axis=1)).mean())


def _spread(values: Floats) -> float:
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
    return float((high - low) / max(abs(middle), 1e-300))


def _brightest_of_each_shape(spectra: Floats) -> Floats:
    """Grey panels differ only in brightness, so rounding alone would decide which of them a pixel holds."""
    lengths = np.linalg.norm(spectra, axis=1)
    order = np.argsort(-lengths, kind="stable")
    shapes = (spectra[order] / (lengths[order, None] + 1e-300)).astype(np.float32)
    return np.asarray(spectra[np.sort(order[np.unique(shapes, axis=0, return_index=True)[1]])])


class FreeFit:
    """Pixels fitted with their brightness free."""

    def __init__(self, pixels: Floats, spectra: Floats) -> None:
        spectra = _brightest_of_each_shape(spectra)
        weights = fit_mixtures(spectra, pixels)[0].T
        self.angle = float(np.quantile(np.diag(spectral_angles(pixels, weights.T @ spectra)), 0.25))
        sums = weights.sum(axis=0)
        is_varied = (weights / np.maximum(sums, 1e-300)).std(axis=1).max() > VARIED_FRACTIONS
        is_even = self.angle < CLOSE_DEGREES and _spread(sums) < EVEN_SPREAD and is_varied
        self.common_gain = float(np.median(sums)) if is_even else None
        """If unlike mixtures are all equally much brighter than the spectra, by how much."""

        # How much brighter the pixels are than mixtures of the spectra. A dark spectrum can take any weight,
        # so going by area gives too much, and going by signal too little.
        lengths, own = np.linalg.norm(spectra, axis=1), np.linalg.norm(pixels, axis=1)
        weights = weights[:, own >= np.median(own)]
        by_signal = (lengths @ weights) ** 2 / np.maximum(lengths**2 @ weights, 1e-300)
        self.least, self.most = (max(float(np.median(ratios)), 1e-30) for ratios in (by_signal, weights.sum(axis=0)))
        self.brightness = float(np.sqrt(self.least * self.most))

    def allows(self, factor: float, slack: float) -> bool:
        return self.least / slack <= factor <= self.most * slack


def common_offset(pixels: Floats, spectra: Floats) -> float:
    """A constant that all bands of all pixels hold beside the spectra, if it explains most of the misfit; else 0."""
    count, bands = spectra.shape
    if bands < count + 2 or len(pixels) < 10:
        return 0.0
    # Taking each spectrum's mean away leaves the constant free, to either side.
    level, flat = pixels.mean(axis=1, keepdims=True), spectra - spectra.mean(axis=1, keepdims=True)
    offsets = level[:, 0] - fit_mixtures(flat, pixels - level)[0] @ spectra.mean(axis=1)
    offset = float(np.median(offsets))
    if _spread(offsets) > OFFSET_SPREAD:
        return 0.0
    return offset if misfit(pixels, spectra, False) > OFFSET_GAIN * misfit(pixels - offset, spectra, False) else 0.0


def with_snow(pixels: Floats, spectra: Floats, wavelengths: Floats | None) -> Floats:
    """Add snow to spectra that lack it, if the scene is snowy. Its brightness and slope would pass for radiance."""
    unit, peak = reflectance_unit(spectra), peak_of(pixels)
    is_bright = any(DARKEST_SNOW < peak / own < BRIGHTEST for own in (1, 1e4))
    if wavelengths is None or unit is None or not is_bright or looks_like_radiance(pixels, wavelengths):
        return spectra
    more = np.vstack([spectra, unit * snow_at(wavelengths)])
    return more if misfit(pixels, more, False) < misfit(pixels, spectra, False) / 2 else spectra


def refuse_radiance(pixels: Floats, spectra: Floats, wavelengths: Floats | None, angle: float) -> None:
    if wavelengths is None or wavelengths.min() < 200 or angle < 3:
        return
    radiant = [looks_like_radiance(values, wavelengths) for values in (pixels, spectra)]
    if radiant[0] == radiant[1] and angle > 4 and np.ptp(wavelengths) > SUN_SHAPE_NM:
        sun = wavelengths**-5 / np.expm1(SECOND_RADIATION_CONSTANT / (wavelengths * SUN_KELVIN))
        sun /= sun.max()
        # Haze steepens the sun's slope across the bands, and raw counts flatten it.
        angles = [
            [FreeFit(pixels, spectra * sun ** (side * slope)).angle for slope in (0.6, 1, 1.4)] for side in (1, -1)
        ]
        radiant = [min(tried) < angle / 2 for tried in angles]
    if radiant[0] != radiant[1] and None not in radiant:
        cube, library = ("radiance" if side else "reflectance" for side in radiant)
        raise InputError(
            f"The cube looks like {cube} and the library like {library}: one has the shape of sunlight through "
            "air, and no change of units removes that. Use an atmospherically corrected cube, or find "
            "endmembers in the scene with `endmembers=N`. To go on regardless, give `library_scale`."
        )
