"""Placing a simplex by its faces, for scenes that follow the mixing model down to the noise.

A vertex rests on a few noisy pixels, but a face on all those that lack one material. So faces are far
better known than vertices, and they meet at the right place even where no pixel is pure.
"""

import numpy as np

from unmix.endmembers.cloud import Cloud
from unmix.utils.arrays import Bools, Floats

ROUNDS = 60
# For pixels that all lie on a face, and for pixels spread evenly inside it, once noise has blurred them:
MEAN_OVERSHOOT = (0.798, 0.627)  # how far out those beyond the face are, in sigmas
INSIDE_PER_BEYOND = (0.315, 4.81)  # how many lie one to three sigmas inside, for each one beyond
FARTHEST_OVERSHOOT = 5.0
NEAR_FACE = 0.05
CROWDED_FACE = 0.03  # of the pixels
SOURCE_PIXELS = 5


class Frame:
    """Whitened coordinates in which pixels are linear combinations of ``count`` vertices.

    Where brightness is fixed, the last coordinate is a constant, which makes the weights sum to one.
    Whatever structure the vertices leave unexplained is taken to blur the faces as noise does.
    """

    def __init__(self, cloud: Cloud, count: int, fixed_brightness: bool) -> None:
        blur = np.sqrt(max(1, cloud.white_axes[0][count:].max(initial=0) / cloud.noise_edge))
        self.noise, self.fixed = cloud.noise * blur, fixed_brightness
        if fixed_brightness:
            self.centre, self.axes = cloud.mean, cloud.white_centred_axes[1][: count - 1]
        else:
            self.centre, self.axes = np.zeros_like(cloud.mean), cloud.white_axes[1][:count]
        self.points = self.coordinates(cloud.pixels)
        self.black = min(0.0, 2 * float(cloud.pixels.mean(axis=1).min()))

    def coordinates(self, spectra: Floats) -> Floats:
        """(count, spectra)."""
        weights = self.axes / self.noise
        points = weights @ spectra.T - (weights @ self.centre)[:, None]
        return np.vstack([points, np.ones(len(spectra))]) if self.fixed else points

    def spectra(self, vertices: Floats) -> Floats:
        if self.fixed:
            vertices = vertices[:-1] / vertices[-1]
        return np.asarray(vertices.T @ self.axes * self.noise + self.centre)

    def sigmas(self, unmixer: Floats) -> Floats:
        """The noise in each weight."""
        return np.asarray(np.linalg.norm(unmixer[:, : len(self.axes)], axis=1))


def fit_faces(frame: Frame, vertices: Floats) -> Floats:
    """Move each face until the pixels beyond it overshoot by what noise explains, all along it."""
    count = len(vertices)
    for _ in range(ROUNDS):
        unmixer = np.linalg.inv(vertices)
        weights, sigmas = unmixer @ frame.points, frame.sigmas(unmixer)
        # Entry (i, j) is where face i should cross the edge from vertex j, as a weight of material i.
        crossing = np.zeros((count, count))
        noise = unmixer[:, : len(frame.axes)] @ unmixer[:, : len(frame.axes)].T
        for face, sigma in enumerate(sigmas):
            beyond = np.compress(weights[face] < 0, weights, axis=1)
            inside = np.count_nonzero(np.abs(weights[face] - 2 * sigma) < sigma)
            expected = sigma * np.interp(inside / max(beyond.shape[1], 1), INSIDE_PER_BEYOND, MEAN_OVERSHOOT)
            overshoot = np.maximum(beyond[face], -FARTHEST_OVERSHOOT * sigma) + expected
            # Where on the face each pixel lies, free of the noise that carried it across.
            place = np.maximum(beyond - np.outer(noise[face] / sigma**2, beyond[face]), 0)
            # Half a pixel on the face at each vertex draws in a face that no pixel reaches.
            pull = place @ overshoot + 0.5 * expected
            crossing[face] = np.linalg.solve(place @ place.T + 0.5 * np.eye(count), pull)
            crossing[face, face] = 0
        correction = np.eye(count) - np.clip(1.5 * crossing, -0.3 / count, 0.3 / count)
        vertices = vertices @ np.linalg.inv(correction)
        vertices = vertices / vertices[-1] if frame.fixed else vertices
        if (np.abs(crossing) < 0.02 * sigmas[:, None]).all():
            break
    return vertices


def at_faces(frame: Frame, vertices: Floats) -> Bools:
    """(faces, pixels): which pixels lie at the face opposite each vertex."""
    unmixer = np.linalg.inv(vertices)
    return np.asarray(unmixer @ frame.points < NEAR_FACE + frame.sigmas(unmixer)[:, None])


def face_support(frame: Frame, vertices: Floats) -> list[int]:
    """For each vertex, how many pixels lie at the faces that meet in it."""
    near = at_faces(frame, vertices)
    return [int(np.delete(near, index, axis=0).any(axis=0).sum()) for index in range(len(near))]


def are_trustworthy(frame: Frame, vertices: Floats, least_reach: float) -> bool:
    """A face that few pixels touch, or that is lost in noise, can carry its vertices far from any pixel.

    A vertex's reach is its weight in the pixel that comes closest to it. Where brightness is free, a vertex has
    no length of its own, so that is its share of the pixel's signal.
    """
    weights = np.linalg.solve(vertices, frame.points)
    if not frame.fixed:
        weights *= np.linalg.norm(vertices, axis=0)[:, None]
        weights /= np.maximum(np.abs(weights).sum(axis=0), 1e-300)
    reach = weights.max(axis=1).min()
    darker_than_black = frame.spectra(vertices).mean(axis=1).min() < frame.black
    crowded = at_faces(frame, vertices).mean(axis=1).min() >= CROWDED_FACE
    return bool(reach > least_reach and crowded and not darker_than_black)
