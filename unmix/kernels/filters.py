"""The sample loops of the online filters.

Each updates ``weights`` in place, fills ``errors``, and fills ``trajectory`` unless that has no rows. A
sample that is not finite gives an error that is not finite, so the inputs need not be scanned first.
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
SIMPLEX, NON_NEGATIVE, PROJECTED = range(3)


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
    """Return how many steps were shortened, or −1 if an error or a weight is not finite."""
    shortened = 0
    if rule == PROJECTED:
        _projected_lms(inputs, desired, weights, errors, trajectory, step, total)
    else:
        shortened = _multiplicative_lms(
            inputs, desired, weights, errors, trajectory, step, total, floor, rule == SIMPLEX
        )
    return shortened if _all_finite(errors) and _all_finite(weights) else -1


@kernel
def learn_one(
    inputs: Floats, desired: float, weights: Floats, rule: int, step: float, total: float, floor: float
) -> tuple[float, int]:
    """One sample's error, and what `learn` returns. The weights change only if that is not −1."""
    count = len(weights)
    room = np.empty(2 * count + 2)  # each allocation costs as much as the step
    row, trial, target, error = room[:count].reshape(1, count), room[count:-2], room[-2:-1], room[-1:]
    for i in range(count):
        row[0, i], trial[i] = inputs[i], weights[i]
    target[0] = desired
    shortened = learn(row, target, trial, error, row[:0], rule, step, total, floor)
    for i in range(count if shortened >= 0 else 0):
        weights[i] = trial[i]
    return error[0], shortened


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
    for n in range(len(desired)):
        if len(trajectory):
            for i in taps:
                trajectory[n, i] = weights[i]
        output = 0.0
        for i in taps:
            output += weights[i] * inputs[n, i]
        errors[n] = desired[n] - output
        gain = _gain(step, errors[n])
        centre = output if keep_sum else 0.0

        # This test vectorises and a search for the extremes does not, so search only when it fails.
        unsafe = False
        for i in taps:
            change = gain * (scale * inputs[n, i] - centre)
            unsafe |= (change < -LARGEST_FALL) | (change > LARGEST_RISE)
        if unsafe:
            shortened += 1
            for i in taps:
                slope = scale * inputs[n, i] - centre
                if gain * slope < -LARGEST_FALL:
                    gain = -LARGEST_FALL / slope
                elif gain * slope > LARGEST_RISE:
                    gain = LARGEST_RISE / slope

        new_sum = 0.0
        for i in taps:
            weights[i] = max(weights[i] * (1.0 + gain * (scale * inputs[n, i] - centre)), floor)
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
    for n in range(len(desired)):
        if len(trajectory):
            for i in taps:
                trajectory[n, i] = weights[i]
        output = 0.0
        input_size = 0.0
        for i in taps:
            output += weights[i] * inputs[n, i]
            input_size += abs(inputs[n, i])
        errors[n] = desired[n] - output
        gain = _gain(step, errors[n])

        # The projection ignores a shift of all the weights. After a huge step, shift the leader back to
        # where it was, or rounding would swallow the total.
        leader, threshold = 0.0, -math.inf
        if abs(gain) * input_size > 100.0 * total:
            leader = inputs[n].max() if gain > 0.0 else inputs[n].min()
            threshold = -total
        for i in taps:
            weights[i] += gain * (inputs[n, i] - leader)

        # Michelot's method: raise the threshold until the same weights stay above it.
        previous = len(weights) + 1
        while True:
            above, mass = 0, 0.0
            for i in taps:
                stays = weights[i] > threshold
                above += stays
                mass += weights[i] if stays else 0.0
            if above >= previous:
                break
            previous, threshold = above, (mass - total) / above
        for i in taps:
            weights[i] = max(weights[i] - threshold, 0.0)


@kernel
def _all_finite(values: Floats) -> bool:
    finite = True
    for value in values:
        finite &= math.isfinite(value)
    return finite


@kernel
def _gain(step: float, error: float) -> float:
    return min(max(step * error, -LARGEST_GAIN), LARGEST_GAIN)
