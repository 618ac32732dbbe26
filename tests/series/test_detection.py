"""Disturbances in simulated series, whose seasons, gaps, noise and lengths vary."""

import numpy as np
import pytest
from scipy.ndimage import median_filter
from scipy.special import ndtr, stdtrit

from unmix.kernels.courses import best_shapes, distances_from_running_median
from unmix.series.detection.disturbances import map_disturbances
from unmix.series.detection.fitting import student_t
from unmix.series.detection.seasons import RIDGE, SeasonalFit, seasonal_terms
from unmix.series.detection.shapes import Shapes

SIDE = 24
PATCH = np.s_[:6, :6]
# The level of each kind by the time since its start, in units of its length; its duration and its recovery.
KINDS = {
    "lasting": (lambda age: age >= 0, 0, 0),
    "passing": (lambda age: (age >= 0) & (age < 1), 0, 1),
    "healing": (lambda age: (age >= 0) * np.clip(1 - age, 0, 1), 0, 1),
    "half healed": (lambda age: (age >= 0) * np.clip(1 - age / 2, 0.5, 1), 0, 0.5),
    "gradual": (lambda age: np.clip(age, 0, 1), 1, 0),
}
# dates, years, noise, and the shares of gaps and of missed clouds
SERIES = {"dense": (120, 5, 0.03, 0.3, 0.04), "monthly": (48, 4, 0.015, 0.1, 0), "yearly": (30, 30, 0.015, 0, 0)}


def dates(count, span):
    jitter = np.random.default_rng(count).uniform(0, min(0.8 * span / count, 0.1), count)
    return 2010.5 + np.arange(count) * span / count + jitter


def ground(years, noise):
    """Green cover: the columns are deciduous forest, evergreen forest and a winter crop. Each date has its haze."""
    random = np.random.default_rng(0)
    kind = np.arange(SIDE) // 10
    angles = 2 * np.pi * (years[:, None, None] + np.array([0, 0, 0.4])[kind])
    seasons = np.array([0.2, 0, 0.15])[kind] * np.tanh(2 * np.sin(angles))
    haze = random.normal(0, 0.015, (len(years), 1, 1))
    return 0.7 + seasons + haze + random.normal(0, noise, (len(years), SIDE, SIDE))


def found_in(green, years, gaps=0.0, clouds=0.0):
    random = np.random.default_rng(1)
    green = np.where(random.random(green.shape) < clouds, green * random.random(green.shape), green)
    green[random.random(green.shape) < gaps] = np.nan
    maps = map_disturbances(np.stack([green, 1 - green], axis=1).astype(np.float32), years)
    return {name: values[0] for name, values in maps.items()}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("series", SERIES)
