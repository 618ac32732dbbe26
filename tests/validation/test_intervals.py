"""The intervals of areas hold for the samples that users really have, and are withheld where they cannot."""

import numpy as np
import pytest
from building import NAMES, SPECTRA, box, command, library, write_layer
from scipy.ndimage import gaussian_filter

import unmix
from unmix.validation.stratified import StratifiedMean, StratumMoments

SIZE = 64
DRAWS = 60


def make_ground():
    """Return a map whose errors depend on what it shows, and the truth. The map misses the lakes, which are 1.5%."""
    random = np.random.default_rng(0)
    leaf = np.clip(0.6 + 5 * gaussian_filter(random.normal(size=(SIZE, SIZE)), 3), 0.02, 0.98)
    mapped = np.dstack([leaf, 1 - leaf, np.zeros_like(leaf)])
    true_leaf = np.clip(leaf + 0.3 * (leaf - 0.5) + random.normal(0, 0.03, leaf.shape), 0, 1)
    truth = np.dstack([true_leaf, 1 - true_leaf, np.zeros_like(leaf)])
    truth[random.random(leaf.shape) < 0.015] = [0, 0, 1]
    return mapped, truth


MAPPED, TRUTH = make_ground()


@pytest.fixture(scope="module")
def result():
    return unmix.solve(MAPPED @ SPECTRA, library(), model="linear")


@pytest.fixture(scope="module")
def draws(result):
    return [filled(unmix.sample(result, 90, seed=seed).columns) for seed in range(DRAWS)]


def filled(columns):
    return columns | dict(zip(NAMES, TRUTH[columns["row"], columns["col"]].T, strict=True))


def at(rows, cols):
    return filled({"row": np.ravel(rows), "col": np.ravel(cols)})


def at_random(count, seed):
    return at(*np.divmod(np.random.default_rng(seed).choice(SIZE**2, count, replace=False), SIZE))


def rows_of(plots, index):
    return {heading: values[index] for heading, values in plots.items()}


def is_unreached(plots):
    return (plots["stratum"] == 2) & (plots["plot"] % 4 > 0)


def left_empty(plots):
    return plots | {name: np.where(is_unreached(plots), np.nan, plots[name]) for name in NAMES}


def deleted(plots):
    return rows_of(plots, ~is_unreached(plots))


def repeated(plots):
    return rows_of(plots, np.repeat(np.arange(len(plots["plot"])), np.where(plots["stratum"] == 2, 6, 2)))


def first_rows(plots):
    return rows_of(plots, slice(40))


def ends_of(validation):
    return np.array([[agreement.low, agreement.high] for agreement in validation.classes.values()], float).T


def coverage(result, references):
    """Return how often each class's interval holds the truth. A missing interval does not."""
    low, high = np.stack([ends_of(unmix.validate(result, reference)) for reference in references], axis=1)
    true_means = TRUTH.mean(axis=(0, 1))
    return ((low <= true_means) & (true_means <= high)).mean(axis=0)


@pytest.mark.parametrize("alter", [left_empty, repeated, first_rows])
def test_intervals_hold_even_for_a_rare_class_that_the_map_missed(result, draws, alter):
    assert coverage(result, map(alter, draws)).min() >= 0.9


def test_plots_that_the_user_placed_at_random_get_intervals_that_hold(result):
    assert coverage(result, (at_random(60, seed) for seed in range(DRAWS))).min() >= 0.9


def test_the_form_of_the_table_does_not_change_the_interval(result, draws):
    plots = draws[0]
    without_weights = {heading: values for heading, values in plots.items() if heading != "weight"}
    rounded = plots | {"weight": plots["weight"].round()}
    unnumbered = {heading: values for heading, values in repeated(plots).items() if heading != "plot"}
    expected = ends_of(unmix.validate(result, plots))
    for table in (repeated(plots), unnumbered, without_weights, rounded):
        np.testing.assert_allclose(ends_of(unmix.validate(result, table)), expected, atol=1e-3)
    emptied = unmix.validate(result, left_empty(plots))
    np.testing.assert_allclose(ends_of(unmix.validate(result, deleted(plots))), ends_of(emptied))
    leaf = emptied.classes["leaf"]
    assert leaf.estimate == pytest.approx(leaf.mapped - leaf.bias)


