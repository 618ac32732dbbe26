"""The verdict and the error bars of runs that find their own endmembers, on scenes whose truth is known."""

import re

import numpy as np
import pytest
from building import MAP_INFO, SPECTRA, WAVELENGTHS, command, write_envi
from known_scenes import kindest_pairing, patchy_fractions, uneven_mixtures

import unmix

ROOF = 0.3 + 0.1 * np.sin(WAVELENGTHS / 150)
MATERIALS = np.vstack([SPECTRA[:2], ROOF, SPECTRA[2]])
PURE = 5.0
MIXED = 0.5


def known_scene(count=3, sharpness=PURE, variation=0.0, snr=45, bands=40, size=40, seed=0):
    """Return an image and its fractions."""
    truth = patchy_fractions(count, size, sharpness, seed)
    spectra = MATERIALS[:count, np.linspace(0, 39, bands).astype(int)]
    return uneven_mixtures(truth, spectra, variation, snr, seed), truth


def error_and_coverage(result, truth):
    """Return the mean error under the kindest pairing, and how often the error bars hold the truth."""
    errors, maps = kindest_pairing(result.abundances, truth)
    deviations = result.uncertainty.reshape(-1, len(result.names))[:, maps]
    return errors.mean(), np.mean(errors <= 2 * deviations)


def all_advice(verdict):
    """Return the next steps of all findings as one text."""
    return " ".join(finding["next_step"] for finding in verdict["findings"])


@pytest.mark.parametrize("is_table", [False, True])
@pytest.mark.parametrize(("count", "bands", "snr"), [(2, 40, 35), (3, 40, 30), (4, 40, 50), (3, 10, 40), (3, 6, 50)])
def test_a_scene_that_follows_the_model_and_has_pure_pixels_is_good(count, bands, snr, is_table):
    values, truth = known_scene(count, bands=bands, snr=snr, size=20 if is_table else 40)
    if is_table:
        values = values.reshape(-1, bands)
    result = unmix.solve(values, count, error_bars=True)
    error, _ = error_and_coverage(result, truth)
    assert result.verdict["grade"] == "good"
    assert error / 3 < result.verdict["expected_error"] < 0.03


def test_a_few_pure_pixels_are_enough_among_even_mixtures():
    truth = np.random.default_rng(0).dirichlet([3, 3, 3], (70, 70))
    truth[5, 7:10] = np.eye(3)
    result = unmix.solve(uneven_mixtures(truth, MATERIALS[:3], 0, 50, seed=0), 3)
    assert result.verdict["grade"] == "good"
    assert result.verdict["expected_error"] < 0.03


@pytest.mark.parametrize("is_table", [False, True])
@pytest.mark.parametrize(
    ("count", "variation", "bands"), [(2, 0.03, 40), (3, 0.01, 40), (3, 0.03, 40), (3, 0.05, 6), (4, 0.03, 10)]
)
def test_varying_materials_without_pure_pixels_are_doubtful(count, variation, bands, is_table):
    values, truth = known_scene(count, MIXED, variation, bands=bands, size=12 if is_table else 40)
    if is_table:
        values = values.reshape(-1, bands)
    result = unmix.solve(values, count, error_bars=True)
    error, coverage = error_and_coverage(result, truth)
    assert result.verdict["grade"] != "good"
    assert result.verdict["expected_error"] > error / 2
    assert coverage > 0.75


def test_a_material_inside_the_cloud_is_doubtful():
    # The analyst's third material lies between the other two, so no corner stands for it.
    truth = patchy_fractions(3, 40, PURE, seed=0)
    spectra = np.vstack([SPECTRA[:2], SPECTRA[:2].mean(axis=0)])
    verdict = unmix.solve(uneven_mixtures(truth, spectra, 0.03, 45, seed=0), 2).verdict
    assert verdict["grade"] == "doubtful"
    assert "need not be the materials that you mean" in verdict["cause"]


def test_given_spectra_are_not_in_doubt():
    values, _ = known_scene(sharpness=MIXED, variation=0.03)
    result = unmix.solve(values, unmix.Library.of(MATERIALS[:3], None, WAVELENGTHS), wavelengths=WAVELENGTHS)
    assert "endmember_doubt" not in result.record["model"]
    assert "extremes" not in result.verdict["cause"]


def test_mixed_pixels_get_wider_error_bars_than_pure_ones():
    values, _ = known_scene(sharpness=1.5, variation=0.02)
    result = unmix.solve(values, 3, error_bars=True)
    largest = result.abundances.max(axis=-1)
    assert result.uncertainty[largest < 0.6].mean() > 1.5 * result.uncertainty[largest > 0.98].mean()
    assert result.verdict["expected_error"] == pytest.approx(0.8 * result.uncertainty.mean(), rel=0.1)


@pytest.mark.parametrize("model", ["linear", "scaled", "mesma"])
def test_every_model_states_the_doubt(model):
    values, truth = known_scene(sharpness=MIXED, variation=0.03)
    result = unmix.solve(values, 3, model=model, wavelengths=WAVELENGTHS)
    errors, _ = kindest_pairing(result.abundances, truth)
    assert result.verdict["expected_error"] > max(np.nanmean(errors) / 2, 0.1)


