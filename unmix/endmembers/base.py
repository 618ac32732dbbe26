"""What every extractor is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from unmix.endmembers.cloud import Cloud, Found
from unmix.utils.parameters import Parameters, seed_parameter


@dataclass(frozen=True, kw_only=True)
class Extractor(Parameters, ABC):
    """A way to find endmembers. An instance can be given as ``extractor``."""

    seed: int = seed_parameter()

    @abstractmethod
    def find(self, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
        """Find the spectra of the pure materials.

        Parameters
        ----------
        cloud : Cloud
            A sample of the scene's valid pixels, with its extremes.
        count : int
            How many to find; at least 2.
        random : numpy.random.Generator
            Made from ``seed``.

        Returns
        -------
        Found
            The spectra, in any order, and the pixels that each came from.
        """
