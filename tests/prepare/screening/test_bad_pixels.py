"""Values that are no measurement are left out at any band count, and dark or odd materials are not."""

import numpy as np
import pytest
import xarray as xr
from building import NAMES, SPECTRA, WAVELENGTHS, braces, library, scene, spectra_at, write_envi
from known_scenes import paired

import unmix

BAND_SETS = {4: [480, 620, 900, 1600], 6: [470, 570, 700, 950, 1600, 2200], 40: WAVELENGTHS}
any_band_count = pytest.mark.parametrize("bands", BAND_SETS)


def stored_scene(bands, rows=60, cols=50):
    spectra = spectra_at(np.array(BAND_SETS[bands], float))
    pixels, truth = scene(rows, cols, 5e-4, spectra=spectra)
    return np.round(pixels * 1e4), truth, unmix.Library.of(spectra, NAMES)


def assert_leaves_out(folder, stored, truth, known, bad, dtype="<i2", **header):
    for interleave in ("bil", "bip"):
        cube = write_envi(folder, stored, dtype, interleave, wavelength=None, **header)
        result = unmix.solve(cube, known)
        np.testing.assert_array_equal(np.isnan(result.rmse), bad)
        np.testing.assert_allclose(result.abundances[~bad], truth[~bad], atol=0.03)
    return cube


SPOILT = {
    "fill at the type's top": (slice(None), 65535, "<u2"),
    "flat fill": (slice(None), 9000, "<i2"),
    "a marker in one band": (slice(2, 3), -32768, "<i2"),
    "another marker": (slice(0, 2), -9999, "<f4"),
    "netCDF's fill": (slice(1, 2), 9.96921e36, "<f4"),
    "saturated at the type's top": (slice(1, 2), 32767, "<i2"),
    "saturated, then converted to floats": (slice(1, 3), 32767, "<f4"),
    "Landsat's saturation": (slice(0, 1), 20000, "<i2"),
    "a flat top at any level": (slice(0, 3), 12345, "<i2"),
    "a detector at zero": (slice(2, 4), 0, "<u2"),
}


