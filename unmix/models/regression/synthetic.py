"""Make mixtures of a library's spectra with known fractions, varied as real pixels are, to train a regression on."""

from dataclasses import dataclass

import numpy as np

from unmix.models.base import TINY
from unmix.models.misfit import brightness, known_noise
from unmix.models.regression.canopies import versions_of_library
from unmix.prepare.noise import overall_noise
from unmix.prepare.problem import Problem
from unmix.utils.arrays import Bools, Floats, Ints

COMPONENTS = 20  # that a mixture is reduced to, or two for each class if that is more
MOST_PARTS = 4  # spectra in one mixture
SAME_CLASS_CHANCE = 0.4  # that a further part is of the first part's class, because similar things lie together
# A class with fewer spectra than this is drawn less often. Otherwise it would get a little of every pixel.
WELL_SAMPLED = 20

LIGHT_SPREAD = 0.15  # the standard deviation of the logarithm of each part's brightness
SHADOWED_SHARE = 0.1  # of the mixtures
DEEPEST_SHADOW = 0.25  # as a share of full light

# Calibration and the atmosphere leave a gain and an offset behind, which tilt and bend across the bands.
WAVES = 3  # the number of cosines that they are made of
GAIN_SPREAD = 0.035
OFFSET_SPREAD = 0.03  # as a share of the library's brightness
LEAST_NOISE = 0.015  # as a share of the library's brightness


@dataclass(frozen=True, eq=False)
class Mixtures:
    """Synthetic pixels, with the truth about them."""

    points: Floats
    """(components, mixtures) coordinates."""
    fractions: Floats
    """(classes, mixtures) true fractions."""
    light: Floats
    """(mixtures,) sums of the weights of the spectra."""


class Mixer:
    """A maker of random mixtures from the rows of a library that ``is_mixed`` flags.

    Attributes
    ----------
    spectra : ndarray
        The (n, bands) spectra that are mixed: those rows, in each version that the library has.
    class_sizes : ndarray
        How many of those rows each class has.
    basis : ndarray
        The (components, bands) projection in which the mixtures are given. It spans the spectra, and the ways in which
        they are varied.
    """

    def __init__(self, problem: Problem, is_mixed: Bools) -> None:
        # The spectra are sorted by their values, so that the order of the library's rows has no effect.
        rows = np.flatnonzero(is_mixed)[np.lexsort(problem.spectra[is_mixed].T[::-1])]
        spectra = np.vstack(list(versions_of_library(problem)[:, rows]))
        self.spectra = spectra
        self._class_of = problem.class_of[rows]
        self.class_sizes = np.bincount(self._class_of, minlength=len(problem.materials))

        level = float(brightness(spectra).mean())
        waves = _cosines_across_bands(problem)
        changes_by_gain = [spectra * wave * GAIN_SPREAD * np.sqrt(2 / WAVES) for wave in waves[1:]]
        spectra_and_changes = np.stack([spectra, *changes_by_gain])
        offsets = waves * level * OFFSET_SPREAD * np.sqrt(2 / (WAVES + 2))
        noise = _noise_to_draw(problem, level)

        component_count = max(COMPONENTS, 2 * int(np.count_nonzero(self.class_sizes)))
        # Each band counts alike, down to a darkness at which the noise takes over.
        band_scales = np.hypot(brightness(spectra.T), noise / GAIN_SPREAD)
        self.basis = _principal_basis(spectra_and_changes, offsets, band_scales, component_count)

        # (spectra, 1 + WAVES, components): each spectrum, and its change under each wave of gain.
        self._spectra_and_changes = (spectra_and_changes @ self.basis.T).transpose(1, 0, 2)
        # The offsets and the noise are drawn together, by the Cholesky factor of their covariance.
        additive = np.vstack([offsets @ self.basis.T, noise[:, None] * self.basis.T])
        self._additive_root = np.linalg.cholesky(additive.T @ additive)

    def mix(self, count: int, random: np.random.Generator) -> Mixtures:
        """Make so many random mixtures."""
        rows = self._draw_rows(count, random)
        shares = _draw_shares(count, random)
        weights = shares * _draw_light(count, random)
        gains = np.column_stack([np.ones(count), random.standard_normal((count, WAVES))])

        # The mixtures take the library's versions in turn.
        version_starts = np.arange(count) * len(self._class_of) % len(self.spectra)

        points = self._additive_root @ random.standard_normal((len(self.basis), count))
        for part in range(MOST_PARTS):
            # m counts the mixtures, g the waves of gain, and c the components.
            spectra_and_changes = self._spectra_and_changes[version_starts + rows[:, part]]
            points += np.einsum("m,mg,mgc->cm", weights[:, part], gains, spectra_and_changes)

        classes = self._class_of[rows]
        fractions = [(shares * (classes == index)).sum(axis=1) for index in range(len(self.class_sizes))]
        return Mixtures(points, np.array(fractions), light=weights.sum(axis=1))

    def _draw_rows(self, count: int, random: np.random.Generator) -> Ints:
        """Draw the spectra of each mixture, as (mixtures, parts) rows. Well-sampled classes are equally likely."""
        chances = 1 / np.maximum(self.class_sizes, WELL_SAMPLED)[self._class_of]
        rows = random.choice(len(chances), (count, MOST_PARTS), p=chances / chances.sum())

        # Draw a second candidate for each part, from the class of the mixture's first part.
        first_classes = self._class_of[rows[:, :1]]
        rows_by_class = np.argsort(self._class_of, kind="stable")
        last_of_class = np.cumsum(self.class_sizes)[first_classes] - 1
        steps_back = (random.random(rows.shape) * self.class_sizes[first_classes]).astype(int)
        rows_of_same_class = rows_by_class[last_of_class - steps_back]

        takes_same_class = random.random(rows.shape) < SAME_CLASS_CHANCE
        takes_same_class[:, 0] = False
        return np.where(takes_same_class, rows_of_same_class, rows)


