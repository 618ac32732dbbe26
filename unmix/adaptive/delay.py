"""Turn a signal into the inputs of a finite impulse response filter."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from unmix.adaptive.checks import as_count, require_finite
from unmix.utils.arrays import Floats, as_floats
from unmix.utils.errors import InputError


class DelayLine:
    """A delay line, which turns a signal s into the inputs x(n) = [s(n), s(n − 1), …].

    It starts full of zeros, and remembers the end of each chunk for the next.

    Parameters
    ----------
    taps : int
        The length of each input.

    Examples
    --------
    >>> line = DelayLine(taps=3)
    >>> line.push([1, 2])
    array([[1., 0., 0.],
           [2., 1., 0.]])
    >>> line.push(3)
    array([3., 2., 1.])
    """

    def __init__(self, taps: int) -> None:
        self._past: Floats = np.zeros(as_count(taps, "taps"))

    @property
    def taps(self) -> int:
        """The length of each input."""
        return len(self._past)

    def push(self, signal: ArrayLike) -> Floats:
        """Add the next samples of the signal, and return their inputs.

        Parameters
        ----------
        signal : array_like
            A chunk of the signal, or one number.

        Returns
        -------
        ndarray
            (samples, taps) for a chunk, or (taps,) for one number. The rows are a read-only view of one copy of the
            signal, so their memory does not grow with the taps.
        """
        signal = as_floats(signal, "signal")
        if signal.ndim > 1:
            raise InputError(f"signal must be a number or have shape (samples,), not {signal.shape}")
        samples = signal.reshape(-1)
        require_finite(samples, "signal")

        # The newest sample comes first, so that each row is contiguous and is quick to copy.
        history = np.concatenate([samples[::-1], self._past])
        self._past = history[: self.taps].copy()
        windows = sliding_window_view(history, self.taps)[:-1]  # the last window holds no new sample
        inputs = windows[::-1]
        if signal.ndim == 0:
            return np.asarray(inputs[0])
        return inputs
