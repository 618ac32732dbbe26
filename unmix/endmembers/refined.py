"""The default extractor: VCA, then the refinement that suits the scene."""

from dataclasses import dataclass, replace

import numpy as np

from unmix.core.arrays import Floats
from unmix.endmembers.averaging import typical_spectra
from unmix.endmembers.base import Extractor
from unmix.endmembers.cloud import Cloud, Found, most_extreme
from unmix.endmembers.facets import CROWDED_FACE, Frame, are_trustworthy, fit_faces, least_crowded_face
from unmix.endmembers.outliers import FEWEST_PIXELS, cleaned
from unmix.endmembers.pure_pixels import Nfindr, inflate
from unmix.endmembers.rare import faint_endmembers, purest_of_group, rare_groups
from unmix.endmembers.selection import Subspace
from unmix.endmembers.vca import pick_vertices

STARTS = 4
SOURCE_PIXELS = 5
PIXELS_PER_FACE = 100  # with fewer, the extreme pixels are a better guide than the faces
CLEAR_GAP = 200  # in power, from the weakest material to the strongest misfit. Real scenes have under 30.
SHARP_FACE = 0.02  # blur, in abundance
SHARED_MISFIT = 0.12


class CleanCloud:
    """A cloud without its spikes and hot pixels, split into common materials and rare ones."""

    def __init__(self, cloud: Cloud) -> None:
        self.clean, self.kept = cleaned(cloud)
        groups = rare_groups(self.clean)
        is_common = np.ones(len(self.clean), bool)
        for group in groups:
            is_common[group] = False
        self.common_rows = np.flatnonzero(is_common)
        self.common = Cloud(self.clean.pixels[is_common], cloud.noise) if groups else self.clean
        axes, self.rare = self.common.white_axes[1][: self.common.signal_rank], []
        for group in groups:
            spectrum, purest, shared = purest_of_group(self.clean, group, axes)
            if shared > SHARED_MISFIT:
                self.rare.append((spectrum, purest))
                beyond = spectrum / cloud.noise - spectrum / cloud.noise @ axes.T @ axes
                axes = np.vstack([axes, beyond / np.linalg.norm(beyond)])

    def extract(self, count: int, random: np.random.Generator) -> Found:
        if len(self.clean) < FEWEST_PIXELS:  # in a small table, one spectrum may be the only pure one
            return Nfindr().find(self.clean, count, random)
        found = self.by_faces(count, random) or typical_spectra(Subspace(self.clean, count), random)
        return replace(found, members=[self.kept[group] for group in found.members])

    def by_faces(self, count: int, random: np.random.Generator, strict: bool = False) -> Found | None:
        """The endmembers of a scene that follows the mixing model closely, if this one does.

        ``strict`` also asks that the pixels crowd on every face, as they do where each vertex is a material.
        """
        cloud = self.common
        common = min(count, max(cloud.signal_rank, 1))
        exact, strengths = cloud.follows_model(common), cloud.white_axes[0]
        if not exact and strengths[common - 1] < CLEAR_GAP * strengths[common]:
            return None
        frame = Frame(cloud, common, cloud.has_fixed_brightness(common))
        runs = (inflate(frame.points, np.concatenate(pick_vertices(frame.points, random))) for _ in range(STARTS))
        starts = [frame.points[:, list(rows)] for rows in sorted({tuple(sorted(run)) for run in runs})]
        starts = sorted(
            (start for start in starts if np.linalg.cond(start) < 1e13), key=lambda start: -np.linalg.slogdet(start)[1]
        )
        if not starts or not (exact or frame.sigmas(np.linalg.inv(starts[0])).max() < SHARP_FACE):
            return None
        outcomes = [_place(frame, start) for start in starts]
        if common > 1 and (strict or not exact) and least_crowded_face(frame, outcomes[0]) < CROWDED_FACE:
            return None

        lengths = np.linalg.norm(frame.points, axis=0)
        weights = np.linalg.solve(outcomes[0], frame.points) / (1 if frame.fixed else lengths + np.median(lengths))
        size = min(SOURCE_PIXELS, 1 + len(cloud) // 200)
        members = [self.common_rows[most_extreme(row, size)] for row in weights]
        faint = [(spectrum, self.common_rows[rows]) for spectrum, rows in faint_endmembers(cloud, common, count, size)]
        further = [*self.rare, *faint][: count - common]
        spectra = [
            np.vstack([frame.spectra(vertices), *(spectrum for spectrum, _ in further)]) for vertices in outcomes
        ]
        return Found(spectra[0], members + [pixels for _, pixels in further], spectra[1:])


def _place(frame: Frame, start: Floats) -> Floats:
    """Move a simplex of extreme pixels to where its faces say, or to its pure pixels where it has some."""
    count, pixels = frame.points.shape
    if count == 1:
        return np.asarray(frame.points.mean(axis=1, keepdims=True))
    vertices = start
    if pixels >= PIXELS_PER_FACE * count:
        if are_trustworthy(frame, fitted := fit_faces(frame, start)):
            vertices = fitted
        if frame.fixed:
            # Faces are for a vertex that no pixel reaches. Extreme pixels need averaging only if they are noisy.
            reach = np.diag(np.linalg.solve(vertices, _purest(frame, vertices)))
            sigmas = frame.sigmas(np.linalg.inv(vertices))
            least = 1 - 2 * sigmas if vertices is start else 1 + sigmas
            vertices = np.where(reach >= least, _centred(frame, _purest(frame, start)), vertices)
    if frame.fixed:
        return vertices
    # Faces give only directions. Each length is what makes the pixels' brightness as even as can be.
    weights = np.linalg.solve(vertices, frame.points)
    shrink = np.clip(np.linalg.lstsq(weights.T, np.ones(pixels))[0], 0.2, 5)
    return np.asarray(vertices / shrink * (shrink @ weights).mean())


def _purest(frame: Frame, vertices: Floats) -> Floats:
    weights = np.linalg.solve(vertices, frame.points)
    return np.column_stack([frame.points[:, most_extreme(row, SOURCE_PIXELS)].mean(axis=1) for row in weights])


def _centred(frame: Frame, vertices: Floats) -> Floats:
    """The mean of the pixels that lie within noise of each vertex."""
    radius = np.sqrt(len(frame.axes)) + 1
    centres = vertices.copy()
    for centre in centres.T:
        if (near := np.linalg.norm(frame.points - centre[:, None], axis=0) < radius).any():
            centre[:] = frame.points[:, near].mean(axis=1)
    return centres


@dataclass(frozen=True, kw_only=True)
class Refined(Extractor):
    """The default: VCA, then the refinement that suits the scene.

    Where the scene follows the mixing model, vertices are placed by the faces of its simplex. Where materials vary,
    each endmember is the mean of its pure pixels.

    Parameters
    ----------
    seed : int
        For random starts, and for the draws that describe each endmember's spread.
    """

    def find(self, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
        return CleanCloud(cloud).extract(count, random)
