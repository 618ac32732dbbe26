"""Identify a system under constraints with online filters, which learn one sample or one chunk at a time."""

from typing import ClassVar, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from unmix.adaptive.checks import as_count, as_number, as_positive, as_samples, as_start, require_finite
from unmix.kernels.filters import NON_NEGATIVE, PROJECTED, SIMPLEX, learn, learn_one
from unmix.utils.arrays import Array, Floats
from unmix.utils.errors import InputError

# The least weight, as a share of the total. It is near the rounding error of the sum, so it biases nothing.
FLOOR = 1e-15
# Inputs are converted this many values at a time, so that a delay line's view is never copied whole.
BLOCK_VALUES = 2**16
# These two are made once, for the fast path of a single sample.
FLOAT64 = np.dtype(np.float64)
NUMPY_ZERO = np.float64(0)


class Filter:
    """A linear filter ŷ = αᵀx that learns its weights α from the error e = y − ŷ.

    Parameters
    ----------
    n_weights : int
        The length of α, and of each input x.
    step : float
        The step size μ. With a larger step, the filter learns sooner but settles less closely.
    total : float, default 1
        The sum c₀ of the weights.
    start : array_like, optional
        The first weights; by default, equal shares of ``total``.
    record : bool, default False
        Whether to keep the weights at every sample, as ``trajectory``.

    Attributes
    ----------
    samples : int
        How many samples the filter has learnt from.
    shortened : int
        How many steps the filter has shortened, to keep the weights positive and finite.
    """

    _rule: ClassVar[int]  # which update the kernel makes

    def __init__(
        self,
        n_weights: int,
        step: float,
        total: float = 1.0,
        *,
        start: ArrayLike | None = None,
        record: bool = False,
    ) -> None:
        self.step = step
        self.record = record
        self.samples = 0
        self.shortened = 0
        self._total = as_positive(total, "total")
        n_weights = as_count(n_weights, "n_weights")
        self._weights = as_start(start, n_weights, self._total, on_simplex=self._rule != NON_NEGATIVE)
        self._least_weight = 0.0
        self._recorded: list[Floats] = []

    @property
    def n_weights(self) -> int:
        """The length of α."""
        return len(self._weights)

    @property
    def total(self) -> float:
        """The sum c₀ of the weights."""
        return self._total

    @property
    def step(self) -> float:
        """The step size, which may be changed between updates."""
        return self._step

    @step.setter
    def step(self, step: float) -> None:
        """Check and set the step size."""
        self._step = as_positive(step, "step")

    @property
    def weights(self) -> Floats:
        """A copy of the present weights."""
        return self._weights.copy()

    @property
    def trajectory(self) -> Floats:
        """The weights just before each recorded sample, as (samples, n_weights). Row 0 is the start."""
        if not self.record and not self._recorded:
            raise InputError("the filter has no trajectory; make it with record=True")
        return np.concatenate([np.empty((0, self.n_weights)), *self._recorded])

    def clear_trajectory(self) -> None:
        """Free what has been recorded so far."""
        self._recorded = []

    def update(self, inputs: ArrayLike, desired: ArrayLike) -> Floats:
        """Learn from some samples, in order.

        The weights are the same however the samples are cut into chunks. A call that raises an error changes nothing.

        Parameters
        ----------
        inputs : array_like
            (samples, n_weights) for a chunk, or (n_weights,) for one sample.
        desired : array_like
            (samples,) for a chunk, or one number.

        Returns
        -------
        ndarray
            The error that each sample had before its own step, in the shape of ``desired``.
        """
        # One ready-made sample skips the checks, which take longer than its step. This path is kept free of calls.
        is_one_sample = type(inputs) is np.ndarray and inputs.dtype is FLOAT64 and inputs.shape == self._weights.shape
        if is_one_sample and isinstance(desired, float) and not self.record:
            error, shortened = learn_one(
                inputs, desired, self._weights, self._rule, self._step, self._total, self._least_weight
            )
            if shortened >= 0:  # otherwise something was not finite, and the checked path says what
                self.samples += 1
                self.shortened += shortened
                return NUMPY_ZERO + error  # a NumPy scalar, in a third of the time of its constructor

        inputs = as_samples(inputs, "inputs")
        desired = as_samples(desired, "desired")
        if desired.ndim > 1 or inputs.shape != (*desired.shape, self.n_weights):
            raise InputError(
                f"inputs and desired must have shapes (samples, {self.n_weights}) and (samples,), or "
                f"({self.n_weights},) and () for one sample, not {inputs.shape} and {desired.shape}"
            )
        errors = self._learn(inputs.reshape(-1, self.n_weights), desired.reshape(-1))
        return errors if desired.ndim else errors[0]

    def _learn(self, inputs: Array, desired: Array) -> Floats:
        """Learn from (samples, n_weights) inputs, and return the errors. The filter changes only if all goes well."""
        weights = self.weights
        sample_count = len(desired)
        errors = np.empty(sample_count)
        recorded_count = sample_count if self.record else 0
        trajectory = np.empty((recorded_count, len(weights)))
        shortened = 0

        block_size = max(BLOCK_VALUES // len(weights), 1)
        for first in range(0, sample_count, block_size):
            block = slice(first, first + block_size)
            shortened_in_block = learn(
                _as_kernel_array(inputs[block]),
                _as_kernel_array(desired[block]),
                weights,
                errors[block],
                trajectory[block],
                self._rule,
                self._step,
                self._total,
                self._least_weight,
            )
            if shortened_in_block < 0:  # an error or a weight is not finite
                _refuse_samples(inputs, desired)
            shortened += shortened_in_block

        self._weights = weights
        self.samples += sample_count
        self.shortened += shortened
        if self.record:
            self._recorded.append(trajectory)
        return errors

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n_weights={self.n_weights}, step={self.step}, total={self.total})"


