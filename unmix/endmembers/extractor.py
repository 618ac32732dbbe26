"""Define what every extractor does, and the form of its answer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace

import numpy as np

from unmix.data.library import spectral_angles
from unmix.endmembers.cloud import Cloud
from unmix.utils.arrays import Floats, Ints
from unmix.utils.parameters import Parameters, seed_parameter


@dataclass(frozen=True, kw_only=True)
class Extractor(Parameters, ABC):
    """A way to find endmembers. An instance can be given as ``extractor``."""

    seed: int = seed_parameter()

    @abstractmethod
    def find(self, cloud: Cloud, count: int, random: np.random.Generator) -> "Found":
        """Find the spectra of the pure materials.

        Parameters
        ----------
        cloud : Cloud
            A sample of the scene's valid pixels, together with its most extreme ones.
        count : int
            How many endmembers to find; at least 2.
        random : numpy.random.Generator
            The source of any random numbers. It is made from ``seed``.

        Returns
        -------
        Found
            The spectra, in any order, and the pixels that each came from.
        """


@dataclass(frozen=True, eq=False)
class Found:
    """An extractor's answer.

    Parameters
    ----------
    spectra : ndarray
        (n, bands) endmembers.
    members : list of ndarray
        For each endmember, the rows of the cloud that it came from.
    rivals : list of ndarray, optional
        Other (n, bands) answers, from other starts or from parts of the pixels. They show how stable the endmembers
        are. The spectra of each may be in any order.
    variable : bool, default False
        Whether the scatter of the members shows how the material itself varies, and is more than noise.
    support : list of int, optional
        How many pixels each spectrum rests on, if that is not the number of its members.
    method : str, optional
        The method that found the spectra, for ``run.json``, if the extractor's name does not say it.
    is_complete : bool, default False
        Whether the answer would stay the same if the pixels of a rare material were added. If so, the rest of a
        large cube is not searched for rare materials.
    """

    spectra: Floats
    members: list[Ints]
    rivals: list[Floats] = field(default_factory=list)
    variable: bool = False
    support: list[int] | None = None
    method: str | None = None
    is_complete: bool = False

    def in_rows(self, rows: Ints) -> "Found":
        """Renumber the members as rows of a larger cloud, of which the extractor saw only these ``rows``."""
        return replace(self, members=[rows[members] for members in self.members])

    def paired_rivals(self) -> list[Floats]:
        """Return the rivals, each with its spectra in the order of the endmembers."""
        return [in_order_of(self.spectra, rival) for rival in self.rivals]

    def variations(self) -> list[float]:
        """Return each endmember's median angle, in degrees, to its counterparts among the rivals."""
        if not self.rivals:
            return [0.0] * len(self.spectra)
        angles = [np.diag(spectral_angles(self.spectra, rival)) for rival in self.paired_rivals()]
        medians: list[float] = np.median(angles, axis=0).tolist()
        return medians


def support_of(found: Found) -> list[int]:
    """Return how many pixels each endmember rests on."""
    if found.support:
        return found.support
    return [len(members) for members in found.members]


def in_order_of(spectra: Floats, rival: Floats) -> Floats:
    """Reorder a rival's (n, bands) spectra to pair them with ``spectra``. The closest pairs are made first."""
    distances = np.linalg.norm(spectra[:, None] - rival, axis=2)
    order = np.zeros(len(spectra), int)
    for _ in range(len(spectra)):
        row, column = np.unravel_index(distances.argmin(), distances.shape)
        order[row] = column
        distances[row] = np.inf
        distances[:, column] = np.inf
    return rival[order]
