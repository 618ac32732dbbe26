"""Average each pixel with the neighbours that differ from it by no more than noise, for the option `smooth`.

The pixels are smoothed, and not their fractions. So any model can follow, and its constraints hold exactly.
"""

from copy import copy

import numpy as np

from unmix.kernels.products import product, squared_lengths
from unmix.kernels.smoothing import smooth_within_noise
from unmix.models.base import TINY, WEIGHTS, FittedModel, Layers, Step
from unmix.models.error_bars import NOISE_DRAWS
from unmix.models.misfit import LEAST_MISFIT, PROBE_PIXELS, brightness, known_noise
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Problem
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError

RADII = (1, 2, 4)  # in pixels, of the circles that each round averages over
EDGE_SIGMAS = 3.0  # a neighbour that differs by this many standard deviations lies across an edge, and does not count
MOST_DIRECTIONS = 30
# `inspect` knows a smoothed model by this note, which saved models hold. So its words cannot change.
SMOOTHED = "Pixels were smoothed within their noise, keeping edges. Any error bars are those of a single pixel."


def smoothed(model: FittedModel, problem: Problem) -> FittedModel:
    """Return a model that smooths the pixels, and then unmixes them as ``model`` does."""
    if not problem.has_neighbours:
        raise InputError("`smooth` needs an image, but a table or list of spectra has no neighbours. Leave it out.")
    result: Step
    if isinstance(model, Step) and model.transform:
        # The smoothing goes inside the transform, so that it sees the values that are unmixed.
        result = copy(model)
        result.inner = smoothed(model.inner, problem.transformed(model.transform))
        result.halo = result.inner.halo
    else:
        result = FittedSmooth(model, problem)
    result.notes += (SMOOTHED,)
    return result


class FittedSmooth(Step):
    """A step that smooths a tile before it is unmixed, separately in each direction in which the spectra differ.

    Noise harms the fractions most along the faintest of those directions. They can be averaged widely, even where a
    strong direction changes from pixel to pixel.

    Attributes
    ----------
    _to_white : ndarray
        The (directions, bands) projection onto those directions. In each of them, the noise has a variance of one.
    _from_white : ndarray
        The (bands, directions) way back.
    """

    def __init__(self, inner: FittedModel, problem: Problem) -> None:
        super().__init__(inner)
        self.halo += sum(RADII)

        # Whiten the noise within the span of the spectra.
        basis = np.linalg.svd(self.spectra, full_matrices=False).Vh[:MOST_DIRECTIONS]
        noise = problem.noise_draws(_noise_of_bands(problem, basis), NOISE_DRAWS) @ basis.T
        least_variance = (LEAST_MISFIT * brightness(self.spectra).max()) ** 2 + TINY
        covariance = noise.T @ noise / len(noise) + least_variance * np.eye(len(basis))
        covariance_root = np.linalg.cholesky(covariance)
        white_basis = np.linalg.solve(covariance_root, basis)

        # Then rotate to the directions in which the spectra differ.
        differences = self.spectra - self.spectra.mean(axis=0)
        rotation = np.linalg.svd(differences @ white_basis.T).Vh
        self._to_white = rotation @ white_basis
        self._from_white = basis.T @ covariance_root @ rotation.T

    def apply(self, pixels: Pixels) -> Layers:
        """Smooth a tile and unmix it. The RMSE is measured against the pixels as they were."""
        change = self._change_by_smoothing(pixels)
        values = pixels.values()
        layers = self.inner.apply(pixels.with_values(values + change.T))
        if WEIGHTS in layers:
            modelled = product(self.spectra.T, layers[WEIGHTS])
            layers["rmse"] = self.rmse(squared_lengths(values.T - modelled))
        else:  # the modelled spectra are not known, so the change counts as an independent error
            layers["rmse"] = np.hypot(layers["rmse"], self.rmse(squared_lengths(change)))
        return layers

    def apply_alone(self, values: Floats) -> Layers:
        """Unmix spectra without smoothing, because they have no neighbours."""
        return self.inner.apply_alone(values)

    def _change_by_smoothing(self, pixels: Pixels) -> Floats:
        """Return the (bands, pixels) amounts that smoothing adds to the values of a tile."""
        noisy, _ = pixels.project(self._to_white)
        is_valid = pixels.valid.reshape(pixels.shape).astype(float)
        smooth = np.empty(noisy.shape)
        for direction, coordinates in enumerate(noisy):
            image = coordinates.reshape(pixels.shape)
            smooth[direction] = smooth_within_noise(image, is_valid, RADII, EDGE_SIGMAS**2).ravel()
        return product(self._from_white, smooth - noisy)


def _noise_of_bands(problem: Problem, basis: Floats) -> Floats:
    """Return each band's noise, or an upper bound on it if the bands are too few to show the noise."""
    noise = known_noise(problem)
    if noise is not None:
        return noise

    values = problem.sample(PROBE_PIXELS)
    direction_count, band_count = basis.shape
    if not len(values):
        return np.zeros(band_count)
    if direction_count < band_count:  # what lies outside the span of the spectra is the bound
        outside_span = np.median(brightness(values - values @ basis.T @ basis))
        return np.full(band_count, outside_span / np.sqrt(1 - direction_count / band_count))
    # The spectra span all bands, so the bound is the thinnest direction of the pixels.
    thinnest = np.linalg.svd(values - values.mean(axis=0), compute_uv=False)[-1]
    return np.full(band_count, thinnest / np.sqrt(len(values)))
