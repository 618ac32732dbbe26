"""Naming the groups of a blind run lowers its error on real images."""

import benchmark_groups as groups
import pytest


@pytest.mark.parametrize(("sets", "limit"), [(groups.HARD_SETS, 10), (groups.EASY_SETS, 5.5)])
def test_the_error_with_named_groups(data, sets, limit):
    for name in sets:
        data(name)
    assert groups.mean_error(sets) <= limit
