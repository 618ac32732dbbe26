"""Refine VCA's corners by the method that suits the scene. This is the default extractor."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unmix.endmembers.alternatives.nfindr import Nfindr
from unmix.endmembers.cloud import Cloud
from unmix.endmembers.extractor import Extractor, Found
from unmix.endmembers.refining.outliers import FEWEST_PIXELS, without_outliers
from unmix.endmembers.refining.pure_means import MOST_MATERIALS, MeansMethod
from unmix.endmembers.refining.simplex_faces import FacesMethod


@dataclass(frozen=True, kw_only=True)
class Refined(Extractor):
    """The default: corners from vertex component analysis (VCA), refined by the method that suits the scene.

    That is `SimplexFaces` where the scene follows the mixing model down to its noise, and `PureMeans` where its
    materials vary. With fewer than 50 spectra, `Nfindr` is used instead.
    """

    def find(self, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
        """Find ``count`` endmembers by the method that suits the cloud."""
        return Refiner(cloud).find(count, random)


class Refiner:
    """Both methods of refining, on one cloud. It keeps their work, so that counting and extracting can share it.

    Attributes
    ----------
    cloud : Cloud
        The pixels without their outliers.
    faces : FacesMethod
        The method of `SimplexFaces`, on those pixels.
    """

    def __init__(self, cloud: Cloud) -> None:
        self.cloud, self._kept_rows = without_outliers(cloud)
        self.faces = FacesMethod(self.cloud)

    @cached_property
    def means(self) -> MeansMethod:
        """The method of `PureMeans`, on the pixels without their outliers."""
        return MeansMethod(self.cloud)

    def find(self, count: int, random: np.random.Generator) -> Found:
        """Choose a method, and find ``count`` endmembers with it."""
        if len(self.cloud) < FEWEST_PIXELS:
            # In a small table, one spectrum may be the only pure one of its material.
            found = Nfindr().find(self.cloud, count, random)
            found = replace(found, method="nfindr")
        elif self.faces.suits(count):
            found = self.faces.find(count, random)
        elif count <= MOST_MATERIALS:
            found = self.means.find(count, random)
        else:
            found = MeansMethod(self.cloud, count).find(count, random)
        return found.in_rows(self._kept_rows)
