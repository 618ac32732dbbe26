"""Standard deviations for the linear and scaled models, by a parametric bootstrap."""

from collections.abc import Callable

import numpy as np

from unmix.kernels.products import hypotenuse, product
from unmix.models.misfit import misfit_freedom
from unmix.prepare.noise import overall_noise
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Problem
from unmix.solver.least_squares import LeastSquares
from unmix.utils.arrays import Floats

FEWEST_PAIRS = 12
NOISE_DRAWS, SMALL_NOISE = 2000, 1e-3
TWO_SIGMA_COVERAGE = 0.954
WIDEST_DEVIATION = 0.5  # two of them reach any fraction


def combined(one: Floats, other: Floats) -> Floats:
    """The deviation of two independent errors together."""
    return hypotenuse(one, other, WIDEST_DEVIATION)


class ErrorBars:
    """Solves each fitted mixture again under noise like its own, and with endmembers that vary as theirs do.

    Unlike a covariance formula, this respects the constraints, which narrow the error of a material near zero.
    All pixels share the draws. They come in opposite pairs and have exactly the noise's covariance.

    ``gains`` are what the solver's spectra were multiplied by, with more entries for any that were added to them.
    """

    def __init__(self, solver: LeastSquares, problem: Problem, seed: int, gains: Floats | None = None) -> None:
        self.solver = solver
        size, bands = solver.basis.shape
        # The deviations of extracted endmembers say themselves how the materials vary.
        self.freedom = misfit_freedom(problem) if problem.deviations is None else max(bands - size, 1)
        profile = _noise_profile(problem, bands)
        random = np.random.default_rng(seed)
        pairs = max(FEWEST_PAIRS, size)
        white = np.linalg.qr(random.standard_normal((pairs, size)))[0] * np.sqrt(pairs)
        spread = (solver.basis * profile).T
        if problem.transform:  # which correlates the bands' noise
            draws = problem.noise_draws(profile * SMALL_NOISE * np.abs(problem.spectra).max(), NOISE_DRAWS)
            spread = draws @ solver.basis.T / max(np.sqrt(np.mean(draws**2) * len(draws)), 1e-300)
        self.noise_draws = white @ np.linalg.qr(spread, mode="r")
        self.endmember_draws = np.zeros((pairs, size, len(solver.vertices)))
        if problem.deviations is not None:
            for index, own in enumerate(problem.deviations @ solver.basis.T):
                spread = np.linalg.qr(own / np.sqrt(len(own)), mode="r")
                mixer = np.linalg.qr(random.standard_normal((pairs, len(spread))))[0] * np.sqrt(pairs)
                self.endmember_draws[:, :, index] = mixer @ spread
        if gains is not None:
            self.endmember_draws *= gains

    def measure(
        self,
        weights: Floats,
        squared_errors: Floats,
        noise: Pixels | None,
        fractions: Callable[[Floats, Floats], Floats],
    ) -> Floats:
        level = np.sqrt(squared_errors / self.freedom)
        if noise is not None:
            bands = len(self.solver.centre)
            stated = noise.project(np.empty((0, bands)))[1] / bands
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
