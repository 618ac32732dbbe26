import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from building import NAMES, TRUTH, command, library, write_csv, write_envi

import unmix


@pytest.fixture
def here(tmp_path, monkeypatch, image):
    shutil.copytree(image.folder, tmp_path / "maps")
    np.save(tmp_path / "truth.npy", TRUTH)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_numbers_are_printed_and_written(here, image):
    error = image.read()["soil"] - TRUTH[..., 1]
    for _ in range(2):
        said = command("validate", "maps", "truth.npy", "-o", "new/check.json")
    soil = json.loads(Path("new/check.json").read_text())["classes"]["soil"]
    assert (soil["mae"], soil["bias"]) == pytest.approx((abs(error).mean(), error.mean()), abs=1e-6)
    assert re.search(rf"soil +{100 * soil['mae']:.1f} +{100 * soil['rmse']:.1f} .* {soil['covered']:.0%} ", said)
    assert sorted(path.name for path in Path("new").iterdir()) == ["check.json", "check.png"]


def test_the_results_can_still_be_replaced(here):
    assert "maps_vs_truth.png" in command("validate", "maps", "truth.npy")
    assert (here / "maps_vs_truth.png").read_bytes().startswith(b"\x89PNG")
    command("validate", "maps", "truth.npy", "-o", "maps/check.json")
    command(
        write_envi(here), "-e", write_csv(here / "a.csv"), "--model=linear", "-o", "maps", "--overwrite", "--no-report"
    )
    assert Path("maps/check.json").exists()


@pytest.mark.parametrize("output", ["maps/run.json", "maps/quicklook.json", "mine.json", "photo.json", "photo.png"])
def test_no_other_file_is_replaced(here, output):
    Path("mine.json").write_text('{"classes": {}}')
    Path("photo.png").write_bytes(b"\x89PNG")
    before = {path: path.read_bytes() for path in here.rglob("*.*")}
    assert "Choose another --output" in command("validate", "maps", "truth.npy", "-o", output, status=1)
    assert {path: path.read_bytes() for path in here.rglob("*.*")} == before


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("maps truth.npy -o truth.npy", 2, "must end in .json"),
        ("maps truth.npy --rename soil", 2, "--rename must be pairs"),
        ("maps absent.csv", 1, "no such file"),
        (". truth.npy", 1, "not a folder of results"),
        ("truth.npy maps", 1, "not a folder of results"),
        ("maps maps/materials.qlr", 1, "no raster, layer of shapes or table"),
        ("maps truth.npy --class-column a", 1, "holds fractions"),
    ],
)
def test_bad_input_gets_one_line(here, arguments, status, message):
    assert message in command("validate", *arguments.split(), status=status).splitlines()[-1]


def test_the_figure_shows_each_class_with_its_name_as_text(tmp_path):
    names = [r"$\nothing$", "_é", "lake"]
    result = unmix.solve(TRUTH @ library().spectra, library(), model="linear").rename(
        dict(zip(NAMES, names, strict=True))
    )
    found = unmix.validate(result, TRUTH[::-1])
    panels = found.figure().axes
    assert [panel.get_title() for panel in panels] == [r"\$\nothing\$", "_é", "lake"]
    points = np.c_[TRUTH[::-1, :, 2].ravel(), TRUTH[..., 2].ravel()]
    np.testing.assert_allclose(panels[2].collections[0].get_offsets(), points, atol=1e-5)
    np.testing.assert_array_equal(*panels[2].lines[0].get_data())
    assert found.save(tmp_path / "plot.png") == (tmp_path / "plot.png",)


def test_labels_get_the_mean_estimate_inside_and_outside_the_class(image):
    is_soil, soil = TRUTH[..., 1] > 0.5, image.read()["soil"]
    (panel,) = unmix.validate(image, {"soil": is_soil}).figure().axes
    expected = [f"mean {soil[~is_soil].mean():.2f}", f"mean {soil[is_soil].mean():.2f}"]
    assert [text.get_text() for text in panel.texts[:2]] == expected
