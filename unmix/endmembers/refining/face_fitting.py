"""Place a simplex by its faces, in a scene that follows the mixing model down to its noise.

A vertex rests on a few noisy pixels, but a face rests on all the pixels that lack one material. So faces are far
better known than vertices, and they meet at the right place even where no pixel is pure.

Here, *vertices* are a (count, count) matrix with a vertex in each column. Its inverse, the *unmixer*, turns points
into (count, pixels) weights. Face i lies opposite vertex i, and is where weight i is zero.
"""

import numpy as np

from unmix.endmembers.cloud import Cloud
from unmix.utils.arrays import Bools, Floats

SOURCE_PIXELS = 5  # the purest pixels, which are listed as an endmember's origin

MOST_ROUNDS = 60  # of moving the faces
STEP_GAIN = 1.5  # a face moves this many times the estimate of how far it is off
LONGEST_STEP = 0.3  # as a weight, shared among the vertices
SETTLED_SIGMAS = 0.02  # the fit ends when no face is off by more than this

# Noise carries some pixels beyond a face. Each pair of values is for two cases: the pixels all lie on the face, or
# they are spread evenly inside it.
MEAN_OVERSHOOT = (0.798, 0.627)  # how far out the pixels beyond the face are, in sigmas
INSIDE_PER_BEYOND = (0.315, 4.81)  # how many pixels lie one to three sigmas inside, for each one beyond
FARTHEST_OVERSHOOT = 5.0  # in sigmas. A pixel that lies farther out counts as if it lay here.

NEAR_FACE = 0.05  # a pixel is at a face if its weight is less than this, plus the noise
CROWDED_FACE = 0.03  # the least share of the pixels that lie at a trustworthy face


class Frame:
    """Whitened coordinates in which pixels are linear combinations of ``count`` vertices.

    Attributes
    ----------
    points : ndarray
        The (count, pixels) coordinates of the cloud.
    has_fixed_brightness : bool
        If true, the last coordinate is a constant, which makes the weights sum to one.
    noisy_dimensions : int
        The number of coordinates without that constant. Each has a noise of 1.
    black : float
        The lowest mean value that a spectrum can plausibly have: zero, or less if some pixels are negative.
    """

    def __init__(self, cloud: Cloud, count: int, fixed_brightness: bool) -> None:
        # Whatever structure the vertices leave unexplained is taken to blur the faces as noise does.
        strongest_misfit = cloud.white_axes.eigenvalues[count:].max(initial=0)
        blur = np.sqrt(max(1, strongest_misfit / cloud.noise_edge))
        self._noise = cloud.noise * blur

        self.has_fixed_brightness = fixed_brightness
        if fixed_brightness:
            self._centre = cloud.mean
            self._axes = cloud.white_centred_axes.directions[: count - 1]
        else:
            self._centre = np.zeros_like(cloud.mean)
            self._axes = cloud.white_axes.directions[:count]
        self.noisy_dimensions = len(self._axes)
        self.points = self._coordinates(cloud.pixels)
        darkest_pixel = float(cloud.pixels.mean(axis=1).min())
        self.black = min(0.0, 2 * darkest_pixel)

    def _coordinates(self, pixels: Floats) -> Floats:
        """Convert (pixels, bands) values to (count, pixels) points."""
        projection = self._axes / self._noise
        points = projection @ pixels.T - (projection @ self._centre)[:, None]
        if self.has_fixed_brightness:
            return np.vstack([points, np.ones(len(pixels))])
        return np.asarray(points)

    def spectra(self, vertices: Floats) -> Floats:
        """Convert vertices to (count, bands) spectra."""
        if self.has_fixed_brightness:
            vertices = vertices[:-1] / vertices[-1]
        return np.asarray(vertices.T @ self._axes * self._noise + self._centre)

    def weights(self, vertices: Floats) -> Floats:
        """Return the (count, pixels) weights of the vertices in each pixel. They are negative beyond a face."""
        return np.asarray(np.linalg.solve(vertices, self.points))

    def sigmas(self, unmixer: Floats) -> Floats:
        """Return the standard deviation that noise gives each of the (count,) weights."""
        return np.asarray(np.linalg.norm(unmixer[:, : self.noisy_dimensions], axis=1))


