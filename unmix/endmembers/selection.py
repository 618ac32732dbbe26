"""Choosing among a cloud's corners: take a few too many from VCA, then drop those that are no material of their own."""

import numpy as np

from unmix.endmembers.averaging import BLACK, Means, Points
from unmix.endmembers.cloud import Cloud, Found
from unmix.endmembers.fitting import distances_from_others, least_needed
from unmix.utils.arrays import Bools, Floats, Ints

AXES = 16
MOST_MATERIALS = 12
SPARE = 2
LEAST_ANGLE = 4.0  # degrees from any mixture of the others, at any brightness
LEAST_DISTANCE = 3.75  # from any mixture of the others, in misfits
ALWAYS_DISTINCT = 0.15  # the same in the scene's brightness, since missing materials raise the misfit


class Selection:
    """The best set of endmembers of each size from 2, to a few more than ``count`` or the scene's materials."""

    def __init__(self, cloud: Cloud, count: int = 2) -> None:
        self.cloud, self._axes = cloud, cloud.axes[1][: max(AXES, count + SPARE)]
        self._brightness = np.sqrt(np.trace(cloud.correlation)) or 1
        self.points = points = Points(self._axes @ cloud.pixels.T / self._brightness)
        most = max(count, min(len(self._axes), len(cloud)))
        self.sets: dict[int, Means] = {}
        while max(self.sets, default=0) < (size := min(max(count, self.materials()) + SPARE, most)):
            means = points.means(points.corners_by_vca(size))
            self.sets = {size: means}
            while len(means.corners) > 2:
                means = self._without(means, self._weakest(means))
                self.sets[len(means.corners)] = means

    def materials(self) -> int:
        """The size of the largest set in which every endmember is a material."""
        sizes = (size for size, means in self.sets.items() if not self._failures(means))
        return min(max(sizes, default=2), MOST_MATERIALS)

    def found(self, count: int, random: np.random.Generator, splits: int = 2) -> Found:
        """The rivals are what random halves of the pixels give."""
        means, rivals = self.sets[count], []
        spectra = means.weights @ self.cloud.pixels / means.weights.sum(axis=1, keepdims=True)
        centres = self.points.centres(means.corners).T
        for _ in range(splits):
            for half in np.array_split(random.permutation(len(self.cloud)), 2):
                points = Points(self.points.coordinates[:, np.sort(half)])
                rival = points.means(points.farthest_corners([points.nearest(centre) for centre in centres]))
                rivals.append(spectra + (rival.vertices - means.vertices)[:, :-1] @ self._axes * self._brightness)
        members: list[Ints] = [np.flatnonzero(own >= own.max() / 2) for own in means.weights]
        method, is_complete = "VCA and the means of pure pixels", not self._failures(means)  # rare ones go first
        return Found(spectra, members, rivals, variable=True, method=method, is_complete=is_complete)

    def _without(self, means: Means, index: int) -> Means:
        """A corner may have to move into the gap, but must not leave a material for the pixels just dropped."""
        rest = [*means.corners[:index], *means.corners[index + 1 :]]
        outcomes = map(self.points.means, (rest, self.points.farthest_corners(rest)))
        return min(outcomes, key=lambda outcome: (self._failures(outcome), outcome.misfit))

    def _is_rare(self, means: Means) -> Bools:
        return np.asarray(means.weights.sum(axis=1) < self.points.corner_size)

    def _failures(self, means: Means) -> int:
        """How many of the endmembers are no material."""
        return int(((_distinctness(means) <= 1) | self._is_rare(means)).sum())

    def _weakest(self, means: Means) -> int:
        """A variant of other endmembers goes first, then a rare one, then the least needed."""
        distinctness = _distinctness(means)
        for is_weak in (distinctness <= 1, self._is_rare(means)):
            if is_weak.any():
                return int(np.where(is_weak, distinctness, np.inf).argmin())
        return least_needed(means.vertices, self.points.lifted)  # at fixed brightness, or dark water would go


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
    least_distance = ALWAYS_DISTINCT
    if 2 * len(spectra) <= spectra.shape[1]:  # more endmembers than that absorb the variation, and hide it
        least_distance = np.clip(LEAST_DISTANCE * means.misfit, 1e-300, ALWAYS_DISTINCT)
    apart = distances_from_others(means.vertices, sum_to_one=True)
    return np.asarray(np.minimum(sines / np.sin(np.radians(LEAST_ANGLE)), apart / least_distance))
