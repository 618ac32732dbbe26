"""Monte-Carlo runs of a filter on a known system: the experiment of the paper's Figure 1."""

import copy
import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unmix.adaptive.checks import as_count, as_number, as_positive, as_vector
from unmix.adaptive.delay import DelayLine
from unmix.adaptive.filters import Filter
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError


@dataclass(frozen=True, eq=False)
class Ensemble:
    """What many independent runs of one filter did.

    Attributes
    ----------
    mean_weights : ndarray
        The weights that met each sample, averaged over runs: (samples, n_weights).
    mse : ndarray
        The learning curve, which is the squared error averaged over runs: (samples,).
    final_weights : ndarray
        Each run's weights after its last sample: (runs, n_weights).
    shortened : int
        How many steps were shortened, in all runs together.
    """

    mean_weights: Floats
    mse: Floats
    final_weights: Floats
    shortened: int

    def samples_to_reach(self, level: float, window: int = 50) -> int | None:
        """Measure how soon the learning curve falls to a level.

        Parameters
        ----------
        level : float
            The mean squared error to reach.
        window : int, default 50
            The curve is first smoothed by a centred mean of so many samples.

        Returns
        -------
        int or None
            The first sample at which the MSE is at most ``level``, or None if it never is.
        """
        window = min(as_count(window, "window"), len(self.mse))
        smooth = np.convolve(self.mse, np.full(window, 1 / window), mode="valid")
        reached = smooth <= as_positive(level, "level")
        return int(reached.argmax()) + window // 2 if reached.any() else None


def ar_covariance(taps: int, correlation: float) -> Floats:
    """Give the covariance Rᵢⱼ = a^|i − j| of the inputs that `monte_carlo` draws.

    Parameters
    ----------
    taps : int
        The length of each input.
    correlation : float
        The correlation a of neighbouring samples, between -1 and 1.

    Returns
    -------
    ndarray
        The (taps, taps) covariance.

    Examples
    --------
    >>> ar_covariance(3, 0.5)[0]
    array([1.  , 0.5 , 0.25])
    """
    lags = np.arange(as_count(taps, "taps"), dtype=np.float64)
    return np.power(_as_correlation(correlation), np.abs(lags[:, None] - lags))


def monte_carlo(
    prototype: Filter,
    system: ArrayLike,
    samples: int,
    runs: int = 200,
    *,
    correlation: float = 0.0,
    noise_variance: float = 0.01,
    seed: int = 0,
    threads: int | None = None,
) -> Ensemble:
    """Run copies of a filter on y(n) = systemᵀx(n) + z(n), with white Gaussian noise z.

    The inputs x are a delay line of s(n) = a·s(n − 1) + w(n), a Gaussian signal of unit variance.

    Parameters
    ----------
    prototype : Filter
        It is copied for each run, and left as it was.
    system : array_like
        The true weights.
    samples : int
        The length of each run.
    runs : int, default 200
        How many runs are averaged.
    correlation : float, default 0
        The correlation a of neighbouring samples.
    noise_variance : float, default 0.01
        The variance of z.
    seed : int, default 0
        The draws depend on this alone, so filters can be compared on the same data.
    threads : int, optional
        By default, one for each core.

    Returns
    -------
    Ensemble
        What the runs did.

    Examples
    --------
    >>> from unmix.adaptive import SimplexLMS
    >>> ensemble = monte_carlo(SimplexLMS(3, step=0.05), [0.6, 0.1, 0.3], samples=2000, runs=50)
    >>> ensemble.mean_weights[-1].round(2)
    array([0.6, 0.1, 0.3])
    """
    if not isinstance(prototype, Filter):
        raise InputError(f"prototype must be a filter, such as SimplexLMS(10, 0.05), not {prototype!r}")
    response = as_vector(system, "system")
    if len(response) != prototype.n_weights:
        raise InputError(f"system has {len(response)} weights, but the filter has {prototype.n_weights}")
    samples, runs = as_count(samples, "samples"), as_count(runs, "runs")
    correlation = _as_correlation(correlation)
    if as_number(noise_variance, "noise_variance") < 0:
        raise InputError(f"noise_variance must be non-negative, not {noise_variance}")
    threads = min(runs, (os.cpu_count() or 1) if threads is None else as_count(threads, "threads"))
    generators = np.random.default_rng(as_count(seed, "seed", least=0)).spawn(runs)

    def run(generator: np.random.Generator) -> tuple[Filter, Floats]:
        # The delay line is filled first, so that the inputs are stationary from the first sample.
        past = len(response) - 1
        signal = _ar_signal(generator, past + samples, correlation)
        inputs = DelayLine(len(response)).push(signal)[past:]
        noise = generator.normal(scale=math.sqrt(noise_variance), size=samples)
        learner = _recording_copy(prototype)
        return learner, learner.update(inputs, np.einsum("ni,i->n", inputs, response) + noise)

    weight_sum, square_sum = np.zeros((samples, len(response))), np.zeros(samples)
    final_weights, shortened = [], 0
    with ThreadPoolExecutor(threads) as pool:
        # Batches bound the trajectories in memory, and summing in order makes the result exactly repeatable.
        batch = 4 * threads
        for first in range(0, runs, batch):
            for learner, errors in pool.map(run, generators[first : first + batch]):
                weight_sum += learner.trajectory
                square_sum += errors**2
                final_weights.append(learner.weights)
                shortened += learner.shortened - prototype.shortened
    return Ensemble(weight_sum / runs, square_sum / runs, np.array(final_weights), shortened)


def _recording_copy(prototype: Filter) -> Filter:
    learner = copy.copy(prototype)  # Shallow is enough: an update replaces the weights, never edits them.
    learner.clear_trajectory()
    learner.record = True
    return learner


def _ar_signal(generator: np.random.Generator, samples: int, correlation: float) -> Floats:
    from scipy.signal import lfilter  # Slow to import, and the filters do not need it.

    innovations = generator.normal(size=samples)
    innovations[1:] *= math.sqrt(1 - correlation**2)
    return np.asarray(lfilter([1.0], [1.0, -correlation], innovations))


def _as_correlation(value: float) -> float:
    if not -1 < as_number(value, "correlation") < 1:
        raise InputError(f"correlation must lie strictly between -1 and 1, not {value}")
    return float(value)
