"""Choosing among a cloud's corners: take a few too many, then drop those that are no material of their own."""

import numpy as np

from unmix.core.arrays import Bools, Floats, Ints
from unmix.endmembers.averaging import BLACK, Means, Points
from unmix.endmembers.cloud import Cloud, Found
from unmix.endmembers.fitting import distances_from_others, least_needed

AXES = 16
MOST_MATERIALS = 12
SPARE = 2
LEAST_ANGLE = 4.0  # degrees from any mixture of the others, at any brightness
LEAST_DISTANCE = 4.0  # from any mixture of the others, in misfits
ALWAYS_DISTINCT = 0.15  # the same in the scene's brightness, since missing materials raise the misfit


class Selection:
    """The best set of endmembers of each size from 2, to a few more than ``count`` or the scene's materials."""

    def __init__(self, cloud: Cloud, count: int = 2) -> None:
        self.cloud = cloud
        brightness = np.sqrt(np.trace(cloud.correlation)) or 1
        self.points = points = Points(cloud.axes[1][: max(AXES, count + SPARE)] @ cloud.pixels.T / brightness)
        most = max(count, min(len(points.coordinates), len(cloud)))
        # Dark water adds little to the error, so it would be found late if it were not a start.
        means, wanted = points.means(points.farthest_corners([np.arange(len(cloud)), points.darkest()])), count
        while len(means.corners) < min(wanted + SPARE, most):
            means = points.means(points.farthest_corners([*means.corners, points.worst_fitted(means)]))
            wanted = max(wanted, min(int(self._are_materials(means).sum()), MOST_MATERIALS))
        self.sets = {len(means.corners): means}
        while len(means.corners) > 2:
            weakest = self._weakest(means)
            rest = [*means.corners[:weakest], *means.corners[weakest + 1 :]]
            # A corner may have to move into the gap, but must not leave a material for the pixels just dropped.
            means = min(map(points.means, (rest, points.farthest_corners(rest))), key=lambda outcome: outcome.misfit)
            self.sets[len(means.corners)] = means

    def materials(self) -> int:
        """The size of the largest set in which every endmember is a material."""
        sizes = (size for size, means in self.sets.items() if self._are_materials(means).all())
        return min(max(sizes, default=2), MOST_MATERIALS)

    def found(self, count: int, random: np.random.Generator, splits: int = 2) -> Found:
        """The rivals are what random halves of the pixels give."""
        means, rivals = self.sets[count], []
        for _ in range(splits):
            for half in np.array_split(random.permutation(len(self.cloud)), 2):
                points, weights = Points(self.points.coordinates[:, half]), np.zeros(means.weights.shape)
                starts = [points.nearest(vertex) for vertex in self.points.centres(means.corners).T]
                weights[:, half] = points.means(points.farthest_corners(starts)).weights
                rivals.append(self._spectra(weights))
        members: list[Ints] = [np.flatnonzero(own >= own.max() / 2) for own in means.weights]
        return Found(self._spectra(means.weights), members, rivals, variable=True)

    def _spectra(self, weights: Floats) -> Floats:
        return np.asarray(weights @ self.cloud.pixels / weights.sum(axis=1, keepdims=True))

    def _are_materials(self, means: Means) -> Bools:
        return np.asarray((_distinctness(means) > 1) & (means.weights.sum(axis=1) >= self.points.corner_size))

    def _weakest(self, means: Means) -> int:
        """A variant of other endmembers goes first, then one of very few pixels, then the least needed."""
        if (distinctness := _distinctness(means)).min() <= 1:
            return int(distinctness.argmin())
        if (sizes := means.weights.sum(axis=1)).min() < self.points.corner_size:
            return int(sizes.argmin())
        return least_needed(means.vertices, self.points.lifted, sum_to_one=False)


def _distinctness(means: Means) -> Floats:
    """Above 1 where an endmember differs from mixtures of the others in shape, and by more than materials vary.

    A shaded copy of a material fails the first test, and a second kind of dark water the second.
    """
    spectra = means.vertices[:, :-1]
    lengths = np.maximum(np.linalg.norm(spectra, axis=1), 1e-300)
    sines = distances_from_others(spectra, sum_to_one=False) / lengths
    darkest, second = np.argsort(lengths)[:2]
    if lengths[darkest] < BLACK * lengths[second]:  # it is no shadow, even if it is too dark to have a shape
        sines[darkest] = 1
    least_distance = np.clip(LEAST_DISTANCE * means.misfit, 1e-300, ALWAYS_DISTINCT)
    apart = distances_from_others(means.vertices, sum_to_one=True)
    return np.asarray(np.minimum(sines / np.sin(np.radians(LEAST_ANGLE)), apart / least_distance))
