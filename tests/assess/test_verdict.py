import csv
import html

import numpy as np
import pytest
from building import (
    FINE_WAVELENGTHS,
    MAP_INFO,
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
    assert (found["grade"], found["where"]["rows"], found["where"]["columns"]) == ("doubtful", [40, 49], [10, 19])
    assert "poor in 1.3% of the pixels" in found["cause"]
    assert "--endmembers auto" in found["next_step"]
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


def test_error_bars_at_their_cap(verdict):
    # Each kind of tree has a spectrum that is just like the other's.
    spectra = [SPECTRA[0], STRANGE, 1.01 * SPECTRA[0], 0.6 - STRANGE, *bundles(4).select("soil,lake").spectra]
    alike = unmix.Library.of(spectra, None, WAVELENGTHS, ["oak", "oak", "ash", "ash", *["soil"] * 4, *["lake"] * 4])
    findings = verdict(PIXELS, alike, model="bundles", draw_size=4)["findings"]
    [found] = [finding for finding in findings if "cap" in finding["cause"]]
    assert found["grade"] != "good"
    assert [f"'{name}'" in found["cause"] for name in ("oak", "ash")] == [True, True]


def test_an_endmember_that_rests_on_four_pixels(verdict):
    pixels = PIXELS.copy()
    pixels[7:9, 30:32] = STRANGE + np.random.default_rng(0).normal(0, 1e-3, (2, 2, 40))
    found = verdict(pixels, 4)
    assert found["grade"] == "doubtful"
    assert "rests on only 4 pixels" in found["cause"]
    assert (found["where"]["rows"][0] in (7, 8), "--endmembers 3" in found["next_step"]) == (True, True)
    assert [verdict(PIXELS, 3, extractor=name)["grade"] for name in ("refined", "vca")] == ["good", "good"]


def test_a_lake_that_the_library_lacks(verdict):
    pixels = scene(60, 60, noise=1e-3, spectra=SPECTRA[:2])[0]
    pixels[:10, :10] = 0.02 * SPECTRA[2] + 0.001
    found = verdict(pixels, library().select("leaf,soil"))
    assert (found["grade"], found["where"]["rows"]) == ("doubtful", [0, 9])
    assert "nearly all shade" in found["cause"]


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
        return [own for own in run.record["verdict"]["findings"] if "selection lacks" in own["cause"]]

    (missing,) = findings(["Aaite GD1", "Afite GD1"])
    assert "3.3% of the pixels" in missing["cause"]
    assert "--select: 'Auite GD" in missing["next_step"]
    assert 20 <= missing["where"]["rows"][0] < 25
    assert 3 <= missing["where"]["columns"][0] < 9
    assert not findings(["Aaite GD1", "Afite GD1", "Auite GD1"])