class _MultiplicativeFilter(Filter):
    """A filter that multiplies each weight by a factor, so that only a floor lets one return from zero."""

    def __init__(
        self,
        n_weights: int,
        step: float,
        total: float = 1.0,
        *,
        start: ArrayLike | None = None,
        record: bool = False,
        floor: float = FLOOR,
    ) -> None:
        super().__init__(n_weights, step, total, start=start, record=record)
        if not 0 <= as_number(floor, "floor") < 1 / self.n_weights:
            raise InputError(f"floor must be at least 0 and below 1/{self.n_weights}, not {floor}")
        self._least_weight = float(floor) * self.total


class SimplexLMS(_MultiplicativeFilter):
    """The paper's filter (14), whose weights stay non-negative and sum to c₀ with no projection.

        αᵢ ← αᵢ (1 + μ e (c₀ xᵢ − αᵀx))

    A step that would change a weight more than a hundredfold, or make it negative, is shortened.

    Parameters
    ----------
    n_weights, step, total, start, record : see Filter
        As for every filter.
    floor : float, default 1e-15
        The least weight, as a share of the total. A higher floor follows a changing system sooner.

    Examples
    --------
    >>> inputs = np.random.default_rng(0).normal(size=(2000, 3))
    >>> lms = SimplexLMS(n_weights=3, step=0.1)
    >>> errors = lms.update(inputs, inputs @ [0.6, 0.1, 0.3])
    >>> lms.weights.round(3)
    array([0.6, 0.1, 0.3])
    """

    _rule = SIMPLEX


class NonNegativeLMS(_MultiplicativeFilter):
    """The paper's update (5) with the stochastic gradient: weights stay non-negative, and their sum is free.

        αᵢ ← αᵢ (1 + μ e xᵢ)

    It has the arguments and safeguards of `SimplexLMS`, but ``total`` only scales the default start and
    the floor.

    Parameters
    ----------
    n_weights, step, total, start, record : see Filter
        As for every filter.
    floor : float, default 1e-15
        The least weight, as a share of the total. A higher floor follows a changing system sooner.

    Examples
    --------
    >>> inputs = np.random.default_rng(0).normal(size=(2000, 3))
    >>> lms = NonNegativeLMS(n_weights=3, step=0.02)
    >>> errors = lms.update(inputs, inputs @ [2.0, -0.1, 0.5])
    >>> lms.weights.round(1)
    array([2. , 0. , 0.5])
    """

    _rule = NON_NEGATIVE


class ProjectedLMS(Filter):
    """The baseline of the paper's §5.2: an LMS step, then the exact Euclidean projection Π onto the simplex.

        α ← Π(α + μ e x)

    No step needs shortening.

    Parameters
    ----------
    n_weights, step, total, start, record : see Filter
        As for every filter.

    Examples
    --------
    >>> lms = ProjectedLMS(n_weights=2, step=0.5)
    >>> float(lms.update([1.0, 0.0], 0.9))
    0.4
    >>> lms.weights
    array([0.6, 0.4])
    """

    _rule = PROJECTED


def _refuse_samples(inputs: Array, desired: Array) -> NoReturn:
    """Raise the error that says why some samples gave a result that is not finite."""
    require_finite(inputs, "inputs")
    require_finite(desired, "desired")
    peak = max(np.abs(inputs).max(), np.abs(desired).max())
    raise InputError(f"samples as large as {peak:.3g} overflow the filter; scale them down")


def _as_kernel_array(values: Array) -> Floats:
    """Return values as a writable, C-ordered array of float64, the one kind that the kernels are compiled for."""
    if values.dtype == np.float64 and values.flags.carray:
        return values
    return np.array(values, dtype=np.float64, order="C")
