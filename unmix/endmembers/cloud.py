"""Describe pixels as a cloud of points: its moments, its principal axes and its noise.

To *whiten* pixels is to divide each band by its noise, so that the noise has a variance of 1 in every direction.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from unmix.prepare.noise import band_noise
from unmix.utils.arrays import Floats, Ints

LEAST_NOISE = 1e-6  # as a share of the pixels' level, so that noise-free data can be whitened
SIGNAL_MARGIN = 1.12  # an eigenvalue is signal above this many times the largest that noise alone would give
MODEL_MARGIN = 2.5  # a model fits if the eigenvalues that it leaves are below this many times the expected ones
CHUNK_PIXELS = 2048  # centred at a time, so that the whole cloud is never copied


class PrincipalAxes(NamedTuple):
    """The eigenvalues and eigenvectors of a matrix of second moments, the largest first."""

    eigenvalues: Floats
    """(bands,): the mean square of the pixels along each direction."""
    directions: Floats
    """(bands, bands): a unit vector in each row."""


class Cloud:
    """The pixels that an extractor gets, with statistics that are computed when first needed.

    Parameters
    ----------
    pixels : ndarray
        (pixels, bands) values, kept as ``pixels``. Their mean is ``mean``.
    noise : ndarray, optional
        The standard deviation of each band's noise, if it is known already.
    """

    def __init__(self, pixels: Floats, noise: Floats | None = None) -> None:
        self.pixels = pixels
        self.mean = pixels.mean(axis=0)
        self._known_noise = noise

    def __len__(self) -> int:
        return len(self.pixels)

    @cached_property
    def covariance(self) -> Floats:
        """The (bands, bands) second moments about the mean."""
        bands = len(self.mean)
        total = np.zeros((bands, bands))
        for start in range(0, len(self), CHUNK_PIXELS):
            centred = self.pixels[start : start + CHUNK_PIXELS] - self.mean
            total += centred.T @ centred
        return total / len(self)

    @cached_property
    def correlation(self) -> Floats:
        """The (bands, bands) second moments about zero."""
        return np.asarray(self.covariance + np.outer(self.mean, self.mean))

    @cached_property
    def noise(self) -> Floats:
        """The standard deviation of each band's noise."""
        noise = self._known_noise
        if noise is None:
            noise = band_noise(self.pixels)
        level = float(np.abs(self.mean).mean() + self.pixels[:100].std())
        if level == 0:
            level = 1.0
        return np.maximum(noise, LEAST_NOISE * level)

    @cached_property
    def axes(self) -> PrincipalAxes:
        """The principal axes about zero."""
        return principal_axes(self.correlation)

    @cached_property
    def centred_axes(self) -> PrincipalAxes:
        """The principal axes about the mean."""
        return principal_axes(self.covariance)

    @cached_property
    def white_axes(self) -> PrincipalAxes:
        """The principal axes of the whitened pixels, about zero."""
        return principal_axes(self.correlation / np.outer(self.noise, self.noise))

    @cached_property
    def white_centred_axes(self) -> PrincipalAxes:
        """The principal axes of the whitened pixels, about their mean."""
        return principal_axes(self.covariance / np.outer(self.noise, self.noise))

    @property
    def noise_edge(self) -> float:
        """The largest whitened eigenvalue that pure noise would give (Marchenko and Pastur)."""
        bands_per_pixel = len(self.mean) / len(self)
        return float((1 + np.sqrt(bands_per_pixel)) ** 2)

    @property
    def signal_rank(self) -> int:
        """The number of directions in which the pixels stand above their noise."""
        is_signal = self.white_axes.eigenvalues > SIGNAL_MARGIN * self.noise_edge
        return int(is_signal.sum())

    def follows_model(self, count: int) -> bool:
        """Tell whether mixtures of ``count`` spectra leave nothing but noise."""
        strongest_misfit = self.white_axes.eigenvalues[count:].max(initial=0)
        return bool(strongest_misfit < MODEL_MARGIN * self.noise_edge)

    def has_fixed_brightness(self, count: int) -> bool:
        """Tell whether ``count`` spectra fit about as well with weights that sum to one as with free weights."""
        free_misfit = self.white_axes.eigenvalues[count:].max(initial=self.noise_edge)
        fixed_misfit = self.white_centred_axes.eigenvalues[count - 1 :].max(initial=0)
        return bool(fixed_misfit < MODEL_MARGIN * free_misfit)


def principal_axes(moments: Floats) -> PrincipalAxes:
    """Return the principal axes of (bands, bands) second moments.

    The sign of an eigenvector is arbitrary, so each is turned to make its largest entry positive.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(moments)
    directions = eigenvectors.T[::-1]
    largest_entries = directions[np.arange(len(directions)), np.abs(directions).argmax(axis=1)]
    signs = np.sign(largest_entries)
    return PrincipalAxes(np.maximum(eigenvalues[::-1], 0), directions * signs[:, None])


def most_extreme(scores: Floats, count: int) -> Ints:
    """Return the indices of the ``count`` highest scores, the highest first."""
    if count == 1:
        return np.array([scores.argmax()])
    top = np.argpartition(-scores, min(count, len(scores)) - 1)[:count]
    return top[np.argsort(-scores[top], kind="stable")]
