"""From the corners of a cloud to the means of its pure pixels.

Where materials vary, the most extreme pixel is an odd example of its material, and the centre of the pure ones is
typical. Brightness is free throughout, so that shade makes no corner.
"""

from dataclasses import dataclass

import numpy as np

from unmix.endmembers.cloud import most_extreme
from unmix.endmembers.vca import largest_draw
from unmix.solver.least_squares import fit_mixtures
from unmix.utils.arrays import Floats, Ints

BLACK = 0.1  # of the scene's brightness. What is darker is more than a shadow.
CORNER_SHARE, FEWEST_IN_CORNER = 0.005, 3
MOST_SWEEPS = 20
PURITY = 0.7  # of a pixel's signal, so that dark water does not admit a little bright land
MIXING_PER_MISFIT = 20.0
ROUNDS = 3  # with many more, an endmember creeps into the mixed pixels


@dataclass(frozen=True, eq=False)
class Means:
    """A set of endmembers, in the coordinates of `Points`."""

    corners: list[Ints]
    """For each, the extreme pixels that it started from."""
    weights: Floats
    """(n, pixels): how much each pixel counts in each mean, from 0 to 1."""
    vertices: Floats
    misfit: float
    """The RMS distance of the pixels from their fits."""


class Points:
    """Pixels as (d, pixels) coordinates, in units of the scene's RMS brightness."""

    def __init__(self, coordinates: Floats) -> None:
        self.coordinates = coordinates
        self.lifted = _lifted(coordinates)
        # Bright pixels would own every corner, and at equal length the noise of dark ones would.
        self._evened = self.lifted / np.sqrt(1 + np.einsum("ij,ij->j", self.lifted, self.lifted))
        self.corner_size = max(int(CORNER_SHARE * len(self)), min(FEWEST_IN_CORNER, 1 + len(self) // 50))

    def __len__(self) -> int:
        return len(self.coordinates.T)

    def corners_by_vca(self, count: int) -> list[Ints]:
        """At equal brightness, as in VCA's own projection, or dark water would add too little to a simplex."""
        return largest_draw(
            self.lifted / np.linalg.norm(self.lifted, axis=0), count, self._corner, self.farthest_corners
        )

    def centres(self, corners: list[Ints]) -> Floats:
        """(d, corners)."""
        return np.column_stack([self._evened[:, corner].mean(axis=1) for corner in corners])

    def nearest(self, centre: Floats) -> Ints:
        return most_extreme(-np.linalg.norm(self._evened - centre[:, None], axis=0), self.corner_size)

    def farthest_corners(self, corners: list[Ints]) -> list[Ints]:
        """Move each corner in turn to the pixels farthest from the others' span, as N-FINDR moves single pixels."""
        corners, centres, points = list(corners), self.centres(corners), self._evened
        for _ in range(MOST_SWEEPS):
            before = centres.copy()
            for index, centre in enumerate(centres.T):
                others = np.delete(centres, index, axis=1)
                outwards = centre - others @ np.linalg.lstsq(others, centre)[0]
                corners[index] = self._corner(outwards @ points)
                centre[:] = points[:, corners[index]].mean(axis=1)
            if (centres == before).all():
                break
        return corners

    def means(self, corners: list[Ints]) -> Means:
        """Let each corner become the mean of the pixels that it nearly fills."""
        weights = np.zeros((len(corners), len(self)))
        for own, corner in zip(weights, corners, strict=True):
            own[corner] = 1
        vertices = self._vertices(weights)
        for _ in range(ROUNDS):
            amounts, residuals = fit_mixtures(vertices, self.lifted.T)
            misfit = float(np.linalg.norm(residuals) / np.sqrt(len(self)))
            signal = amounts.T * np.linalg.norm(vertices, axis=1)[:, None]
            mixing = 1 - signal / np.maximum(signal.sum(axis=0), 1e-300)
            # The less that materials vary, the less a pure pixel can look like a mixture.
            most_mixing = np.clip(MIXING_PER_MISFIT * misfit, 1e-9, 1 - PURITY)
            pure = np.maximum(1 - mixing / most_mixing, 0)
            weights = np.where(pure.any(axis=1, keepdims=True), pure, weights)
            vertices = self._vertices(weights)
        return Means(corners, weights, vertices, misfit)

    def _corner(self, heights: Floats) -> Ints:
        """The highest pixels. A small group that stands far above the rest is a corner by itself."""
        top = most_extreme(heights, self.corner_size)
        height = heights[top[:FEWEST_IN_CORNER]].min()
        return np.sort(top[heights[top] >= min(height, height / 2)])

    def _vertices(self, weights: Floats) -> Floats:
        return _lifted(self.coordinates @ weights.T / weights.sum(axis=1)).T


def _lifted(coordinates: Floats) -> Floats:
    """With one more coordinate, which only nearly black pixels have. Without it, any material would explain them."""
    darkness = np.sqrt(np.maximum(BLACK**2 - np.einsum("ij,ij->j", coordinates, coordinates), 0))
    return np.vstack([coordinates, darkness])
