"""Run the online filters over their samples. The numbers of equations are those of Chen et al.; see docs/adaptive.md.

The kernels share these arguments:

- ``inputs`` are (samples, taps), and ``desired`` has the output that is wanted for each sample.
- ``weights`` are (taps,), and are updated in place.
- ``errors`` receives each sample's error, and ``trajectory`` the (samples, taps) weights before each step, unless it
  has no rows.
- ``step`` is the step size μ, ``total`` the sum that the weights keep, and ``floor`` the least weight that a
  multiplicative step leaves.

A sample that is not finite gives an error that is not finite, so the inputs need not be scanned first.
"""

import math

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.utils.arrays import Floats

# One sample changes a weight by at most a factor of 100. The fall is 0.99 of the paper's bound (6)–(7).
LARGEST_FALL = 0.99
LARGEST_RISE = 99.0
# Step times error may overflow, and infinity times a zero input would be NaN.
LARGEST_GAIN = 1e300
HUGE_STEP = 100.0  # in multiples of the weights' total. After a larger step, rounding could swallow that total.

# The rules by which a filter learns:
SIMPLEX = 0  # the multiplicative update (14), which keeps the sum of the weights
NON_NEGATIVE = 1  # the multiplicative update (5), which leaves the sum free
PROJECTED = 2  # LMS, followed by a projection onto the simplex


@kernel
def learn(
    inputs: Floats,
    desired: Floats,
    weights: Floats,
    errors: Floats,
    trajectory: Floats,
    rule: int,
    step: float,
    total: float,
    floor: float,
) -> int:
    """Learn from all the samples. Return how many steps were shortened, or −1 if an error or weight is not finite."""
    shortened = 0
    if rule == PROJECTED:
        _projected_lms(inputs, desired, weights, errors, trajectory, step, total)
    else:
        keep_sum = rule == SIMPLEX
        shortened = _multiplicative_lms(inputs, desired, weights, errors, trajectory, step, total, floor, keep_sum)
    if _all_finite(errors) and _all_finite(weights):
        return shortened
    return -1


@kernel
def learn_one(
    inputs: Floats, desired: float, weights: Floats, rule: int, step: float, total: float, floor: float
) -> tuple[float, int]:
    """Learn from one sample. Return its error, and what `learn` returns. If that is −1, the weights do not change."""
    taps = len(weights)
    # An allocation costs as much as the step itself, so one array holds all that `learn` needs.
    memory = np.empty(2 * taps + 2)
    sample_inputs = memory[:taps].reshape(1, taps)
    new_weights = memory[taps:-2]
    sample_desired = memory[-2:-1]
    sample_errors = memory[-1:]
    no_trajectory = sample_inputs[:0]
    for i in range(taps):
        sample_inputs[0, i] = inputs[i]
        new_weights[i] = weights[i]
    sample_desired[0] = desired

    shortened = learn(
        sample_inputs, sample_desired, new_weights, sample_errors, no_trajectory, rule, step, total, floor
    )
    if shortened >= 0:
        for i in range(taps):
            weights[i] = new_weights[i]
    return sample_errors[0], shortened


@kernel
def _multiplicative_lms(
    inputs: Floats,
    desired: Floats,
    weights: Floats,
    errors: Floats,
    trajectory: Floats,
    step: float,
    total: float,
    floor: float,
    keep_sum: bool,
) -> int:
    """Run equation (14), or (5) without ``keep_sum``, and return how many steps were shortened."""
    taps = range(len(weights))
    scale = total if keep_sum else 1.0
    shortened = 0
    for sample in range(len(desired)):
        if len(trajectory):
            for i in taps:
                trajectory[sample, i] = weights[i]
        output = 0.0
        for i in taps:
            output += weights[i] * inputs[sample, i]
        errors[sample] = desired[sample] - output
        gain = _gain(step, errors[sample])
        centre = output if keep_sum else 0.0

        # Shorten a step that would change a weight too much. This test can be vectorised and the search for the
        # largest change cannot, so the search runs only when it is needed.
        is_too_long = False
        for i in taps:
            change = gain * (scale * inputs[sample, i] - centre)
            is_too_long |= (change < -LARGEST_FALL) | (change > LARGEST_RISE)
        if is_too_long:
            shortened += 1
            for i in taps:
                slope = scale * inputs[sample, i] - centre
                if gain * slope < -LARGEST_FALL:
                    gain = -LARGEST_FALL / slope
                elif gain * slope > LARGEST_RISE:
                    gain = LARGEST_RISE / slope

        new_sum = 0.0
        for i in taps:
            weights[i] = max(weights[i] * (1.0 + gain * (scale * inputs[sample, i] - centre)), floor)
            new_sum += weights[i]
        if keep_sum:
            # Equation (14) multiplies any rounding error in the sum by 1 − μ·e·ŷ, which can grow for ever.
            correction = total / new_sum
            for i in taps:
                weights[i] *= correction
    return shortened


@kernel
def _projected_lms(
    inputs: Floats,
    desired: Floats,
    weights: Floats,
    errors: Floats,
    trajectory: Floats,
    step: float,
    total: float,
) -> None:
    """Take LMS steps, each followed by the Euclidean projection onto the simplex."""
    taps = range(len(weights))
    for sample in range(len(desired)):
        if len(trajectory):
            for i in taps:
                trajectory[sample, i] = weights[i]
        output = 0.0
        input_size = 0.0
        for i in taps:
            output += weights[i] * inputs[sample, i]
            input_size += abs(inputs[sample, i])
        errors[sample] = desired[sample] - output
        gain = _gain(step, errors[sample])

        # The projection ignores a shift of all the weights. So a huge step is shifted until the weight that gains
        # the most stays where it was. Otherwise rounding would swallow the total.
        leading_input = 0.0
        threshold = -math.inf
        if abs(gain) * input_size > HUGE_STEP * total:
            leading_input = inputs[sample].max() if gain > 0.0 else inputs[sample].min()
            threshold = -total
        for i in taps:
            weights[i] += gain * (inputs[sample, i] - leading_input)

        # Project by Michelot's method: raise the threshold until the same weights stay above it.
        previous_count = len(weights) + 1
        while True:
            count_above = 0
            sum_above = 0.0
            for i in taps:
                is_above = weights[i] > threshold
                count_above += is_above
                sum_above += weights[i] if is_above else 0.0
            if count_above >= previous_count:
                break
            previous_count = count_above
            threshold = (sum_above - total) / count_above
        for i in taps:
            weights[i] = max(weights[i] - threshold, 0.0)


@kernel
def _all_finite(values: Floats) -> bool:
    """Tell whether no value is infinite or NaN."""
    finite = True
    for value in values:
        finite &= math.isfinite(value)
    return finite


@kernel
def _gain(step: float, error: float) -> float:
    """Return the step size times the error, kept finite."""
    return min(max(step * error, -LARGEST_GAIN), LARGEST_GAIN)
