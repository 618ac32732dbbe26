"""Two classic extractors that return pixels as they are."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from unmix.endmembers.base import Extractor
from unmix.endmembers.cloud import Cloud, Found, most_extreme
from unmix.endmembers.vca import Corners, affine, largest_draw
from unmix.utils.arrays import Floats, Ints

NFINDR_STARTS = 5
MOST_SWEEPS = 50


def successive_projections(points: Floats, count: int) -> Ints:
    """The rows that lie, each in turn, farthest from the span of those before."""
    remaining = np.einsum("ij,ij->i", points, points)
    basis, picks = np.zeros((0, points.shape[1])), []
    for _ in range(count):
        picks.append(int(remaining.argmax()))
        axis = points[picks[-1]] - points[picks[-1]] @ basis.T @ basis
        basis = np.vstack([basis, axis / (np.linalg.norm(axis) or 1)])
        remaining -= (points @ basis[-1]) ** 2
    return np.array(picks)


@dataclass(frozen=True, kw_only=True)
class Atgp(Extractor):
    """The automatic target generation process (Ren and Chang 2003).

    Each endmember is the pixel farthest from the span of those before. It has no random start.
    """

    def find(self, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
        picks = successive_projections(cloud.pixels, count)
        return Found(cloud.pixels[picks], list(picks[:, None]))


@dataclass(frozen=True, kw_only=True)
class Nfindr(Extractor):
    """N-FINDR (Winter 1999): the largest simplex of pixels.

    Pixels are exchanged until the simplex grows no more, from five starts.
    """

    def find(self, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
        points = affine(cloud, count)
        starts = [successive_projections(points.T, count)]
        starts += [random.choice(len(cloud), count, replace=False) for _ in range(NFINDR_STARTS - 1)]
        runs = sorted(
            (inflate(points, start) for start in starts), key=lambda run: -np.linalg.slogdet(points[:, run])[1]
        )
        return Found(cloud.pixels[runs[0]], list(runs[0][:, None]), [cloud.pixels[run] for run in runs[1:]])


def largest_simplex(points: Floats) -> Ints:
    """VCA's corners of (count, pixels) points, each one pixel, and then exchanged as N-FINDR does."""

    def inflated(corners: Corners) -> Corners:
        return list(inflate(points, np.concatenate(corners))[:, None])

    return np.concatenate(largest_draw(points, len(points), partial(most_extreme, count=1), inflated))


def inflate(points: Floats, start: Ints) -> Ints:
    picks = start.copy()
    for _ in range(MOST_SWEEPS):
        before = picks.copy()
        for index in range(len(picks)):
            # The volume is the opposite face's times the height above it.
            normal = np.linalg.svd(np.delete(points[:, picks], index, axis=1))[0][:, -1]
            picks[index] = np.abs(normal @ points).argmax()
        if (picks == before).all():
            break
    return picks
