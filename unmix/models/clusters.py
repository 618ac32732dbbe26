"""Average similar pixels in groups. That removes their noise, and leaves few enough to try a whole library on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unmix.utils.arrays import Floats, Ints

MOST_COMPONENTS = 24
# A component counts from this many times the largest variance that noise gives. Groups that were cut along a
# direction of noise would keep that noise in their means.
ABOVE_NOISE_EDGE = 1.15
K_MEANS_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class Clusters:
    """Groups of similar pixels."""

    means: Floats
    """The (clusters, bands) mean of each group."""
    members: Ints
    """For each pixel, the number of its group."""

    @classmethod
    def of(cls, values: Floats, count: int, apply_transform: Callable[[Floats], Floats]) -> "Clusters":
        """Group (pixels, bands) values into at most ``count`` clusters, by k-means on their principal components.

        The pixels are grouped under any transform, but are averaged before it, because noise would lift a continuum.
        """
        members = k_means(_components_above_noise(apply_transform(values)), count)
        return cls(apply_transform(_averaging_matrix(members) @ values), members)

    @property
    def sizes(self) -> Ints:
        """The number of pixels in each group."""
        return np.bincount(self.members)


def k_means(points: Floats, count: int) -> Ints:
    """Divide (pixels, components) points into at most ``count`` clusters. Return each point's, numbered from 0."""
    centres = points[_starting_rows(points, count)]
    for _ in range(K_MEANS_ROUNDS):
        members = _nearest_centres(points, centres)
        centres = _averaging_matrix(members) @ points
    return members


def _components_above_noise(values: Floats) -> Floats:
    """Return the (pixels, components) principal components of some values that are stronger than noise."""
    pixel_count, band_count = values.shape
    centred = values - values.mean(axis=0)
    _, variances, axes = np.linalg.svd(centred.T @ centred, hermitian=True)
    # The Marchenko–Pastur edge, with the median component taken as noise.
    noise_edge = np.median(variances[:pixel_count]) * (1 + np.sqrt(band_count / pixel_count)) ** 2
    component_count = np.clip(np.sum(variances > ABOVE_NOISE_EDGE * noise_edge), 1, MOST_COMPONENTS)
    return np.asarray(centred @ axes[:component_count].T)


def _starting_rows(points: Floats, count: int) -> list[int]:
    """Choose up to ``count`` points as the first centres, as k-means++ does.

    Every second centre is not drawn, but is the farthest point. So rare materials get groups too.
    """
    random = np.random.default_rng(0)
    rows = [0]
    squared_distances = ((points - points[0]) ** 2).sum(axis=1)
    while len(rows) < count and squared_distances.any():
        if len(rows) % 2 == 1:
            row = int(squared_distances.argmax())
        else:
            row = int(random.choice(len(points), p=squared_distances / squared_distances.sum()))
        rows.append(row)
        squared_distances = np.minimum(squared_distances, ((points - points[row]) ** 2).sum(axis=1))
    return rows


def _nearest_centres(points: Floats, centres: Floats) -> Ints:
    """Return the number of each point's nearest centre. Centres that get no point are left out of the numbering."""
    # This is the squared distance without the point's own squared length, which is the same for all centres.
    remoteness = (centres**2).sum(axis=1) - 2 * points @ centres.T
    _, members = np.unique(remoteness.argmin(axis=1), return_inverse=True)
    return np.asarray(members)


def _averaging_matrix(members: Ints) -> Floats:
    """Return the (clusters, pixels) matrix that takes the mean of each cluster's pixels."""
    is_member = members == np.arange(members.max() + 1)[:, None]
    return np.asarray(is_member / np.bincount(members)[:, None])
