"""Kernel ridge regression with a bounded number of centres, from a pixel's coordinates to any targets."""

import numpy as np

from unmix.kernels.products import squared_lengths
from unmix.kernels.radial import features, radial_sums
from unmix.models.regression.synthetic import Mixtures
from unmix.utils.arrays import Floats

MOST_CENTRES, CENTRES_EACH = 200, 12  # for each component and each class
PART = 1000  # mixtures at a time, which stay in the cache
WHITENING = 0.4  # the power of the variance within classes that features are divided by; 0.5 would remove it
BLACK = 0.1  # of the mixtures' brightness: below it, a pixel's shape counts for less


class KernelRidge:
    """Some mixtures give it the centres, and a space in which near pixels have like fractions.

    Brightness says something about a material and much about the light, so only its square root is kept.
    Points are (components, pixels) coordinates. Weights are (targets, terms), and those of several fits can be stacked.
    """

    def __init__(self, mixtures: Mixtures) -> None:
        self._black = BLACK**2 * squared_lengths(mixtures.points).mean()
        points = features(mixtures.points, self._black, np.eye(size := len(mixtures.points), size + 1))[0]
        mean = points.mean(axis=1, keepdims=True)
        unexplained = points - np.linalg.lstsq(mixtures.fractions.T, points.T)[0].T @ mixtures.fractions
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(unexplained)))
        whitener = axes / variances**WHITENING @ axes.T
        whitener /= np.sqrt(squared_lengths(whitener @ (points - mean)).mean())
        self._whitener = np.hstack([whitener, -whitener @ mean])
        count = min(MOST_CENTRES, CENTRES_EACH * (size + len(mixtures.fractions)))
        self._centres = features(mixtures.points[:, :count], self._black, self._whitener)[0].T

    def brightness(self, points: Floats) -> Floats:
        """It is never zero."""
        return np.asarray(np.sqrt(squared_lengths(points) + self._black))

    def learn(self, points: Floats, targets: Floats, ridge: float) -> Floats:
        """The weights for (targets, pixels) values. Single precision is twice as fast, and errs by a millionth."""
        seen, size = features(points, self._black, self._whitener)[0], len(self._centres) + len(points) + 1
        expanded = np.c_[-2 * self._centres, 1 + squared_lengths(self._centres.T), np.ones(len(self._centres))]
        products = np.zeros((size + len(targets),) * 2)
        for part in np.array_split(np.arange(len(points.T)), 1 + len(points.T) // PART):
            own, ones = seen[:, part], np.ones(len(part))
            nearness = 1 / (expanded @ np.vstack([own, ones, squared_lengths(own)]))
            terms = np.vstack([nearness, own, ones, targets[:, part]])
            products += terms @ terms.T
        weights = np.linalg.solve(products[:size, :size] + ridge * np.eye(size), products[:size, size:])
        return weights.T.astype(np.float32)

    def predict(self, weights: Floats, points: Floats) -> tuple[Floats, Floats]:
        """The targets, and the points' lengths."""
        seen, lengths = features(points, self._black, self._whitener, np.float32)
        return radial_sums(seen, self._centres, weights)[0], lengths.astype(np.float64)
