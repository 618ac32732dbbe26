"""`smooth`: each pixel borrows from the neighbours that differ from it by no more than noise.

The pixels are smoothed, and not their fractions. So any model can follow, and its constraints hold exactly.
"""

from copy import copy

import numpy as np

from unmix.kernels.products import product, squared_lengths
from unmix.kernels.smoothing import smooth_within_noise
from unmix.models.base import WEIGHTS, FittedModel, Layers, Step
from unmix.models.error_bars import NOISE_DRAWS
from unmix.models.misfit import LEAST_MISFIT, PROBE_PIXELS, brightness, known_noise
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Problem
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError

RADII = (1, 2, 4)
EDGE_SIGMAS = 3.0
MOST_AXES = 30
SMOOTHED = "Pixels were smoothed within their noise, keeping edges. Any error bars are those of a single pixel."


def smoothed(model: FittedModel, problem: Problem) -> FittedModel:
    if not problem.has_neighbours:
        raise InputError("`smooth` needs an image, and a table or list of spectra has no neighbours.")
    if isinstance(model, Step) and model.transform:  # what counts is the form in which the innermost solves
        model = copy(model)
        model.inner = smoothed(model.inner, problem.transformed(model.transform))
        model.halo = model.inner.halo
    else:
        model = FittedSmooth(model, problem)
    model.notes += (SMOOTHED,)
    return model


class FittedSmooth(Step):
    """Each direction in which the spectra differ is smoothed by itself.

    Noise harms the fractions most along the faintest of them. Those can be averaged widely even where a strong one
    changes from pixel to pixel.
    """

    def __init__(self, inner: FittedModel, problem: Problem) -> None:
        super().__init__(inner)
        self.halo += sum(RADII)
        basis = np.linalg.svd(self.spectra, full_matrices=False)[2][:MOST_AXES]
        noise = problem.noise_draws(_noise(problem, basis), NOISE_DRAWS) @ basis.T
        least = (LEAST_MISFIT * brightness(self.spectra).max()) ** 2 + 1e-300
        colouring = np.linalg.cholesky(noise.T @ noise / len(noise) + least * np.eye(len(basis)))
        white = np.linalg.solve(colouring, basis)
        turn = np.linalg.svd((self.spectra - self.spectra.mean(axis=0)) @ white.T)[2]
        self._to_white, self._from_white = turn @ white, basis.T @ colouring @ turn.T

    def apply(self, pixels: Pixels) -> Layers:
        noisy, valid = pixels.project(self._to_white)[0], pixels.valid.reshape(pixels.shape).astype(float)
        limit = EDGE_SIGMAS**2
        smooth = [smooth_within_noise(own.reshape(pixels.shape), valid, RADII, limit).ravel() for own in noisy]
        change = product(self._from_white, smooth - noisy)
        layers = self.inner.apply(pixels.with_values((values := pixels.values()) + change.T))
        if WEIGHTS in layers:
            layers["rmse"] = self.rmse(squared_lengths(values.T - product(self.spectra.T, layers[WEIGHTS])))
        else:
            layers["rmse"] = np.hypot(layers["rmse"], self.rmse(squared_lengths(change)))
        return layers

    def apply_alone(self, values: Floats) -> Layers:
        return self.inner.apply_alone(values)


def _noise(problem: Problem, basis: Floats) -> Floats:
    """Each band's. Where the bands are too few to show it, what lies outside the spectra's span is a bound."""
    if (noise := known_noise(problem)) is not None:
        return noise
    values, bands = problem.sample(PROBE_PIXELS), basis.shape[1]
    if not len(values):
        return np.zeros(bands)
    if len(basis) < bands:
        return np.full(
            bands, np.median(brightness(values - values @ basis.T @ basis)) / np.sqrt(1 - len(basis) / bands)
        )
    thinnest = np.linalg.svd(values - values.mean(axis=0), compute_uv=False)[-1]
    return np.full(bands, thinnest / np.sqrt(len(values)))