def test_plots_that_were_drawn_on_another_map_still_hold(draws):
    other = unmix.solve(np.roll(MAPPED, 2, axis=1) @ SPECTRA, library(), model="linear")
    true_means = TRUTH.mean(axis=(0, 1))
    for alter in (left_empty, deleted, first_rows):
        low, high = np.stack([ends_of(unmix.validate(other, alter(plots))) for plots in draws[:20]], axis=1)
        assert np.mean((true_means < low) | (high < true_means)) <= 0.1
        assert np.isnan(low).mean() <= 0.2


def test_only_the_variance_within_strata_counts():
    values = np.array([1.0, 2, 3, 10, 14, np.nan])
    moments = StratumMoments.of(values, np.array([0, 0, 0, 1, 1, 1]), 2)
    estimate = StratifiedMean(moments, sizes=np.array([75.0, 25]))
    assert estimate.mean == pytest.approx(0.75 * 2 + 0.25 * 12)
    assert estimate.standard_error**2 == pytest.approx(0.75**2 * 1 / 3 + 0.25**2 * 8 / 2)


def subplots():
    centres = np.random.default_rng(1).integers(0, SIZE - 1, (2, 25, 1))
    return at(centres[0] + [0, 0, 1, 1], centres[1] + [0, 1, 0, 1])


def only_where(is_known):
    return np.where(is_known[..., None], TRUTH, np.nan)


def chosen_where(is_suitable):
    return at(*np.random.default_rng(0).permutation(np.argwhere(is_suitable))[:40].T)


ROWS, COLS = np.mgrid[:SIZE, :SIZE]


@pytest.mark.parametrize(
    ("reference", "reason"),
    [
        (only_where((ROWS < 20) & (COLS < 20)), "not spread over the map"),
        (only_where(COLS > 20), "not spread over the map"),
        (only_where((ROWS % 16 < 3) & (COLS % 16 < 3)), "not spread|clusters"),
        (chosen_where(ROWS > 32), "not spread over the map"),
        (at(np.arange(SIZE), np.arange(SIZE)), "not spread|clusters"),
        (subplots(), "not spread|clusters"),
        (at(*np.repeat(np.random.default_rng(0).integers(0, SIZE - 1, (2, 30)), 2, axis=1) + [0, 1] * 30), "clusters"),
        (chosen_where(MAPPED.max(axis=2) > 0.9), "not spread|not typical"),
        (chosen_where(np.abs(MAPPED[..., 0] - 0.5) < 0.1), "not typical"),
        (at([3, 3], [4, 4]), "Only one plot"),
    ],
)
def test_a_reference_that_is_not_random_gets_errors_but_no_interval(result, reference, reason):
    leaf = unmix.validate(result, reference).classes["leaf"]
    assert leaf.mae > 0
    assert (leaf.low, leaf.high) == (None, None)
    assert any(words in leaf.no_interval for words in reason.split("|"))


def test_other_fair_references_get_an_interval(result):
    numbered = subplots() | {"Plot ID": np.repeat(np.arange(25), 4)}
    scattered = only_where(np.random.default_rng(0).random((SIZE, SIZE)) < 0.05)
    nearly_all = only_where(ROWS > 3)
    on_a_grid = at(*np.mgrid[2:SIZE:7, 2:SIZE:7])
    coarser = TRUTH.reshape(SIZE // 2, 2, SIZE // 2, 2, 3).mean(axis=(1, 3)).repeat(2, axis=0).repeat(2, axis=1)
    assert coverage(result, [numbered, scattered, nearly_all, on_a_grid, coarser, TRUTH]).min() == 1


def test_a_stratum_without_plots_gives_no_interval(result, draws):
    plots = draws[0]
    is_done = plots["stratum"] == 1
    emptied = plots | {name: np.where(is_done, plots[name], np.nan) for name in NAMES}
    for table in (emptied, rows_of(plots, is_done)):
        assert "Fill in some plots of every stratum" in unmix.validate(result, table).classes["leaf"].no_interval


def test_the_command_says_why_drawn_polygons_give_no_interval(image, tmp_path):
    shapes = [box(0, 0, 3, 3), box(6, 7, 9, 10), box(1, 8, 4, 11)]
    drawn = write_layer(tmp_path / "drawn.gpkg", shapes, kind=NAMES)
    printed = command("validate", image.folder, drawn, "-o", tmp_path / "check.csv")
    assert "No interval  The reference has labelled polygons" in printed
    assert "95% interval" not in printed
