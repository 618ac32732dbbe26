"""Clouds are left out by a scene's own quality layer, and its scale comes from what it says of itself."""

from itertools import permutations

import numpy as np
import pytest
import rasterio
import xarray as xr
from building import NAMES, SPECTRA, command, scene, write_envi
from satellites import (
    CLOUD,
    COLS,
    FIELD,
    MSI,
    OLI,
    ROWS,
    SHADOW,
    SNOW,
    TRUTH,
    assert_clear_pixels_unmix,
    codes,
    field_library,
    reflectance,
    write,
)

import unmix

GROUND = {name: reflectance(*band) for name, band in MSI.items() if name != "B01"}
# Clear, cloud, shadow and snow, from each maker's guide.
LAYERS = {
    "QA_PIXEL": (21824, 22280, 23888, 30048),
    "pixel_qa": (322, 480, 328, 336),
    "BQA": (2720, 2800, 2976, 3744),
    "SCL": (5, 8, 3, 11),
    "Fmask": (64, 66, 72, 80),
    "oa_fmask": (1, 2, 3, 4),
    "state_1km": (8, 9, 12, 4104),
}
FRESH_SNOW = np.interp(FIELD, [400, 800, 1300, 1500, 1750, 2000, 2500], [0.95, 0.88, 0.45, 0.06, 0.15, 0.03, 0.03])


def layer(name="SCL"):
    return np.where(SNOW, LAYERS[name][3], codes(*LAYERS[name][:3]))


def stack(path, dtype="float32", **more):
    bands = GROUND | more
    return write(path, list(bands.values()), dtype, names=bands)


@pytest.mark.parametrize("name", LAYERS)
def test_a_quality_layer_as_a_mask_and_in_the_stack(tmp_path, name):
    wavelengths = [MSI[band][0] for band in GROUND]
    inside = write(tmp_path / "b.tif", [*GROUND.values(), layer(name)], "float32", names=[*[""] * 10, name])
    coarse = write(tmp_path / f"scene_{name}_clip.tif", layer(name)[::3, ::3], size=90)
    for cube, options in [(stack(tmp_path / "a.tif"), {"mask": coarse}), (inside, {"wavelengths": wavelengths})]:
        result = assert_clear_pixels_unmix(cube, CLOUD | SHADOW | SNOW, **options)
        assert result.record["pixels"]["masked"] == {"cloud": 90, "cloud shadow": 90, "snow": 90}


def test_flags_are_chosen_by_name(tmp_path):
    cube = stack(tmp_path / "a.tif", SCL=layer())
    for flags, left_out in [("cloud", CLOUD), ("Cloud shadow, snow", SHADOW | SNOW), ("none", CLOUD & False)]:
        np.testing.assert_array_equal(~unmix.solve(cube, field_library(), mask_flags=flags).valid, left_out)
    assert "Choose --mask-flags from fill, defective" in command(cube, "--mask-flags", "fog", status=1)


def test_snow_stays_where_an_endmember_can_be_snow(tmp_path):
    depth = SNOW * np.random.default_rng(0).uniform(0.5, 1.3, (ROWS, COLS)).clip(max=1)
    snowy = {
        name: ground + depth * (np.interp(MSI[name][0], FIELD, FRESH_SNOW) - ground) for name, ground in GROUND.items()
    }
    cube = stack(tmp_path / "a.tif", **snowy, SCL=layer())
    places = {"a": (12, 0), "b": (15, 9), "c": (21, 21)}
    for endmembers, is_kept in [
        (4, True),
        (field_library(), False),
        (field_library().rename({"lake": "Old snow"}), True),
        (field_library() + unmix.Library.of([FRESH_SNOW], ["Schnee"], FIELD), True),
        (places, False),
        (places | {"neige": (7, 3)}, True),
        (unmix.fit(cube, 4), True),
    ]:
        assert unmix.solve(cube, endmembers).valid[SNOW].tolist() == [is_kept] * 90, endmembers


def test_a_mask_and_a_window_apply_with_the_quality_layer(tmp_path):
    cube, left = stack(tmp_path / "a.tif", SCL=layer()), np.broadcast_to(np.arange(COLS) < 10, (ROWS, COLS))
    masked = unmix.solve(cube, field_library(), mask=left, window=(1, 5, 10, 20)).record["pixels"]["masked"]
    assert masked == {"outside the mask": 150, "cloud": 10, "cloud shadow": 15, "snow": 15}


def test_a_mask_of_ones_and_zeros_is_plain_whatever_its_name(tmp_path):
    mask = write(tmp_path / "clear_by_SCL.tif", codes(1, 0), "uint8")
    assert_clear_pixels_unmix(stack(tmp_path / "a.tif"), mask=mask)


