"""Telling water from shade. Both darken a pixel, and where water is nearly black, only its place tells them apart.

"Water" stands here for any material that is so dark.
"""

import numpy as np

from unmix.core.arrays import Bools, Floats
from unmix.core.names import plain_name
from unmix.kernels.least_squares import LeastSquares, fit_mixtures
from unmix.models.misfit import (
    LEAST_MISFIT,
    PROBE_PIXELS,
    brighter_pixels,
    brightness,
    effective_freedom,
    known_noise,
    leaves_only_noise,
    representatives,
)
from unmix.prepare.noise import overall_noise
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Problem

DARK = 0.2  # of the other materials' brightness
SIGMAS = 3.0
DISTINCT_SHARE = 0.5  # spectra decide if so much water in a pixel stands out from as much shade
OPEN_WATER, MOSTLY_WATER, LEAST_WATER = 0.9, 0.5, 0.2  # how much of a pixel is dark
LAKE_SHARE = 0.01  # of the scene
REACH = 2  # pixels, from open water through those that are mostly water
HALO = REACH + 1
SHADED_LAND_DEGREES = 15.0
SHADE_NAMES = ("shade", "shadow", "shadows")


def has_own_shade(materials: tuple[str, ...]) -> bool:
    return any(plain_name(name) in SHADE_NAMES for name in materials)


def dark_spectra(problem: Problem) -> Bools:
    """The spectra that shade resembles. They belong to one class, and make up at least half of it."""
    levels, class_of = brightness(problem.spectra), problem.class_of
    if len(problem.materials) == 1 or has_own_shade(problem.materials):
        return np.zeros(len(levels), bool)
    middles = [np.quantile(levels[class_of == index], 0.5, method="lower") for index in range(len(problem.materials))]
    is_own = class_of == np.argmin(middles)
    limit = DARK * np.median(levels[~is_own])
    return np.asarray(is_own & (levels < limit) & (min(middles) < limit))


