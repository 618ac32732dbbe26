"""Fit once, apply anywhere."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import xarray
from building import NAMES, SPECTRA, WAVELENGTHS, braces, bundles, command, library, scene, write_envi, write_tiff
from outside_model import Blurred

import unmix
from unmix.sklearn import Unmixer

TESTS = Path(__file__).parents[1]
BLACK_LAKE = unmix.Library.of(SPECTRA * [[1], [1], [0.001]], NAMES, WAVELENGTHS)
MODELS = {
    "auto": (BLACK_LAKE, {"error_bars": True}),
    "extracted": (3, {"error_bars": True}),
    "linear": (library(), {"model": "linear", "iterations": 7}),
    "scaled": (library(), {"model": "scaled", "fractions": "peak", "smooth": True}),
    "continuum": (library(), {"transform": "continuum", "smooth": True}),
    "derivative": (library(), {"transform": "derivative"}),
    "mesma": (BLACK_LAKE, {"model": "mesma", "levels": (2, 3, 4)}),
    "bundles": (bundles(4), {"model": "bundles", "draws": 3}),
    "regression": (bundles(5), {}),
    "sparse": (bundles(5), {"model": "sparse", "class_column": "name"}),
    "hapke": (library(), {"model": "hapke", "error_bars": True}),
    "outside": (library(), {"model": Blurred(strength=0.3)}),
}


def shaded_scene(seed):
    pixels, _ = scene(24, 30, 0.001, seed, BLACK_LAKE.spectra)
    pixels[:8, :8] = BLACK_LAKE.spectra[2] + np.random.default_rng(seed).normal(0, 0.001, (8, 8, 40))
    return pixels * np.linspace(0.6, 1, 30)[:, None]


@pytest.fixture(scope="module")
def cubes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cubes")
    return [write_envi(folder, shaded_scene(seed), name=f"cube{seed}") for seed in range(2)]


def assert_same(result, expected):
    assert (result.names, set(result.layers)) == (expected.names, set(expected.layers))
    for name, values in expected.layers.items():
        np.testing.assert_allclose(result.layers[name], values, atol=1e-6, err_msg=name)


def test_every_model_gives_the_same_in_a_new_process(tmp_path, cubes):
    expected = {}
    for name, (endmembers, options) in MODELS.items():
        fitted = unmix.fit(cubes[0], endmembers, **options)
        assert_same(fitted.apply(cubes[0]), unmix.solve(cubes[0], endmembers, **options))
        fitted.save(tmp_path / f"{name}.npz")
        expected[name] = fitted.apply(cubes[1])
    script = (
        f"import sys; sys.path.append({str(TESTS)!r}); import outside_model, pathlib, unmix\n"
        f"for path in pathlib.Path({str(tmp_path)!r}).glob('*.npz'):\n"
        f"    unmix.read_model(path).apply({str(cubes[1])!r}).save(path.with_suffix(''))\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=TESTS.parent)
    for name, result in expected.items():
        found = unmix.read_result(tmp_path / name)
        assert found.names == result.names
        for layer, values in found.layers.items():
            np.testing.assert_allclose(values, result.layers[layer], atol=1e-6, rtol=1e-6, err_msg=f"{name}: {layer}")


@pytest.mark.parametrize("endmembers", [4, "truth/berlin/library.csv", "builtin:cover"])
def test_a_cut_out_of_potsdam_in_another_file_keeps_its_fractions(data, tmp_path, endmembers):
    path = data("potsdam/cube.tif")
    whole = unmix.run(path, data(endmembers) if "/" in str(endmembers) else endmembers, tmp_path / "all", report=False)
    with unmix.open_cube(path) as cube:
        pixels, wavelengths = cube.read(), cube.bands.wavelengths
    for number, (row, col) in enumerate([(4, 4), (40, 40), (44, 100), (10, 70)]):
        part = write_envi(
            tmp_path, pixels[row : row + 16, col : col + 16], name=f"part{number}", wavelength=braces(wavelengths)
        )
        found = unmix.solve(part, whole).abundances[3:-3, 3:-3]
        np.testing.assert_allclose(found, whole.read().abundances[row + 3 : row + 13, col + 3 : col + 13], atol=1e-5)


def test_every_way_in_takes_the_same_model(tmp_path, cubes):
    run = unmix.run(cubes[0], BLACK_LAKE, tmp_path / "first", report=False)
    solved = unmix.solve(cubes[0], BLACK_LAKE)
    assert solved.record["model"]["chosen"] == "linear with shade"
    assert solved.verdict == solved.record["verdict"] == run.record["verdict"]
    np.testing.assert_allclose(solved.abundances, run.read().abundances, atol=1e-6)

    array = xarray.DataArray(shaded_scene(0), {"wavelength": WAVELENGTHS}, ("y", "x", "wavelength")).chunk(y=7)
    maps = unmix.xr.solve(array, BLACK_LAKE)
    np.testing.assert_allclose(maps.abundances, solved.abundances, atol=1e-5)
    assert (maps.attrs["model"], maps.attrs["verdict"]) == ("linear with shade", solved.verdict["grade"])
    assert "looks like shade" in maps.attrs["notes"]

    spectra = scene(20, 20, 0.001)[0].reshape(400, -1) * np.linspace(0.5, 1, 400)[:, None]
    np.testing.assert_allclose(Unmixer(library()).fit_transform(spectra), unmix.solve(spectra, library()).abundances)
    assert (
        np.abs(
            Unmixer(library(), model="linear").fit_transform(spectra) - Unmixer(library()).fit_transform(spectra)
        ).max()
        > 0.2
    )

    expected = unmix.read_model(run).apply(cubes[1]).abundances
    command(cubes[1], "-e", run.folder, "-o", tmp_path / "second")
    batch = unmix.run(cubes, run.folder / "model.npz", tmp_path / "batch", report=False)
    for folder in (tmp_path / "second", batch.runs["cube1"]):
        np.testing.assert_allclose(unmix.read_result(folder).abundances, expected, atol=1e-6)
    np.testing.assert_allclose(unmix.xr.solve(array, run).abundances, solved.abundances, atol=1e-5)
    assert unmix.run(cubes, run.folder / "model.npz", tmp_path / "batch", report=False).reused == ("cube0", "cube1")


def test_two_plain_arrays_are_solved_as_given():
    pixels = 0.5 * scene(20, 20)[0]
    np.testing.assert_array_equal(
        unmix.solve(pixels, SPECTRA).abundances, unmix.solve(pixels, SPECTRA, model="linear").abundances
    )
    np.testing.assert_array_equal(
        unmix.fit(pixels, SPECTRA).apply(100 * pixels).abundances, unmix.solve(100 * pixels, SPECTRA).abundances
    )


def test_the_scenes_of_a_batch_share_one_model(tmp_path):
    """Alone, the first would get the linear model."""
    even = scene(24, 30, 0.001)[0]
    cubes = [
        write_envi(tmp_path, even, name="even"),
        write_envi(tmp_path, even * np.linspace(0.5, 1, 30)[:, None], name="shaded"),
    ]
    assert unmix.solve(cubes[0], library()).record["model"]["chosen"] == "linear"
    batch = unmix.run(cubes, library(), tmp_path / "out", report=False)
    for cube, run in zip(cubes, batch.runs.values(), strict=True):
        assert run.record["model"]["chosen"] == "linear with shade"
        np.testing.assert_allclose(unmix.read_model(batch).apply(cube).abundances, run.read().abundances, atol=1e-6)


@pytest.mark.parametrize("name", ["auto", "regression", "mesma", "extracted"])
@pytest.mark.parametrize(("fitted_in", "applied_in"), [(1, 100), (1, 1000), (1, 10_000), (10_000, 1)])
def test_another_unit_is_converted(tmp_path, name, fitted_in, applied_in):
    first, second = (write_envi(tmp_path, shaded_scene(0) * unit, name=f"at{unit}") for unit in (fitted_in, applied_in))
    fitted = unmix.fit(first, MODELS[name][0], **MODELS[name][1])
    expected, found = fitted.apply(first), fitted.apply(second)
    np.testing.assert_allclose(found.abundances, expected.abundances, atol=1e-4)
    np.testing.assert_allclose(found.rmse / applied_in, expected.rmse / fitted_in, atol=1e-6)
    np.testing.assert_allclose(found.library.spectra / applied_in, expected.library.spectra / fitted_in)


def test_a_library_whose_unit_was_not_checked_does_not_mislead(tmp_path, cubes):
    fitted = unmix.fit(cubes[0], BLACK_LAKE, model="linear", library_scale=100)
    in_percent = write_envi(tmp_path, shaded_scene(0) * 100)
    np.testing.assert_allclose(fitted.apply(in_percent).abundances, fitted.apply(cubes[0]).abundances, atol=1e-5)


def test_a_dark_lake_is_not_taken_for_another_unit(tmp_path, cubes):
    fitted = unmix.fit(cubes[0], library().select("leaf, soil").scaled(1.9), model="scaled")
    dark = write_envi(tmp_path, scene(spectra=SPECTRA[:2])[0] * 0.03)
    np.testing.assert_allclose(fitted.apply(dark).library.spectra, fitted.library.spectra)


def test_bands_may_be_in_another_order_or_more_and_a_table_needs_no_neighbours(tmp_path, cubes):
    fitted, pixels = unmix.fit(cubes[0], BLACK_LAKE, exclude_bands="1-3"), shaded_scene(1)
    expected = fitted.apply(cubes[1])
    for name, order in {"fewer": np.arange(3, 40), "shuffled": np.random.default_rng(0).permutation(40)}.items():
        found = fitted.apply(
            write_envi(tmp_path, pixels[..., order], name=name, wavelength=braces(WAVELENGTHS[order].round()))
        )
        np.testing.assert_allclose(found.abundances, expected.abundances, atol=1e-5)
        np.testing.assert_allclose(found.library.spectra, expected.library.spectra[:, order])
    table = fitted.apply(unmix.Library.of(pixels[0], wavelengths=WAVELENGTHS))
    np.testing.assert_allclose(table["lake"][:8], 1, atol=0.02)


def test_bands_that_do_not_suit_are_refused(tmp_path, cubes):
    fitted, pixels = unmix.fit(cubes[0], BLACK_LAKE), shaded_scene(1)
    without = np.where(np.arange(40) == 20, 0, pixels)
    for data in (
        write_envi(tmp_path, pixels[..., :30], name="shorter", wavelength=braces(WAVELENGTHS[:30])),
        write_envi(tmp_path, pixels, name="shifted", wavelength=braces(WAVELENGTHS + 20)),
        write_envi(tmp_path, pixels, name="flagged", bbl=braces([0] + [1] * 39)),
        write_envi(tmp_path, without, name="zeroed"),
        np.where(np.arange(40) == 20, np.nan, pixels),
        write_tiff(tmp_path / "few.tif", pixels[..., :6]),
    ):
        with pytest.raises(unmix.UnmixError, match=r"endmembers\.csv"):
            fitted.apply(data)


def test_what_would_change_a_model_is_refused(tmp_path, cubes):
    run = unmix.run(cubes[0], library(), tmp_path / "out", report=False)
    for options in ({"model": "linear"}, {"select": "leaf, soil"}, {"smooth": True}, {"error_bars": True}, {"seed": 1}):
        with pytest.raises(unmix.UnmixError, match="applied as it is"):
            unmix.solve(cubes[1], run, **options)
    with pytest.raises(unmix.UnmixError, match="is a fitted model"):
        unmix.solve(cubes[1], [run.folder, library()])
    with pytest.raises(unmix.UnmixError, match="is an input"):
        unmix.run(cubes[1], run, run.folder, overwrite=True)
    with pytest.raises(FileExistsError):
        unmix.read_model(run).save(run.folder / "model.npz")


def test_new_names_go_into_the_model(tmp_path, cubes):
    result = unmix.solve(cubes[0], BLACK_LAKE, error_bars=True)
    merged = result.rename({"leaf": "land", "soil": "land"})
    assert_same(unmix.read_model(merged.save(tmp_path / "out")).apply(cubes[0]), merged)
    assert_same(unmix.solve(cubes[0], result, rename="leaf=land,soil=land"), merged)


def rewritten(path, change):
    with np.load(path) as file:
        arrays = dict(file)
    description = json.loads(arrays["description"].tobytes())
    change(description, arrays)
    np.savez(path, **arrays | {"description": np.frombuffer(json.dumps(description).encode(), np.uint8)})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:2000]), "damaged"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:500] + bytes(8) + path.read_bytes()[508:]), "damaged"),
        (lambda path: np.savez(path, values=np.ones(3)), "unmix did not write it"),
        (lambda path: rewritten(path, lambda text, _: text.update(model_format=99)), "Upgrade unmix"),
        (lambda path: rewritten(path, lambda text, _: text.pop("model_format")), "not a model"),
        (lambda path: rewritten(path, lambda _, arrays: arrays.pop("array 0")), "damaged"),
        (lambda path: rewritten(path, lambda _, arrays: arrays.update({"array 0": np.ones(2)})), "has changed"),
    ],
)
def test_a_damaged_or_newer_model_is_refused_and_its_maps_still_open(tmp_path, cubes, damage, message):
    run = unmix.run(cubes[0], library(), tmp_path / "out", report=False)
    damage(run.folder / "model.npz")
    with pytest.raises(unmix.UnmixError, match=rf"model\.npz: .*{message}"):
        unmix.read_model(run)
    assert run.read().names == NAMES
    assert "their model cannot be opened" in unmix.inspect(run, 12, 12).notes[0]


def test_a_file_cannot_make_unmix_import_or_build_other_classes(tmp_path):
    from unmix.models.model_file import write_model_file

    for name in ("this:Zen", "subprocess:Popen", "Result"):
        write_model_file(tmp_path / "model.npz", [{"class": name, "attributes": []}])
        with pytest.raises(unmix.UnmixError, match="needs the class"):
            unmix.read_model(tmp_path / "model.npz")
    assert "this" not in sys.modules


def test_a_model_from_outside_is_inspected_with_or_without_its_classes(tmp_path, cubes):
    run = unmix.run(cubes[0], library(), tmp_path / "out", model=Blurred(), report=False)
    pixel = unmix.inspect(run, 12, 12)
    assert (pixel.notes, set(pixel.outputs)) == ((), {"rmse", "contrast", "neighbours"})
    printed = subprocess.run(
        [sys.executable, "-m", "unmix", "inspect", run, "12", "12"], capture_output=True, text=True
    )
    assert "needs the class FittedBlurred" in printed.stdout
    assert printed.returncode == 0


def test_a_model_that_holds_code_still_runs_and_says_why_it_is_not_saved(tmp_path, cubes):
    @dataclass(frozen=True, kw_only=True)
    class WithFunction(Blurred):
        def fit(self, problem):
            fitted = super().fit(problem)
            fitted.function = np.sqrt
            return fitted

    run = unmix.run(cubes[0], library(), tmp_path / "out", model=WithFunction(), report=False)
    assert "FittedBlurred.function holds a ufunc" in run.record["notes"][-1]
    assert not (run.folder / "model.npz").exists()
    with pytest.raises(unmix.UnmixError, match="cannot be saved"):
        unmix.fit(cubes[0], library(), model=WithFunction()).save(tmp_path / "model.npz")
    assert len(unmix.run(cubes, library(), tmp_path / "batch", model=WithFunction(), report=False).runs) == 2


def test_a_model_does_not_hold_the_users_folders(tmp_path, cubes):
    path = library().save(tmp_path / "client_project/library.csv")
    with np.load(unmix.fit(cubes[0], path).save(tmp_path / "model.npz")) as arrays:
        text = arrays["description"].tobytes().decode()
    assert "leaf" in text
    assert "client_project" not in text


@pytest.mark.parametrize("name", ["format_1", "format_1_scaled", "format_1_mesma", "format_2"])
def test_results_without_a_model_are_inspected_and_not_applied(tmp_path, name):
    folder, cube = shutil.copytree(TESTS / "stored" / name, tmp_path / name), write_envi(tmp_path)
    result = unmix.read_result(folder)
    row, col = np.argwhere(np.isfinite(result.rmse))[0]
    pixel = unmix.inspect(folder, row, col, cube=cube)
    assert np.sqrt(np.nanmean(pixel.residual**2)) == pytest.approx(result.rmse[row, col], abs=1e-5)
    with pytest.raises(unmix.UnmixError, match=r"endmembers\.csv"):
        unmix.solve(cube, folder)


@pytest.mark.parametrize("name", [*MODELS, "calibrated", "corrected", "landsat", "renamed"])
def test_models_of_format_1_give_what_they_gave(name):
    """These files are never rewritten."""
    with np.load(TESTS / "stored/model_format_1/expected.npz") as expected:
        pixels = expected["landsat" if name == "landsat" else "pixels"]
        result = unmix.read_model(TESTS / f"stored/model_format_1/{name}.npz").apply(pixels)
        layers = {key.removeprefix(f"{name} "): expected[key] for key in expected if key.startswith(f"{name} ")}
    assert set(layers) == set(result.layers)
    for layer, values in layers.items():
        np.testing.assert_allclose(result.layers[layer], values, atol=1e-5, err_msg=layer)
