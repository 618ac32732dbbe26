"""Standard deviations for the linear and scaled models, by a parametric bootstrap."""

from collections.abc import Callable

import numpy as np

from unmix.alignment.problem import Problem
from unmix.core.arrays import Floats
from unmix.kernels.least_squares import LeastSquares
from unmix.kernels.products import product
from unmix.scene.noise import overall_noise
from unmix.scene.pixels import Pixels

FEWEST_PAIRS = 12


class ErrorBars:
    """Solves each fitted mixture again under noise like its own, and with endmembers that vary as theirs do.

    Unlike a covariance formula, this respects the constraints, which narrow the error of a material near zero.
    All pixels share the draws. They come in opposite pairs and have exactly the noise's covariance.
    """

    def __init__(self, solver: LeastSquares, problem: Problem, seed: int) -> None:
        self.solver, self.stated_noise = solver, problem.stated_noise
        size, bands = solver.basis.shape
        self.freedom = max(bands - size, 1)
        profile = _noise_profile(problem, bands)
        random = np.random.default_rng(seed)
        pairs = max(FEWEST_PAIRS, size)
        white = np.linalg.qr(random.standard_normal((pairs, size)))[0] * np.sqrt(pairs)
        self.noise_draws = white @ np.linalg.qr((solver.basis * profile).T, mode="r")
        self.endmember_draws = np.zeros((pairs, size, len(problem.spectra)))
        if problem.deviations is not None:
            for index, own in enumerate(problem.deviations @ solver.basis.T):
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


def _noise_profile(problem: Problem, bands: int) -> Floats:
    """How noisy each band is beside the others, with a mean square of one."""
    noise = problem.noise if problem.stated_noise is None else problem.stated_noise
    if noise is None or not noise.any():
        return np.ones(bands)
    return noise / overall_noise(noise)
