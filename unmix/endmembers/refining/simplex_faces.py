"""Find endmembers where the faces of the pixels' simplex meet, and tell whether a scene suits that method.

Rare materials are set apart first (`rare.py`). VCA then gives a simplex of extreme pixels, whose faces are moved to
fit all the pixels (`face_fitting.py`, which also explains *vertices* and *weights*).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unmix.endmembers.cloud import Cloud, most_extreme
from unmix.endmembers.extractor import Extractor, Found
from unmix.endmembers.refining.face_fitting import SOURCE_PIXELS, Frame, are_trustworthy, face_support, fit_faces
from unmix.endmembers.refining.outliers import without_outliers
from unmix.endmembers.refining.rare import ExtraEndmember, faint_endmembers, split_off_rare
from unmix.endmembers.vca import grow_simplex, largest_simplex, pick_vertices
from unmix.prepare.noise import FEWEST_BANDS_FOR_NOISE
from unmix.utils.arrays import Floats, Ints

RIVAL_STARTS = 3  # further draws of VCA, which measure how stable the answer is
WORST_CONDITION = 1e13  # of a start's vertices. Beyond it, the simplex is flat.
PIXELS_PER_FACE = 100  # with fewer, the extreme pixels are a better guide than the faces
LEAST_REACH = 0.5  # some pixel must hold this much of each vertex, or the faces are not trusted
CLEAR_GAP = 200  # the ratio of power from the weakest material to the strongest misfit, if very little is left
CLEAR_OF_NOISE = 10  # in power. Varying materials trail off through components that are barely above the noise.


@dataclass(frozen=True, kw_only=True)
class SimplexFaces(Extractor):
    """The simplex whose faces fit the pixels, for scenes that follow the mixing model down to their noise.

    Each face moves until the pixels beyond it overshoot by what noise explains. A face rests on all the pixels that
    lack one material, so no pixel needs to be pure. Rare materials are found separately, as small groups of similar
    pixels.
    """

    def find(self, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
        """Drop the outliers, and find ``count`` endmembers by the faces."""
        clean_cloud, kept_rows = without_outliers(cloud)
        found = FacesMethod(clean_cloud).find(count, random)
        return found.in_rows(kept_rows)


class FacesMethod:
    """One cloud, seen as a simplex of common materials and a few rare materials beside it.

    Attributes
    ----------
    rank : int
        The number of components of the common pixels that stand above the noise; at least 1.
    rare : list of ExtraEndmember
        The rare materials.
    """

    def __init__(self, cloud: Cloud) -> None:
        self._common, self._common_rows, self.rare = split_off_rare(cloud)
        self.rank = max(self._common.signal_rank, 1)
        self._simplexes: dict[int, _Simplex] = {}

    def suits(self, count: int) -> bool:
        """Tell whether ``count`` materials leave nothing but noise, or very little else."""
        common_count = min(count, self.rank)
        bands = len(self._common.mean)
        has_clear_gap = self._has_clear_gap_after(common_count)
        if bands >= FEWEST_BANDS_FOR_NOISE:
            if self._common.follows_model(common_count):
                return True
            return has_clear_gap and self._simplex(common_count).is_trustworthy

        # In few bands, whatever is left looks like noise, and dark water like shade. So more evidence is needed.
        if count > self.rank + len(self.rare):
            return False
        leaves_only_noise = common_count == self.rank and self.rank <= bands - 2
        if not (leaves_only_noise or has_clear_gap):
            return False
        simplex = self._simplex(common_count)
        return simplex.frame.has_fixed_brightness and simplex.has_enough_pixels and simplex.is_trustworthy

    def rank_counts_materials(self) -> bool:
        """Tell whether each component above the noise is a material, and none is a way in which a material varies."""
        if not self.suits(self.rank):
            return False
        weakest_power = self._common.white_axes.eigenvalues[self.rank - 1]
        if weakest_power > CLEAR_OF_NOISE * self._common.noise_edge:
            return True
        return self._simplex(self.rank).is_trustworthy

    def find(self, count: int, random: np.random.Generator) -> Found:
        """Find ``count`` endmembers: the simplex's vertices, then rare materials, and then faint ones if need be."""
        common_count = min(count, self.rank)
        simplex = self._simplex(common_count)
        vertices, support = simplex.place_vertices()
        rival_vertices = simplex.vertices_from_other_starts(random)

        source_count = min(SOURCE_PIXELS, 1 + len(self._common) // 200)
        members = self._purest_rows(simplex.frame, vertices, source_count)
        extras = self._extra_endmembers(common_count, count, source_count)
        for extra in extras:
            members.append(extra.rows)
            support.append(len(extra.rows))

        extra_spectra = [extra.spectrum for extra in extras]
        spectra = np.vstack([simplex.frame.spectra(vertices), *extra_spectra])
        rivals = [np.vstack([simplex.frame.spectra(rival), *extra_spectra]) for rival in rival_vertices]
        return Found(spectra, members, rivals, support=support, method="VCA and the faces of the simplex")

    def _has_clear_gap_after(self, count: int) -> bool:
        """Tell whether the first ``count`` components are all far stronger than the next one, and than the noise."""
        powers = self._common.white_axes.eigenvalues
        if count >= len(powers):
            return False
        return bool(powers[count - 1] > CLEAR_GAP * max(powers[count], 1))

    def _purest_rows(self, frame: Frame, vertices: Floats, source_count: int) -> list[Ints]:
        """Return the ``source_count`` purest pixels of each vertex, as rows of the whole cloud."""
        weights = frame.weights(vertices)
        if not frame.has_fixed_brightness:
            # Otherwise a bright mixture would count as purer than a dim, pure pixel.
            lengths = np.linalg.norm(frame.points, axis=0)
            weights = weights / (lengths + np.median(lengths))
        return [self._common_rows[most_extreme(vertex_weights, source_count)] for vertex_weights in weights]

    def _extra_endmembers(self, common_count: int, count: int, source_count: int) -> list[ExtraEndmember]:
        """Return the endmembers that make up the count, beyond the common ones: rare ones first, then faint ones."""
        extras = list(self.rare)
        for faint in faint_endmembers(self._common, range(common_count, count), source_count):
            extras.append(ExtraEndmember(faint.spectrum, self._common_rows[faint.rows]))
        return extras[: count - common_count]

    def _simplex(self, count: int) -> "_Simplex":
        """Return the simplex of ``count`` common materials, which is worked out only once."""
        if count not in self._simplexes:
            frame = Frame(self._common, count, fixed_brightness=self._common.has_fixed_brightness(count))
            picks = np.sort(largest_simplex(frame.points))
            self._simplexes[count] = _Simplex(frame, extremes=frame.points[:, picks])
        return self._simplexes[count]


class _Simplex:
    """A simplex in two versions: with its vertices at ``extremes``, which are pixels, and where its faces meet."""

    def __init__(self, frame: Frame, extremes: Floats) -> None:
        self.frame = frame
        self.extremes = extremes
        self.has_enough_pixels = frame.points.shape[1] >= PIXELS_PER_FACE * len(extremes)

    @cached_property
    def fitted(self) -> Floats:
        """The vertices where the fitted faces meet."""
        return fit_faces(self.frame, self.extremes)

    @cached_property
    def is_trustworthy(self) -> bool:
        """Whether the pixels have the shape of a simplex, as mixtures do and the variants of a material do not."""
        return len(self.extremes) == 1 or are_trustworthy(self.frame, self.fitted, LEAST_REACH)

    def place_vertices(self) -> tuple[Floats, list[int]]:
        """Return the best vertices, and how many pixels each rests on."""
        count, pixel_count = self.frame.points.shape
        if count == 1:
            return self.frame.points.mean(axis=1, keepdims=True), [pixel_count]

        by_faces = self.has_enough_pixels and self.is_trustworthy
        if by_faces:
            vertices = self.fitted
            support = face_support(self.frame, vertices)
        else:
            vertices = self.extremes
            support = [1] * count

        if not self.frame.has_fixed_brightness:
            return self._with_even_brightness(vertices), support
        if self.has_enough_pixels:
            return self._with_pure_pixels_averaged(vertices, support, by_faces)
        return vertices, support

    def vertices_from_other_starts(self, random: np.random.Generator) -> list[Floats]:
        """Draw further starts by VCA, and return the vertices from each start that differs from the first."""
        points = self.frame.points
        distinct_picks = set()
        for _ in range(RIVAL_STARTS):
            picks = grow_simplex(points, pick_vertices(points, random))
            distinct_picks.add(tuple(np.sort(picks)))

        outcomes = []
        for sorted_picks in sorted(distinct_picks):
            start = points[:, list(sorted_picks)]
            if np.linalg.cond(start) < WORST_CONDITION and (start != self.extremes).any():
                vertices, _ = _Simplex(self.frame, start).place_vertices()
                outcomes.append(vertices)
        return outcomes

    def _with_even_brightness(self, vertices: Floats) -> Floats:
        """Scale the vertices so that the pixels' weights sum to one as nearly as they can.

        Where brightness is free, the faces give only the directions of the vertices.
        """
        weights = self.frame.weights(vertices)
        ones = np.ones(weights.shape[1])
        weight_gains = np.clip(np.linalg.lstsq(weights.T, ones)[0], 0.2, 5)
        mean_sum = (weight_gains @ weights).mean()
        return np.asarray(vertices / weight_gains * mean_sum)

    def _with_pure_pixels_averaged(
        self, vertices: Floats, support: list[int], by_faces: bool
    ) -> tuple[Floats, list[int]]:
        """Replace each vertex that pixels reach by the mean of the pixels within noise of it, and update its support.

        Faces are for a vertex that no pixel reaches. Extreme pixels need averaging only if they are noisy.
        """
        points = self.frame.points
        reach = np.diag(np.linalg.solve(vertices, self._purest_points(vertices)))
        sigmas = self.frame.sigmas(np.linalg.inv(vertices))
        least_reach = 1 - 2 * sigmas
        if by_faces:
            least_reach = 1 + sigmas

        purest = self._purest_points(self.extremes)
        noise_radius = np.sqrt(self.frame.noisy_dimensions) + 1
        vertices = vertices.copy()
        support = support.copy()
        for index in np.flatnonzero(reach >= least_reach):
            is_near = np.linalg.norm(points - purest[:, [index]], axis=0) < noise_radius
            if is_near.any():
                vertices[:, index] = points[:, is_near].mean(axis=1)
                support[index] = int(is_near.sum())
            else:
                vertices[:, index] = purest[:, index]
                support[index] = SOURCE_PIXELS
        return vertices, support

    def _purest_points(self, vertices: Floats) -> Floats:
        """Return, in a column for each vertex, the mean of the few pixels that hold the most of it."""
        means = []
        for vertex_weights in self.frame.weights(vertices):
            purest = most_extreme(vertex_weights, SOURCE_PIXELS)
            means.append(self.frame.points[:, purest].mean(axis=1))
        return np.column_stack(means)
