"""The smallest simplex that holds the pixels, for scenes in which none is pure."""

from dataclasses import dataclass

import numpy as np

from unmix.endmembers.base import Extractor
from unmix.endmembers.cloud import Cloud, Found, most_extreme
from unmix.endmembers.facets import SOURCE_PIXELS, Frame, are_trustworthy, face_support, fit_faces
from unmix.endmembers.outliers import cleaned
from unmix.endmembers.pure_pixels import largest_simplex
from unmix.endmembers.rare import faint_endmembers
from unmix.utils.arrays import Floats

CLEAR_OF_NOISE = 1.15
SOFTEST_FACE = 0.1
SOFTNESS = (0.03, 0.01, 0.003, 0.001)
MOST_PIXELS = 10_000


@dataclass(frozen=True, kw_only=True)
class MinimumVolume(Extractor):
    """The smallest simplex that holds the pixels, for scenes in which none is pure.

    It maximises the likelihood of pixels that fill a simplex evenly, and are blurred by noise. This is Craig's (1994)
    criterion with soft faces, which harden in steps down to the noise.
    """

    def find(self, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
        clean, kept = cleaned(cloud)
        # Along a direction of pure noise, the smallest simplex is flat, and its vertices can lie anywhere.
        clear = min(count, max(2, int((clean.white_axes[0] > CLEAR_OF_NOISE * clean.noise_edge).sum())))
        frame = Frame(clean, clear, fixed_brightness=True)
        points = frame.points[:, :: -(-len(clean) // MOST_PIXELS)]
        vertices = extremes = frame.points[:, largest_simplex(frame.points)]
        for softness in SOFTNESS:
            sigmas = frame.sigmas(np.linalg.inv(vertices))
            vertices = _shrink_wrap(points, vertices, np.maximum(sigmas, softness))
            if (sigmas >= softness).all():
                break
        if clean.follows_model(clear):
            # In strong noise the likelihood is nearly flat, and the extreme pixels are the safer start.
            fitted = (fit_faces(frame, start) for start in (vertices, extremes))
            otherwise = vertices if frame.sigmas(np.linalg.inv(vertices)).max() < SOFTEST_FACE else extremes
            vertices = next((faces for faces in fitted if are_trustworthy(frame, faces, least_reach=0.35)), otherwise)
        weights = np.linalg.solve(vertices, frame.points)
        found = [*zip(frame.spectra(vertices), (most_extreme(row, SOURCE_PIXELS) for row in weights), strict=True)]
        found += faint_endmembers(clean, clear, count, SOURCE_PIXELS)
        support = face_support(frame, vertices) + [len(pixels) for _, pixels in found[clear:]]
        spectra, members = np.array([spectrum for spectrum, _ in found]), [kept[pixels] for _, pixels in found]
        return Found(spectra, members, support=support)


def _shrink_wrap(points: Floats, vertices: Floats, sigmas: Floats) -> Floats:
    from scipy.optimize import minimize
    from scipy.special import log_ndtr

    count, pixels = points.shape
    weights = np.linalg.solve(vertices, points)

    def mixer(parameters: Floats) -> Floats:
        """Columns that sum to one keep the weights' sum."""
        change = parameters.reshape(count, count)
        return np.asarray(np.eye(count) + change - change.mean(axis=0))

    def cost(parameters: Floats) -> tuple[float, Floats]:
        matrix = mixer(parameters)
        depth = matrix @ weights / sigmas[:, None]
        near = depth < 5
        inside, pull = log_ndtr(depth[near]), np.zeros(depth.shape)
        pull[near] = np.exp(-(depth[near] ** 2) / 2 - inside) / np.sqrt(2 * np.pi)
        slope = -np.linalg.pinv(matrix).T - (pull / sigmas[:, None]) @ weights.T / pixels
        return -np.linalg.slogdet(matrix)[1] - inside.sum() / pixels, (slope - slope.mean(axis=0)).ravel()

    # The bounds keep a first, long step from turning the simplex inside out.
    bounds = [(-0.45, 0.45)] * count**2
    best = minimize(cost, np.zeros(count**2), jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 200})
    return np.asarray(vertices @ np.linalg.inv(mixer(best.x)))
