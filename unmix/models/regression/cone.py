"""Measure a pixel's misfit to a library without solving for it, as its distance from the library's cone.

The *cone* holds all mixtures of the library's land, at any brightness. It is bounded on any number of bands, whereas
the span of the spectra holds every pixel once there are as many spectra as bands.
"""

from dataclasses import dataclass

import numpy as np

from unmix.kernels.radial import distances_from_cone
from unmix.models.base import TINY
from unmix.models.misfit import LEAST_MISFIT
from unmix.prepare.pixel_sample import thin_rows
from unmix.solver.least_squares import fit_mixtures
from unmix.utils.arrays import Floats

MOST_AXES = 10
USUAL_MISFIT = 0.05  # as a share of a pixel's brightness: what light, calibration and noise change in a mixture
BRIGHTEST_LAKE = 2.0  # as a multiple of the library's water

FACES = 24  # a multiple of four. Each costs time for every pixel.
PROBES = 300  # points around the cone, from which its faces are found
PROBE_SPREAD = 0.5  # as a share of a shape's length
MOST_SHAPES = 300  # that are fitted to the probes


@dataclass(frozen=True, eq=False)
class Cone:
    """A library's cone, as a box around its *shapes*, which are its spectra at unit length, and some of its faces.

    The box is close to the cone on many axes, and the faces on few. A pixel's misfit is its distance from the farther.

    Water has the shape of cloud and snow, so it only makes *room* for pixels that are about as dark as itself. The
    misfit of any other pixel is the same whether the library has water or not.
    """

    axes: Floats
    """(axes, bands) main directions of the land's shapes."""
    box: Floats
    """(axes, 5): the least and the most share of a pixel's length, the room below and above those, and the share of a
    coordinate that is fitted. That share is small if the library varies less along the axis than a usual misfit."""
    faces: Floats
    """(faces, axes + 1): the outward unit normals of planes that touch the cone, and minus the room beyond each."""
    lake_length: float = 1.0
    """The length of the brightest lake. The room shrinks from there, and is gone at twice that length."""

    @classmethod
    def around(cls, land: Floats, water: Floats, class_count: int) -> "Cone":
        """Find the cone of (spectra, bands) ``land`` in so many classes, with room for (spectra, bands) ``water``."""
        lengths = np.linalg.norm(land, axis=1, keepdims=True)
        shapes = np.unique((land / (lengths + TINY))[lengths[:, 0] > 0], axis=0)  # sorted, so the order has no effect
        axes = np.linalg.svd(shapes, full_matrices=False).Vh[: max(MOST_AXES, class_count)]
        points_away = axes @ shapes.sum(axis=0) < 0
        axes[points_away] *= -1
        corners = shapes @ axes.T
        lakes = BRIGHTEST_LAKE * water @ axes.T

        box = _box_around(corners, lakes, band_count=land.shape[1])
        normals = _main_faces(corners, _probes_around(corners, axes))
        faces = np.column_stack([normals, -(lakes @ normals.T).max(axis=0, initial=0)])
        if not lakes.any():
            return cls(axes, box, faces)
        return cls(axes, box, faces, lake_length=float(np.linalg.norm(lakes, axis=1).max()))

    @classmethod
    def of_box(cls, axes: Floats, ranges: Floats) -> "Cone":
        """Make the cone of a stored model that has only the (axes, 2) ranges of a box."""
        box = np.column_stack([ranges, np.zeros_like(ranges), np.ones(len(axes))])
        return cls(axes, box, faces=np.zeros((4, len(axes) + 1)))

    def squared_errors(self, coordinates: Floats, energy: Floats) -> Floats:
        """Return the squared misfits of pixels, from their (axes, pixels) coordinates and their squared lengths."""
        return distances_from_cone(coordinates, energy, self.box, self.faces, self.lake_length)

    def nearest(self, values: Floats) -> Floats:
        """Return the (pixels, bands) spectra from which the misfit of some values is measured."""
        coordinates = values @ self.axes.T
        lengths = np.linalg.norm(values, axis=1, keepdims=True)
        darkness = np.clip(2 - lengths / self.lake_length, 0, 1)

        least, most, room_below, room_above, fitted_shares = self.box.T
        lowest = least * lengths + room_below * darkness
        highest = most * lengths + room_above * darkness
        in_box = np.clip(coordinates * fitted_shares, lowest, highest)

        excesses = np.hstack([coordinates, darkness]) @ self.faces.T
        largest_excess = excesses.max(axis=1, keepdims=True)
        on_face = coordinates - largest_excess * self.faces[excesses.argmax(axis=1), :-1]
        is_face_farther = largest_excess > np.linalg.norm(coordinates - in_box, axis=1, keepdims=True)
        return np.asarray(np.where(is_face_farther, on_face, in_box) @ self.axes)


