import csv
import html

import numpy as np
import pytest
from building import (
    FINE_WAVELENGTHS,
    MAP_INFO,
    NAMES,
    SPECTRA,
    WAVELENGTHS,
    braces,
    bundles,
    command,
    library,
    minerals,
    read_record,
    scene,
    weathered,
    write_envi,
)
from known_scenes import paired

import unmix

PIXELS = scene(60, 60, noise=1e-3)[0]
STRANGE = 0.3 + 0.1 * np.sin(WAVELENGTHS / 150)


@pytest.fixture
def verdict(tmp_path):
    def judge(pixels, endmembers, **options):
        cube = write_envi(tmp_path, pixels, map_info=MAP_INFO)
        return unmix.run(cube, endmembers, tmp_path / "out", report=False, overwrite=True, **options).record["verdict"]

    return judge


def test_a_slight_misfit_is_told_from_a_wrong_library(verdict):
    exact = verdict(PIXELS, library())
    assert (exact["grade"], exact["findings"]) == ("good", [])
    assert "down to the noise" in exact["cause"]
    slight = verdict(PIXELS * (1 + 0.045 * np.sin(WAVELENGTHS / 60)), library())
    assert slight["grade"] == "good"
    assert "within 3." in slight["cause"]
    wrong = verdict(PIXELS, unmix.Library.of([STRANGE, 0.6 - STRANGE, 0.1 + WAVELENGTHS / 8000], None, WAVELENGTHS))
    assert wrong["grade"] == "unusable"
    assert "library does not suit" in wrong["next_step"]


def test_the_summary_the_record_and_the_report_say_the_same(tmp_path):
    pixels = PIXELS.copy()
    pixels[42:48, 11:19] = STRANGE
    cube, folder = write_envi(tmp_path, pixels, map_info=MAP_INFO), tmp_path / "out"
    printed = command(cube, "-e", library().save(tmp_path / "library.csv"), "-o", folder)
    found, page = read_record(folder)["verdict"], html.unescape((folder / "report.html").read_text(encoding="utf-8"))
    assert (found["grade"], found["where"]["rows"], found["where"]["columns"]) == ("good", [40, 49], [10, 19])
    assert "poor in 1.3% of the pixels" in found["cause"]
    assert "--endmembers auto" in found["next_step"]
    assert found["cause"].startswith("Expect a fraction to be off by under 1 percentage point; only known fractions")
    for part in ("grade", "cause", "place", "next_step"):
        assert found[part] in printed
        assert found[part] in page


def test_unmodelled_pixels(verdict):
    pixels = PIXELS.copy()
    pixels[50:] = STRANGE
    some = verdict(pixels, library(), model="mesma", levels="2,3,4")
    assert (some["grade"], some["where"]["rows"]) == ("doubtful", [50, 59])
    assert "unmodelled" in some["cause"]
    most = verdict(PIXELS, library(), model="mesma", levels=2, max_rmse=0.002)
    assert most["grade"] == "unusable"
    assert "--max-rmse" in most["next_step"]


def test_materials_that_cannot_be_told_apart(verdict):
    # Each kind of tree has a spectrum that is just like the other's.
    spectra = [SPECTRA[0], STRANGE, 1.01 * SPECTRA[0], 0.6 - STRANGE, *bundles(4).select("soil,lake").spectra]
    alike = unmix.Library.of(spectra, None, WAVELENGTHS, ["oak", "oak", "ash", "ash", *["soil"] * 4, *["lake"] * 4])
    found = verdict(PIXELS, alike, model="bundles", draw_size=4)
    assert found["grade"] != "good"
    assert found["expected_error"] > 0.1
    assert any(f"least certain material is '{name}'" in found["cause"] for name in ("oak", "ash"))


def test_an_endmember_that_rests_on_four_pixels(verdict):
    pixels = PIXELS.copy()
    pixels[7:9, 30:32] = STRANGE + np.random.default_rng(0).normal(0, 1e-3, (2, 2, 40))
    found = verdict(pixels, 4)
    assert "is based on only 4 pixels" in found["cause"]
    assert found["where"]["rows"][0] in (7, 8)
    assert "Inspect that example" in found["next_step"]
    assert [verdict(PIXELS, 3, extractor=name)["grade"] for name in ("refined", "vca")] == ["good", "good"]


def test_a_lake_that_the_library_lacks(verdict):
    pixels = scene(60, 60, noise=1e-3, spectra=SPECTRA[:2])[0]
    pixels[:10] = 0.02 * SPECTRA[2] + 0.001
    found = verdict(pixels, library().select("leaf,soil"))
    assert (found["grade"], found["where"]["rows"]) == ("doubtful", [0, 9])
    assert any("nearly all shade" in finding["cause"] for finding in found["findings"])


def test_too_few_iterations(verdict):
    assert any("--iterations" in found["next_step"] for found in verdict(PIXELS, library(), iterations=2)["findings"])


def test_a_batch_lists_each_scenes_verdict(tmp_path):
    odd = PIXELS.copy()
    odd[:10] = STRANGE
    cubes = [write_envi(tmp_path, pixels, name=name) for name, pixels in {"a": PIXELS, "b": odd}.items()]
    printed = command(*cubes, "-e", library().save(tmp_path / "library.csv"), "-o", tmp_path / "out", "--no-report")
    with (tmp_path / "out/scenes.csv").open(encoding="utf-8-sig") as file:
        assert [row["verdict"] for row in csv.DictReader(file)] == ["good", "doubtful"]
    assert "doubtful" in printed


