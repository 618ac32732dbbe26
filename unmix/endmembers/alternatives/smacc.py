"""Find endmembers by SMACC, as ENVI does. The spectral package does the work."""

import io
from contextlib import redirect_stdout
from dataclasses import dataclass

import numpy as np

from unmix.endmembers.cloud import Cloud
from unmix.endmembers.extractor import Extractor, Found
from unmix.utils.arrays import Ints


@dataclass(frozen=True, kw_only=True)
class Smacc(Extractor):
    """The sequential maximum angle convex cone (Gruninger, Ratkowski and Hoke 2004), as ENVI has it.

    It starts at the brightest pixel, and adds in turn the one farthest from the cone of those before. Shade is the
    cone's tip, so dark water comes late. It has no random start.
    """

    def find(self, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
        """Pick ``count`` pixels, and return them as they are."""
        from spectral import smacc

        with redirect_stdout(io.StringIO()):  # smacc prints its progress
            spectra, _, _ = smacc(cloud.pixels, min_endmembers=count, max_residual_norm=np.inf)

        members: list[Ints] = []
        for spectrum in spectra:
            equal_rows = np.flatnonzero((cloud.pixels == spectrum).all(axis=1))
            members.append(equal_rows[:1])
        return Found(spectra, members)
