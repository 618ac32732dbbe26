"""Mixtures of a library's spectra with known fractions, varied as real pixels are, for a regression to learn from."""

from dataclasses import dataclass

import numpy as np

from unmix.models.misfit import brightness, known_noise
from unmix.prepare.noise import overall_noise
from unmix.prepare.problem import Problem
from unmix.utils.arrays import Bools, Floats

COMPONENTS = 20
MOST_PARTS = 4
SAME_CLASS = 0.4  # how often a further part is of the first one's class, since like things lie together
WELL_SAMPLED = 20  # spectra; a class with fewer is drawn less often, or it would get a little of every pixel
LIGHT_SPREAD = 0.15  # the deviation of the logarithm of each part's brightness
SHADOWED_SHARE, DEEPEST_SHADOW = 0.1, 0.25
# What calibration and the atmosphere leave behind: a gain and an offset that tilt and bend across the bands.
WAVES, GAIN, OFFSET = 3, 0.035, 0.03
LEAST_NOISE = 0.015  # of the library's brightness


@dataclass(frozen=True, eq=False)
class Mixtures:
    points: Floats
    """(components, mixtures) coordinates."""
    fractions: Floats
    """(classes, mixtures)."""
    light: Floats
    """The sum of the weights of the spectra."""


class Mixer:
    """Mixes some rows of a library, in the coordinates of ``basis``, which spans them and the ways they are varied."""

    def __init__(self, problem: Problem, rows: Bools) -> None:
        # In an order of their own, so that a sorted library gives the same result.
        order = np.flatnonzero(rows)[np.lexsort(problem.spectra[rows].T[::-1])]
        spectra, self._class_of = problem.spectra[order], problem.class_of[order]
        self.sizes = np.bincount(self._class_of, minlength=len(problem.materials))

        level, bands = float(brightness(spectra).mean()), spectra.shape[1]
        place = np.arange(bands) if problem.wavelengths is None else problem.wavelengths
        waves = np.cos(np.pi * np.arange(WAVES + 1)[:, None] * (place - place.min()) / max(np.ptp(place), 1e-300))
        gained = np.stack([spectra, *(spectra * wave * GAIN * np.sqrt(2 / WAVES) for wave in waves[1:])])
        offsets = waves * level * OFFSET * np.sqrt(2 / (WAVES + 2))
        # Most sensors have less noise than is drawn in any case, and then the scene changes nothing.
        sensor = 0.0 if (known := known_noise(problem)) is None else overall_noise(known)
        noise = np.full(bands, max(LEAST_NOISE * level, sensor / 2))

        # Each band counts alike, down to a darkness at which the noise takes over.
        scales = np.hypot(brightness(spectra.T), noise / GAIN)
        rows = np.vstack([gained.reshape(-1, bands) / np.sqrt(len(spectra)), offsets]) / scales
        size = max(COMPONENTS, 2 * np.count_nonzero(self.sizes))
        _, strengths, axes = np.linalg.svd(rows, full_matrices=False)
        axes = axes[:size][strengths[:size] > 1e-6 * strengths[0]]
        self.basis = axes * np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None] / scales
        self._spectra = (gained @ self.basis.T).transpose(1, 0, 2)
        additive = np.vstack([offsets @ self.basis.T, noise[:, None] * self.basis.T])
        self._additive = np.linalg.cholesky(additive.T @ additive)

    def mix(self, count: int, random: np.random.Generator) -> Mixtures:
        chances = 1 / np.maximum(self.sizes, WELL_SAMPLED)[self._class_of]
        rows = random.choice(len(chances), (count, MOST_PARTS), p=chances / chances.sum())
        members, first = np.argsort(self._class_of, kind="stable"), self._class_of[rows[:, :1]]
        alike = members[np.cumsum(self.sizes)[first] - 1 - (random.random(rows.shape) * self.sizes[first]).astype(int)]
        rows[:, 1:] = np.where(random.random(rows.shape) < SAME_CLASS, alike, rows)[:, 1:]
        is_used = np.arange(MOST_PARTS) < random.integers(1, MOST_PARTS + 1, (count, 1))
        shares = random.exponential(size=rows.shape) * is_used
        shares /= shares.sum(axis=1, keepdims=True)

        light = np.exp(LIGHT_SPREAD * random.standard_normal(rows.shape))
        light *= np.where(random.random((count, 1)) < SHADOWED_SHARE, random.uniform(DEEPEST_SHADOW, 1, (count, 1)), 1)
        weights = shares * light
        gains = np.column_stack([np.ones(count), random.standard_normal((count, WAVES))])
        points = self._additive @ random.standard_normal((len(self.basis), count))
        for part in range(MOST_PARTS):
            points += np.einsum("m,mg,mgc->cm", weights[:, part], gains, self._spectra[rows[:, part]])
        fractions = [(shares * (self._class_of[rows] == index)).sum(axis=1) for index in range(len(self.sizes))]
        return Mixtures(points, np.array(fractions), weights.sum(axis=1))