@pytest.mark.parametrize("name", ["classes", "SCL"])
def test_a_mask_that_removes_nothing_gets_a_note(tmp_path, name):
    mask = write(tmp_path / f"{name}.tif", codes(4, 5), "uint8")
    notes = unmix.solve(stack(tmp_path / "a.tif"), field_library(), mask=mask).record["notes"]
    assert any("leaves out no pixel" in note for note in notes)


def test_a_few_clear_pixels_are_found_and_none_are_explained(tmp_path):
    values, classes = np.tile(list(GROUND.values()), (1, 12, 12)), np.full((12 * ROWS, 12 * COLS), 9)
    cube = write(tmp_path / "a.tif", [*values, classes], "float32", names=[*GROUND, "SCL"])
    assert "no clear pixels: the scene's quality layer shows 100.0% cloud" in command(cube, status=1)
    classes[10, 7] = 4
    result = unmix.solve(write(cube, [*values, classes], "float32", names=[*GROUND, "SCL"]), field_library())
    np.testing.assert_allclose(result.abundances[result.valid], TRUTH[10, 7:8], atol=4e-3)


def dataset(offset=0, **more):
    layers = {name: (values * 1e4 + offset).round().astype("uint16") for name, values in GROUND.items()} | more
    return xr.Dataset({name: (("y", "x"), values) for name, values in reversed(layers.items())})


def test_a_dataset_with_its_quality_layer(tmp_path):
    data, left_out = dataset(SCL=layer()), CLOUD | SHADOW | SNOW
    data.to_netcdf(tmp_path / "a.nc", engine="scipy")
    assert_clear_pixels_unmix(data, left_out)
    assert_clear_pixels_unmix(tmp_path / "a.nc", left_out)
    assert_clear_pixels_unmix(data.drop_vars("SCL"), left_out, mask=data.SCL)
    lazy = unmix.xr.solve(data.chunk(y=7), field_library(), model="linear", mask_flags="cloud")
    np.testing.assert_array_equal(lazy.rmse.isnull(), CLOUD)


@pytest.mark.parametrize(
    ("offsets", "facts"),
    [
        ((0, 1000), {}),
        ((0, 0), {}),
        ((1000, 1000), {}),
        ((1000, 1000), {"s2:processing_baseline": ("time", ["05.00", "05.09"])}),
        ((1000, 0), {"s2:processing_baseline": ("time", ["05.00", "03.01"])}),
        ((0, 0), {"s2:processing_baseline": ("time", ["03.01", "05.09"])}),
    ],
)
def test_each_date_of_a_series_has_its_own_offset(tmp_path, offsets, facts):
    dates = np.array(["2021-07-01", "2022-07-01"], "datetime64[ns]")
    series = xr.concat([dataset(offset, SCL=codes(4, 9, 3)) for offset in offsets], "time")
    series = series.assign_coords(time=dates, **facts)
    expected = np.where((CLOUD | SHADOW)[..., None], np.nan, TRUTH)
    for data in (series, series.chunk(time=1)):
        maps = unmix.xr.solve(data, field_library(), model="linear").abundances.transpose(..., "material")
        np.testing.assert_allclose(maps, [expected] * 2, atol=4e-3)
    series.to_netcdf(path := tmp_path / "a.nc", engine="scipy")
    for date in ("2021-07-01", "2022-07-01"):
        assert_clear_pixels_unmix(f'NETCDF:"{path}":{date}')
    with pytest.raises(unmix.UnmixError, match=r'2 dates.*a\.nc":2021-07-01'):
        unmix.open_cube(path)


@pytest.mark.parametrize(("name", "offset"), [("T11SKA_20180601T180000", 0), ("T11SKA_20230601T180000", 1000)])
def test_the_date_settles_an_offset_that_haze_would_hide(tmp_path, name, offset):
    hazy = np.array([0.7 * values + 0.12 for values in GROUND.values()])
    cube = write(tmp_path / f"{name}.tif", hazy * 1e4 + offset, names=GROUND)
    np.testing.assert_allclose(
        unmix.extract_endmembers(cube, 1).spectra[0], unmix.extract_endmembers(hazy.T, 1).spectra[0], atol=0.02
    )


def test_real_overcast_dates_before_2022_get_no_offset(data):
    path = data("products/romania_series.nc")
    for date in ("2018-09-29", "2020-09-03"):
        notes = command("info", f'NETCDF:"{path}":{date}', "--mask-flags", "none")
        assert "Sentinel-2 before 2022 stores" in notes


@pytest.mark.parametrize("unit", [1, 1e4])
def test_reflectance_far_below_zero_is_refused(tmp_path, unit):
    cube = write(tmp_path / "a.tif", (np.array(list(GROUND.values())) - 0.1) * unit, "float32", names=GROUND)
    assert "taken off twice" in command(cube, "-e", 3, status=1)
    assert_clear_pixels_unmix(cube, mask=codes(1, 0), offset=0.1, scale=1 / unit)


