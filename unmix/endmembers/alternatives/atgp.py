"""Find endmembers by the automatic target generation process (ATGP)."""

from dataclasses import dataclass

import numpy as np

from unmix.endmembers.cloud import Cloud
from unmix.endmembers.extractor import Extractor, Found
from unmix.endmembers.vca import as_corners
from unmix.utils.arrays import Floats, Ints


@dataclass(frozen=True, kw_only=True)
class Atgp(Extractor):
    """The automatic target generation process (Ren and Chang 2003).

    Each endmember is the pixel farthest from the span of those before. It has no random start.
    """

    def find(self, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
        """Pick ``count`` pixels, and return them as they are."""
        picks = successive_projections(cloud.pixels, count)
        return Found(cloud.pixels[picks], members=as_corners(picks))


def successive_projections(pixels: Floats, count: int) -> Ints:
    """Pick ``count`` rows of (pixels, dimensions) values, each the farthest from the span of those before it."""
    squared_distances = np.einsum("ij,ij->i", pixels, pixels)
    basis = np.zeros((0, pixels.shape[1]))
    picks = []
    for _ in range(count):
        pick = int(squared_distances.argmax())
        picks.append(pick)
        new_axis = pixels[pick] - pixels[pick] @ basis.T @ basis
        length = np.linalg.norm(new_axis)
        if length != 0:
            new_axis = new_axis / length
        basis = np.vstack([basis, new_axis])
        squared_distances -= (pixels @ basis[-1]) ** 2
    return np.array(picks)