def test_the_doubt_travels_with_the_model_and_the_endmembers(tmp_path):
    values, _ = known_scene(sharpness=1.5, variation=0.03)
    cube = write_envi(tmp_path, values)
    first = unmix.run(cube, 3, tmp_path / "out", error_bars=True, report=False).read()
    by_model = unmix.solve(cube, tmp_path / "out/model.npz")
    by_library = unmix.solve(cube, tmp_path / "out/endmembers.csv", error_bars=True)
    on_a_part = unmix.solve(values[:10], tmp_path / "out/endmembers.csv", wavelengths=WAVELENGTHS)
    doubt = first.record["model"]["endmember_doubt"]
    assert doubt > 0.1
    for again in (by_model, by_library):
        np.testing.assert_allclose(again.uncertainty, first.uncertainty, atol=1e-3)
    assert on_a_part.record["model"]["endmember_doubt"] == pytest.approx(doubt)


def test_endmembers_from_a_clean_scene_stay_certain_in_one_without_pure_pixels():
    endmembers = unmix.extract_endmembers(known_scene()[0], 3)
    values, truth = known_scene(sharpness=MIXED, seed=1)
    result = unmix.solve(values, endmembers, error_bars=True)
    assert max(error_and_coverage(result, truth)[0], result.verdict["expected_error"]) < 0.02


@pytest.mark.parametrize("variation", [0, 0.03])
def test_a_wrong_count_is_a_finding_and_the_advice_ends_at_the_scenes_count(variation):
    values, _ = known_scene(variation=variation)
    verdicts = {count: unmix.solve(values, count).verdict for count in range(2, 7)}
    right = verdicts.pop(3)
    assert right["grade"] == "good"
    assert "--endmembers" not in all_advice(right)
    for count, verdict in verdicts.items():
        assert verdict["grade"] != "good"
        assert verdict["expected_error"] > right["expected_error"]
        assert any(f"shows 3 materials, not {count}" in finding["cause"] for finding in verdict["findings"])
        assert re.findall(r"--endmembers (\d+)", all_advice(verdict)) == ["3"]


def test_a_wrong_count_travels_but_a_selection_is_none():
    values, _ = known_scene(variation=0.03)
    too_few = unmix.fit(values, 2).apply(values).verdict
    assert "in which the endmembers were found shows 3 materials, not 2" in too_few["cause"]
    selected = unmix.solve(values, unmix.extract_endmembers(values, 3).take([0, 1])).verdict
    assert not any("shows 3" in finding["cause"] for finding in selected["findings"])


def test_endmembers_that_rest_on_few_pixels_are_one_finding():
    values, _ = known_scene(count=2)
    noise = np.random.default_rng(0).normal(0, 1e-3, (2, 2, 2, 40))
    values[3:5, 3:5] = ROOF + noise[0]
    values[30:32, 20:22] = 0.3 + 0.1 * np.cos(WAVELENGTHS / 90) + noise[1]
    (finding,) = unmix.solve(values, 4).verdict["findings"]
    assert "are each based on at most 4 pixels" in finding["cause"]


def test_only_a_doubtful_run_that_writes_groups_leads_to_them(tmp_path):
    mixed, _ = known_scene(sharpness=MIXED, variation=0.03)
    cube = write_envi(tmp_path, mixed, map_info=MAP_INFO)
    printed = " ".join(command(cube, "-e", 3, "-o", tmp_path / "out").split())
    assert printed.count("name the groups of groups.csv in the report") == 1
    assert (tmp_path / "out/groups.csv").exists()
    without_report = unmix.run(cube, 3, tmp_path / "plain", report=False).record["verdict"]
    assert "in groups.csv" in without_report["next_step"]
    assert "report" not in without_report["next_step"]

    table = unmix.Library.of(mixed[::3, ::3].reshape(-1, 40), None, WAVELENGTHS).save(tmp_path / "table.csv")
    pure = write_envi(tmp_path, known_scene()[0], name="pure")
    others = [
        unmix.solve(cube, 3).verdict,
        unmix.run(table, 3, tmp_path / "table", report=False).record["verdict"],
        unmix.run(cube, tmp_path / "out/endmembers.csv", tmp_path / "again", report=False).record["verdict"],
        unmix.run(pure, 3, tmp_path / "pure", report=False).record["verdict"],
    ]
    assert [verdict["grade"] == "good" for verdict in others] == [False, False, False, True]
    assert not any("groups" in all_advice(verdict) + verdict["next_step"] for verdict in others)


@pytest.mark.parametrize(("sharpness", "variation"), [(PURE, 0), (1.5, 0.03), (1, 0.03)])
def test_named_groups_are_in_doubt_where_they_may_be_mixtures(sharpness, variation):
    values, truth = known_scene(sharpness=sharpness, variation=variation)
    groups = unmix.propose_groups(values)
    means = {group.number: truth[tuple(group.pixels.T)].mean(axis=0) for group in groups.groups}
    least_purity = 0.95 * np.max(list(means.values()), axis=0).min()
    names = {number: f"material {mean.argmax()}" for number, mean in means.items() if mean.max() > least_purity}
    result = unmix.solve(values, groups.named(names), error_bars=True)
    error, coverage = error_and_coverage(result, truth)
    assert error / 2 < result.verdict["expected_error"] < 0.2
    assert coverage > 0.85
    assert (result.verdict["expected_error"] < 0.05) == (variation == 0)


def test_known_materials_lessen_the_doubt_by_their_share_of_the_scene():
    values, _ = known_scene(sharpness=2, variation=0.02)
    values[:2, :2] = MATERIALS[3]

    def doubt(rows):
        """Return the doubt of a run that is given some of the four materials."""
        known = unmix.Library.of(MATERIALS[rows], None, WAVELENGTHS)
        return unmix.solve(values, 4, known=known, wavelengths=WAVELENGTHS).record["model"]["endmember_doubt"]

    assert doubt([0, 1, 3]) < doubt([3]) / 2
