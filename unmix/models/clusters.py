"""Pixels averaged in groups of like ones. That removes their noise, and leaves few enough to try a whole library on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unmix.utils.arrays import Floats, Ints

MOST_AXES = 24
ABOVE_EDGE = 1.15  # groups that were cut along a direction of noise would keep that noise in their means
ROUNDS = 8


@dataclass(frozen=True, eq=False)
class Clusters:
    means: Floats
    """(clusters, bands)."""
    members: Ints
    """Each pixel's cluster."""

    @classmethod
    def of(cls, plain: Floats, count: int, in_form: Callable[[Floats], Floats]) -> "Clusters":
        """By k-means on the components above the noise. Every other start is the farthest pixel, for what is rare.

        Pixels are grouped ``in_form`` but averaged as they are, since noise would lift a continuum.
        """
        values = in_form(plain)
        centred = values - values.mean(axis=0)
        _, strengths, axes = np.linalg.svd(centred.T @ centred, hermitian=True)
        noise_edge = np.median(strengths[: len(values)]) * (1 + np.sqrt(values.shape[1] / len(values))) ** 2
        points = centred @ axes[: np.clip(np.sum(strengths > ABOVE_EDGE * noise_edge), 1, MOST_AXES)].T

        random, starts = np.random.default_rng(0), [0]
        distances = ((points - points[0]) ** 2).sum(axis=1)
        while len(starts) < count and distances.any():
            is_farthest = len(starts) % 2
            starts.append(int(distances.argmax() if is_farthest else random.choice(len(points), p=_shares(distances))))
            distances = np.minimum(distances, ((points - points[starts[-1]]) ** 2).sum(axis=1))
        centres = points[starts]
        for _ in range(ROUNDS):
            members = np.unique(
                ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1), return_inverse=True
            )[1]
            averager = (members == np.arange(members.max() + 1)[:, None]) / np.bincount(members)[:, None]
            centres = averager @ points
        return cls(in_form(averager @ plain), members)

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.members)


def _shares(amounts: Floats) -> Floats:
    return np.asarray(amounts / amounts.sum())


def gains_of_adding(candidates: Floats, spectra: Floats, residuals: Floats) -> Floats:
    """(pixels, candidates): about how much each candidate would lower the squared error of a fit by ``spectra``."""
    basis = np.linalg.qr(spectra.T)[0]
    beyond = candidates - candidates @ basis @ basis.T
    lengths = np.maximum((beyond**2).sum(axis=1), 1e-20 * (candidates**2).sum(axis=1) + 1e-300)
    return np.asarray(np.maximum(residuals @ beyond.T, 0) ** 2 / lengths)
