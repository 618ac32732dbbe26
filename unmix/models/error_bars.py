"""Standard deviations for the linear and scaled models, by a parametric bootstrap."""

from collections.abc import Callable

import numpy as np

from unmix.core.arrays import Floats
from unmix.core.library import Library
from unmix.kernels.products import product
from unmix.models.base import Context
from unmix.models.least_squares import LeastSquares
from unmix.screening.noise import overall_noise
from unmix.screening.pixels import Pixels

FEWEST_PAIRS = 12


class ErrorBars:
    """Solves each fitted mixture again under noise like its own, and with endmembers that vary as theirs do.

    Unlike a covariance formula, this respects the constraints, which narrow the error of a material near zero.
    All pixels share the draws. They come in opposite pairs and have exactly the noise's covariance.
    """

    def __init__(self, solver: LeastSquares, library: Library, context: Context) -> None:
        self.solver, self.stated_noise = solver, context.stated_noise
        size, bands = solver.basis.shape
        self.freedom = max(bands - size, 1)
        profile = _noise_profile(context, bands)
        random = np.random.default_rng(context.settings.seed)
        pairs = max(FEWEST_PAIRS, size)
        white = np.linalg.qr(random.standard_normal((pairs, size)))[0] * np.sqrt(pairs)
        self.noise_draws = white @ np.linalg.qr((solver.basis * profile).T, mode="r")
        self.endmember_draws = np.zeros((pairs, size, len(library)))
        if library.deviations is not None:
            deviations = np.nan_to_num(library.deviations[..., context.survey.screen.used]) @ solver.basis.T
            for index, own in enumerate(deviations):
                spread = np.linalg.qr(own / np.sqrt(len(own)), mode="r")
                mixer = np.linalg.qr(random.standard_normal((pairs, len(spread))))[0] * np.sqrt(pairs)
                self.endmember_draws[:, :, index] = mixer @ spread

    def measure(
        self,
        weights: Floats,
        squared_errors: Floats,
        noise: Pixels | None,
        fractions: Callable[[Floats, Floats], Floats],
    ) -> Floats:
        level = np.sqrt(squared_errors / self.freedom)
        if noise is not None and self.stated_noise is not None:
            stated = noise.project(np.ones((1, len(self.stated_noise))))[1] / len(self.stated_noise)
            level = np.maximum(level, np.sqrt(stated))
        fitted = self.solver.fitted(weights)
        estimate = fractions(weights, fitted)
        variance = np.zeros(estimate.shape)
        for noise_draw, endmember_draw in zip(self.noise_draws, self.endmember_draws, strict=True):
            change = noise_draw[:, None] * level + product(endmember_draw, weights)
            for coordinates in (fitted + change, fitted - change):
                variance += (fractions(self.solver.solve(coordinates), coordinates) - estimate) ** 2
        return np.asarray(np.sqrt(variance / (2 * len(self.noise_draws))))


def _noise_profile(context: Context, bands: int) -> Floats:
    """How noisy each band is beside the others, with a mean square of one."""
    noise = context.stated_noise
    if noise is None and len(context.survey.sample) >= 2 * bands:
        noise = context.survey.noise
    if noise is None or not noise.any():
        return np.ones(bands)
    return noise / overall_noise(noise)