def fit_faces(frame: Frame, vertices: Floats) -> Floats:
    """Move each face until, all along it, the pixels beyond it overshoot by what noise explains."""
    count = len(vertices)
    longest_step = LONGEST_STEP / count
    for _ in range(MOST_ROUNDS):
        unmixer = np.linalg.inv(vertices)
        weights = unmixer @ frame.points
        sigmas = frame.sigmas(unmixer)
        noisy_part = unmixer[:, : frame.noisy_dimensions]
        noise_covariance = noisy_part @ noisy_part.T

        # Entry (i, j) is where face i should cross the edge from vertex j, as a weight of material i.
        crossings = np.zeros((count, count))
        for face in range(count):
            crossings[face] = _face_crossings(face, weights, sigmas[face], noise_covariance[face])

        correction = np.eye(count) - np.clip(STEP_GAIN * crossings, -longest_step, longest_step)
        vertices = vertices @ np.linalg.inv(correction)
        if frame.has_fixed_brightness:
            vertices = vertices / vertices[-1]
        if (np.abs(crossings) < SETTLED_SIGMAS * sigmas[:, None]).all():
            break
    return vertices


def _face_crossings(face: int, weights: Floats, sigma: float, noise_covariance: Floats) -> Floats:
    """Estimate how far one face is off at each vertex, by regressing the pixels' overshoot on their place on it.

    ``sigma`` is the noise in this face's weight, and ``noise_covariance`` is its covariance with that of each weight.
    """
    count = len(weights)
    beyond = np.compress(weights[face] < 0, weights, axis=1)
    pixels_inside = np.count_nonzero(np.abs(weights[face] - 2 * sigma) < sigma)
    inside_per_beyond = pixels_inside / max(beyond.shape[1], 1)
    expected_overshoot = sigma * np.interp(inside_per_beyond, INSIDE_PER_BEYOND, MEAN_OVERSHOOT)
    # Weights beyond the face are negative, so this is zero on average if the face is in the right place.
    offsets = np.maximum(beyond[face], -FARTHEST_OVERSHOOT * sigma) + expected_overshoot
    # Where on the face each pixel lies, without the noise that carried it across.
    places = np.maximum(beyond - np.outer(noise_covariance / sigma**2, beyond[face]), 0)

    # Half a pixel is imagined on the face at each vertex. That draws in a face that no pixel reaches.
    normal_matrix = places @ places.T + 0.5 * np.eye(count)
    right_side = places @ offsets + 0.5 * expected_overshoot
    crossings: Floats = np.linalg.solve(normal_matrix, right_side)
    crossings[face] = 0
    return crossings


def are_trustworthy(frame: Frame, vertices: Floats, least_reach: float) -> bool:
    """Tell whether the pixels bear out a simplex that was placed by its faces.

    A face that few pixels touch, or that is lost in noise, can carry its vertices far from any pixel. A vertex's
    *reach* is its weight in the pixel that comes closest to it.
    """
    weights = frame.weights(vertices)
    if not frame.has_fixed_brightness:
        # A vertex has no length of its own then, so its weight is taken as its share of the pixel's signal.
        weights *= np.linalg.norm(vertices, axis=0)[:, None]
        weights /= np.maximum(np.abs(weights).sum(axis=0), 1e-300)
    all_are_reached = weights.max(axis=1).min() > least_reach
    all_are_crowded = _is_at_face(frame, vertices).mean(axis=1).min() >= CROWDED_FACE
    any_is_below_black = frame.spectra(vertices).mean(axis=1).min() < frame.black
    return bool(all_are_reached and all_are_crowded and not any_is_below_black)


def face_support(frame: Frame, vertices: Floats) -> list[int]:
    """Count, for each vertex, the pixels that lie at the faces that meet in it."""
    is_at_face = _is_at_face(frame, vertices)
    support = []
    for vertex in range(len(is_at_face)):
        is_at_adjoining_face = np.delete(is_at_face, vertex, axis=0).any(axis=0)
        support.append(int(is_at_adjoining_face.sum()))
    return support


def _is_at_face(frame: Frame, vertices: Floats) -> Bools:
    """Tell, as (faces, pixels), which pixels lie at each face."""
    unmixer = np.linalg.inv(vertices)
    return np.asarray(unmixer @ frame.points < NEAR_FACE + frame.sigmas(unmixer)[:, None])
