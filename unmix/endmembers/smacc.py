"""SMACC, as ENVI has it, from the spectral package."""

import io
from contextlib import redirect_stdout
from dataclasses import dataclass

import numpy as np

from unmix.endmembers.base import Extractor
from unmix.endmembers.cloud import Cloud, Found


@dataclass(frozen=True, kw_only=True)
class Smacc(Extractor):
    """The sequential maximum angle convex cone (Gruninger, Ratkowski and Hoke 2004), as ENVI has it.

    It starts at the brightest pixel, and adds in turn the one farthest from the cone of those before. Shade is the
    cone's tip, so dark water comes late. It has no random start.
    """

    def find(self, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
        from spectral import smacc

        with redirect_stdout(io.StringIO()):  # it prints its progress
            spectra = smacc(cloud.pixels, min_endmembers=count, max_residual_norm=np.inf)[0]
        return Found(spectra, [np.flatnonzero((cloud.pixels == spectrum).all(axis=1))[:1] for spectrum in spectra])