def _draw_shares(count: int, random: np.random.Generator) -> Floats:
    """Draw (mixtures, parts) shares of area that sum to one. A mixture uses from one to all of its parts."""
    part_counts = random.integers(1, MOST_PARTS + 1, (count, 1))
    is_used = np.arange(MOST_PARTS) < part_counts
    amounts = random.exponential(size=(count, MOST_PARTS)) * is_used
    return np.asarray(amounts / amounts.sum(axis=1, keepdims=True))


def _draw_light(count: int, random: np.random.Generator) -> Floats:
    """Draw the (mixtures, parts) light on each part. Some whole mixtures lie in shadow."""
    light = np.exp(LIGHT_SPREAD * random.standard_normal((count, MOST_PARTS)))
    is_shadowed = random.random((count, 1)) < SHADOWED_SHARE
    light_in_shadow = random.uniform(DEEPEST_SHADOW, 1, (count, 1))
    return np.asarray(light * np.where(is_shadowed, light_in_shadow, 1))


def _cosines_across_bands(problem: Problem) -> Floats:
    """Return (1 + WAVES, bands) cosines: a constant, and then one more half wave across the bands in each row."""
    positions = np.arange(problem.spectra.shape[1]) if problem.wavelengths is None else problem.wavelengths
    half_waves = np.arange(WAVES + 1)[:, None]
    width = max(np.ptp(positions), TINY)
    return np.asarray(np.cos(np.pi * half_waves * (positions - positions.min()) / width))


def _noise_to_draw(problem: Problem, level: float) -> Floats:
    """Return each band's noise, for a library of some brightness.

    Most sensors have less noise than is drawn in any case, and then the scene changes nothing.
    """
    deviation = LEAST_NOISE * level
    sensor_noise = known_noise(problem)
    if sensor_noise is not None:
        deviation = max(deviation, overall_noise(sensor_noise) / 2)
    return np.full(problem.spectra.shape[1], deviation)


def _principal_basis(spectra_and_changes: Floats, offsets: Floats, band_scales: Floats, most: int) -> Floats:
    """Return the (components, bands) main directions of (1 + WAVES, spectra, bands) spectra and of some offsets."""
    _, spectrum_count, band_count = spectra_and_changes.shape
    spectra = spectra_and_changes.reshape(-1, band_count) / np.sqrt(spectrum_count)
    _, singular_values, axes = np.linalg.svd(np.vstack([spectra, offsets]) / band_scales, full_matrices=False)
    axes = axes[:most][singular_values[:most] > 1e-6 * singular_values[0]]
    # The sign of an axis is arbitrary, so make its largest entry positive.
    largest_entries = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
    return np.asarray(axes * np.sign(largest_entries)[:, None] / band_scales)
