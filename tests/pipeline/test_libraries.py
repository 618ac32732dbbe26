import shlex

import numpy as np
import pytest
import xarray as xr
from building import NAMES, PIXELS, SPECTRA, TRUTH, WAVELENGTHS, command, library, spectra_at, write_envi

import unmix
from unmix.sklearn import Unmixer

LAND, LAKE = library().select("leaf,soil"), library().select("lake")
DATA = unmix.Library.of(PIXELS[0], wavelengths=WAVELENGTHS)


def grouped(rows, heading, classes):
    names = tuple(f"{heading} {number}" for number in range(len(rows)))
    spectra = SPECTRA[rows] * (1 + 1e-6 * np.arange(len(rows)))[:, None]
    return unmix.Library(spectra, names, LAND.bands, {heading: tuple(classes)})


def test_the_command_joins_libraries_and_records_how_to_do_so_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LAND.save("a,1.csv")
    LAKE.save("b.sli")
    command(write_envi(tmp_path), "-e", "a,1.csv", "-e", "b.sli", "-o", "out", "--no-report")
    result = unmix.read_result("out")
    assert result.names == NAMES
    np.testing.assert_allclose(result.abundances, TRUTH, atol=2e-3)
    assert result.record["settings"]["endmembers"] == ["a,1.csv", "b.sli"]
    monkeypatch.chdir(tmp_path / "out")
    command(*shlex.split(result.record["command_again"])[1:])
    np.testing.assert_array_equal(unmix.read_result(tmp_path / "out_again").abundances, result.abundances)


def test_python_takes_a_list_wherever_it_takes_a_library(tmp_path):
    given = [LAND.save(tmp_path / "a.csv"), LAKE]
    array = xr.DataArray(PIXELS, dims=("y", "x", "band"))
    run = unmix.run([write_envi(tmp_path)], given, tmp_path / "out", report=False).runs["cube"]
    for found in (
        unmix.solve(PIXELS * 1e4, given).abundances,
        unmix.xr.solve(array, given)["abundances"].transpose("y", "x", ...),
        Unmixer(given).fit_transform(PIXELS.reshape(-1, len(WAVELENGTHS))).reshape(TRUTH.shape),
        run.read().abundances,
    ):
        np.testing.assert_allclose(found, TRUTH, atol=2e-3)
    assert run.record["command_again"] is None


@pytest.mark.parametrize(("land", "lake"), [(1, 100), (100, 1), (1e4, 1), (1e4, 100), (100, 100), (1e4, 1e4)])
def test_units_are_reconciled(land, lake):
    np.testing.assert_allclose(
        unmix.solve(DATA, [LAND.scaled(land), LAKE.scaled(lake)]).abundances, TRUTH[0], atol=1e-6
    )


def test_very_dark_water_in_percent_is_not_taken_for_reflectance():
    spectra = SPECTRA * [[1], [1], [0.02 / SPECTRA[2].max()]]
    result = unmix.solve(TRUTH @ spectra, [unmix.Library.of(100 * part) for part in (spectra[:2], spectra[2:])])
    assert result.names == ("endmember 1", "endmember 2", "endmember 1 of library 2")
    np.testing.assert_allclose(result.abundances, TRUTH, atol=1e-6)


def test_a_library_on_the_cubes_bands_keeps_its_values_beside_a_finer_one():
    fine = np.arange(350.0, 2501)
    lake = unmix.Library.of(spectra_at(fine)[2:], ["lake"], fine)
    expected = np.vstack([lake.resample(LAND.bands).spectra, SPECTRA[:2]])
    data = unmix.Library.of(TRUTH[0] @ expected, wavelengths=WAVELENGTHS)
    np.testing.assert_allclose(unmix.solve(data, [lake, LAND]).abundances, TRUTH[0], atol=1e-6)


@pytest.mark.parametrize(
    ("second", "options"),
    [
        (LAKE, {}),
        (grouped([2, 2], "Class", ["lake"] * 2), {}),
        (grouped([2, 2], "type", ["lake"] * 2), {"class_column": "type"}),
    ],
)
def test_each_library_keeps_its_classes(second, options):
    result = unmix.solve(DATA, [grouped([0, 1], "class", ["land"] * 2), second], **options)
    assert result.names == ("land", "lake")
    np.testing.assert_allclose(result["lake"], TRUTH[0, :, 2], atol=1e-4)


def test_a_repeated_name_is_one_material():
    result = unmix.solve(DATA, [LAND, LAKE.rename({"lake": "soil"})])
    np.testing.assert_allclose(result["soil"], 1 - TRUTH[0, :, 0], atol=1e-6)
    assert any("Several libraries have 'soil'" in note for note in result.record["notes"])


def test_the_built_in_library_keeps_its_further_classes():
    result = unmix.solve(DATA, ["builtin:cover", LAKE.scaled(100)], select="built", model="bundles")
    assert {"green", "dry", "soil", "built", "lake"} <= set(result.names)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([LAND, LAKE.scaled(1e4)], "different units.* in library 2"),
        ([LAND, unmix.Library.of(SPECTRA[2:, 1:])], "40 bands of library 1 cannot be paired with the 39"),
        ([LAND, unmix.Library.of([[0.1, 0.2, 0.1]], wavelengths=[3000, 3010, 3020])], "cover none of the bands"),
        (
            [grouped([0, 1], "class", "aa"), grouped([2, 2], "cover", "bb")],
            "'class' in library 1, 'cover' in",
        ),
        ([LAND, {"lake": [(0, 0)]}], "holds places.*`known`"),
        ([3, LAND], "`known`"),
    ],
)
def test_what_cannot_be_joined_is_refused_with_its_cause(given, message):
    with pytest.raises(unmix.UnmixError, match=message):
        unmix.solve(DATA, given)


@pytest.mark.parametrize("other", ["3", "auto"])
def test_a_count_beside_a_library_is_bad_usage(tmp_path, other):
    assert "--known" in command(write_envi(tmp_path), "-e", LAND.save(tmp_path / "a.csv"), "-e", other, status=2)
