"""Find endmembers as the vertices of the smallest simplex that holds the pixels, for scenes in which none is pure.

`face_fitting.py` explains the frame, and what *vertices* and *weights* are.
"""

from dataclasses import dataclass

import numpy as np

from unmix.endmembers.cloud import Cloud, most_extreme
from unmix.endmembers.extractor import Extractor, Found
from unmix.endmembers.refining.face_fitting import SOURCE_PIXELS, Frame, are_trustworthy, face_support, fit_faces
from unmix.endmembers.refining.outliers import without_outliers
from unmix.endmembers.refining.rare import faint_endmembers
from unmix.endmembers.vca import largest_simplex
from unmix.prepare.pixel_sample import thin_rows
from unmix.utils.arrays import Floats

CLEAR_OF_NOISE = 1.15  # a component gets a vertex if it has this many times the largest power of pure noise
SOFTNESS_STEPS = (0.03, 0.01, 0.003, 0.001)  # the blur of the faces, as a weight, unless the noise is larger
SOFTEST_FACE = 0.1  # with this much noise in a weight, the smallest simplex is not trusted
LEAST_REACH = 0.35  # some pixel must hold this much of each vertex, or fitted faces are not trusted
MOST_PIXELS = 10_000  # in the likelihood
DEEP_INSIDE = 5  # sigmas. A pixel that lies deeper inside a face does not pull on it.
LARGEST_CHANGE = 0.45  # of a parameter. The bound keeps a first, long step from turning the simplex inside out.


@dataclass(frozen=True, kw_only=True)
class MinimumVolume(Extractor):
    """The smallest simplex that holds the pixels, for scenes in which none is pure.

    It maximises the likelihood of pixels that fill a simplex evenly, and are blurred by noise. This is Craig's (1994)
    criterion with soft faces, which harden in steps down to the noise.
    """

    def find(self, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
        """Fit the simplex in the components that stand above the noise, and add faint endmembers for any others."""
        clean_cloud, kept_rows = without_outliers(cloud)
        # Along a direction of pure noise, the smallest simplex is flat, and its vertices can lie anywhere.
        is_clear = clean_cloud.white_axes.eigenvalues > CLEAR_OF_NOISE * clean_cloud.noise_edge
        vertex_count = min(count, max(2, int(is_clear.sum())))

        frame = Frame(clean_cloud, vertex_count, fixed_brightness=True)
        extremes = frame.points[:, largest_simplex(frame.points)]
        vertices = _smallest_simplex(frame, extremes)
        if clean_cloud.follows_model(vertex_count):
            vertices = _refine_by_faces(frame, vertices, extremes)

        spectra = list(frame.spectra(vertices))
        members = [most_extreme(vertex_weights, SOURCE_PIXELS) for vertex_weights in frame.weights(vertices)]
        support = face_support(frame, vertices)
        for faint in faint_endmembers(clean_cloud, range(vertex_count, count), SOURCE_PIXELS):
            spectra.append(faint.spectrum)
            members.append(faint.rows)
            support.append(len(faint.rows))
        return Found(np.array(spectra), members, support=support).in_rows(kept_rows)


def _smallest_simplex(frame: Frame, vertices: Floats) -> Floats:
    """Fit the simplex again and again from the given start, with ever harder faces, down to the noise."""
    points = thin_rows(frame.points.T, MOST_PIXELS).T
    for softness in SOFTNESS_STEPS:
        sigmas = frame.sigmas(np.linalg.inv(vertices))
        vertices = _maximise_likelihood(points, vertices, np.maximum(sigmas, softness))
        if (sigmas >= softness).all():
            break
    return vertices


def _refine_by_faces(frame: Frame, smallest: Floats, extremes: Floats) -> Floats:
    """Fit the faces, from the smallest simplex or else from the extreme pixels. If both fail, return one of those."""
    for start in (smallest, extremes):
        vertices = fit_faces(frame, start)
        if are_trustworthy(frame, vertices, LEAST_REACH):
            return vertices
    if frame.sigmas(np.linalg.inv(smallest)).max() < SOFTEST_FACE:
        return smallest
    # In strong noise the likelihood is nearly flat, and the extreme pixels are safer.
    return extremes


def _maximise_likelihood(points: Floats, vertices: Floats, sigmas: Floats) -> Floats:
    """Return the most likely vertices near the given ones, if each face is blurred by its sigma."""
    from scipy.optimize import minimize

    count = len(points)
    weights = np.linalg.solve(vertices, points)
    optimum = minimize(
        _cost_and_gradient,
        np.zeros(count**2),
        args=(weights, sigmas),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-LARGEST_CHANGE, LARGEST_CHANGE)] * count**2,
        options={"maxiter": 200},
    )
    return np.asarray(vertices @ np.linalg.inv(_weight_transform(optimum.x, count)))


def _cost_and_gradient(parameters: Floats, weights: Floats, sigmas: Floats) -> tuple[float, Floats]:
    """Return the pixels' mean negative log likelihood after `_weight_transform`, and its gradient.

    The cost is the logarithm of the simplex's volume, plus a penalty for pixels that lie near or beyond a face.
    """
    from scipy.special import log_ndtr

    count, pixel_count = weights.shape
    transform = _weight_transform(parameters, count)
    depths = transform @ weights / sigmas[:, None]
    is_near = depths < DEEP_INSIDE
    log_chance_inside = log_ndtr(depths[is_near])
    cost = -np.linalg.slogdet(transform).logabsdet - log_chance_inside.sum() / pixel_count

    pulls = np.zeros(depths.shape)
    pulls[is_near] = np.exp(-(depths[is_near] ** 2) / 2 - log_chance_inside) / np.sqrt(2 * np.pi)
    gradient = -np.linalg.pinv(transform).T - (pulls / sigmas[:, None]) @ weights.T / pixel_count
    return cost, (gradient - gradient.mean(axis=0)).ravel()


def _weight_transform(parameters: Floats, count: int) -> Floats:
    """Return the (count, count) matrix from old weights to new ones. Its columns sum to one, so it keeps their sum."""
    change = parameters.reshape(count, count)
    return np.asarray(np.eye(count) + change - change.mean(axis=0))
