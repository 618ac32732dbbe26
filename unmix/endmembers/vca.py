"""Find the corners of a cloud of pixels by vertex component analysis (Nascimento and Bioucas-Dias 2005).

Mixtures fill a simplex, so the most extreme pixel in any direction lies at one of its corners. `draw_corners` is that
rule, and `Vca` is the method as published. The default extractor takes the best of several draws, with
`largest_draw`.

Here, *points* are the pixels' coordinates in a few dimensions, with a pixel in each column.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from unmix.endmembers.cloud import Cloud, most_extreme
from unmix.endmembers.extractor import Extractor, Found
from unmix.utils.arrays import Floats, Ints

DRAWS = 4  # one draw can miss a material
DRAWS_SEED = 0  # the draws are always the same, so that the user's seed does not move the endmembers
RIVAL_STARTS = 8  # further runs of `Vca`, which measure how stable its answer is
MOST_SWEEPS = 50  # over all the vertices, in `grow_simplex`

Corners = list[Ints]
"""For each corner of a simplex, the indices of its pixels."""
CornerPicker = Callable[[Floats], Ints]
"""A function that picks the pixels of one corner, given the height of every pixel along a direction."""


@dataclass(frozen=True, kw_only=True)
class Vca(Extractor):
    """Vertex component analysis, in one run as published (Nascimento and Bioucas-Dias 2005).

    Further runs only measure how much its answer depends on the start.
    """

    def find(self, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
        """Project the pixels as their signal-to-noise ratio allows, and pick a pixel at each corner."""
        centre: Floats | float
        threshold_db = 15 + 10 * np.log10(count)  # as published
        if estimate_snr(cloud, count) > threshold_db:
            points = projective_points(cloud, count)
            axes = cloud.axes.directions[:count]
            centre = 0.0
        else:
            points = affine_points(cloud, count)
            axes = cloud.centred_axes.directions[: count - 1]
            centre = cloud.mean

        runs = [pick_vertices(points, random) for _ in range(1 + RIVAL_STARTS)]
        # Projecting the picked pixels onto the axes removes most of their noise.
        spectra = [(cloud.pixels[picks] - centre) @ axes.T @ axes + centre for picks in runs]
        return Found(spectra[0], members=as_corners(runs[0]), rivals=spectra[1:])


def draw_corners(points: Floats, count: int, random: np.random.Generator, pick_corner: CornerPicker) -> Corners:
    """Find ``count`` corners of (dimensions, pixels) points by VCA's rule.

    The rule takes the extreme along a random direction that is orthogonal to the corners so far, and repeats. If
    ``pick_corner`` picks a group of pixels, this is the smoothed VCA of Nadisic, Gillis and Kervazo, which no single
    odd pixel can mislead.
    """
    dimensions = len(points)
    vertices = np.zeros((dimensions, count))
    vertices[-1, 0] = 1  # as published, the first direction is orthogonal to the last axis
    corners = []
    for index in range(count):
        direction = random.standard_normal(dimensions)
        if dimensions > 1:
            direction -= vertices @ (np.linalg.pinv(vertices) @ direction)
        corner = _farther_end(direction @ points, pick_corner)
        corners.append(corner)
        vertices[:, index] = points[:, corner].mean(axis=1)
    return corners


def _farther_end(heights: Floats, pick_corner: CornerPicker) -> Ints:
    """Return the highest pixels or the lowest ones, whichever lie farther from zero."""
    highest = pick_corner(heights)
    lowest = pick_corner(-heights)
    if -heights[lowest].mean() > heights[highest].mean():
        return lowest
    return highest


def pick_vertices(points: Floats, random: np.random.Generator) -> Ints:
    """Return the one pixel at each corner of (count, pixels) points, from a single draw of VCA."""
    return np.concatenate(draw_corners(points, len(points), random, _highest_pixel))


def _highest_pixel(heights: Floats) -> Ints:
    """Pick a corner that is a single pixel."""
    return most_extreme(heights, 1)


def as_corners(picks: Ints) -> Corners:
    """Turn the indices of some pixels into corners of one pixel each."""
    return list(picks[:, None])


# Projecting the pixels


def estimate_snr(cloud: Cloud, count: int) -> float:
    """Estimate the signal-to-noise ratio in dB, from the power inside and outside the signal subspace."""
    variances = cloud.centred_axes.eigenvalues
    total_power = variances.sum() + cloud.mean @ cloud.mean
    noise_power = variances[count:].sum()
    signal_power = total_power - noise_power - count / len(variances) * total_power
    if noise_power <= 0:
        return np.inf
    if signal_power > 0:
        return float(10 * np.log10(signal_power / noise_power))
    return -np.inf


def projective_points(cloud: Cloud, count: int) -> Floats:
    """Return (count, pixels) points that are scaled onto one plane, so that brightness drops out."""
    points = cloud.axes.directions[:count] @ cloud.pixels.T
    heights = points.mean(axis=1) @ points
    # A pixel at or behind the origin has no place on the plane. Dividing by infinity makes it zero.
    is_in_front = heights > 1e-6 * heights.mean()
    return np.asarray(points / np.where(is_in_front, heights, np.inf))


def affine_points(cloud: Cloud, count: int) -> Floats:
    """Return (count, pixels) points: the first principal components, and a constant as the last coordinate."""
    axes = cloud.centred_axes.directions[: count - 1]
    components = axes @ cloud.pixels.T - (axes @ cloud.mean)[:, None]
    radius = np.linalg.norm(components, axis=0).max()
    return np.vstack([components, np.full(len(cloud), radius)])


# The best of several draws


def largest_draw(
    points: Floats, count: int, pick_corner: CornerPicker, improve: Callable[[Corners], Corners]
) -> Corners:
    """Draw ``count`` corners several times, ``improve`` each draw, and return the one with the largest simplex."""
    random = np.random.default_rng(DRAWS_SEED)
    draws = []
    for _ in range(DRAWS):
        corners = draw_corners(points, count, random, pick_corner)
        draws.append(improve(corners))
    return max(draws, key=partial(_log_squared_volume, points))


def _log_squared_volume(points: Floats, corners: Corners) -> float:
    """Return the logarithm of the squared volume that the corners' centres span."""
    vertices = np.column_stack([points[:, corner].mean(axis=1) for corner in corners])
    return float(np.linalg.slogdet(vertices.T @ vertices).logabsdet)


def largest_simplex(points: Floats) -> Ints:
    """Return the pixels at the vertices of the largest simplex that VCA finds in (count, pixels) points."""
    corners = largest_draw(points, len(points), _highest_pixel, improve=partial(_grow_corners, points))
    return np.concatenate(corners)


def _grow_corners(points: Floats, corners: Corners) -> Corners:
    """Apply `grow_simplex` to corners of one pixel each."""
    return as_corners(grow_simplex(points, np.concatenate(corners)))


def grow_simplex(points: Floats, start: Ints) -> Ints:
    """Exchange each vertex in turn for the pixel that makes the simplex largest, as N-FINDR does.

    The points are (count, pixels). ``start`` and the result have the index of a pixel for each vertex.
    """
    picks = start.copy()
    for _ in range(MOST_SWEEPS):
        previous_picks = picks.copy()
        for index in range(len(picks)):
            # The volume is that of the opposite face, times the vertex's height above that face.
            opposite_face = np.delete(points[:, picks], index, axis=1)
            normal = np.linalg.svd(opposite_face).U[:, -1]
            picks[index] = np.abs(normal @ points).argmax()
        if (picks == previous_picks).all():
            break
    return picks