@pytest.mark.parametrize("model", ["auto", "linear", "scaled"])
def test_a_mineral_that_the_selection_lacks_is_named(tmp_path, model):
    known = minerals(30, samples=2)
    pixels = weathered(known.spectra[[0, 10]])[0]
    pixels[20:25, 3:9] = weathered(known.spectra[[40]], 5, 6)[0]
    cube = write_envi(tmp_path, pixels, wavelength=braces(FINE_WAVELENGTHS))

    def findings(select):
        run = unmix.run(cube, known, tmp_path / str(len(select)), select=select, model=model, report=False)
        return [finding for finding in run.record["verdict"]["findings"] if "selection lacks" in finding["cause"]]

    (missing,) = findings(["Aaite GD1", "Afite GD1"])
    assert "3.3% of the pixels" in missing["cause"]
    assert "--select: 'Auite GD" in missing["next_step"]
    assert 20 <= missing["where"]["rows"][0] < 25
    assert 3 <= missing["where"]["columns"][0] < 9
    assert not findings(["Aaite GD1", "Afite GD1", "Auite GD1"])


@pytest.mark.parametrize("model", ["auto", "linear", "scaled", "sparse", "regression", "bundles"])
@pytest.mark.parametrize("variation", [0, 1])
def test_the_expected_error_is_near_the_measured(model, variation):
    random, truth = np.random.default_rng(0), scene(30, 30)[1]
    varied = bundles(200, seed=1).spectra.reshape(200, 3, -1)[random.integers(200, size=(30, 30))]
    pixels = np.einsum("rcm,rcmb->rcb", truth, SPECTRA + variation * (varied - SPECTRA))
    known = bundles(10) if model in ("regression", "bundles") else library()
    result = unmix.solve(pixels + random.normal(0, 0.004, pixels.shape), known, model=model)
    measured = np.mean([np.abs(result[name] - truth[..., index]) for index, name in enumerate(NAMES)])
    assert measured / 2 < result.verdict["expected_error"] < 2 * measured + 0.05
    assert result.verdict["grade"] == "good"


def test_the_expected_error_is_the_same_with_and_without_error_bars():
    plain, with_bars = (unmix.solve(PIXELS, library(), error_bars=wanted) for wanted in (False, True))
    assert plain.uncertainty is None
    assert plain.verdict["expected_error"] == with_bars.verdict["expected_error"]
    assert plain.verdict["expected_error"] == pytest.approx(0.8 * with_bars.uncertainty.mean(), rel=0.1)


def test_a_model_without_error_bars_has_an_expected_error_too():
    truth = scene(60, 60)[1]
    result = unmix.solve(PIXELS, library(), model="mesma", levels=(2, 3), normalise_shade=True, max_rmse=1)
    assert result.verdict["expected_error"] == pytest.approx(np.nanmean(np.abs(result.abundances - truth)), rel=0.3)


def test_a_library_from_another_season_widens_the_error_bars():
    same, other = (unmix.solve(PIXELS * gain, bundles(20)) for gain in (1, 1 + 0.06 * np.sin(WAVELENGTHS / 90)))
    assert same.record["model"]["misfit_to_library"] < 1 < 2 < other.record["model"]["misfit_to_library"]
    assert other.verdict["expected_error"] > 2 * same.verdict["expected_error"]


def test_mixtures_without_a_pure_sample_get_wide_error_bars():
    random = np.random.default_rng(0)
    design = np.array([(a, b, 6 - a - b) for a in range(7) for b in range(7 - a)]) / 6

    def outcome(truth):
        result = unmix.solve(truth @ SPECTRA + random.normal(0, 1e-4, (len(truth), 40)), 3, error_bars=True)
        truth = truth[:, np.argsort(paired(result.library.spectra, SPECTRA)[1])]
        return np.abs(result.abundances - truth).mean(), result.verdict["expected_error"]

    assert max(outcome(design)) < 0.02
    measured, expected = outcome(design[design.max(axis=1) < 0.7])
    assert expected > measured / 2 > 0.04


@pytest.mark.parametrize("count", [12, 400])
def test_three_endmembers_of_one_powder_are_said_to_be_one(count):
    random = np.random.default_rng(0)
    found = unmix.solve(
        SPECTRA[1] * random.uniform(0.8, 1, (count, 1)) + random.normal(0, 1e-3, (count, 40)), 3
    ).verdict
    assert found["grade"] != "good"
    assert any(
        "one material" in finding["cause"] and "--endmembers 1" in finding["next_step"] for finding in found["findings"]
    )


def test_advice_names_cloud_and_bands_before_a_missing_material(verdict):
    cloudy, striped = PIXELS.copy(), PIXELS.copy()
    cloudy[:8, :12] = 0.2 * cloudy[:8, :12] + 0.5
    striped[:8, :, 20] += 0.15
    assert verdict(cloudy, library())["next_step"].startswith(
        "The pixels that fit worst are bright and white, like cloud"
    )
    assert verdict(striped, library(), keep="junk")["next_step"].startswith("Most of the misfit is in band 21:")


def test_advice_names_an_offset(verdict):
    hazy = PIXELS.copy()
    hazy[:20] += 0.03
    assert verdict(hazy, library(), model="linear")["next_step"].startswith(
        "The poorly fitting spectra fit once 0.03 is subtracted"
    )
