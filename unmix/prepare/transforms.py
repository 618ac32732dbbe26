"""Transform spectra for comparison, where their brightness and background say nothing about the material.

Each transform keeps the unit of the values, and about the size of their noise. So a residual of transformed values can
be read like one of the spectrum itself.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from unmix.kernels.continuum import absorptions
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError

FEWEST_BANDS = 5
TINY = 1e-300  # in place of a divisor of zero


class Transform(ABC):
    """A function of (pixels, bands) values that treats every pixel by itself, and keeps the array's shape."""

    name: str
    """The value of the option ``transform`` that chooses it."""

    @abstractmethod
    def __call__(self, values: Floats) -> Floats:
        """Transform (pixels, bands) values."""

    def restore(self, modelled: Floats, values: Floats, transformed: Floats) -> Floats:
        """Return the spectra that correspond to a model of the ``transformed`` form of some ``values``."""
        return values + (modelled - transformed)


class Continuum(Transform):
    """Continuum removal: r / hull − 1, times the hull's mean, so that the noise of a dark pixel is not magnified.

    Attributes
    ----------
    positions : ndarray
        Each band's wavelength, or its index if the wavelengths are not known.
    """

    name = "continuum"

    def __init__(self, positions: Floats) -> None:
        self.positions = positions

    def __call__(self, values: Floats) -> Floats:
        """Remove the continuum of (pixels, bands) values."""
        return absorptions(values, self.positions)


class Derivative(Transform):
    """The curvature of a parabola through the ``width`` bands around each band, with its sign turned.

    On even bands that is Savitzky and Golay's second derivative. It is zero where the window would pass an end.

    Attributes
    ----------
    windows : ndarray
        (windows, width) indices of the bands in each window, in the order of their positions.
    weights : ndarray
        (windows, width) weights of those bands. Each row has length 1, which keeps the size of the noise.
    """

    name = "derivative"

    def __init__(self, positions: Floats, width: int) -> None:
        order = np.argsort(positions, kind="stable")
        windows = np.lib.stride_tricks.sliding_window_view(order, width)
        middles = windows[:, width // 2]
        offsets = positions[windows] - positions[middles, None]
        offsets /= np.maximum(np.abs(offsets).max(axis=1, keepdims=True), TINY)

        # The last row of the pseudo-inverse gives the x² term of the least-squares parabola.
        powers = offsets[..., None] ** np.arange(3)
        weights = -np.linalg.pinv(powers)[:, 2]
        weights /= np.maximum(np.linalg.norm(weights, axis=1, keepdims=True), TINY)

        self.weights = weights
        self.windows = np.array(windows)

    @cached_property
    def _filter(self) -> Any:
        """The weights as a sparse (bands, bands) matrix, with each window in the row of its middle band."""
        from scipy.sparse import csr_array

        window_count, width = self.windows.shape
        band_count = window_count + width - 1
        rows = self.windows[:, width // 2].repeat(width)
        cols = self.windows.ravel()
        return csr_array((self.weights.ravel(), (rows, cols)), shape=(band_count, band_count))

    def __call__(self, values: Floats) -> Floats:
        """Return the curvature at each band of (pixels, bands) values."""
        return np.ascontiguousarray((self._filter @ values.T).T)


def transform_for(name: str, wavelengths: Floats | None, spectra: Floats) -> Transform:
    """Make the transform of this name, for the bands of some (n, bands) reference spectra."""
    band_count = spectra.shape[1]
    if band_count < FEWEST_BANDS:
        raise InputError(f"`transform` needs {FEWEST_BANDS} bands or more, and {band_count} are in use.")
    positions = np.arange(float(band_count)) if wavelengths is None else wavelengths
    if name == Continuum.name:
        return Continuum(positions)
    in_order = spectra[:, np.argsort(positions, kind="stable")]
    return Derivative(positions, width=_width_of_features(in_order))


def _width_of_features(spectra: Floats) -> int:
    """Return an odd number of bands, about as wide as the spectra's features. A narrower window would only add noise.

    A feature's middle and its flanks curve in opposite ways. So curvatures stop being alike at a distance of a quarter
    of the feature's width.
    """
    curvatures = np.diff(spectra, 2, axis=1)
    curvatures = curvatures[:, 2:] + 2 * curvatures[:, 1:-1] + curvatures[:, :-2]  # smoothed
    curvatures /= np.maximum(np.linalg.norm(curvatures, axis=1, keepdims=True), TINY)

    longest_lag = max(spectra.shape[1] // 20, 1)
    for lag in range(1, longest_lag):
        autocorrelation = np.sum(curvatures[:, lag:] * curvatures[:, :-lag])
        if autocorrelation <= 0:
            return 4 * lag + 1
    return 4 * longest_lag + 1
