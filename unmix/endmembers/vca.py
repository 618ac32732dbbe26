"""Vertex component analysis (Nascimento and Bioucas-Dias 2005)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unmix.endmembers.base import Extractor
from unmix.endmembers.cloud import Cloud, Found, most_extreme
from unmix.utils.arrays import Floats, Ints

DRAWS, DRAWS_SEED = 4, 0
RIVAL_STARTS = 8

Corners = list[Ints]
"""For each corner of a simplex, its pixels."""
Highest = Callable[[Floats], Ints]
"""Picks a corner's pixels, given the heights of all."""


def estimate_snr(cloud: Cloud, count: int) -> float:
    """The signal-to-noise ratio in dB, from the power inside and outside the signal subspace."""
    variances = cloud.centred_axes[0]
    total = variances.sum() + cloud.mean @ cloud.mean
    outside = variances[count:].sum()
    signal = total - outside - count / len(variances) * total
    if outside <= 0:
        return np.inf
    return float(10 * np.log10(signal / outside)) if signal > 0 else -np.inf


def projective(cloud: Cloud, count: int) -> Floats:
    """(count, pixels) coordinates, scaled onto a plane so that brightness drops out."""
    points = cloud.axes[1][:count] @ cloud.pixels.T
    height = points.mean(axis=1) @ points
    # A pixel at or behind the origin has no place on the plane.
    return np.asarray(points / np.where(height > 1e-6 * height.mean(), height, np.inf))


def affine(cloud: Cloud, count: int) -> Floats:
    """(count, pixels) coordinates: the principal components, and a constant."""
    axes = cloud.centred_axes[1][: count - 1]
    points = axes @ cloud.pixels.T - (axes @ cloud.mean)[:, None]
    return np.vstack([points, np.full(len(cloud), np.linalg.norm(points, axis=0).max())])


def draw_corners(points: Floats, count: int, random: np.random.Generator, highest: Highest) -> Corners:
    """VCA's rule: take the extreme along a random direction that is orthogonal to the corners so far, and repeat.

    The points are (d, pixels). Where a corner is a group of them, this is the smoothed VCA of Nadisic, Gillis and
    Kervazo, which no single odd pixel misleads.
    """
    vertices, corners = np.zeros((len(points), count)), []
    vertices[-1, 0] = 1
    for index in range(count):
        direction = random.standard_normal(len(points))
        if len(points) > 1:
            direction -= vertices @ (np.linalg.pinv(vertices) @ direction)
        heights = direction @ points
        ends = [(sign * heights[rows].mean(), rows) for sign in (1, -1) for rows in [highest(sign * heights)]]
        corners.append(max(ends, key=lambda end: end[0])[1])
        vertices[:, index] = points[:, corners[-1]].mean(axis=1)
    return corners


def pick_vertices(points: Floats, random: np.random.Generator) -> Ints:
    """VCA as published, in which each corner of (count, pixels) points is one pixel."""
    return np.concatenate(draw_corners(points, len(points), random, lambda heights: most_extreme(heights, 1)))


def largest_draw(points: Floats, count: int, highest: Highest, improve: Callable[[Corners], Corners]) -> Corners:
    """The largest simplex of several draws, each improved first. They are fixed, so that no seed moves a result."""

    def log_volume(corners: Corners) -> float:
        vertices = np.column_stack([points[:, corner].mean(axis=1) for corner in corners])
        return float(np.linalg.slogdet(vertices.T @ vertices)[1])

    random = np.random.default_rng(DRAWS_SEED)
    return max((improve(draw_corners(points, count, random, highest)) for _ in range(DRAWS)), key=log_volume)


@dataclass(frozen=True, kw_only=True)
class Vca(Extractor):
    """Vertex component analysis, in one run as published (Nascimento and Bioucas-Dias 2005).

    Further runs only measure how much its answer depends on the start.
    """

    def find(self, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
        high_snr = estimate_snr(cloud, count) > 15 + 10 * np.log10(count)
        points = projective(cloud, count) if high_snr else affine(cloud, count)
        axes, centre = (cloud.axes[1][:count], 0.0) if high_snr else (cloud.centred_axes[1][: count - 1], cloud.mean)
        runs = [pick_vertices(points, random) for _ in range(1 + RIVAL_STARTS)]
        spectra = [(cloud.pixels[run] - centre) @ axes.T @ axes + centre for run in runs]
        return Found(spectra[0], list(runs[0][:, None]), spectra[1:])
