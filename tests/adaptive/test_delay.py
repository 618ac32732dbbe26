import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.linalg import toeplitz

from unmix.adaptive import DelayLine
from unmix.utils.errors import InputError


@pytest.mark.parametrize("taps", [1, 4, 50])
def test_chunks_of_any_length_join_into_one_toeplitz_matrix(taps):
    signal = np.random.default_rng(0).normal(size=30)
    line = DelayLine(taps)
    rows = [line.push(signal[0])]
    for chunk in np.split(signal[1:], [0, 1, 3, 3, 20]):
        rows.append(line.push(chunk))
        line = pickle.loads(pickle.dumps(line))
    assert_array_equal(np.vstack(rows), toeplitz(signal, np.zeros(taps)))


def test_the_caller_may_reuse_its_buffer():
    line, buffer = DelayLine(2), np.array([1.0, 2.0])
    rows = line.push(buffer)
    buffer[:] = 9
    assert_array_equal(rows, [[1, 0], [2, 1]])
    assert_array_equal(line.push(3), [3, 2])


@pytest.mark.parametrize(("signal", "message"), [([[1, 2]], r"not \(1, 2\)"), ([5, np.nan], r"\[1\] is nan")])
def test_a_bad_signal_raises_and_changes_nothing(signal, message):
    line = DelayLine(3)
    line.push(1)
    with pytest.raises(InputError, match=message):
        line.push(signal)
    assert_array_equal(line.push(2), [2, 1, 0])