def _box_around(corners: Floats, lakes: Floats, band_count: int) -> Floats:
    """Return the `Cone.box` of some (n, axes) corners, with room for (n, axes) lakes."""
    least = corners.min(axis=0)
    most = corners.max(axis=0)
    most[0] = 1  # a mixture may lie on the first axis itself

    lake_lengths = np.linalg.norm(lakes, axis=1, keepdims=True)
    room_below = (lakes - least * lake_lengths).min(axis=0, initial=0)
    room_above = (lakes - most * lake_lengths).max(axis=0, initial=0)

    # As in a Wiener filter, a coordinate is divided between the library's variation and the usual misfit.
    variances = (corners**2).mean(axis=0)
    fitted_shares = variances / (variances + USUAL_MISFIT**2 / band_count)
    return np.column_stack([least, most, room_below, room_above, fitted_shares])


def _probes_around(corners: Floats, axes: Floats) -> Floats:
    """Draw (probes, axes) points: some (n, axes) corners, changed as smoothly as cloud and haze change them."""
    random = np.random.default_rng(0)
    band_count = axes.shape[1]
    half_waves = np.arange(min(band_count, MOST_AXES))[:, None]
    waves = np.cos(np.pi * half_waves * (np.arange(band_count) + 0.5) / band_count) / (1 + half_waves)
    changes = random.normal(0, PROBE_SPREAD, (PROBES, len(waves))) @ waves / np.sqrt(band_count)
    return np.asarray(random.choice(corners, PROBES) + changes @ axes.T)


def _main_faces(corners: Floats, probes: Floats) -> Floats:
    """Return the (faces, axes) normals that best show how far some probes lie outside the cone of (n, axes) corners.

    The way from the cone to a point outside it is the normal of a plane that touches the cone. Of those normals, each
    in turn is chosen that shows most of the probes' distances that the earlier ones do not.
    """
    _, residuals = fit_mixtures(thin_rows(corners, MOST_SHAPES), probes)
    distances = np.linalg.norm(residuals, axis=1)
    is_outside = distances > LEAST_MISFIT
    if not is_outside.any():
        return np.zeros((FACES, corners.shape[1]))

    normals = _turned_outside(residuals[is_outside], corners)
    excesses = normals @ probes[is_outside].T  # (normals, probes)
    shown = np.zeros(is_outside.sum())
    chosen = []
    for _ in range(FACES):
        best = np.maximum(excesses, shown).sum(axis=1).argmax()
        shown = np.maximum(excesses[best], shown)
        chosen.append(best)
    return np.asarray(normals[chosen])


def _turned_outside(normals: Floats, corners: Floats) -> Floats:
    """Return (n, axes) normals at unit length, tilted until not even a corner that was thinned out lies beyond them."""
    is_forward = corners[:, 0] > 0
    tilts = (normals @ corners[is_forward].T / corners[is_forward, 0]).max(axis=1, initial=0)
    turned = normals.copy()
    turned[:, 0] -= tilts
    return np.asarray(turned / (np.linalg.norm(turned, axis=1, keepdims=True) + TINY))