@pytest.mark.parametrize("unit", [1, 1e4])
def test_bright_snow_is_not_radiance(tmp_path, unit):
    snow = np.random.default_rng(0).uniform(0.5, 1, (ROWS, COLS))
    bands = [snow * np.interp(band[0], FIELD, FRESH_SNOW) + (1 - snow) * reflectance(*band) for band in OLI.values()]
    cube = write(tmp_path / "a.tif", np.array(bands) * unit, "float32", names=[f"SR_B{number}" for number in OLI])
    assert unmix.fit(cube, field_library(), model="linear").library.factor == 1


def test_bands_that_do_not_see_the_ground_are_left_out_unless_a_model_has_them(tmp_path):
    air = {name: np.random.default_rng(0).uniform(0, 0.01, (ROWS, COLS)) for name in ("B09", "B10")}
    cube = stack(tmp_path / "a.tif", **air, SCL=codes(4, 9, 3))
    assert assert_clear_pixels_unmix(cube).record["bands"]["dropped"]["no view of the ground"] == [11, 12]
    fitted = unmix.fit(cube, field_library(), keep_bands="11-12", model="linear")
    assert fitted.apply(cube).record["bands"]["used"] == 12


MODIS = {1: (645, 50), 2: (858, 35), 3: (469, 20), 4: (555, 20), 5: (1240, 20), 7: (2130, 50)}


def test_a_sensor_is_not_guessed_from_numbers_that_fit_several(tmp_path):
    values, clear = [reflectance(*band) * 1e4 for band in MODIS.values()], codes(1, 0)
    cube = write(tmp_path / "a.tif", values, "int16", names=[f"sur_refl_b0{number}" for number in MODIS])
    assert_clear_pixels_unmix(cube, mask=clear)
    write(cube, values, "int16", names=[f"b0{number}" for number in MODIS])
    with pytest.raises(unmix.UnmixError, match=r"several sensors.*MODIS"):
        unmix.solve(cube, field_library())
    assert_clear_pixels_unmix(cube, mask=clear, sensor="MODIS")


def test_tags_that_are_no_numbers_do_not_stop_a_file(tmp_path):
    cube = write(tmp_path / "a.tif", [reflectance(*band) for band in MODIS.values()], "float32")
    with rasterio.open(cube, "r+") as file:
        file.update_tags(fwhm="varies", data_ignore_value="unset", scale="500 m")
        for index, (centre, width) in enumerate(MODIS.values(), 1):
            file.update_tags(index, wavelength=f"{centre - width / 2:g} - {centre + width / 2:g} nm", scale="none")
    assert "not numbers" in unmix.open_cube(cube).notes[0]
    with rasterio.open(cube, "r+") as file:
        for index, (centre, _) in enumerate(MODIS.values(), 1):
            file.update_tags(index, center_wavelength=centre / 1000)
    assert_clear_pixels_unmix(cube, mask=codes(1, 0))


def test_components_keep_all_their_pixels_and_bands(tmp_path):
    pixels, truth = scene(30, 30, 5e-4)
    mean = pixels.mean(axis=(0, 1))
    axes = np.linalg.svd((pixels - mean).reshape(-1, 40), full_matrices=False)[2][:25].T / 5e-4
    cube = write_envi(tmp_path, (pixels - mean) @ axes)
    result = unmix.solve(cube, unmix.Library.of((SPECTRA - mean) @ axes, NAMES))
    np.testing.assert_allclose(result.abundances, truth, atol=0.01)
    assert result.record["bands"]["used"] == 25
    found = unmix.solve(cube, 3).abundances
    assert min(np.abs(found[..., order] - truth).mean() for order in permutations(range(3))) < 0.01


def test_centres_in_a_coordinate_that_has_none_for_the_quality_layer(tmp_path):
    data = dataset(SCL=codes(4, 9, 3)).to_dataarray("band")
    centres = np.array([MSI[name][0] / 1000 if name in MSI else None for name in data.band.values], object)
    names = ["SCL", *(f"asset {letter}" for letter in "abcdefghij")]
    data = data.assign_coords(band=names, center_wavelength=("band", centres))
    assert_clear_pixels_unmix(data)
    run = unmix.run(data.expand_dims("time"), field_library(), tmp_path, report=False)
    assert run.record["pixels"]["valid"] == ROWS * COLS - 180


def test_a_stack_that_is_named_for_its_scene_has_that_sensor(tmp_path):
    values = [*(reflectance(*OLI[number]) * 1e4 for number in range(2, 8)), codes(64, 66, 72)]
    names = [*(f"B0{number}" for number in range(2, 8)), "Fmask"]
    assert_clear_pixels_unmix(write(tmp_path / "HLS.L30.T11SKA.2023152T180000.v2.0.tif", values, "int16", names=names))
