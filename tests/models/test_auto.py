import numpy as np
import pytest
from building import NAMES, SPECTRA, WAVELENGTHS, bundles, command, library, read_map, read_record, scene, write_envi
from known_scenes import coverage
from scipy.optimize import nnls

import unmix


def shaded_scene(noise=1e-3, darkest=0.5, brightest=1.0):
    pixels, truth = scene(40, 50)
    random = np.random.default_rng(1)
    light = random.uniform(darkest, brightest, (40, 50))
    return pixels * light[..., None] + random.normal(0, noise, pixels.shape), truth, light


def chosen(result):
    return result.record["model"]["chosen"]


@pytest.mark.parametrize(("bands", "snr"), [(200, 20), (200, 30), (200, np.inf), (30, 20), (10, 30)])
@pytest.mark.parametrize("purity", [1, 0.8])
def test_a_linear_scene_with_water_gets_the_linear_model(tmp_path, bands, snr, purity):
    cube = unmix.simulate(tmp_path, 4, rows=50, cols=50, bands=bands, snr=snr, purity=purity)
    for spectra in (tmp_path / "endmembers.csv", unmix.extract_endmembers(cube, 4))[: 1 + (bands > 10)]:
        result = unmix.solve(cube, spectra, model="auto", error_bars=True)
        assert (chosen(result), result.shade) == ("linear", None)
        np.testing.assert_array_equal(result.abundances, unmix.solve(cube, spectra).abundances)


def test_a_slight_error_in_the_library_is_no_shade():
    """Flat, dark water is nearly a shaded mixture of the others, which magnifies any error in the brightness."""
    spectra = np.array([SPECTRA[0], SPECTRA[1], 0.02 * (SPECTRA[0] + SPECTRA[1]) + 5e-4 * np.sin(WAVELENGTHS / 200)])
    error = 5e-4 * np.sin(WAVELENGTHS / 200) + 1e-3 * np.cos(WAVELENGTHS / 70)
    pixels, truth = scene(40, 40, noise=5e-4, spectra=spectra + np.outer([0.3, 0, 0], error))
    result = unmix.solve(pixels, spectra, model="auto")
    assert chosen(result) == "linear"
    assert np.abs(result.abundances - truth).mean() < 0.005


def test_shade_is_divided_out_and_mapped(tmp_path):
    pixels, truth, light = shaded_scene()
    cube, folder = write_envi(tmp_path, pixels), tmp_path / "out"
    printed = command(cube, "-e", library().save(tmp_path / "library.csv"), "-o", folder)
    assert np.abs(read_map(folder / "abundances.tif") - truth).mean() < 0.005
    assert np.abs(read_map(folder / "shade.tif")[..., 0] - (1 - light)).mean() < 0.005
    assert np.abs(unmix.solve(cube, library(), model="linear").abundances - truth).mean() > 0.05
    sentence = f"linear with shade, because {read_record(folder)['model']['reason']}"
    assert sentence in printed
    assert sentence in (folder / "report.html").read_text(encoding="utf-8")


def test_three_endmembers_give_three_bands_that_sum_to_one(tmp_path):
    result = unmix.run(write_envi(tmp_path, shaded_scene()[0]), 3, tmp_path / "out", report=False).read()
    assert (result.abundances.shape, result.shade.shape) == ((40, 50, 3), (40, 50))
    np.testing.assert_allclose(result.abundances.sum(axis=-1), 1, atol=1e-6)


def test_land_that_is_brighter_than_its_spectra_agrees_with_scipy():
    fractions = np.random.default_rng(0).dirichlet([1, 1], 200)
    pixels = fractions @ SPECTRA[:2] * np.linspace(0.4, 1.4, 200)[:, None] + 0.002 * np.sin(WAVELENGTHS / 90)
    expected = np.array([nnls(SPECTRA[:2].T, pixel)[0] for pixel in pixels])
    result = unmix.solve(pixels, SPECTRA[:2], model="auto")
    np.testing.assert_allclose(result.abundances, expected / expected.sum(axis=1, keepdims=True), atol=1e-9)
    np.testing.assert_allclose(result.shade, np.maximum(1 - expected.sum(axis=1), 0), atol=1e-9)


