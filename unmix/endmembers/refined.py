"""The default extractor: the rule that chooses between two methods."""

from dataclasses import dataclass, replace

import numpy as np

from unmix.endmembers.base import Extractor
from unmix.endmembers.cloud import Cloud, Found
from unmix.endmembers.outliers import FEWEST_PIXELS, cleaned
from unmix.endmembers.pure_pixels import Nfindr
from unmix.endmembers.selection import Selection
from unmix.endmembers.simplex_faces import Faces


class Refiner:
    """Both methods on one cloud. It keeps their work, which the count and the extraction share."""

    def __init__(self, cloud: Cloud) -> None:
        self.clean, self._kept = cleaned(cloud)
        self.faces = Faces(self.clean)
        self._selection: Selection | None = None

    def selection(self, count: int) -> Selection:
        if self._selection is None or count not in self._selection.sets:
            self._selection = Selection(self.clean, count)
        return self._selection

    def find(self, count: int, random: np.random.Generator) -> Found:
        if len(self.clean) < FEWEST_PIXELS:  # in a small table, one spectrum may be the only pure one
            found = replace(Nfindr().find(self.clean, count, random), method="nfindr")
        elif self.faces.suit(count):
            found = self.faces.find(count, random)
        else:
            found = self.selection(count).found(count, random)
        return found.in_rows(self._kept)


@dataclass(frozen=True, kw_only=True)
class Refined(Extractor):
    """The default: corners from vertex component analysis (VCA), refined by the method that suits the scene.

    That is `SimplexFaces` where the scene follows the mixing model down to its noise, and `PureMeans` where its
    materials vary. Fewer than 50 spectra go to `Nfindr`.
    """

    def find(self, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
        return Refiner(cloud).find(count, random)
