"""The default extractor: VCA, then the refinement that suits the scene."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unmix.core.arrays import Floats, Ints
from unmix.endmembers.averaging import typical_spectra
from unmix.endmembers.cloud import Cloud, Found, most_extreme
from unmix.endmembers.facets import Frame, fit_faces, least_crowded_face
from unmix.endmembers.outliers import cleaned
from unmix.endmembers.pure_pixels import inflate
from unmix.endmembers.rare import purest_of_group, rare_groups
from unmix.endmembers.selection import Arena
from unmix.endmembers.vca import pick_vertices

STARTS = 4
SOURCE_PIXELS = 5
PIXELS_PER_FACE = 100  # with fewer, the extreme pixels are a better guide than the faces
CROWDED_FACE = 0.03  # of the pixels
CLEAR_GAP = 200  # in power, from the weakest material to the strongest misfit. Real scenes have under 30.
SHARP_FACE = 0.02  # blur, in abundance
LEAST_REACH = 0.6  # the purest pixel's abundance
SHARED_MISFIT = 0.12


class Refinery:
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
        found = self.by_faces(count, random) or typical_spectra(Arena(self.clean, count), random)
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
        further = [*self.rare, *self._faint(common, count, size)][: count - common]
        spectra = [
            np.vstack([frame.spectra(vertices), *(spectrum for spectrum, _ in further)]) for vertices in outcomes
        ]
        return Found(spectra[0], members + [pixels for _, pixels in further], spectra[1:])

    def _faint(self, first: int, last: int, size: int) -> Iterator[tuple[Floats, Ints]]:
        """For a count beyond what stands above the noise: the extreme pixels along the next components."""
        cloud, axes = self.common, self.common.white_axes[1]
        for index in range(first, last):
            scores = cloud.pixels @ (axes[index] / cloud.noise)
            pixels = most_extreme(scores * np.sign((scores**3).sum()), size)
            mean = cloud.pixels[pixels].mean(axis=0) / cloud.noise
            yield mean @ axes[: index + 1].T @ axes[: index + 1] * cloud.noise, self.common_rows[pixels]


def _place(frame: Frame, start: Floats) -> Floats:
    """Move a simplex of extreme pixels to where its faces say, if they are well enough defined."""
    count, pixels = frame.points.shape
    if count == 1:
        return np.asarray(frame.points.mean(axis=1, keepdims=True))
    vertices = start
    if pixels >= PIXELS_PER_FACE * count:
        fitted = fit_faces(frame, start)
        reach = np.linalg.solve(fitted, frame.points).max(axis=1)
        # A face that few pixels touch, or that is lost in noise, can carry its vertices far off.
        if least_crowded_face(frame, fitted) >= CROWDED_FACE and reach.min() > LEAST_REACH:
            vertices = fitted
    if frame.fixed:
        return vertices
    # Faces give only directions. Each length is what makes the pixels' brightness as even as can be.
    weights = np.linalg.solve(vertices, frame.points)
    shrink = np.clip(np.linalg.lstsq(weights.T, np.ones(pixels))[0], 0.2, 5)
    return np.asarray(vertices / shrink * (shrink @ weights).mean())


def refined(cloud: Cloud, count: int, random: np.random.Generator) -> Found:
    return Refinery(cloud).extract(count, random)
