"""Find endmembers by N-FINDR, as the pixels that make the largest simplex."""

from dataclasses import dataclass

import numpy as np

from unmix.endmembers.alternatives.atgp import successive_projections
from unmix.endmembers.cloud import Cloud
from unmix.endmembers.extractor import Extractor, Found
from unmix.endmembers.vca import affine_points, as_corners, grow_simplex

RANDOM_STARTS = 4  # beside the one from successive projections


@dataclass(frozen=True, kw_only=True)
class Nfindr(Extractor):
    """N-FINDR (Winter 1999): the largest simplex of pixels.

    Pixels are exchanged until the simplex grows no more, from five starts.
    """

    def find(self, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
        """Grow a simplex from each start. Return the pixels of the largest, with the others as its rivals."""
        points = affine_points(cloud, count)
        starts = [successive_projections(points.T, count)]
        for _ in range(RANDOM_STARTS):
            starts.append(random.choice(len(cloud), count, replace=False))

        runs = [grow_simplex(points, start) for start in starts]
        largest, *smaller = sorted(runs, key=lambda picks: -np.linalg.slogdet(points[:, picks]).logabsdet)
        rivals = [cloud.pixels[picks] for picks in smaller]
        return Found(cloud.pixels[largest], members=as_corners(largest), rivals=rivals)
