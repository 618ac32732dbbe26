"""Find endmembers as the means of pure pixels, for scenes whose materials vary.

The method takes a few corners too many from VCA, and turns each into a mean (`averaging.py`). It then drops the
weakest one at a time, which gives a set of endmembers of every size.
"""

from dataclasses import dataclass

import numpy as np

from unmix.endmembers.averaging import BLACK, Means, ScaledPoints
from unmix.endmembers.cloud import Cloud
from unmix.endmembers.distances import distances_from_others, least_needed
from unmix.endmembers.extractor import Extractor, Found
from unmix.endmembers.outliers import without_outliers
from unmix.utils.arrays import Bools, Floats, Ints

AXES = 16  # principal axes that the pixels are reduced to, unless the count needs more
MOST_MATERIALS = 12  # that this method ever counts
SPARE = 2  # corners that are taken beyond the count, and dropped again

# How far an endmember must lie from every mixture of the others, to be a material:
LEAST_ANGLE = 4.0  # in degrees, at any brightness
LEAST_DISTANCE = 3.75  # in multiples of the pixels' RMS misfit
ALWAYS_DISTINCT = 0.15  # of the scene's brightness. It caps LEAST_DISTANCE, since missing materials raise the misfit.


@dataclass(frozen=True, kw_only=True)
class PureMeans(Extractor):
    """The mean of each material's pure pixels, for scenes whose materials vary.

    Smoothed VCA finds groups of extreme pixels. Groups that are variants or shaded copies of others are dropped. Each
    of the rest becomes the mean of the pixels that consist mostly of its material. The spectra depend on neither the
    seed nor the order of the pixels.
    """

    def find(self, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
        """Drop the outliers, and find ``count`` means."""
        clean_cloud, kept_rows = without_outliers(cloud)
        found = MeansMethod(clean_cloud, count).find(count, random)
        return found.in_rows(kept_rows)


class MeansMethod:
    """The best set of endmembers of each size, in one cloud.

    Attributes
    ----------
    sets : dict
        The `Means` of each size, from 2 to a few more than ``count`` or than the scene's materials.
    """

    def __init__(self, cloud: Cloud, count: int) -> None:
        self._cloud = cloud
        self._axes = cloud.axes.directions[: max(AXES, count + SPARE)]
        self._brightness = np.sqrt(np.trace(cloud.correlation))
        if self._brightness == 0:
            self._brightness = 1
        self._points = ScaledPoints(self._axes @ cloud.pixels.T / self._brightness)

        # Start again from more corners, until the largest set has some to spare.
        largest_possible = max(count, min(len(self._axes), len(cloud)))
        self.sets: dict[int, Means] = {}
        while True:
            size = min(max(count, self.count_materials()) + SPARE, largest_possible)
            if max(self.sets, default=0) >= size:
                break
            self.sets = self._shrinking_sets(size)

    def count_materials(self) -> int:
        """Return the size of the largest set in which every endmember is a material."""
        sizes = [size for size, means in self.sets.items() if self._count_failures(means) == 0]
        return min(max(sizes, default=2), MOST_MATERIALS)

    def find(self, count: int, random: np.random.Generator, splits: int = 2) -> Found:
        """Return the set of ``count`` endmembers. Each of the random ``splits`` of the pixels gives two rivals."""
        means = self.sets[count]
        spectra = means.weights @ self._cloud.pixels / means.weights.sum(axis=1, keepdims=True)
        rivals = self._rivals_from_halves(means, spectra, random, splits)
        members: list[Ints] = [np.flatnonzero(weights >= weights.max() / 2) for weights in means.weights]
        return Found(
            spectra,
            members,
            rivals,
            variable=True,
            method="VCA and the means of pure pixels",
            # A rare material would be dropped before any of these, so there is no need to look for one.
            is_complete=self._count_failures(means) == 0,
        )

    def _rivals_from_halves(
        self, means: Means, spectra: Floats, random: np.random.Generator, splits: int
    ) -> list[Floats]:
        """Return the (n, bands) spectra that random halves of the pixels give, starting from the same corners."""
        centres = self._points.centres(means.corners).T
        rivals = []
        for _ in range(splits):
            shuffled = random.permutation(len(self._cloud))
            for half in np.array_split(shuffled, 2):
                points = ScaledPoints(self._points.coordinates[:, np.sort(half)])
                corners = [points.nearest_pixels(centre) for centre in centres]
                rival = points.means(points.spread_corners(corners))
                shifts = (rival.vertices - means.vertices)[:, :-1]  # without the coordinate for darkness
                rivals.append(spectra + shifts @ self._axes * self._brightness)
        return rivals

    def _shrinking_sets(self, size: int) -> dict[int, Means]:
        """Find ``size`` endmembers, and drop the weakest in turn until two are left. Return every set, by its size."""
        means = self._points.means(self._points.corners_by_vca(size))
        sets = {size: means}
        while len(means.corners) > 2:
            means = self._without(means, self._weakest(means))
            sets[len(means.corners)] = means
        return sets

    def _weakest(self, means: Means) -> int:
        """Choose the endmember to drop: a variant of the others, or else a rare one, or else the least needed."""
        distinctness = _distinctness(means)
        is_variant = distinctness <= 1
        for is_weak in (is_variant, self._is_rare(means)):
            if is_weak.any():
                return int(np.where(is_weak, distinctness, np.inf).argmin())
        # This test holds the brightness fixed. Otherwise dark water would be the least needed.
        return least_needed(means.vertices, self._points.with_darkness)

    def _without(self, means: Means, index: int) -> Means:
        """Drop one endmember, and take the means of the others again.

        A corner may have to move into the gap. But it must not leave its material for the pixels that were just
        dropped. So the corners are tried both where they are and after moving, and the better outcome is kept.
        """
        corners = means.corners[:index] + means.corners[index + 1 :]
        unmoved = self._points.means(corners)
        moved = self._points.means(self._points.spread_corners(corners))
        return min(unmoved, moved, key=lambda outcome: (self._count_failures(outcome), outcome.misfit))

    def _count_failures(self, means: Means) -> int:
        """Count the endmembers that are not materials, since they are rare or only variants of the others."""
        is_variant = _distinctness(means) <= 1
        return int((is_variant | self._is_rare(means)).sum())

    def _is_rare(self, means: Means) -> Bools:
        """Tell for each endmember whether it has fewer pure pixels than a corner has."""
        return np.asarray(means.weights.sum(axis=1) < self._points.corner_size)


def _distinctness(means: Means) -> Floats:
    """Score how much each endmember differs from mixtures of the others. It is a material if its score is above 1.

    It must pass two tests. A shaded copy of a material fails the one of shape, and a second kind of dark water fails
    the one of distance.
    """
    return np.asarray(np.minimum(_distinctness_in_shape(means), _distinctness_in_distance(means)))


def _distinctness_in_shape(means: Means) -> Floats:
    """Return the sine of each endmember's angle to mixtures of the others, divided by that of `LEAST_ANGLE`."""
    spectra = means.vertices[:, :-1]  # without the coordinate for darkness
    lengths = np.maximum(np.linalg.norm(spectra, axis=1), 1e-300)
    sines = distances_from_others(spectra, sum_to_one=False) / lengths
    darkest, second_darkest = np.argsort(lengths)[:2]
    if lengths[darkest] < BLACK * lengths[second_darkest]:
        sines[darkest] = 1  # too dark to have a shape, but also too dark to be a shadow
    return np.asarray(sines / np.sin(np.radians(LEAST_ANGLE)))


def _distinctness_in_distance(means: Means) -> Floats:
    """Return each endmember's distance from mixtures of the others, divided by how much materials vary."""
    count = len(means.vertices)
    dimensions = means.vertices.shape[1] - 1
    if 2 * count <= dimensions:
        least_distance = np.clip(LEAST_DISTANCE * means.misfit, 1e-300, ALWAYS_DISTINCT)
    else:
        # So many endmembers absorb the variation of the materials, and the misfit no longer shows it.
        least_distance = ALWAYS_DISTINCT
    return np.asarray(distances_from_others(means.vertices, sum_to_one=True) / least_distance)
