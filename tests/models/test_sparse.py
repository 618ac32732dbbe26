import csv

import numpy as np
import pytest
from building import FINE_WAVELENGTHS, braces, command, minerals, read_map, read_record, scene, write_envi

import unmix
from unmix.write.report import phrases

LIBRARY = minerals(100, samples=3)
HELD = [4, 5, 90, 200]  # two samples of Abite, and two other minerals


def cube_of(folder, pixels, name="cube"):
    return write_envi(folder, pixels, name=name, wavelength=braces(FINE_WAVELENGTHS))


def mixed(rows=40, cols=40, noise=0.002, held=HELD):
    return scene(rows, cols, noise, spectra=LIBRARY.spectra[held])


@pytest.mark.parametrize("noise", [0, 0.002, 0.01])
def test_it_equals_the_solver_that_knows_the_spectra(noise):
    pixels = mixed(noise=noise)[0]
    result = unmix.solve(pixels, LIBRARY, model="sparse", class_column="name")
    assert sorted(result.library.rows) == HELD
    np.testing.assert_allclose(result.abundances, unmix.solve(pixels, result.library).abundances, atol=1e-9)


def test_samples_of_one_mineral_add_up_and_the_largest_comes_first(tmp_path):
    pixels, truth = mixed()
    printed = command(cube_of(tmp_path, pixels), "-e", LIBRARY.save(tmp_path / "all.csv"), "-o", tmp_path / "out")
    record, fractions = read_record(tmp_path / "out"), read_map(tmp_path / "out/abundances.tif")
    names = [material["name"] for material in record["materials"]]
    assert (record["model"]["chosen"], names[0], sorted(names[1:])) == ("sparse", "Abite", ["Beite", "Coite"])
    assert (np.diff(fractions.mean(axis=(0, 1))) < 0).all()
    assert np.abs(fractions[..., 0] - truth[..., :2].sum(axis=-1)).mean() < 0.01
    runner_up = record["model"]["runners_up"]["Abite"][0]["name"]
    assert runner_up not in names
    assert f"runners-up: {runner_up}" in printed
    assert runner_up in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert unmix.read_result(tmp_path / "out").names == tuple(names)


def test_an_unidentified_material_is_not_its_own_runner_up(tmp_path):
    missing = 200
    pixels = mixed(held=[4, 90, missing])[0]
    is_kept = [row // 3 != missing // 3 for row in range(len(LIBRARY))]
    spectra = LIBRARY.take(np.flatnonzero(is_kept)).save(tmp_path / "all.csv")
    printed = command(cube_of(tmp_path, pixels), "-e", spectra, "-o", tmp_path / "out")
    record = read_record(tmp_path / "out")
    model = record["model"]
    assert model["unidentified"]
    for name in model["unidentified"]:
        assert model["fitted_as"][name] not in [rival["name"] for rival in model["runners_up"][name]]
        assert f"fitted as {model['fitted_as'][name]}" in printed
    assert " 0.0°" not in printed + (tmp_path / "out/report.html").read_text(encoding="utf-8")

    # The model of an earlier release lists the chosen spectrum first.
    material = {"name": model["unidentified"][0]}
    described = phrases.describe_material(record, material)
    model["runners_up"][material["name"]].insert(
        0, {"name": model.pop("fitted_as")[material["name"]], "angle_degrees": 0}
    )
    assert phrases.describe_material(record, material) == described


def test_shade_calls_for_no_further_spectrum():
    pixels, truth = mixed(held=HELD[1:])
    result = unmix.solve(pixels * np.linspace(0.4, 1, 40)[:, None], LIBRARY, model="sparse")
    assert sorted(result.library.rows) == HELD[1:]
    assert np.abs(result["Coite"] - truth[..., 2]).mean() < 0.01


@pytest.mark.parametrize(("rows", "share"), [(40, 0.3), (900, 1.0)])
def test_a_material_in_three_pixels_survives(rows, share):
    pixels = mixed(rows, 100, held=HELD[1:])[0].astype("f4")
    pixels[21, 7:10] += share * (LIBRARY.spectra[150] - pixels[21, 7:10])
    result = unmix.solve(pixels, LIBRARY, model="sparse")
    assert sum(result[name].mean() for name in ("Abite", "Beite", "Coite", "Byite")) > 0.995
    np.testing.assert_allclose(result["Byite"][21, 7:10], share, atol=0.05)
    other = unmix.solve(pixels, LIBRARY, model="sparse", threads=1, block_pixels=3000)
    np.testing.assert_array_equal(other.abundances, result.abundances)


def test_spectra_that_lack_bands_are_left_out_and_counted():
    spectra = LIBRARY.spectra.copy()
    spectra[10:30, 40:], spectra[:, 0] = np.nan, np.nan
    spectra[250:, 0] = LIBRARY.spectra[250:, 0]
    result = unmix.solve(mixed()[0], unmix.Library.of(spectra, LIBRARY.names, FINE_WAVELENGTHS), model="auto")
    assert result.record["bands"]["used"] == 59
    assert any("Left out 20 of 300 spectra" in note for note in result.notes)
    assert sorted(result.library.rows) == HELD


@pytest.mark.parametrize("count", [1, 2, 30])
def test_a_few_spectra_as_the_data(count):
    pixels = np.linspace([0.7, 0.3], [0.6, 0.4], count) @ LIBRARY.spectra[[90, 200]]
    result = unmix.solve(pixels + np.random.default_rng(0).normal(0, 5e-4, pixels.shape), LIBRARY, model="sparse")
    assert result.names == ("Beite", "Coite")
    assert result.abundances[0, 0] == pytest.approx(0.7, abs=0.02)


def test_a_column_of_classes_counts_before_the_names():
    classes = ["clay" if row < 100 else "salt" for row in range(300)]
    known = unmix.Library.of(LIBRARY.spectra, LIBRARY.names, FINE_WAVELENGTHS, classes)
    assert unmix.solve(mixed()[0], known, model="sparse").names == ("clay", "salt")


def test_a_batch_lists_the_materials_of_all_scenes(tmp_path):
    cubes = [cube_of(tmp_path, mixed(held=held)[0], name) for name, held in (("a", [4, 90]), ("b", [4, 200]))]
    printed = command(*cubes, "-e", LIBRARY.save(tmp_path / "all.csv"), "-o", tmp_path / "out", "--no-report")
    first, second = csv.DictReader((tmp_path / "out/scenes.csv").read_text(encoding="utf-8-sig").splitlines())
    assert float(first["mean Coite"]) == float(second["mean Beite"]) == 0
    assert float(first["mean Beite"]) == pytest.approx(float(second["mean Coite"]), abs=0.01)
    assert "Coite" in printed
