"""The extractor for scenes that follow the mixing model, and the test of whether one does."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unmix.endmembers.base import Extractor
from unmix.endmembers.cloud import Cloud, Found, most_extreme
from unmix.endmembers.facets import SOURCE_PIXELS, Frame, are_trustworthy, face_support, fit_faces
from unmix.endmembers.outliers import cleaned
from unmix.endmembers.pure_pixels import inflate, largest_simplex
from unmix.endmembers.rare import faint_endmembers, without_rare
from unmix.endmembers.vca import pick_vertices
from unmix.prepare.noise import FEWEST_BANDS_FOR_NOISE
from unmix.utils.arrays import Floats

RIVAL_STARTS = 3
PIXELS_PER_FACE = 100  # with fewer, the extreme pixels are a better guide than the faces
LEAST_REACH = 0.5
CLEAR_GAP = 200  # in power, from the weakest material to the strongest misfit
CLEAR_OF_NOISE = 10  # in power. Varying materials trail off through components that are barely above the noise.


class Simplex:
    """The simplex of a cloud's first components: at its extreme pixels, and where its faces meet."""

    def __init__(self, frame: Frame, extremes: Floats) -> None:
        self.frame, self.extremes = frame, extremes
        self.has_enough_pixels = frame.points.shape[1] >= PIXELS_PER_FACE * len(extremes)

    @cached_property
    def fitted(self) -> Floats:
        return fit_faces(self.frame, self.extremes)

    @cached_property
    def holds(self) -> bool:
        """Whether the pixels have the shape of a simplex, as mixtures do and the variants of a material do not."""
        return len(self.extremes) == 1 or are_trustworthy(self.frame, self.fitted, LEAST_REACH)

    def placed(self) -> tuple[Floats, list[int]]:
        """The vertices, and how many pixels each rests on."""
        frame, (count, pixels) = self.frame, self.frame.points.shape
        if count == 1:
            return frame.points.mean(axis=1, keepdims=True), [pixels]
        by_faces = self.has_enough_pixels and self.holds
        vertices = self.fitted if by_faces else self.extremes
        support = face_support(frame, vertices) if by_faces else [1] * count
        if not frame.fixed:
            # Faces give only directions. Each length is what makes the pixels' brightness as even as can be.
            weights = np.linalg.solve(vertices, frame.points)
            shrink = np.clip(np.linalg.lstsq(weights.T, np.ones(pixels))[0], 0.2, 5)
            return vertices / shrink * (shrink @ weights).mean(), support
        if self.has_enough_pixels:
            # Faces are for a vertex that no pixel reaches. Extreme pixels need averaging only if they are noisy.
            reach = np.diag(np.linalg.solve(vertices, self._purest(vertices)))
            sigmas = frame.sigmas(np.linalg.inv(vertices))
            purest, vertices = self._purest(self.extremes), vertices.copy()
            for index in np.flatnonzero(reach >= (1 + sigmas if by_faces else 1 - 2 * sigmas)):
                near = np.linalg.norm(frame.points - purest[:, [index]], axis=0) < np.sqrt(len(frame.axes)) + 1
                vertices[:, index] = frame.points[:, near].mean(axis=1) if near.any() else purest[:, index]
                support[index] = int(near.sum()) or SOURCE_PIXELS
        return vertices, support

    def _purest(self, vertices: Floats) -> Floats:
        points = self.frame.points
        weights = np.linalg.solve(vertices, points)
        return np.column_stack([points[:, most_extreme(row, SOURCE_PIXELS)].mean(axis=1) for row in weights])


class Faces:
    """A cloud as a simplex of ``rank`` common materials, and some ``rare`` ones."""

    def __init__(self, cloud: Cloud) -> None:
        self.common, self._rows, self.rare = without_rare(cloud)
        self.rank = max(self.common.signal_rank, 1)
        self._simplexes: dict[int, Simplex] = {}

    def suit(self, count: int) -> bool:
        """Whether so many materials leave nothing but noise, or very little."""
        cloud, common = self.common, min(count, self.rank)
        strengths, bands = cloud.white_axes[0], len(cloud.mean)
        stand_clear = common < bands and strengths[common - 1] > CLEAR_GAP * max(strengths[common], 1)
        if bands >= FEWEST_BANDS_FOR_NOISE:
            return cloud.follows_model(common) or (bool(stand_clear) and self._simplex(common).holds)
        # In few bands, whatever is left looks like noise, and dark water like shade. So more evidence is needed.
        is_level = common == self.rank <= bands - 2
        if count > self.rank + len(self.rare) or not (is_level or stand_clear):
            return False
        simplex = self._simplex(common)
        return simplex.frame.fixed and simplex.has_enough_pixels and simplex.holds

    def rank_is_count(self) -> bool:
        """Whether each component above the noise is a material, and none is a way in which a material varies."""
        ends_clearly = bool(self.common.white_axes[0][self.rank - 1] > CLEAR_OF_NOISE * self.common.noise_edge)
        return self.suit(self.rank) and (ends_clearly or self._simplex(self.rank).holds)

    def find(self, count: int, random: np.random.Generator) -> Found:
        common = min(count, self.rank)
        simplex = self._simplex(common)
        frame, (vertices, support) = simplex.frame, simplex.placed()
        runs = {tuple(np.sort(inflate(frame.points, pick_vertices(frame.points, random)))) for _ in range(RIVAL_STARTS)}
        starts = (frame.points[:, list(rows)] for rows in sorted(runs))
        others = [start for start in starts if np.linalg.cond(start) < 1e13 and (start != simplex.extremes).any()]
        outcomes = [vertices, *(Simplex(frame, start).placed()[0] for start in others)]

        lengths = np.linalg.norm(frame.points, axis=0)
        weights = np.linalg.solve(vertices, frame.points) / (1 if frame.fixed else lengths + np.median(lengths))
        size = min(SOURCE_PIXELS, 1 + len(self.common) // 200)
        members = [self._rows[most_extreme(row, size)] for row in weights]
        faint = faint_endmembers(self.common, common, count, size)
        further = [*self.rare, *((spectrum, self._rows[rows]) for spectrum, rows in faint)][: count - common]
        spectra = [np.vstack([frame.spectra(outcome), *(spectrum for spectrum, _ in further)]) for outcome in outcomes]
        members += [pixels for _, pixels in further]
        support += [len(pixels) for _, pixels in further]
        return Found(spectra[0], members, spectra[1:], support=support, method="VCA and the faces of the simplex")

    def _simplex(self, count: int) -> Simplex:
        if count not in self._simplexes:
            frame = Frame(self.common, count, self.common.has_fixed_brightness(count))
            self._simplexes[count] = Simplex(frame, frame.points[:, np.sort(largest_simplex(frame.points))])
        return self._simplexes[count]


@dataclass(frozen=True, kw_only=True)
class SimplexFaces(Extractor):
    """The simplex whose faces fit the pixels, for scenes that follow the mixing model down to their noise.

    Each face moves until the pixels beyond it overshoot by what noise explains. A face rests on all the pixels that
    lack one material, so no pixel needs to be pure. Rare materials are found apart, as small groups of like pixels.
    """

    def find(self, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
        clean, kept = cleaned(cloud)
        return Faces(clean).find(count, random).in_rows(kept)
