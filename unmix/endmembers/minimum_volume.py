"""The smallest simplex that holds the pixels, for scenes in which none is pure."""

import numpy as np

from unmix.core.arrays import Floats
from unmix.endmembers.cloud import Cloud, Found, most_extreme
from unmix.endmembers.facets import Frame, fit_faces
from unmix.endmembers.outliers import cleaned
from unmix.endmembers.pure_pixels import inflate, successive_projections

SOFTNESS = (0.03, 0.01, 0.003, 0.001)
SOURCE_PIXELS = 5
MOST_PIXELS = 10_000


def minimum_volume(cloud: Cloud, count: int, random: np.random.Generator) -> Found:
    """Maximise the likelihood of pixels that fill a simplex evenly, and are blurred by noise.

    This is Craig's (1994) criterion with soft faces, which harden in steps down to the noise.
    """
    clean, kept = cleaned(cloud)
    frame = Frame(clean, count, fixed_brightness=True)
    points = frame.points[:, :: -(-len(clean) // MOST_PIXELS)]
    vertices = frame.points[:, inflate(frame.points, successive_projections(frame.points.T, count))]
    for softness in SOFTNESS:
        sigmas = frame.sigmas(np.linalg.inv(vertices))
        vertices = _shrink_wrap(points, vertices, np.maximum(sigmas, softness))
        if (sigmas >= softness).all():
            break
    if clean.follows_model(count):
        vertices = fit_faces(frame, vertices)
    weights = np.linalg.solve(vertices, frame.points)
    return Found(frame.spectra(vertices), [kept[most_extreme(row, SOURCE_PIXELS)] for row in weights])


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
