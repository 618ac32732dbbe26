"""Telling water from shade. Both darken a pixel, and where water is nearly black, only its place tells them apart."""

import numpy as np

from unmix.data.endmembers import Endmembers
from unmix.kernels.neighbours import nearby_sums
from unmix.models.misfit import MOST_SPECTRA, brightness, representative_rows
from unmix.prepare.open_water import is_open_water, looks_like_water, region_weights
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Problem
from unmix.solver.least_squares import LeastSquares, fit_mixtures
from unmix.utils.arrays import Bools, Floats, Ints
from unmix.utils.names import plain_name

DISTINCT = 0.06  # of the materials' mean brightness: twice the misfit that real scenes leave
HALO = 3  # pixels: two from open water through those that are mostly dark, and one more for the shore
MOSTLY_DARK = 0.5  # of the light
BRIGHTEST = 1e6  # its fifth power still fits in single precision
SHADE_NAMES = ("shade", "shadow", "shadows")


def has_own_shade(materials: tuple[str, ...]) -> bool:
    return any(plain_name(name) in SHADE_NAMES for name in materials)


class Water:
    """A library's water. Nothing here depends on the scene's pixels.

    Attributes
    ----------
    rows : ndarray
        Which of the library's spectra are water. A swimming pool may be of their class, but is too bright.
    index : int
        That class.
    contrast : float
        The RMSE between water and the nearest mixture of land at any brightness.
    is_distinct : bool
        Whether that is enough for the spectra to decide in any scene.
    level : float
        The materials' mean brightness.
    mixtures : LeastSquares
        For ``land_count`` of the land's spectra and then a few of the water's, at any brightness.
    """

    def __init__(self, problem: Problem, rows: Bools) -> None:
        self.rows, self.index = rows, int(problem.class_of[rows][0])
        self.name = problem.materials[self.index]
        land = _representatives(problem, problem.class_of != self.index, MOST_SPECTRA)
        contrasts = brightness(fit_mixtures(problem.spectra[land], problem.spectra[rows])[1])
        self.contrast, self.level = float(np.quantile(contrasts, 0.5, method="lower")), _level_of(problem)
        self.is_distinct = self.contrast > DISTINCT * self.level
        # Distinct water needs its neighbours only where a lake is blacker than the library's, and a scene's own is not.
        is_own = self.is_distinct and isinstance(problem.library, Endmembers)
        self.halo = HALO if problem.has_neighbours and not is_own else 0
        own = _representatives(problem, rows, 3)
        self.mixtures = LeastSquares(problem.spectra[[*land, *own]], sum_to_one=False, sparse=True)
        self.land_count, self._regions = len(land), region_weights(problem.wavelengths, problem.spectra.shape[1])

    @classmethod
    def of(cls, problem: Problem) -> "Water | None":
        """The darkest class of which at least half looks like water, if there is one."""
        class_of, levels = problem.class_of, brightness(problem.spectra)
        is_water = is_open_water(problem.spectra, problem.wavelengths) & (levels < MOSTLY_DARK * levels.max())
        is_water &= (2 * np.bincount(class_of, is_water) >= np.bincount(class_of))[class_of]
        if not is_water.any() or len(problem.materials) == 1 or has_own_shade(problem.materials):
            return None
        is_own = class_of == class_of[np.where(is_water, levels, np.inf).argmin()]
        return cls(problem, is_own & (levels <= 2 * levels[is_own & is_water].max()))

    @classmethod
    def like_shade(cls, problem: Problem) -> "Water | None":
        """The water, if the spectra cannot tell it from shade."""
        water = cls.of(problem)
        return water if water and not water.is_distinct else None

    @property
    def note(self) -> str:
        rule = "in or beside open water" if self.halo else "in a spectrum of open water"
        return f"'{self.name}' looks like shade, so a dark part counts as that material only {rule}."

    def is_open(self, pixels: Pixels, is_dark: Bools) -> Bools:
        """Which of some dark pixels look like water."""
        if not (is_dark := is_dark & pixels.valid).any():
            return is_dark
        return is_dark & looks_like_water(pixels.project(self._regions)[0], self._regions)

    def around(self, seeds: Bools, light: Floats, pixels: Pixels) -> Bools:
        """Some pixels of open water, with their bays and shores."""
        if not self.halo or not seeds.any():
            return seeds
        wet, is_dark = seeds.reshape(pixels.shape), (pixels.valid & (light < MOSTLY_DARK)).reshape(pixels.shape)
        for _ in range(self.halo - 1):
            wet = (nearby_sums(wet.view(np.uint8), 1) > 0) & is_dark
        return np.asarray(nearby_sums(wet.view(np.uint8), 1).ravel() > 0)

    def full_light(self, light: Floats, shape: tuple[int, ...]) -> Floats:
        """The light on the land near each pixel. A library may be brighter than the scene, or a day duller.

        It is a mean in which the brightest pixels count most, since they have the least water. Far from any land, or
        where a mask hides it, the light is full.
        """
        light = np.minimum(light, BRIGHTEST).astype(np.float32).reshape(shape)
        weights = np.square(np.square(light))
        total, weight = nearby_sums(weights * light, self.halo), nearby_sums(weights, self.halo)
        return np.asarray(np.maximum((total + MOSTLY_DARK**4) / (weight + MOSTLY_DARK**4), MOSTLY_DARK).ravel())


def _representatives(problem: Problem, chosen: Bools, most: int) -> Ints:
    return np.flatnonzero(chosen)[representative_rows(problem.spectra[chosen], problem.class_of[chosen], most)]


def _level_of(problem: Problem) -> float:
    return float(np.mean(np.bincount(problem.class_of, brightness(problem.spectra)) / np.bincount(problem.class_of)))
