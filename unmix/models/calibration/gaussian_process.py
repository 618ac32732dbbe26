"""A Gaussian process that also says where it has no evidence."""

from dataclasses import dataclass

import numpy as np

from unmix.kernels.radial import radial_sums
from unmix.utils.arrays import Floats

MOST_CENTRES = 200  # up to so many samples, the process is exact
LENGTHS = (0.5, 1, 2, 4, 8, 16)  # in units of the scene's spread; the longest are nearly linear
NOISES = 10 ** np.arange(-7, 3.1, 0.5)  # as variances, beside the signal's
REACH = 3.0  # times the distance from a sample to its nearest neighbour


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """With the kernel 1 / (1 + d² / length²). Points are (features, samples), and targets (materials, samples)."""

    centres: Floats
    """(terms, features)."""
    weights: Floats
    length: float
    reach: float

    @classmethod
    def fitted(cls, points: Floats, targets: Floats, centres: Floats | None = None) -> "GaussianProcess":
        """The marginal likelihood chooses the length and the noise. The centres are by default some of the points."""
        centres = points.T[:: -(-points.shape[1] // MOST_CENTRES)] if centres is None else centres
        distances, between = (_squared_distances(centres, own) for own in (points, centres.T))
        trials = ((*_fitted(_kernel(distances, own), _kernel(between, own), targets), own) for own in LENGTHS)
        _, weights, length = max(trials, key=lambda trial: trial[0])
        nearest = np.nan_to_num(np.where(distances > 1e-12, distances, np.inf).min(axis=0), posinf=0)
        return cls(centres, weights, length, REACH * float(np.sqrt(np.quantile(nearest, 0.9))))

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        """The targets to expect; and the evidence for them, which falls from 1 at half the reach to 0 at the reach."""
        targets, nearest = radial_sums(points / self.length, self.centres / self.length, self.weights)
        return targets, np.clip(2 - 2 * self.length / (self.reach + 1e-300) * np.sqrt(nearest), 0, 1)


def _squared_distances(centres: Floats, points: Floats) -> Floats:
    return np.asarray(np.maximum((centres**2).sum(axis=1)[:, None] + (points**2).sum(axis=0) - 2 * centres @ points, 0))


def _kernel(squared_distances: Floats, length: float) -> Floats:
    return 1 / (1 + squared_distances / length**2)


def _fitted(kernel: Floats, between_centres: Floats, targets: Floats) -> tuple[float, Floats]:
    """The greatest log likelihood and its weights, from a (centres, samples) kernel, by Nyström's approximation."""
    values, axes = np.linalg.eigh(between_centres)
    whitener = (axes[:, kept := values > 1e-10 * values[-1]] / np.sqrt(values[kept])).T
    features, count = whitener @ kernel, kernel.shape[1]
    strengths, turn = np.linalg.eigh(features @ features.T)
    strengths, seen = np.maximum(strengths, 0), turn.T @ features @ targets.T
    variances = strengths + NOISES[:, None]
    left = np.maximum((targets**2).sum() - (seen**2).sum(axis=1) @ (1 / variances).T, 1e-300) / NOISES
    likelihoods = -count * np.log(left) - np.log(variances).sum(axis=1) - (count - len(strengths)) * np.log(NOISES)
    best = int(likelihoods.argmax())
    return float(likelihoods[best]), (seen / variances[best][:, None]).T @ turn.T @ whitener
