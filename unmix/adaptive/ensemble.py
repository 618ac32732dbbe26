"""Run a filter many times on a known system with random inputs, as in the experiment of the paper's Figure 1."""

import copy
import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from unmix.adaptive.checks import as_count, as_number, as_positive, as_vector
from unmix.adaptive.delay import DelayLine
from unmix.adaptive.filters import Filter
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError

RUNS_PER_THREAD = 4  # in one batch. Only the trajectories of one batch are in memory at a time.


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The results of many independent runs of one filter.

    Attributes
    ----------
    mean_weights : ndarray
        The weights just before each sample, averaged over runs: (samples, n_weights).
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
            The curve is first smoothed by a centred mean of this many samples.

        Returns
        -------
        int or None
            The first sample at which the MSE is at most ``level``, or None if it never is.
        """
        window = min(as_count(window, "window"), len(self.mse))
        smooth = np.convolve(self.mse, np.full(window, 1 / window), mode="valid")
        is_reached = smooth <= as_positive(level, "level")
        if not is_reached.any():
            return None
        return int(is_reached.argmax()) + window // 2


def ar_covariance(taps: int, correlation: float) -> Floats:
    """Return the covariance Rᵢⱼ = a^|i − j| of the inputs that `monte_carlo` draws.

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
        The filter to run. Each run gets a copy, so this one stays as it is.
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
        The random draws depend only on the seed, so filters can be compared on the same data.
    threads : int, optional
        How many threads to use. By default, one for each core.

    Returns
    -------
    Ensemble
        The mean weights, the learning curve and the final weights.

    Examples
    --------
    >>> from unmix.adaptive import SimplexLMS
    >>> ensemble = monte_carlo(SimplexLMS(3, step=0.05), [0.6, 0.1, 0.3], samples=2000, runs=50)
    >>> ensemble.mean_weights[-1].round(2)
    array([0.6, 0.1, 0.3])
    """
    if not isinstance(prototype, Filter):
        raise InputError(f"prototype must be a filter, such as SimplexLMS(10, 0.05), not {prototype!r}")
    system = as_vector(system, "system")
    if len(system) != prototype.n_weights:
        raise InputError(f"system has {len(system)} weights, but the filter has {prototype.n_weights}")
    samples = as_count(samples, "samples")
    runs = as_count(runs, "runs")
    correlation = _as_correlation(correlation)
    if as_number(noise_variance, "noise_variance") < 0:
        raise InputError(f"noise_variance must be non-negative, not {noise_variance}")
    threads = min(runs, _thread_count(threads))
    generators = np.random.default_rng(as_count(seed, "seed", least=0)).spawn(runs)
    run_once = partial(_run_once, prototype, system, samples, correlation, noise_variance)

    sum_of_weights = np.zeros((samples, len(system)))
    sum_of_squared_errors = np.zeros(samples)
    final_weights = []
    shortened = 0
    batch_size = RUNS_PER_THREAD * threads
    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, runs, batch_size):
            # The runs are summed in order, which makes the result the same for any number of threads.
            for learner, errors in pool.map(run_once, generators[first : first + batch_size]):
                sum_of_weights += learner.trajectory
                sum_of_squared_errors += errors**2
                final_weights.append(learner.weights)
                shortened += learner.shortened - prototype.shortened
    return Ensemble(sum_of_weights / runs, sum_of_squared_errors / runs, np.array(final_weights), shortened)


def _thread_count(threads: int | None) -> int:
    """Return the number of threads that the user asked for, or by default the number of cores."""
    if threads is not None:
        return as_count(threads, "threads")
    core_count = os.cpu_count()
    if core_count is None:
        return 1
    return core_count


def _run_once(
    prototype: Filter,
    system: Floats,
    samples: int,
    correlation: float,
    noise_variance: float,
    generator: np.random.Generator,
) -> tuple[Filter, Floats]:
    """Train a copy of the filter on one random signal. Return that copy, and its (samples,) errors."""
    # The delay line is filled first, so that the inputs are stationary from the first sample.
    lead_in = len(system) - 1
    signal = _autoregressive_signal(generator, lead_in + samples, correlation)
    inputs = DelayLine(len(system)).push(signal)[lead_in:]
    noise = generator.normal(scale=math.sqrt(noise_variance), size=samples)
    desired = np.einsum("ni,i->n", inputs, system) + noise

    learner = _recording_copy(prototype)
    errors = learner.update(inputs, desired)
    return learner, errors


def _recording_copy(prototype: Filter) -> Filter:
    """Return a copy of a filter that records its weights, beginning with an empty trajectory."""
    # A shallow copy is enough: the update of a recording filter replaces its weights, and never edits them.
    learner = copy.copy(prototype)
    learner.clear_trajectory()
    learner.record = True
    return learner


def _autoregressive_signal(generator: np.random.Generator, samples: int, correlation: float) -> Floats:
    """Draw a stationary Gaussian AR(1) signal of unit variance."""
    from scipy.signal import lfilter  # Slow to import, and the filters do not need it.

    innovations = generator.normal(size=samples)
    innovations[1:] *= math.sqrt(1 - correlation**2)
    return np.asarray(lfilter([1.0], [1.0, -correlation], innovations))


def _as_correlation(value: float) -> float:
    """Return a correlation, which must lie strictly between -1 and 1."""
    if not -1 < as_number(value, "correlation") < 1:
        raise InputError(f"correlation must lie strictly between -1 and 1, not {value}")
    return float(value)
