"""Predict targets by a Gaussian process that also says where it has no evidence."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unmix.kernels.radial import radial_sums
from unmix.models.base import TINY
from unmix.prepare.pixel_sample import thin_rows
from unmix.utils.arrays import Floats

MOST_CENTRES = 200  # up to this many samples, the process is exact
# The marginal likelihood chooses among these lengths and noises.
LENGTHS = (0.5, 1, 2, 4, 8, 16)  # in units of the scene's spread. The longest are nearly linear.
NOISES = 10 ** np.arange(-7, 3.1, 0.5)  # as variances, relative to that of the signal
REACH_FACTOR = 3.0  # evidence ends at this many times the usual distance from a sample to its nearest neighbour


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """A fitted Gaussian process with the kernel 1 / (1 + d² / length²).

    *Points* are (features, samples), and *targets* are (materials, samples).
    """

    centres: Floats
    """The (centres, features) points at which the kernels lie."""
    weights: Floats
    """The (materials, centres) weights of the kernels."""
    length: float
    """The kernel's length scale."""
    reach: float
    """The distance from the nearest centre at which the evidence has fallen to zero."""

    @classmethod
    def fitted(cls, points: Floats, targets: Floats, centres: Floats | None = None) -> "GaussianProcess":
        """Fit the process with the likeliest length and noise. By default, the centres are some of the points."""
        if centres is None:
            centres = thin_rows(points.T, MOST_CENTRES)
        to_points = _squared_distances(centres, points)
        between_centres = _squared_distances(centres, centres.T)
        fits = [_fit_at_length(length, to_points, between_centres, targets) for length in LENGTHS]
        best = max(fits, key=lambda fit: fit.log_likelihood)
        return cls(centres, best.weights, best.length, reach=REACH_FACTOR * _usual_spacing(to_points))

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the expected targets at some points, and the evidence at each point.

        The evidence falls from 1 at half the reach to 0 at the reach.
        """
        targets, squared_distances = radial_sums(points / self.length, self.centres / self.length, self.weights)
        # The distances to the nearest centre are in units of the length.
        in_half_reaches = 2 * self.length / (self.reach + TINY) * np.sqrt(squared_distances)
        return targets, np.clip(2 - in_half_reaches, 0, 1)


class _Fit(NamedTuple):
    """The best fit at one length scale."""

    length: float
    weights: Floats
    log_likelihood: float
    """Only for comparisons: it is doubled, and lacks its constant."""


def _fit_at_length(length: float, to_points: Floats, between_centres: Floats, targets: Floats) -> _Fit:
    """Fit the process at one length with the likeliest of `NOISES`, by Nyström's approximation.

    ``to_points`` are the (centres, samples) squared distances, and ``between_centres`` the (centres, centres) ones.
    """
    # In these features, the process is ridge regression.
    eigenvalues, eigenvectors = np.linalg.eigh(_kernel(between_centres, length))
    is_kept = eigenvalues > 1e-10 * eigenvalues[-1]
    whitener = (eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])).T
    features = whitener @ _kernel(to_points, length)

    # Along the features' principal axes, that regression can be solved for all noises at once.
    signal_variances, axes = np.linalg.eigh(features @ features.T)
    projected_targets = axes.T @ features @ targets.T
    variances = np.maximum(signal_variances, 0) + NOISES[:, None]  # (noises, axes)

    axis_count, sample_count = features.shape
    explained = (projected_targets**2).sum(axis=1) @ (1 / variances).T
    unexplained = np.maximum((targets**2).sum() - explained, TINY) / NOISES
    log_likelihoods = (
        -sample_count * np.log(unexplained)
        - np.log(variances).sum(axis=1)
        - (sample_count - axis_count) * np.log(NOISES)
    )
    best = int(log_likelihoods.argmax())
    weights = (projected_targets / variances[best][:, None]).T @ axes.T @ whitener
    return _Fit(length, weights, float(log_likelihoods[best]))


def _usual_spacing(to_points: Floats) -> float:
    """Return the distance within which nine samples in ten have a centre, not counting a centre at the sample."""
    to_other_centres = np.where(to_points > 1e-12, to_points, np.inf)
    to_nearest = np.nan_to_num(to_other_centres.min(axis=0), posinf=0)
    return float(np.sqrt(np.quantile(to_nearest, 0.9)))


def _squared_distances(centres: Floats, points: Floats) -> Floats:
    """Return the (centres, samples) squared distances between (centres, features) and (features, samples) points."""
    squares = (centres**2).sum(axis=1)[:, None] + (points**2).sum(axis=0)
    return np.asarray(np.maximum(squares - 2 * centres @ points, 0))


def _kernel(squared_distances: Floats, length: float) -> Floats:
    """Return the covariance of points at some squared distances."""
    return 1 / (1 + squared_distances / length**2)
