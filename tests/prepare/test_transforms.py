import numpy as np
import pytest
from building import FINE_WAVELENGTHS, command, minerals, scene, weathered, write_envi
from scipy.optimize import nnls
from scipy.signal import savgol_filter
from spectral import remove_continuum

import unmix
from unmix.prepare.transforms import Continuum, Derivative

LIBRARY = minerals(4)


def test_the_continuum_agrees_with_the_spectral_package():
    random = np.random.default_rng(0)
    wavelengths = np.sort(random.uniform(400, 2500, 80))
    values = random.uniform(0.1, 0.6, (50, 80))
    removed = remove_continuum(values, wavelengths)
    expected = (removed - 1) * (values / removed).mean(axis=1, keepdims=True)
    np.testing.assert_allclose(Continuum(wavelengths)(values), expected, atol=1e-9)
    order = random.permutation(80)  # as where two detectors overlap
    np.testing.assert_allclose(Continuum(wavelengths[order])(values[:, order]), expected[:, order], atol=1e-9)


def test_odd_spectra_have_a_finite_continuum():
    values = np.array([[0, 0, 0, 0, 0], [-1, -2, -1, -3, -1], [1e-9, -1, 1e-9, 0, 0], [1, 2, 3, 4, 5.0]])
    features = Continuum(np.array([1, 2, 3, 4, 5.0]))(values)
    assert np.abs(features).max() < 1e-8
    assert np.isfinite(Continuum(np.array([1, 1, 2, 2, 2.0]))(values)).all()


def test_the_derivative_is_savitzky_and_golays():
    values = np.random.default_rng(0).normal(size=(4000, 40))
    ours = Derivative(np.arange(40.0), 9)(values)[:, 4:-4]
    scipys = savgol_filter(values, 9, 2, deriv=2)[:, 4:-4]
    np.testing.assert_allclose(ours / ours.std(), -scipys / scipys.std(), atol=1e-9)
    assert ours.std() == pytest.approx(1, abs=0.02)


def test_the_derivative_of_a_slope_is_zero_on_uneven_bands():
    wavelengths = np.random.default_rng(0).uniform(400, 2500, 40)
    np.testing.assert_allclose(Derivative(wavelengths, 7)(0.1 + wavelengths[None] / 5000), 0, atol=1e-12)


@pytest.mark.parametrize("model", ["linear", "scaled", "auto"])
def test_fractions_are_shares_of_absorption(model):
    pixels = weathered(LIBRARY.spectra, 5, 8)[0].reshape(40, -1)
    library_depths, pixel_depths = (
        1 - remove_continuum(values, FINE_WAVELENGTHS) for values in (LIBRARY.spectra, pixels)
    )
    expected = np.array([nnls(library_depths.T, pixel)[0] for pixel in pixel_depths]) * np.linalg.norm(
        library_depths, axis=1
    )
    result = unmix.solve(pixels, LIBRARY, model=model, transform="continuum")
    np.testing.assert_allclose(result.abundances, expected / expected.sum(axis=1, keepdims=True), atol=1e-7)
    assert any("shares of the absorption" in note for note in result.notes)


def test_the_derivative_sees_through_a_background():
    pixels, truth = scene(20, 20, 1e-4, spectra=LIBRARY.spectra)
    pixels += np.linspace(*np.random.default_rng(0).uniform(0.2, 0.4, (2, 20, 20)), 60, axis=-1)
    result = unmix.solve(pixels, LIBRARY, transform="derivative", error_bars=True)
    assert np.abs(result.abundances - truth).mean() < 0.002
    assert np.mean(np.abs(result.abundances - truth) <= 2 * result.uncertainty) > 0.85


@pytest.mark.parametrize("transform", ["continuum", "derivative"])
def test_blocks_and_gaps_change_nothing_and_the_examples_have_the_maps_error(tmp_path, transform):
    pixels = weathered(LIBRARY.spectra)[0]
    pixels[3, 4] = np.nan
    cube = write_envi(tmp_path, pixels, wavelength="{" + ",".join(map(str, FINE_WAVELENGTHS)) + "}")
    whole, cut = (unmix.solve(cube, LIBRARY, transform=transform, block_pixels=size) for size in (None, 70))
    np.testing.assert_array_equal(whole.abundances, cut.abundances)
    assert np.isnan(whole.abundances).any(axis=-1).sum() == 1
    for example in whole.examples:
        assert example.rmse == pytest.approx(whole.rmse[example.row, example.col])


def test_auto_takes_the_continuum_for_weathered_ground_and_not_for_shade():
    pixels, truth = weathered(LIBRARY.spectra)
    for library in (LIBRARY, minerals(60)):
        result = unmix.solve(pixels, library, model="auto", wavelengths=FINE_WAVELENGTHS)
        assert "continuum" in result.record["model"]["chosen"]
        is_pure = truth[..., 0] > 0.8
        assert (result.abundances[is_pure].argmax(axis=1) == [n[:5] for n in result.names].index("Aaite")).all()
    shaded = 0.4 * scene(30, 30, 1e-3, spectra=LIBRARY.spectra)[0]
    assert unmix.solve(shaded, LIBRARY, model="auto").record["model"]["chosen"] == "linear with shade"


def test_a_spectrum_without_features_gets_no_share():
    flat = unmix.Library.of([np.linspace(0.5, 0.7, 60)], ["quartz"], FINE_WAVELENGTHS)
    assert not unmix.solve(weathered(LIBRARY.spectra)[0], LIBRARY + flat, transform="continuum")["quartz"].any()


@pytest.mark.parametrize("wanted", ["2100-2400", "2.1-2.4", (2100, 2400), "2400-2100 nm"])
def test_a_range_is_the_opposite_of_excluding(wanted):
    pixels, options = weathered(LIBRARY.spectra, 5, 5)[0], {"wavelengths": FINE_WAVELENGTHS, "transform": "continuum"}
    expected = unmix.solve(pixels, LIBRARY, exclude="0-2099,2401-3000", **options).abundances
    np.testing.assert_array_equal(unmix.solve(pixels, LIBRARY, range=wanted, **options).abundances, expected)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--range 3000-4000", 1, "No band lies in the --range"),
        ("--range 2200", 2, "a range such as"),
        ("--range 2000-2200 --transform continuum", 1, "needs 5 bands"),
        ("--transform hull", 2, "continuum, derivative"),
        ("--transform continuum --model mesma", 2, "applies only to"),
        ("--transform continuum --iterations 5", 2, "different models"),
        ("--transform continuum --model scaled --fractions peak", 2, "does not apply"),
    ],
)
def test_what_cannot_be_done_is_refused(tmp_path, arguments, status, message):
    cube = write_envi(tmp_path, scene(noise=1e-3)[0])
    assert message in command(cube, "-e", "3", "-o", tmp_path / "out", *arguments.split(), status=status)