def test_a_black_pixel_still_gets_fractions():
    pixels = shaded_scene()[0]
    pixels[0, 0] = 0
    result = unmix.solve(pixels, SPECTRA[:2], model="auto", error_bars=True)
    assert (result.abundances[0, 0].sum(), result.shade[0, 0]) == pytest.approx((1, 1))


def test_water_that_is_quite_black_serves_as_shade():
    spectra = SPECTRA * [[1], [1], [0]]
    pixels, truth = scene(30, 30, noise=1e-4, spectra=spectra[:2])
    pixels[:10] *= 0
    pixels[20:] *= 0.7
    result = unmix.solve(pixels, spectra, model="auto", error_bars=True, nodata=-1)
    assert result.abundances[:10, :, 2].min() > 0.99
    np.testing.assert_allclose(result.abundances[20:, :, :2], truth[20:], atol=0.01)


def test_error_bars_hold_under_noise_and_where_materials_vary():
    pixels, truth, _ = shaded_scene(noise=0.005)
    assert 0.92 < coverage(unmix.solve(pixels, library(), model="auto", error_bars=True), truth) < 0.99
    varied = bundles(200).spectra.reshape(200, 3, -1)[np.random.default_rng(0).integers(200, size=truth.shape[:2])]
    pixels = np.einsum("rcm,rcmb->rcb", truth, varied) + np.random.default_rng(1).normal(0, 5e-4, pixels.shape)
    linear, auto = (unmix.solve(pixels, library(), model=model, error_bars=True) for model in ("linear", "auto"))
    assert min(coverage(linear, truth), coverage(auto, truth)) > 0.85


def test_the_library_decides_between_solving_and_regression():
    pixels = scene(noise=1e-3)[0]
    assert chosen(unmix.solve(pixels, bundles(2), model="auto")).startswith("linear")
    many = unmix.solve(pixels, bundles(10), model="auto")
    assert chosen(many) == "regression"
    np.testing.assert_array_equal(many.abundances, unmix.solve(pixels, bundles(10), model="regression").abundances)
    assert chosen(unmix.solve(pixels, bundles(10), model="auto", select="leaf,soil", prune=2)).startswith("linear")


def test_a_column_that_happens_to_group_a_few_spectra_merges_none():
    few = unmix.Library(SPECTRA, NAMES, library().bands, {"site": ("north", "north", "south")})
    assert unmix.solve(scene()[0], few, model="auto").names == NAMES


@pytest.mark.parametrize("model", ["auto", "regression", "sparse"])
def test_a_column_that_may_or_may_not_hold_the_classes_is_refused(model):
    many, pixels = bundles(5), scene(noise=1e-3)[0]
    columns = {"date": ("May", "June", "July") * 5, "kind": NAMES * 5}
    dated = unmix.Library(many.spectra, many.names, many.bands, columns)
    with pytest.raises(unmix.UnmixError, match=r"'date'.*'kind' could.*`class_column`"):
        unmix.solve(pixels, dated, model=model)
    assert set(unmix.solve(pixels, dated, model=model, class_column="kind").names) == set(NAMES)


@pytest.mark.parametrize("heading", ["Material", "Land cover", "LEVEL_1", "class name"])
@pytest.mark.parametrize("each", [4, 5])
def test_a_column_that_says_so_holds_the_classes_for_any_number_of_spectra(heading, each):
    many = bundles(each)
    columns = {"date": ("May",) * each + ("June",) * 2 * each, heading: NAMES * each}
    assert unmix.solve(scene()[0], unmix.Library(many.spectra, many.names, many.bands, columns)).names == NAMES


def test_a_librarys_own_shade_stays_a_band():
    pixels, _, light = shaded_scene(noise=1e-4)
    with_shade = unmix.Library.of([*SPECTRA, 0 * SPECTRA[0]], [*NAMES, "Shade"], WAVELENGTHS)
    assert np.abs(unmix.solve(pixels, with_shade, model="auto")["Shade"] - (1 - light)).mean() < 0.005


def test_iterations_mean_the_papers_solver(tmp_path):
    cube = write_envi(tmp_path, shaded_scene()[0])
    run = unmix.run(cube, library(), tmp_path / "out", iterations=5, report=False)
    np.testing.assert_allclose(run.read().abundances, unmix.solve(cube, library(), iterations=5).abundances, atol=1e-6)
