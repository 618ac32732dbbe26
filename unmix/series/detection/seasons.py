"""Fit each pixel's own seasons, as harmonics of the year, by weighted least squares."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from unmix.utils.arrays import Floats

MOST_HARMONICS = 3
DATES_PER_HARMONIC = 12
RIDGE = 0.01  # This keeps the seasons small at times of year that have no dates.


def seasonal_terms(times: Floats) -> Floats:
    """Return a constant and as many harmonics as the dates can bear, as (dates, terms)."""
    harmonics = np.clip(len(times) // DATES_PER_HARMONIC, 1, MOST_HARMONICS)
    angles = 2 * np.pi * np.outer(times, np.arange(1, harmonics + 1))
    return np.column_stack([np.ones(len(times)), np.cos(angles), np.sin(angles)])


@dataclass(frozen=True, eq=False)
class SeasonalFit:
    """The least squares of some pixels, each with its own weights. The pixels are the last axis of every array.

    Attributes
    ----------
    terms : ndarray
        (dates, terms), of which the first is the constant.
    weights : ndarray
        (dates, pixels), with 0 where a date is not clear.
    whitening : ndarray
        (terms, terms, pixels) inverses of the Cholesky factors of the normal matrices.
    """

    terms: Floats
    weights: Floats
    whitening: Floats

    @classmethod
    def of(cls, terms: Floats, weights: Floats) -> Self:
        """Solve the normal equations of every pixel."""
        term_count = terms.shape[1]
        products = (terms[:, :, None] * terms[:, None]).reshape(len(terms), -1)
        normal_matrices = (products.T @ weights).reshape(term_count, term_count, -1)
        harmonics = np.arange(1, term_count)
        normal_matrices[harmonics, harmonics] += RIDGE
        return cls(terms.astype(np.float32), weights, _inverse_cholesky(normal_matrices).astype(np.float32))

    @cached_property
    def parameter_counts(self) -> Floats:
        """The effective number of terms. Harmonics do not count if all dates are at one time of the year."""
        return np.asarray(len(self.whitening) - RIDGE * np.sum(self.whitening[:, 1:] ** 2, axis=(0, 1)))

    def residuals(self, values: Floats) -> Floats:
        """Take the seasons off (dates, pixels) or (dates, materials, pixels) values."""
        date_count, pixel_count = self.weights.shape
        courses = values.reshape(date_count, -1, pixel_count)
        sums = self.terms.T @ (courses * self.weights[:, None]).reshape(date_count, -1)
        whitened = np.einsum("ijp,jmp->imp", self.whitening, sums.reshape(len(sums), -1, pixel_count))
        coefficients = np.einsum("ijp,imp->jmp", self.whitening, whitened)
        return np.asarray(values - (self.terms @ coefficients.reshape(len(sums), -1)).reshape(values.shape))

    def orthonormal_terms(self) -> Floats:
        """Return (dates, terms, pixels) combinations of the terms that are orthonormal under each pixel's weights."""
        date_count, term_count = self.terms.shape
        by_term = self.whitening.transpose(1, 0, 2).reshape(term_count, -1)
        return (self.terms @ by_term).reshape(date_count, term_count, -1)

    def sum(self, values: Floats) -> Floats:
        """Add up (dates, pixels) values over the dates, with the weights."""
        return np.asarray(np.einsum("dp,dp->p", self.weights, values))


def _inverse_cholesky(matrices: Floats) -> Floats:
    """Invert the lower Cholesky factors of (size, size, pixels) matrices. LAPACK is slow on so many small ones."""
    size = len(matrices)
    identity = np.broadcast_to(np.eye(size)[..., None], matrices.shape)
    rows = np.concatenate([matrices, identity], axis=1)
    for pivot in range(size):
        rows[pivot] /= np.sqrt(rows[pivot, pivot])
        rows[pivot + 1 :] -= rows[pivot, pivot + 1 : size, None] * rows[pivot]
    return rows[:, size:]
