"""Pixels as a cloud of points: its moments, and what an extractor finds in it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from unmix.data.library import spectral_angles
from unmix.prepare.noise import band_noise
from unmix.utils.arrays import Floats, Ints

LEAST_NOISE = 1e-6  # of the pixels' size, so that noise-free data can be whitened
SIGNAL_MARGIN = 1.12  # over the largest eigenvalue that noise alone would give
MODEL_MARGIN = 2.5


def principal_axes(moments: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues and eigenvectors (as rows), the largest first, with a fixed choice of sign."""
    values, vectors = np.linalg.eigh(moments)
    axes = vectors.T[::-1]
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    return np.maximum(values[::-1], 0), axes * signs[:, None]


class Cloud:
    """The pixels that an extractor gets, with statistics that are worked out when first needed.

    Parameters
    ----------
    pixels : ndarray
        (pixels, bands) values, kept as ``pixels``. Their mean is ``mean``.
    noise : ndarray, optional
        Each band's standard deviation, if it is known already.
    """

    def __init__(self, pixels: Floats, noise: Floats | None = None) -> None:
        self.pixels, self._noise = pixels, noise
        self.mean = pixels.mean(axis=0)

    def __len__(self) -> int:
        return len(self.pixels)

    @cached_property
    def covariance(self) -> Floats:
        """Second moments about the mean."""
        total = np.zeros((len(self.mean), len(self.mean)))
        for start in range(0, len(self), 2048):
            centred = self.pixels[start : start + 2048] - self.mean
            total += centred.T @ centred
        return total / len(self)

    @cached_property
    def correlation(self) -> Floats:
        """Second moments about zero."""
        return np.asarray(self.covariance + np.outer(self.mean, self.mean))

    @cached_property
    def centred_axes(self) -> tuple[Floats, Floats]:
        return principal_axes(self.covariance)

    @cached_property
    def axes(self) -> tuple[Floats, Floats]:
        return principal_axes(self.correlation)

    @cached_property
    def noise(self) -> Floats:
        """Each band's standard deviation."""
        noise = band_noise(self.pixels) if self._noise is None else self._noise
        return np.maximum(noise, LEAST_NOISE * (float(np.abs(self.mean).mean() + self.pixels[:100].std()) or 1))

    @cached_property
    def white_axes(self) -> tuple[Floats, Floats]:
        """The axes of the pixels divided by each band's noise."""
        return principal_axes(self.correlation / np.outer(self.noise, self.noise))

    @cached_property
    def white_centred_axes(self) -> tuple[Floats, Floats]:
        return principal_axes(self.covariance / np.outer(self.noise, self.noise))

    @property
    def noise_edge(self) -> float:
        """The largest whitened eigenvalue of pure noise (Marchenko and Pastur)."""
        return float((1 + np.sqrt(len(self.mean) / len(self))) ** 2)

    @property
    def signal_rank(self) -> int:
        return int((self.white_axes[0] > SIGNAL_MARGIN * self.noise_edge).sum())

    def follows_model(self, count: int) -> bool:
        """Whether so many spectra leave nothing but noise."""
        return bool(self.white_axes[0][count:].max(initial=0) < MODEL_MARGIN * self.noise_edge)

    def has_fixed_brightness(self, count: int) -> bool:
        """Whether so many spectra do about as well with weights that sum to one as with free weights."""
        free = self.white_axes[0][count:].max(initial=self.noise_edge)
        return bool(self.white_centred_axes[0][count - 1 :].max(initial=0) < MODEL_MARGIN * free)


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
        The spectra that other starts, or parts of the pixels, gave, each in any order.
    variable : bool, default False
        Whether the members' scatter shows how the material itself varies.
    support : list of int, optional
        How many pixels each spectrum rests on, if that is not the number of its members.
    method : str, optional
        What found them, for ``run.json``, if the extractor's own name does not say it.
    is_complete : bool, default False
        Whether a rare material would change nothing. The rest of a large cube is then not searched for one.
    """

    spectra: Floats
    members: list[Ints]
    rivals: list[Floats] = field(default_factory=list)
    variable: bool = False
    support: list[int] | None = None
    method: str | None = None
    is_complete: bool = False

    def in_rows(self, rows: Ints) -> "Found":
        """For a cloud that was these rows of a larger one: with the members as rows of that."""
        return replace(self, members=[rows[group] for group in self.members])

    def paired_rivals(self) -> list[Floats]:
        return [rival[pairing(self.spectra, rival)] for rival in self.rivals]

    def variations(self) -> list[float]:
        """For each endmember, the median angle in degrees to its counterparts among the rivals."""
        angles = [np.diag(spectral_angles(self.spectra, rival)) for rival in self.paired_rivals()]
        return np.median(angles, axis=0).tolist() if angles else [0.0] * len(self.spectra)


def most_extreme(scores: Floats, count: int) -> Ints:
    """The positions of the highest scores, the highest first."""
    if count == 1:
        return np.array([scores.argmax()])
    top = np.argpartition(-scores, min(count, len(scores)) - 1)[:count]
    return top[np.argsort(-scores[top], kind="stable")]


def pairing(spectra: Floats, others: Floats) -> Ints:
    """For each spectrum, its counterpart among the others: the closest pairs first."""
    distances = np.linalg.norm(spectra[:, None] - others, axis=2)
    paired = np.zeros(len(spectra), int)
    for _ in spectra:
        row, column = np.unravel_index(distances.argmin(), distances.shape)
        paired[row], distances[row], distances[:, column] = column, np.inf, np.inf
    return paired