class Water:
    """A scene's dark material. ``least_contrast`` is the smallest RMSE between two spectra that the model heeds.

    Attributes
    ----------
    rows : ndarray
        Which of the library's spectra are dark. A swimming pool is water too, but not dark.
    index : int
        Their class.
    is_distinct : bool
        Whether they differ from shaded land by so much more than the scene's misfit that the spectra can decide.
    halo : int
        How far `max_fraction` looks.
    mixtures : LeastSquares
        For the land's spectra and, last, the water's, at any brightness.
    """

    def __init__(self, problem: Problem, rows: Bools, least_contrast: float = 0.0) -> None:
        self.rows, self.index = rows, int(problem.class_of[rows][0])
        self.name, self.halo = problem.materials[self.index], HALO * problem.has_neighbours
        self.spectrum = np.median(problem.spectra[rows], axis=0)
        is_land = problem.class_of != self.index
        land = representatives(problem.spectra[is_land], problem.class_of[is_land])
        self._contrast = float(brightness(fit_mixtures(land, self.spectrum[None])[1][0]))
        self.mixtures = LeastSquares(np.vstack([land, self.spectrum]), sum_to_one=False, sparse=True)
        self._least_misfit = LEAST_MISFIT * float(brightness(problem.spectra).max())

        values = brighter_pixels(problem)
        weights, residuals = fit_mixtures(self.mixtures.spectra, values)
        self._freedom = effective_freedom(residuals)
        # False water is estimated from weights that sum to more than 1.
        excess = np.clip(weights.sum(axis=1) - 1, 0, weights[:, -1])
        self._false_water = float(brightness(excess)) if len(values) else 0.0
        self._noise = 0.0 if (noise := known_noise(problem)) is None else overall_noise(noise)
        self.is_distinct = not len(values) or (
            self._contrast > least_contrast
            and self._stands_out_in_scene(values, residuals, problem)
            and not self._is_blacker_in_scene(problem.sample(PROBE_PIXELS))
        )

    def _stands_out_in_scene(self, values: Floats, residuals: Floats, problem: Problem) -> bool:
        misfit = float(np.median(brightness(residuals)))
        if leaves_only_noise(values, self.mixtures.spectra, problem):
            # Then the scene as a whole shows its shade, even if no single pixel does.
            return bool(self._contrast * np.sqrt(len(self.spectrum)) > misfit + self._least_misfit)
        return bool(self._stands_out(DISTINCT_SHARE, misfit) and SIGMAS * self._false_water < DISTINCT_SHARE)

    def _is_blacker_in_scene(self, values: Floats) -> bool:
        """Whether the scene has a lake that is too dark to show the library's water at all."""
        weights = fit_mixtures(self.mixtures.spectra, values)[0].T
        is_black = (weights[:-1].sum(axis=0) < 1 - OPEN_WATER) & (weights[-1] < LEAST_WATER)
        if is_black.mean() < LAKE_SHARE:
            return False
        is_shaded_land = self._evidence(Pixels.of(values), is_black)[1]
        return bool(np.sum(~is_shaded_land) >= LAKE_SHARE * len(values))

    @classmethod
    def of(cls, problem: Problem, least_contrast: float = 0.0) -> "Water | None":
        rows = dark_spectra(problem)
        return cls(problem, rows, least_contrast) if rows.any() else None

    @classmethod
    def like_shade(cls, problem: Problem) -> "Water | None":
        """The dark material, if the spectra cannot tell it from shade."""
        water = cls.of(problem)
        return water if water and not water.is_distinct else None

    @property
    def note(self) -> str:
        rule = "in or beside an area that it fills" if self.halo else "where that is more than half"
        return f"'{self.name}' looks like shade, so a pixel's dark part counts as that material only {rule}."

    def _stands_out(self, amount: Floats | float, rmse: Floats | float) -> Bools:
        """Whether so much water changes a spectrum by more than a misfit of this size could."""
        sigma = np.maximum(rmse, self._least_misfit) / np.sqrt(self._freedom)
        return np.asarray(amount * self._contrast > SIGMAS * sigma)

    def max_fraction(self, darkness: Floats, pixels: Pixels) -> Floats:
        """How much of each pixel can be water: all where it is wet, and elsewhere what its spectrum shows.

        Wet is in or beside open water or, with no neighbours, where most of the pixel is dark.
        """
        darkness = np.where(pixels.valid, darkness, 0)
        shown, is_shaded_land = np.zeros(pixels.count), np.zeros(pixels.count, bool)
        if (dark := darkness > LEAST_WATER).any():
            shown[dark], is_shaded_land[dark] = self._evidence(pixels, dark)
        wet = (darkness > (OPEN_WATER if self.halo else MOSTLY_WATER)) & ~is_shaded_land
        if self.halo:
            wet, mostly = wet.reshape(pixels.shape), darkness.reshape(pixels.shape) > MOSTLY_WATER
            for _ in range(REACH):
                wet = _with_neighbours(wet) & mostly
            wet = _with_neighbours(wet).ravel()
        return np.where(wet, 1.0, shown)

    def _evidence(self, pixels: Pixels, chosen: Bools) -> tuple[Floats, Bools]:
        """The water that stands out in some pixels' spectra, and which of them have the shape of land instead."""
        solver = self.mixtures
        coordinates, energy = (part[..., chosen] for part in pixels.project(solver.basis))
        weights = solver.solve(coordinates)
        squared_errors = solver.squared_errors(coordinates, energy, weights)
        amount, rmse = np.minimum(weights[-1], 1), np.sqrt(squared_errors / len(self.spectrum))
        is_shown = self._stands_out(amount, rmse) & (amount > 2 * self._false_water)
        # Land keeps its shape in the deepest shadow. That tells nothing if the dark material has such a shape too.
        limit, level = np.sin(np.radians(SHADED_LAND_DEGREES)), brightness(self.spectrum)
        has_own_shape = level <= self._least_misfit or self._contrast > limit * level
        shown, weights[-1] = weights[-1] * is_shown, 0
        noise = self._noise**2 * len(self.spectrum)
        signal, left = energy - noise, solver.squared_errors(coordinates, energy, weights) - noise
        is_like_land = (signal > noise) & (left < limit**2 * signal)
        return shown, has_own_shape & ~is_shown & is_like_land


def _with_neighbours(chosen: Bools) -> Bools:
    padded = np.pad(chosen, 1)
    rows = padded[:-2] | padded[1:-1] | padded[2:]
    return np.asarray(rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:])
