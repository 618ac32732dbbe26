"""The verdict of a blind run on real data does not mislead."""

import benchmark_blind as blind
import pytest


@pytest.mark.parametrize("name", blind.SETS)
def test_a_good_grade_means_a_small_error(data, name):
    data(blind.IMAGES.get(name, f"truth/{name}"))
    known = blind.known_set(name)
    for count in (known.materials, "auto"):
        run = blind.measure(known, count)
        if name in ("samson", "jasper"):
            assert (run.grade, run.found) == ("good", known.materials)
        if run.grade == "good":
            assert run.error <= min(blind.LARGE_ERROR, 2 * run.stated_error)


@pytest.mark.parametrize("count", [3, 5, 8])
def test_another_count_does_not_make_jasper_look_better(data, count):
    data("jasper")
    known = blind.known_set("jasper")
    run = blind.measure(known, count)
    assert run.grade != "good"
    assert run.stated_error > blind.measure(known, 4).stated_error


def test_minvol_does_not_make_jasper_look_better(data):
    data("jasper")
    run = blind.measure(blind.known_set("jasper"), 4, extractor="minvol")
    assert run.stated_error > run.error / 2
