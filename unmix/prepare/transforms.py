"""Forms in which spectra are compared when their brightness and background say nothing about the material.

Each keeps the unit of the values, and about the size of their noise. So a residual in that form can be read as one of
the spectrum itself.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from unmix.kernels.continuum import absorptions
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError

FEWEST_BANDS = 5


class Transform(ABC):
    """A function of (pixels, bands) values that treats every pixel by itself, and keeps their shape."""

    name: str

    @abstractmethod
    def __call__(self, values: Floats) -> Floats: ...

    def restore(self, modelled: Floats, values: Floats, transformed: Floats) -> Floats:
        """The spectra that go with a model of the ``transformed`` values."""
        return values + (modelled - transformed)


class Continuum(Transform):
    """r / hull − 1, times the hull's mean, so that the noise of a dark pixel is not magnified."""

    name = "continuum"

    def __init__(self, positions: Floats) -> None:
        self.positions = positions

    def __call__(self, values: Floats) -> Floats:
        return absorptions(values, self.positions)


class Derivative(Transform):
    """The curvature of a parabola through the ``width`` bands around each, with its sign turned.

    On even bands that is Savitzky and Golay's second derivative. It is zero where the window would pass an end.
    """

    name = "derivative"

    def __init__(self, positions: Floats, width: int) -> None:
        order = np.argsort(positions, kind="stable")
        windows = np.lib.stride_tricks.sliding_window_view(order, width)
        middles = windows[:, width // 2]
        offsets = positions[windows] - positions[middles, None]
        offsets /= np.maximum(np.abs(offsets).max(axis=1, keepdims=True), 1e-300)
        weights = -np.linalg.pinv(offsets[..., None] ** np.arange(3))[:, 2]
        weights /= np.maximum(np.linalg.norm(weights, axis=1, keepdims=True), 1e-300)
        self.weights, self.windows = weights, np.array(windows)

    @cached_property
    def _filter(self) -> Any:
        from scipy.sparse import csr_array

        count, width = self.windows.shape
        places = self.windows[:, width // 2].repeat(width), self.windows.ravel()
        return csr_array((self.weights.ravel(), places), (count + width - 1,) * 2)

    def __call__(self, values: Floats) -> Floats:
        return np.ascontiguousarray((self._filter @ values.T).T)


def transform_for(name: str, wavelengths: Floats | None, spectra: Floats) -> Transform:
    """A transform by its name, for the bands of some reference spectra."""
    bands = spectra.shape[1]
    if bands < FEWEST_BANDS:
        raise InputError(f"`transform` needs {FEWEST_BANDS} bands or more, and {bands} are in use.")
    positions = np.arange(float(bands)) if wavelengths is None else wavelengths
    if name == Continuum.name:
        return Continuum(positions)
    return Derivative(positions, _width_of_features(spectra[:, np.argsort(positions, kind="stable")]))


def _width_of_features(spectra: Floats) -> int:
    """An odd number of bands, about as wide as the spectra's features. A narrower window would only add noise.

    A feature's middle and its flanks curve in opposite ways, so curvatures stop being alike at a quarter of its width.
    """
    curvatures = np.diff(spectra, 2, axis=1)
    curvatures = curvatures[:, 2:] + 2 * curvatures[:, 1:-1] + curvatures[:, :-2]
    curvatures /= np.maximum(np.linalg.norm(curvatures, axis=1, keepdims=True), 1e-300)
    lags = range(1, max(spectra.shape[1] // 20, 1) + 1)
    unlike = (lag for lag in lags if np.sum(curvatures[:, lag:] * curvatures[:, :-lag]) <= 0)
    return 4 * next(unlike, lags[-1]) + 1
