"""Kernel ridge regression with a bounded number of centres, from a pixel's coordinates to any targets."""

import numpy as np

from unmix.core.arrays import Floats
from unmix.kernels.products import product, squared_lengths
from unmix.kernels.radial import radial_sums
from unmix.models.synthetic import Mixtures

CENTRES = 200
WHITENING = 0.4  # the power of the variance within classes that features are divided by; 0.5 would remove it
BLACK = 0.1  # of the mixtures' brightness: below it, a pixel's shape counts for less


class KernelRidge:
    """Some mixtures give it the centres, and a space in which near pixels have like fractions.

    Points are (components, pixels) coordinates. Weights are (targets, terms), and those of several fits can be stacked.
    """

    def __init__(self, mixtures: Mixtures) -> None:
        self._black = BLACK**2 * squared_lengths(mixtures.points).mean()
        points = self._dimmed(mixtures.points)
        self._mean = points.mean(axis=1, keepdims=True)
        unexplained = points - np.linalg.lstsq(mixtures.fractions.T, points.T)[0].T @ mixtures.fractions
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(unexplained)))
        self._whitener = axes / variances**WHITENING @ axes.T
        self._whitener /= np.sqrt(squared_lengths(self._whitener @ (points - self._mean)).mean())
        self._centres = self._features(mixtures.points[:, :CENTRES]).T

    def lengths(self, points: Floats) -> Floats:
        """The points' brightness, which is never zero."""
        return np.asarray(np.sqrt(squared_lengths(points) + self._black))

    def _dimmed(self, points: Floats) -> Floats:
        """Brightness says something about a material and much about the light, so only its square root is kept."""
        return np.asarray(points / np.sqrt(self.lengths(points)))

    def _features(self, points: Floats) -> Floats:
        return product(self._whitener, self._dimmed(points) - self._mean)

    def learn(self, points: Floats, targets: Floats, ridge: float) -> Floats:
        """The weights for (targets, pixels) values."""
        features = self._features(points)
        distances = squared_lengths(self._centres.T)[:, None] + squared_lengths(features) - 2 * self._centres @ features
        terms = np.vstack([1 / (1 + distances), features, np.ones(len(points.T))])
        return np.linalg.solve(terms @ terms.T + ridge * np.eye(len(terms)), terms @ targets.T).T

    def predict(self, weights: Floats, points: Floats) -> Floats:
        features, radial = self._features(points), len(self._centres)
        flat = product(weights[:, radial:-1], features) + weights[:, -1:]
        return np.asarray(radial_sums(features, self._centres, weights[:, :radial]) + flat)
