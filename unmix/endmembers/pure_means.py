"""The extractor for scenes whose materials vary."""

from dataclasses import dataclass

import numpy as np

from unmix.endmembers.base import Extractor
from unmix.endmembers.cloud import Cloud, Found
from unmix.endmembers.outliers import cleaned
from unmix.endmembers.selection import Selection


@dataclass(frozen=True, kw_only=True)
class PureMeans(Extractor):
    """The mean of each material's pure pixels, for scenes whose materials vary.

    Smoothed VCA finds groups of extreme pixels. It drops those that are variants or shaded copies of others, and
    averages the pixels that each of the rest nearly fills. The spectra depend on neither the seed nor the order of
    the pixels.
    """

    def find(self, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
        clean, kept = cleaned(cloud)
        return Selection(clean, count).found(count, random).in_rows(kept)