@any_band_count
@pytest.mark.parametrize("kind", SPOILT)
def test_bad_values_are_found_where_the_sample_does_not_look(tmp_path, monkeypatch, bands, kind):
    monkeypatch.setattr("unmix.prepare.pixel_sample.SAMPLE_PIXELS", 1000)
    monkeypatch.setattr("unmix.prepare.pixel_sample.SAMPLE_ROWS", 20)
    (stored, truth, known), (chosen, value, dtype) = stored_scene(bands), SPOILT[kind]
    row = min(set(range(60)) - set(unmix.prepare.pixel_sample.spread_indices((60, 50), 1000) // 50))
    bad = np.zeros((60, 50), bool)
    bad[row] = truth[row, :, 2] < 0.3  # in dark water, a zero could be true
    stored[row, bad[row], chosen] = value
    assert_leaves_out(tmp_path, stored, truth, known, bad, dtype)


@any_band_count
@pytest.mark.parametrize("ceiling", [32767, 20000, 7777])
def test_a_few_saturated_pixels_are_no_endmember(tmp_path, bands, ceiling):
    stored, truth, known = stored_scene(bands)
    bad = np.zeros((60, 50), bool)
    bad[5:7, 30:33] = True
    stored[bad, 1:3] = ceiling
    cube = assert_leaves_out(tmp_path, stored, truth, known, bad)
    assert paired(unmix.extract_endmembers(cube, 3).spectra, known.spectra)[0].max() < 3
    assert np.isfinite(unmix.solve(cube, known, keep="saturated").rmse).all()


@any_band_count
@pytest.mark.parametrize("value", [-9999, 32767, 20000, 11111])
def test_special_values_in_one_band_after_a_script_has_divided_them(tmp_path, bands, value):
    stored, truth, known = stored_scene(bands)
    bad = np.zeros((60, 50), bool)
    bad[5, 30:34] = True
    stored[bad, 1] = value
    assert_leaves_out(tmp_path, stored / 10000, truth, known, bad, "<f4")


@any_band_count
@pytest.mark.parametrize("declared", [None, 0])
def test_a_stripe_that_lacks_one_band(tmp_path, bands, declared):
    stored, truth, known = stored_scene(bands)
    bad = np.zeros((60, 50), bool)
    bad[20:24] = True
    stored[bad, 3] = 0
    assert_leaves_out(tmp_path, stored, truth, known, bad, "<u2", data_ignore_value=declared)


@any_band_count
@pytest.mark.parametrize(("chosen", "value"), [(2, 0), (1, 1500), (slice(None), 1)])
def test_dead_columns(tmp_path, bands, chosen, value):
    stored, truth, known = stored_scene(bands)
    bad = np.zeros((60, 50), bool)
    bad[:, [0, 17, 18]] = True
    stored[bad, chosen] = value
    cube = assert_leaves_out(tmp_path, stored, truth, known, bad, reflectance_scale_factor=10000)
    np.testing.assert_array_equal(np.isnan(unmix.solve(cube, known, window=(3, 10, 20, 20)).rmse), bad[3:23, 10:30])
    lazy = xr.DataArray(stored / 1e4, dims=("y", "x", "band")).chunk(x=7, y=25)
    np.testing.assert_array_equal(np.isnan(unmix.xr.solve(lazy, known).rmse), bad)


def clipped_lake(rows=60, cols=50):
    """Land above, and below it a lake that is zero in most bands and here and there in all."""
    random = np.random.default_rng(0)
    pixels = scene(rows, cols, 1e-3)[0]
    water = np.interp(WAVELENGTHS, [420, 700, 900], [0.0005, -0.001, -0.01])
    pixels[30:] = np.maximum(water + random.normal(0, 1e-3, pixels[30:].shape), 0)
    return pixels, unmix.Library.of([*SPECTRA, np.maximum(water, 0)], [*NAMES, "black water"], WAVELENGTHS)


@pytest.mark.parametrize("border", [1, 8])
def test_clipped_water_is_kept_beside_a_border_of_zeros(tmp_path, border):
    pixels, known = clipped_lake()
    bad = np.zeros((60, 50), bool)
    bad[:, :border], bad[:border], bad[12:14, 20:22] = True, True, True
    pixels[bad] = 0
    beside_border = np.arange(50) < border + 3  # where water of zeros may lengthen a line of fill
    assert (~pixels.any(axis=2) & ~bad).sum() > 20
    left_out = np.isnan(unmix.solve(write_envi(tmp_path, pixels), known, block_pixels=333).rmse)
    np.testing.assert_array_equal(left_out[:, ~beside_border], bad[:, ~beside_border])
    assert left_out[bad].all()
    stack = xr.DataArray([pixels, pixels], dims=("time", "y", "x", "band")).chunk(time=1, y=17, x=21)
    np.testing.assert_array_equal(np.isnan(unmix.xr.solve(stack, known).rmse), [left_out] * 2)


@any_band_count
def test_water_that_is_zero_in_the_infrared_is_kept_under_an_ignore_value_of_zero(tmp_path, bands):
    stored, _, known = stored_scene(bands)
    infrared = np.array(BAND_SETS[bands]) > 1000
    stored[40:] = np.where(infrared, 0, 0.5 * known.spectra[2] * 1e4) + np.where(infrared, 0, stored[40:] % 7)
    stored[0] = 0
    result = unmix.solve(write_envi(tmp_path, stored, "<u2", wavelength=None, data_ignore_value=0), known)
    assert np.isnan(result.rmse).any(axis=1).tolist() == [True] + [False] * 59
    assert result.record["bands"]["dropped"] == {}


def test_grey_pixels_of_a_few_bands_are_no_fill(tmp_path):
    random = np.random.default_rng(0)
    spectra = np.array([[40, 40, 40, 40], [200, 200, 200, 200], [30, 60, 20, 180]])
    stored = np.round(random.dirichlet([1, 1, 0.05], (40, 40)) @ spectra + random.normal(0, 0.5, (40, 40, 4)))
    assert (np.ptp(stored, axis=2) == 0).sum() > 50
    assert np.isfinite(unmix.solve(write_envi(tmp_path, stored, "<u1"), spectra).rmse).all()


def test_spectra_that_all_peak_at_one_are_not_saturated():
    pixels = scene(1, 300, 1e-3)[0][0]
    table = unmix.Library.of(pixels / pixels.max(axis=1, keepdims=True))
    assert np.isfinite(unmix.solve(table, library(), model="scaled").rmse).all()


@pytest.mark.parametrize("unit", [1, 10000])
def test_a_mask_or_window_changes_no_fraction(tmp_path, unit):
    pixels, known = clipped_lake()
    pixels[:30, :, 12] = np.random.default_rng(1).uniform(0, 1, (30, 50))  # junk, but only on land
    pixels[:4, :, 3] = np.nan
    cube, lake = write_envi(tmp_path, pixels * unit), np.arange(3000).reshape(60, 50) >= 1500
    whole = unmix.solve(cube, known).abundances
    np.testing.assert_array_equal(unmix.solve(cube, known, mask=lake).abundances[lake], whole[lake])
    np.testing.assert_array_equal(unmix.solve(cube, known, window=(40, 5, 3, 3)).abundances, whole[40:43, 5:8])
    np.testing.assert_array_equal(unmix.solve(cube, known, window=(10, 0, 9, 50)).abundances, whole[10:19])


@pytest.mark.parametrize("share", [0.1, 1])
def test_an_absorption_in_one_band_is_no_junk(tmp_path, share):
    random, spectra = np.random.default_rng(0), np.vstack([SPECTRA, SPECTRA[1]])
    spectra[3, 30] *= 0.3
    truth = random.dirichlet(np.full(4, 0.4), (50, 50))
    truth[int(50 * share) :, :, 3] = 0
    pixels = truth / truth.sum(axis=2, keepdims=True) @ spectra + random.normal(0, 2e-4, (50, 50, 40))
    pixels[..., 10] *= random.uniform(0.5, 1.5, (50, 50))
    run = unmix.run(write_envi(tmp_path, pixels, bbl=braces([1] * 40)), output=tmp_path / "out", report=False)
    assert 31 not in run.record["bands"]["dropped"]["junk"]
    assert 11 in run.record["bands"]["dropped"]["junk"]
    assert len(run.record["materials"]) == 4


def test_a_small_white_panel_is_not_saturated(tmp_path):
    stored, _, known = stored_scene(40)
    stored[3:7, 3:8] = np.round(np.random.default_rng(0).normal(9800, 2, (4, 5, 40)))
    assert np.isfinite(unmix.solve(write_envi(tmp_path, stored, "<i2"), known).rmse).all()


def test_water_that_was_clipped_at_one_count_is_no_fill(tmp_path):
    stored, _, known = stored_scene(40)
    stored[40:] = 1 + (np.random.default_rng(0).random((20, 50, 40)) < 0.03)
    stored[0] = 9000
    left_out = np.isnan(unmix.solve(write_envi(tmp_path, stored, "<u2"), known).rmse)
    assert left_out.any(axis=1).tolist() == [True] + [False] * 59


@pytest.mark.parametrize("unit", [1, 1e4])
@pytest.mark.parametrize("least", [-np.inf, 0])
def test_a_lake_with_no_shore_keeps_the_zeros_of_its_noisy_bands(unit, least):
    random = np.random.default_rng(0)
    lake = np.linspace(0.02, 0.007, 40) + random.normal(0, 2e-4, (200, 40))
    lake[:, 30] = np.maximum(0.004 * np.round(random.normal(2.2, 1.3, 200)), least)  # a weak band, in coarse steps
    assert 3 < np.sum(lake == 0) < 20
    result = unmix.solve(lake * unit, library().scaled(unit), model="linear")
    assert np.isfinite(result.abundances).all()
    assert np.isfinite(result.library.spectra).all()


def lake_without_shortwave():
    """Return a scene whose lake is 0 beyond 1000 nm, with a border of fill, and land that lacks those bands."""
    stored, _, known = stored_scene(40)
    stored[20:40, 10:40] = np.round(1e4 * SPECTRA[2]) + np.random.default_rng(0).integers(1, 9, (20, 30, 40))
    stored[20:40, 10:40, WAVELENGTHS > 1000] = 0
    stored[:4] = 0
    stored[50, 5:9] = np.where(WAVELENGTHS > 1000, 0, 3000 + np.arange(40))
    is_bad = np.zeros(stored.shape[:2], bool)
    is_bad[:4] = True
    is_bad[50, 5:9] = True
    return stored, known, is_bad


@pytest.mark.parametrize("header", [{}, {"data_ignore_value": 0}])
@pytest.mark.parametrize("option", [{"range": "1500-2500"}, {"exclude": "300-1200"}, {"exclude_bands": "1-20"}])
def test_leaving_out_bands_makes_no_fill(tmp_path, option, header):
    stored, known, is_bad = lake_without_shortwave()
    cube = write_envi(tmp_path, stored, "<i2", **header)
    np.testing.assert_array_equal(np.isnan(unmix.solve(cube, known, **option).rmse), is_bad)


def test_a_model_or_library_of_fewer_bands_makes_no_fill(tmp_path):
    stored, known, is_bad = lake_without_shortwave()
    cube = write_envi(tmp_path, stored, "<i2")
    model = unmix.fit(cube, known, range="1500-2500")
    np.testing.assert_array_equal(np.isnan(unmix.solve(cube, model).rmse), is_bad)
    shortwave = unmix.Library.of(SPECTRA[:, WAVELENGTHS > 1100], NAMES, WAVELENGTHS[WAVELENGTHS > 1100])
    np.testing.assert_array_equal(np.isnan(unmix.solve(cube, shortwave).rmse), is_bad)


def test_an_excluded_layer_without_a_wavelength_does_not_turn_fill_into_data():
    stored, _, known = stored_scene(6)
    stored[:4] = 0
    heights = np.random.default_rng(0).integers(50, 90, (*stored.shape[:2], 1))
    spectra = np.column_stack([known.spectra, np.ones(3)])
    result = unmix.solve(np.dstack([stored, heights]), unmix.Library.of(spectra, NAMES), exclude_bands="7")
    assert np.isnan(result.rmse).sum() == 4 * 50