def test_each_kind_has_its_size_start_duration_and_recovery(series, kind):
    count, span, noise, gaps, clouds = SERIES[series]
    level, duration, recovery = KINDS[kind]
    years = dates(count, span)
    start = years[count // 3 : count // 3 + 2].mean()
    length = 0.35 * span
    green = ground(years, noise)
    green[:, *PATCH] -= 0.4 * level((years - start) / length)[:, None, None]

    found = found_in(green, years, gaps, clouds)
    assert np.mean(found["significant"][PATCH] == -1) > 0.95
    assert np.median(found["change"][PATCH]) == pytest.approx(-0.4, rel=0.2)
    assert np.nanmedian(found["when"][PATCH]) == pytest.approx(start, abs=0.05 + 0.2 * duration * length)
    assert np.nanmedian(found["duration"][PATCH]) == pytest.approx(duration * length, rel=0.25)
    assert np.nanmedian(found["recovery"][PATCH]) == pytest.approx(recovery, abs=0.15)
    lasted = years[-1] - start
    if recovery == 1:
        lasted = length
    if kind != "half healed":
        assert np.nanmedian(found["lasted"][PATCH]) == pytest.approx(lasted, rel=0.2)
    assert np.mean(found["significant"][6:] != 0) < 0.02
    assert not found["seasonal"].any()


@pytest.mark.parametrize("rows", [0, 10, 12, 14, SIDE])
def test_a_loss_is_found_in_any_share_of_a_neighbourhood_and_nowhere_else(rows):
    years = dates(90, 5)
    green = ground(years, 0.03)
    green[:, :rows] -= 0.25 * (years > 2013.1)[:, None, None]
    found = found_in(green, years, gaps=0.3, clouds=0.05)
    is_right = (found["significant"] == -1) & (np.abs(found["when"] - 2013.1) < 0.15)
    assert is_right[:rows].sum() >= 0.9 * rows * SIDE
    assert np.count_nonzero(found["significant"][rows:]) <= 0.02 * SIDE**2


@pytest.mark.parametrize("start", [2012.3, 2012.8, 2013.6])
def test_a_clearing_is_dated_in_any_season_though_it_removes_the_seasons(start):
    years = dates(120, 5)
    green = ground(years, 0.02)
    green[years > start, *PATCH] *= 0.1
    found = found_in(green, years, gaps=0.3)
    assert np.mean(np.abs(found["when"][PATCH] - start) < 45 / 365) > 0.9


def test_a_size_is_never_drawn_back_beyond_what_was_seen():
    years = dates(120, 5)
    green = ground(years, 0.01)
    age = years - 2012.9
    green[:, *PATCH] *= 1 - (age >= 0)[:, None, None] * np.clip(1.6 - 1.6 * age, 0, 1)[:, None, None]
    changes = found_in(green, years)["change"][PATCH]
    assert (changes < -0.5).all()
    assert (-changes <= np.ptp(green[:, *PATCH], axis=0) + 1e-6).all()


def test_neighbours_date_a_pixel_that_was_cloudy():
    years = dates(100, 4)
    green = ground(years, 0.02)
    green[years > 2012.1, *PATCH] -= 0.3
    green[(years > 2012) & (years < 2012.8), 3, 3] = np.nan
    assert found_in(green, years)["when"][3, 3] == pytest.approx(2012.1, abs=0.05)


def test_a_change_of_everything_within_one_year_may_be_seasonal():
    years = dates(24, 0.6)
    green = 0.8 + np.random.default_rng(0).normal(0, 0.02, (24, SIDE, SIDE))
    green[12:] -= 0.4
    found = found_in(green, years)
    assert not found["significant"].any()
    assert (found["seasonal"] == -1).all()
    np.testing.assert_allclose(found["change"], -0.4, atol=0.05)


def test_constant_and_seldom_clear_pixels_show_no_change():
    years = dates(30, 3)
    green = np.ones((30, 3, 3))
    green[5:, 0, 0] = np.nan
    found = found_in(green, years)
    assert np.isnan(found["change"][0, 0])
    np.testing.assert_allclose(found["change"][1:], 0, atol=1e-4)
    assert not found["significant"].any()
    assert np.isnan(found["when"]).all()


def test_the_running_median_is_that_of_scipy():
    random = np.random.default_rng(0)
    values = random.random((30, 3, 5), np.float32)
    is_clear = random.random((30, 5)) < 0.7
    distances = distances_from_running_median(values, is_clear)
    assert np.isnan(distances[~is_clear]).all()
    for pixel in range(5):
        course = values[is_clear[:, pixel], :, pixel]
        expected = np.abs(course - median_filter(course, (5, 1))).max(axis=1)
        np.testing.assert_allclose(distances[is_clear[:, pixel], pixel][2:-2], expected[2:-2])


def test_the_best_shape_is_that_of_plain_least_squares():
    random = np.random.default_rng(0)
    times = dates(20, 3) - dates(20, 3)[0]
    shapes = Shapes.of(times)
    terms = seasonal_terms(times)
    values = random.random((20, 2, 70), np.float32)
    weights = random.uniform(0.2, 1, (20, 70)).astype(np.float32)
    seasons = SeasonalFit.of(terms, weights)
    tables = (times, shapes.bounds, shapes.levels, shapes.costs)
    choices = best_shapes(seasons.residuals(values), seasons.orthonormal_terms(), weights, np.zeros(70), *tables, 0)

    ridge = np.sqrt(RIDGE) * np.eye(4)[1:3]
    for pixel in (0, 63, 69):
        roots = np.sqrt(weights[:, pixel, None])
        targets = np.vstack([roots * values[..., pixel], np.zeros((2, 2))])
        squares = []
        for levels in shapes.courses(np.arange(len(shapes.starts))).T:
            design = np.vstack([roots * np.column_stack([terms, levels]), ridge])
            squares.append(np.linalg.lstsq(design, targets, rcond=None)[1].sum())
        assert squares[choices[pixel]] == pytest.approx(min(squares), rel=1e-4)


@pytest.mark.parametrize("deviations", [3.0, 4.3])
def test_the_critical_value_is_that_of_scipy(deviations):
    freedom = np.array([7.0, 20, 500])
    np.testing.assert_allclose(student_t(deviations, freedom), stdtrit(freedom, ndtr(deviations)), rtol=0.03)
