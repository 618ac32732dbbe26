"""Mixtures with known truth, and how far a result is from it. Benchmarks and tests share them."""

import numpy as np
from scipy.optimize import linear_sum_assignment

import unmix
from unmix.core.library import spectral_angles

KINDS = ("nearly pure", "well mixed", "a 0.1% material", "spikes")


def mixtures(spectra: np.ndarray, kind: str, snr: float, seed: int, pixels: int = 10_000) -> tuple[np.ndarray, ...]:
    """The pixels, the same without spikes, and the true fractions. ``kind`` may also be "no pure pixels"."""
    random, count = np.random.default_rng(seed), len(spectra)
    fractions = random.dirichlet(np.full(count, 1 if kind in ("well mixed", "no pure pixels") else 0.2), 3 * pixels)
    fractions = fractions[fractions.max(axis=1) <= (0.8 if kind == "no pure pixels" else 1)][:pixels]
    if kind == "a 0.1% material":
        fractions = np.pad(random.dirichlet(np.full(count - 1, 0.2), pixels), ((0, 0), (0, 1)))
        fractions[random.choice(pixels, pixels // 1000, replace=False)] = np.eye(count)[-1]
    plain = fractions @ spectra
    plain += random.normal(0, np.sqrt(np.mean(plain**2)) * 10 ** (-snr / 20), plain.shape)
    spiked = plain.copy()
    if kind == "spikes":
        hits = pixels // 200
        spiked[random.choice(pixels, hits), random.choice(spectra.shape[1], hits)] += random.uniform(0.5, 5, hits)
        spiked[random.choice(pixels, 5)] *= 3
        spiked[random.choice(pixels, 5)] = random.uniform(0, 2, (5, spectra.shape[1]))
    return spiked, plain, fractions


def paired(found: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each true spectrum, the angle in degrees to its found counterpart, and that one's row."""
    known = np.isfinite(found).all(axis=0) & np.isfinite(truth).all(axis=0)
    angles = spectral_angles(truth[:, known], found[:, known])
    rows, order = linear_sum_assignment(angles)
    return angles[rows, order], order


def mean_angle(data: object, truth: np.ndarray, **options: object) -> float:
    return float(paired(unmix.extract_endmembers(data, len(truth), **options).spectra, truth)[0].mean())


def held_out_mixtures(library: unmix.Library, column: str, seed: int, pixels: int = 2000) -> tuple:
    """Mixtures of one random half of each class; their fractions; the other half; and its class means."""
    random, classes = np.random.default_rng(seed), np.array(library.column(column))
    halves = [np.array_split(random.permutation(np.flatnonzero(classes == name)), 2) for name in dict.fromkeys(classes)]
    spectra = library.spectra[:, np.isfinite(library.spectra).all(axis=0)]
    fractions = random.dirichlet(np.ones(len(halves)), pixels)
    mixed = sum(fractions[:, [i]] * spectra[random.choice(made, pixels)] for i, (made, _) in enumerate(halves))
    mixed += random.normal(0, 0.01 * np.sqrt(np.mean(mixed**2)), mixed.shape)
    kept = np.concatenate([rows for _, rows in halves])
    means = np.array([spectra[rows].mean(axis=0) for _, rows in halves])
    return mixed, fractions, unmix.Library.of(spectra[kept], classes=classes[kept]), means


def rmse(estimate: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.mean((estimate - truth) ** 2)))


def coverage(result: unmix.Result, truth: np.ndarray) -> float:
    """How often the truth lies within two standard deviations."""
    return float(np.mean(np.abs(result.abundances - truth) <= 2 * result.uncertainty))
